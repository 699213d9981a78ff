"""LoRAs of other families than SmolLM2's: Granite for real, and four with random weights."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from envlab.learners.grpo.settings import TrainSettings
from envlab.llm import lora, peft_folder, pull
from envlab.llm.engine import Engine
from envlab.llm.messages import message
from envlab.llm.model import Request
from envlab.llm.prefixes import Wanted
from envlab.lora import footprint
from envlab.rollout.policy import PolicySettings
from tests import tiny
from tests.needs import need_model, needed

torch = needed("torch")
TEXT = "Row 3, column 2. left: ice, down: wall, right: goal, up: hole.\n" * 3


@pytest.fixture(scope="module", params=["granite-350m", *tiny.FAMILIES])
def adapted(request, tmp_path_factory):
    """With a LoRA that is far from zero, saved as `adapted.file`."""
    from envlab.lora.hardware import Hardware
    from envlab.lora.model import LoraModel

    name = request.param
    model = str(tiny.folder(name)) if name in tiny.FAMILIES else need_model(name)
    weights, policy = pull.unquantised(model, tiny.quietly), PolicySettings(threads=1)
    adapted = LoraModel(weights, policy, TrainSettings(), 0, Hardware("cpu", torch.float32))
    for name, parameter in adapted.model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.05 if request.param in tiny.FAMILIES else 0.01)
    adapted.file = adapted.save(tmp_path_factory.mktemp("lora") / "lora.gguf")
    adapted.name = model
    yield adapted
    adapted.close()


def engine(adapted, file):
    settings = {"lora": file and str(file), "context": 512, "threads": 1}
    return closing(Engine(PolicySettings(model=str(adapted.base.gguf), **settings)))


def test_training_takes_no_kernels_from_the_hub(adapted):
    assert adapted.model.use_kernels is False


def test_llama_cpp_gives_torchs_logits_and_not_the_base_models(adapted):
    def error(file):
        with engine(adapted, file) as model:
            tokens = model.vocabulary.tokenize(TEXT)
            while (ours := model.prefixes.advance([Wanted(tokens)])[0]) is None:
                pass
            ours = ours.copy()  # a view, which would end with the model
        with torch.no_grad():
            theirs = adapted.model(torch.tensor([tokens])).logits[0, -1].numpy()
        return np.abs(ours - theirs).max()

    assert error(adapted.file) < min(0.15, error(None) / 10)


def test_the_loss_has_the_probabilities_that_llama_cpp_sampled_with(adapted):
    """The replies branch from one prompt, which is longer than the window."""
    from envlab.lora.likelihood import log_probabilities
    from envlab.lora.supervised import imitate

    asked = Request([message("user", TEXT)], max_tokens=4, temperature=1.5, traced=True)
    with engine(adapted, adapted.file) as model:
        traces = [model.complete(replace(asked, seed=seed)).trace for seed in range(3)]
    sampled = [choice.log_probability for trace in traces for choice in trace.choices]
    computed = torch.cat(list(log_probabilities(adapted.model, traces, 1.5))).detach().numpy()
    assert len(sampled) > 6 and np.abs(computed - sampled).max() < 0.1
    before = sum(imitate(adapted.model, traces))
    adapted.step(adapted.orthogonal_optimizer(1e-4))
    assert sum(imitate(adapted.model, traces)) < before
    adapted.load(adapted.file)


def test_pefts_folder_gives_the_same_logits_in_peft_and_comes_back_whole(adapted):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    peft_folder.write(adapted.file, adapted.base, adapted.name, Path("peft"))
    base = AutoModelForCausalLM.from_pretrained(
        adapted.base.folder, dtype=torch.float32, use_kernels=False
    )
    tokens = torch.arange(100, 110)[None]
    with torch.no_grad():
        theirs = PeftModel.from_pretrained(base, "peft")(tokens).logits
        assert theirs.allclose(adapted.model(tokens).logits, atol=1e-3)
    written, _ = lora.halves(adapted.file)
    config = json.loads(Path("peft/adapter_config.json").read_text())
    Path("peft/adapter_config.json").write_text(json.dumps(config | {"lora_alpha": 8}))
    halved, alpha = lora.halves(peft_folder.as_gguf(Path("peft"), adapted.name))
    assert (alpha, halved.keys()) == (16, written.keys())
    for name, tensor in written.items():
        assert np.array_equal(halved[name] * (2 if name.endswith("_b") else 1), tensor)


def test_a_lora_is_read_back_as_it_was_written(adapted):
    before = {name: tensor.copy() for name, tensor in adapted._tensors().items()}
    adapted._set({name: tensor * 0 for name, tensor in before.items()})
    adapted.load(adapted.file)
    assert all(np.array_equal(tensor, before[name]) for name, tensor in adapted._tensors().items())


def test_a_layer_keeps_no_more_for_the_gradient_than_the_plan_allows():
    """In bfloat16, with Qwen3-8B's proportions, and torch's own attention as on a GPU."""
    from transformers import AutoModelForCausalLM, Qwen3Config

    from envlab.lora.layer import LoraLinear

    sizes = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 4}
    config = Qwen3Config(**sizes, num_attention_heads=4, num_key_value_heads=1, vocab_size=8)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for name, module in list(model.requires_grad_(False).named_modules()):
        if name.endswith("_proj"):
            model.set_submodule(name, LoraLinear(module, 8))
    weights, saved = {p.untyped_storage().data_ptr() for p in model.parameters()}, {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model.get_decoder()(torch.zeros(1, 64, dtype=torch.long), use_cache=False)
    kept = sum(size for address, size in saved.items() if address not in weights) / 64 / 4
    assert 0.7 < kept / footprint.Shape(0, 4, 512, 1536, 8, 4, 512).layer_bytes(2) <= 1
