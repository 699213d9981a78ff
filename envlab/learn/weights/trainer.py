"""TRL's GRPO over whole episodes, whose turns need not extend one another."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from envlab.learn.settings import TrainSettings
from envlab.learn.weights.likelihood import log_probabilities
from envlab.learn.weights.model import LoraModel
from envlab.llm.reply import Choice, Trace
from envlab.store import Rollout


class Trainer(GRPOTrainer):
    """To TRL an episode's prompt is its number, and its completion the tokens that were chosen.

    Observations and forced tokens are context for those, and never part of the loss.
    """

    def __init__(
        self,
        lora: LoraModel,
        settings: TrainSettings,
        folder: Path,
        steps: int,
        play: Callable[[int], list[Rollout]],
        stepped: Callable[[int, list[Rollout], float], None],
    ) -> None:
        """`play` gives a step's groups in a row; `stepped` hears of it once it is on disk."""
        self.lora, self.play, self.rollouts = lora, play, list[Rollout]()
        trainer = self

        class Saved(TrainerCallback):
            def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                stepped(state.global_step, trainer.rollouts, state.log_history[-1]["loss"])

        config = GRPOConfig(
            output_dir=str(folder),
            max_steps=steps,
            num_generations=settings.group,
            per_device_train_batch_size=settings.group,
            gradient_accumulation_steps=settings.groups,
            learning_rate=settings.learning_rate,
            lr_scheduler_type="constant",
            beta=0.0,
            use_cpu=lora.model.device.type == "cpu",
            bf16=False,
            activation_checkpointing=False,  # `log_probabilities` decides, by the batch's size
            logging_steps=1,
            save_steps=1,
            save_total_limit=2,
            ignore_data_skip=True,
            disable_tqdm=True,
            dataloader_pin_memory=False,
            report_to="none",
        )
        super().__init__(
            model=lora.peft,
            args=config,
            processing_class=lora.tokenizer,
            train_dataset=Dataset.from_dict({"prompt": [""] * settings.groups}),
            rollout_func=self._roll_out,
            reward_funcs=self._verifier,
            callbacks=[Saved()],
        )
        self.remove_callback(PrinterCallback)

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """Return a checkpoint is for resuming, not for a hub."""

    def _roll_out(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        self.rollouts = self.play(self.state.global_step + 1)
        chosen = [_choices(rollout) for rollout in self.rollouts]
        return {
            "prompt_ids": [[number] for number in range(len(chosen))],
            "completion_ids": [[c.token for c in choices] or [0] for choices in chosen],
            "logprobs": [[c.log_probability for c in choices] or [0.0] for choices in chosen],
            "env_mask": [[1] * len(choices) or [0] for choices in chosen],
        }

    def _verifier(self, **_: Any) -> list[float | None]:
        """TRL leaves None out of its group's mean."""
        outcomes = (rollout.episode.outcome for rollout in self.rollouts)
        return [None if outcome == "error" else float(outcome == "won") for outcome in outcomes]

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Any:
        """Use the sampler's own probabilities, which corrects what rounding leaves off-policy."""
        self._useful = inputs["advantages"] != 0
        sampled = {"old_per_token_logps": inputs["sampling_per_token_logps"]}
        return super()._compute_loss(model, inputs | sampled)  # type: ignore[no-untyped-call]

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: torch.Tensor, mask: torch.Tensor, width: int, **_: Any
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        """Return an episode without an advantage has no gradient, so it is not computed."""
        rows = zip(input_ids[:, 0].tolist(), self._useful.tolist(), strict=True)
        episodes = [_traces(self.rollouts[number]) * useful for number, useful in rows]
        traces = [trace for traces in episodes for trace in traces]
        flat = log_probabilities(self.lora.model, traces, self.lora.temperature)
        counts = [sum(len(trace.choices) for trace in traces) for traces in episodes]
        padded = [
            torch.nn.functional.pad(row, (0, width - len(row))) for row in torch.split(flat, counts)
        ]
        anchor = 0 * next(p for p in model.parameters() if p.requires_grad).sum()  # for `backward`
        scores = torch.stack(padded) + anchor
        return scores, torch.zeros_like(scores), None


def _traces(rollout: Rollout) -> list[Trace]:
    return [] if rollout.episode.error else [r.trace for r in rollout.replies if r.trace]


def _choices(rollout: Rollout) -> list[Choice]:
    return [choice for trace in _traces(rollout) for choice in trace.choices]
