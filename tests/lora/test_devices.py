"""Training on devices that are simulated: which is chosen, and that all of it is given back."""

import gc
import weakref
from types import SimpleNamespace

import pytest

from envlab import InputError, load_recipe
from envlab.core.errors import Cancelled
from envlab.llm import hub, random_model
from envlab.llm.model_config import ModelConfig
from envlab.llm.reply import Choice, Trace
from envlab.lora.footprint import PASS_SIZES, Footprint, Shape
from envlab.lora.settings import LoraSettings
from envlab.recipe import planning, requirements
from envlab.rollout.policy import PolicySettings
from tests import simulated
from tests.needs import needed
from tests.simulated import GB

torch = needed("torch")
SIZES = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 64, "vocab_size": 500}
TRACES = [Trace([*range(n, n + 900)], [Choice(899, 7)]) for n in range(3)]
TRACES = [Trace([token % 500 for token in own.tokens], own.choices) for own in TRACES]


@pytest.fixture
def no_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture
def training(tmp_path):
    from envlab.lora.model import training

    weights = random_model.write(tmp_path, ModelConfig(**SIZES, num_attention_heads=2))
    return lambda: training(weights, PolicySettings(threads=1), LoraSettings(), 0)


@pytest.fixture
def hardware():
    from envlab.lora.hardware import Hardware

    return Hardware


def cards(monkeypatch, *free, usable=True):
    """With too old a driver, NVML still counts the cards, and every other call raises."""

    def memory(card):
        assert usable, "The NVIDIA driver on your system is too old"
        return free[card] * GB, free[card] * GB

    monkeypatch.setattr(torch.cuda, "is_available", lambda: usable)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(free))
    monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    total = lambda card: SimpleNamespace(total_memory=memory(card)[1])  # noqa: E731
    monkeypatch.setattr(torch.cuda, "get_device_properties", total)


@pytest.mark.parametrize(
    ("free", "chosen"),
    [([10, 24], "cuda:1"), ([24, 24], "cuda:0"), ([16, 16], "auto"), ([8], "cuda:0")],
)
def test_one_card_trains_unless_none_can_alone(monkeypatch, hardware, free, chosen):
    cards(monkeypatch, *free)
    assert hardware.here(allows_cpu=False).device_for(20 * GB) == chosen


@pytest.mark.parametrize(
    ("card", "cure"),
    [("RTX 4090, 550.54.14, 8.9", "envlab install train"), ("RTX 5090, 570.1, 12.0", "Update")],
)
def test_a_card_that_torch_cannot_use_is_an_error_with_its_cure(monkeypatch, hardware, card, cure):
    cards(monkeypatch, 24, usable=False)
    simulated.driver(monkeypatch, card)
    with pytest.raises(InputError, match=cure):
        hardware.here(allows_cpu=False)
    assert hardware.here(allows_cpu=True).device_for(GB) == "cpu"
    assert cure in list(planning.findings(load_recipe("alfworld-8gb")))[-1].detail


def test_a_mac_trains_in_bfloat16_and_empties_its_cache(monkeypatch, hardware, no_card):
    emptied = []
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: major <= 15)
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: emptied.append("mps"))
    mac = hardware.here(allows_cpu=False)
    mac.release()
    assert (mac.device_for(GB), mac.dtype, emptied) == ("mps", torch.bfloat16, ["mps"])
    footprint = Footprint(Shape.known("qwen3-8b"), LoraSettings(rank=16), 2, mac.attends_in_blocks)
    assert 20 * GB < footprint.needed(4096) < 23 * GB


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_attention_in_blocks_keeps_no_more_than_the_plan_allows(
    training, monkeypatch, no_card, has_bfloat16
):
    from envlab.lora.tree import trees

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bfloat16})

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    saved = {}
    with training() as lora, torch.autograd.graph.saved_tensors_hooks(note, lambda own: own):
        next(trees(lora.model, TRACES[:1])).hidden(lora.model)
        size = lora.hardware.dtype.itemsize
        footprint = Footprint(Shape.of(lora.base.gguf), LoraSettings(), size, in_blocks=True)
    assert size == (2 if has_bfloat16 else 4)
    assert 0.8 < sum(saved.values()) / (2 * footprint._layer(900)) <= 1


def test_too_large_a_model_is_refused_before_any_download(monkeypatch):
    def download(*asked):
        raise AssertionError(f"It downloads {asked}")

    cards(monkeypatch, 8)
    monkeypatch.setattr(hub, "download", download)
    monkeypatch.setattr(hub, "listing", download)
    recipe = load_recipe("demo-teach", ["policy.model=qwen3-8b"])
    with pytest.raises(InputError, match=r"qwen3-8b takes 16\.\d GB at least.* has 8\.0 GB"):
        requirements.fetch_models(recipe, print, learning=True)


@pytest.mark.parametrize("ending", [None, Cancelled, KeyboardInterrupt, torch.OutOfMemoryError])
def test_no_tensor_outlives_training_however_it_ends(training, hardware, monkeypatch, ending):
    from envlab.lora import supervised
    from envlab.lora.tree import trees

    def work(lora):
        optimizer = lora.optimizer(1e-3)
        supervised.imitate(lora.model, TRACES[:1])
        lora.step(optimizer)
        hidden = next(trees(lora.model, TRACES)).hidden(lora.model)
        tensors.extend(map(weakref.ref, [hidden, *lora._held_tensors()]))
        if ending:
            raise ending("CUDA out of memory")

    def release(self):
        gc.collect()
        alive.append(sum(tensor() is not None for tensor in tensors))

    tensors, alive, raised = [], [], None
    monkeypatch.setattr(hardware, "release", release)
    try:
        with training() as lora:
            work(lora)
    except BaseException as error:
        raised = error  # its traceback is still held, as by whoever reports it
    assert len(tensors) > 50 and alive[-1] == 0
    assert isinstance(raised, InputError) == (ending is torch.OutOfMemoryError)
    assert bool(raised) == bool(ending)


def test_a_pause_moves_weights_and_moments_away_and_each_back_to_its_own(training, monkeypatch):
    from envlab.lora import model, supervised

    moves = []
    with training() as lora:
        optimizer = lora.optimizer(1e-3)
        supervised.imitate(lora.model, TRACES[:1])
        lora.step(optimizer)
        monkeypatch.setattr(model, "_move", lambda tensor, device: moves.append(id(tensor)))
        moments = [state["exp_avg"] for state in optimizer.state.values()]
        with lora.paused():
            away = [*moves]
        assert {id(own) for own in [*lora.model.parameters(), *moments]} <= set(away)
        assert moves == 2 * away


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("MPS backend out of memory (…)")],
)
def test_out_of_memory_takes_smaller_passes_to_the_same_gradient(training, error):
    from envlab.lora import supervised

    def gradient():
        lora.model.zero_grad()
        lora.fitted(lambda: supervised.imitate(lora.model, TRACES, lora.pass_size))
        return torch.cat([own.grad.flatten() for own in lora._parameters().values()])

    def scarce(module, args, named):
        passes.append(named["input_ids"].shape[1])
        if passes[-1] > 1000:
            raise error

    passes = []
    with training() as lora:
        whole = gradient()
        lora.model.get_decoder().register_forward_pre_hook(scarce, with_kwargs=True)
        assert (gradient() - whole).norm() < 0.02 * whole.norm()
        assert passes == [2697, 1798, 899, 899, 899] and lora.pass_size == PASS_SIZES[-1]
