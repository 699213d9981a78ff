"""Trains a LoRA with TRL's GRPO against `envlab serve`. It imports nothing of envlab.

python trl_grpo.py URL [MODEL] [STEPS]

If the server wants a token, put it in $ENVLAB_TOKEN.
"""

import os
import sys

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
from datasets import Dataset
from openenv.core import GenericEnvClient
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

DEFAULTS = ["http://127.0.0.1:8000", "HuggingFaceTB/SmolLM2-135M-Instruct", "50"]
URL, MODEL, STEPS = [*sys.argv[1:], *DEFAULTS[len(sys.argv) - 1 :]]
GROUP = 8
TOKEN = os.environ.get("ENVLAB_TOKEN")
HEADERS = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else None


def act(trainer, tokens, admissible):
    """Sample one line: any, or one of the admissible actions if the benchmark lists them."""
    tokenizer = trainer.processing_class
    lines = [tokenizer.encode(f" {one}\n", add_special_tokens=False) for one in admissible]

    def allowed(_, so_far):
        new = so_far[len(tokens) :].tolist()
        return [line[len(new)] for line in lines if line[: len(new)] == new]

    reply = trainer.model.generate(
        torch.tensor([tokens], device=trainer.model.device),
        do_sample=True,
        max_new_tokens=32,
        prefix_allowed_tokens_fn=allowed if lines else None,
        stop_strings="\n",
        tokenizer=tokenizer,
    )
    return reply[0, len(tokens) :].tolist()


def rollout(prompts, trainer):
    """Play an episode for each prompt, which is a seed. TRL repeats it for each of a group."""
    tokenizer, stacks = trainer.processing_class, {}
    batch = {"prompt_ids": [], "completion_ids": [], "env_mask": [], "won": []}
    trainer.model.eval()
    with GenericEnvClient(URL, headers=HEADERS).sync() as env:
        for seed in prompts:
            result = env.reset(seed=int(seed), stack=stacks.get(seed))
            stacks[seed] = result.observation["stack"]  # so that a group plays at one strength
            prompt = tokenizer.encode("{instructions}\n\n{text}\n>".format(**result.observation))
            tokens, mask = [], []
            while not result.done:
                reply = act(trainer, prompt + tokens, result.observation["admissible"])
                result = env.step({"text": tokenizer.decode(reply)})
                seen = tokenizer.encode(
                    f"{result.observation['text']}\n>", add_special_tokens=False
                )
                tokens += reply + seen
                mask += [1] * len(reply) + [0] * len(seen)  # observations bear no loss
            for column, value in zip(
                batch.values(), (prompt, tokens, mask, result.reward), strict=True
            ):
                column.append(value)
    trainer.model.train()
    return {**batch, "logprobs": None}


def verifier(won, **_):
    return won


cpu = not torch.cuda.is_available()
trainer = GRPOTrainer(
    model=MODEL,
    reward_funcs=verifier,
    rollout_func=rollout,
    train_dataset=Dataset.from_dict({"prompt": [str(seed) for seed in range(1000)]}),
    peft_config=LoraConfig(r=8, target_modules="all-linear"),
    args=GRPOConfig(
        "trl-lora",
        model_init_kwargs={"use_kernels": False},  # on a GPU, it would download code and run it
        max_steps=int(STEPS),
        num_generations=GROUP,
        per_device_train_batch_size=GROUP,
        learning_rate=3e-4,
        logging_steps=1,
        report_to="none",
        use_cpu=cpu,
        bf16=not cpu,
    ),
)
trainer.train()
trainer.save_model()
