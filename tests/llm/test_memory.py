"""The plan of memory, on cards that are simulated and models that have no weights."""

from contextlib import closing
from pathlib import Path

import pytest

from envlab import InputError, load_recipe
from envlab.llm import costs, devices, engine, files, memory, native
from envlab.llm.engine import Engine
from envlab.llm.memory import Memory
from envlab.llm.model import ModelSettings
from envlab.lora.footprint import Shape
from envlab.rollout.policy import PolicySettings
from tests import simulated, tiny
from tests.needs import need_model
from tests.simulated import GB
from tests.support import envlab

QWENS = ["qwen3-1.7b", "qwen3-8b", "qwen3-14b", "qwen3.6-27b"]


@pytest.fixture(scope="module")
def weightless(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    return {name: str(simulated.weightless(name, folder)) for name in QWENS}


@pytest.mark.parametrize("kind", [ModelSettings, PolicySettings])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_planned_cache_is_what_llama_cpp_then_takes(family, kind):
    role = kind(model=str(tiny.gguf(family)), context=3000, threads=1, gpu_layers=0)
    with closing(Engine(role)) as loaded:
        taken = loaded.native.sizes.cache + loaded.native.sizes.compute
    assert memory.plan([role]).layouts[role].cache == pytest.approx(taken, rel=0.25)


@pytest.mark.parametrize("name", QWENS)
def test_a_presets_sizes_give_what_llama_cpp_finds_in_its_file(name, weightless):
    found = costs.costs_of(weightless[name], gpu=True)
    config = files.presets()[name].config
    guessed = costs.estimated(config, found.weights, native.BATCH)
    assert (guessed.layers, guessed.recurrent) == (found.layers, found.recurrent)
    assert guessed.cell == pytest.approx(found.cell, rel=0.001)
    assert guessed.sequence == pytest.approx(found.sequence, rel=0.001)
    assert guessed.compute == pytest.approx(found.compute, rel=0.2)
    shape = Shape.of(Path(weightless[name]))
    assert config.parameters == pytest.approx(shape.parameters, rel=0.03)
    assert shape.heads == config.num_attention_heads


@pytest.mark.parametrize(("card", "least"), [(8, 8), (24, 16), (48, 32)])
def test_each_gpu_recipe_plays_many_rollouts_at_once_and_trains(card, least, weightless):
    name = f"alfworld-{card}gb"
    model = weightless[load_recipe(name).policy.model]
    roles = load_recipe(name, [f"policy.model={model}"]).roles()
    plan = memory.plan(roles, Memory.of_card(card))
    [layout] = plan.layouts.values()
    assert plan.fits and layout.at_once >= least and layout.gpu_layers == layout.costs.layers
    checks = {
        own["name"]: own for own in envlab("doctor", name, f"--card={card}", "--json")["checks"]
    }
    assert checks["training"]["ok"] and "small passes" not in checks["training"]["detail"]


def test_a_card_that_is_too_small_is_told_so():
    said = envlab("doctor", "alfworld-48gb", "--card=8", code=1)
    assert "`gpu_layers = " in said and "take a smaller model" in said
    assert "goes with a recipe" in envlab("doctor", "--card=8", code=2)


def test_large_models_are_planned_for_the_tokens_that_rollouts_hold(weightless):
    def layout(name, card):
        role = PolicySettings(model=weightless[name], context=4096)
        return memory.plan([role], Memory.of_card(card)).layouts[role]

    assert layout("qwen3-8b", 8).at_once >= 8
    hybrid = layout("qwen3.6-27b", 24)
    assert hybrid.at_once >= 6 and hybrid.sequences == 3 * hybrid.parallel + 4
    assert layout("qwen3.6-27b", 48).at_once == 32


def test_cache_goes_first_and_then_the_models_take_turns(weightless):
    Path("other.gguf").symlink_to(weightless["qwen3-8b"])
    policy = ModelSettings(model=weightless["qwen3-8b"], context=8192)
    designer = ModelSettings(model="other.gguf", context=8192)
    plans = [memory.plan([policy, designer], Memory.of_card(card)) for card in (48, 16, 8, 4)]
    assert [(plan.fits, plan.swaps) for plan in plans] == [(1, 0), (1, 0), (1, 1), (0, 1)]
    assert plans[0].layouts[policy].cells == plans[0].layouts[designer].cells
    assert plans[1].layouts[policy].cells > 2 * plans[1].layouts[designer].cells
    assert {layout.gpu_layers for plan in plans for layout in plan.layouts.values()} == {37}


def test_a_cache_for_each_rollout_is_for_long_prompts_on_a_cpu(weightless):
    def layout(model=None, kind=PolicySettings, gpu=False, **settings):
        role = kind(model=str(model or tiny.gguf("qwen3")), **settings)
        return memory.plan([role], Memory(64 * GB, gpu)).layouts[role]

    separate = layout()
    assert (separate.separate, separate.sequences, layout(parallel=3).sequences) == (True, 10, 5)
    assert separate.with_less_cache().cells == layout(think=8).cells
    assert layout(think=8) == layout(kind=ModelSettings)
    others = layout(context=1500), layout(weightless["qwen3-8b"]), layout(tiny.gguf("gemma"))
    assert [(own.separate, own.cells // own.context) for own in others] == [(False, 4)] * 3
    assert not layout(gpu=True).separate


def test_a_block_that_predicts_further_tokens_counts_as_a_layer(tmp_path):
    path = simulated.weightless("qwen3.6-27b", tmp_path, predicts=1)
    assert costs.costs_of(str(path), gpu=True).layers == 64 + 1 + 1


def test_a_model_that_the_card_cannot_hold_does_not_move_to_the_cpu(weightless, monkeypatch):
    def load(path, layers):
        asked.append(layers)
        raise InputError("cudaMalloc failed: out of memory")

    asked = []
    monkeypatch.setattr(devices, "gpus", lambda: [devices.Device("card", 1, 4 * GB)])
    monkeypatch.setattr(engine, "Weights", load)
    with pytest.raises(InputError, match=r"4\.0 free GB.*`gpu_layers = 2\d`"):
        Engine(ModelSettings(model=weightless["qwen3-8b"]))
    assert asked == [37]


def test_a_card_that_llama_cpp_does_not_see_is_an_error_unless_the_cpu_is_chosen(monkeypatch):
    role = ModelSettings(model=need_model("smollm2-135m"), context=256)
    monkeypatch.setattr(devices, "gpus", list)
    simulated.driver(monkeypatch, "RTX 4090, 550.54.14, 8.9")
    with pytest.raises(InputError, match=r"not see the RTX 4090.*make gpu.*gpu_layers=0"):
        Engine(role)
    Engine(role.model_copy(update={"gpu_layers": 0})).close()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    Engine(role).close()
    simulated.driver(monkeypatch)
    Engine(role).close()


def test_doctor_prints_a_recipes_plan():
    model = f"--set=policy.model={need_model('smollm2-135m')}"
    checks = {c["name"]: c for c in envlab("doctor", "demo", model, "--json")["checks"]}
    assert "6,000 tokens" in checks["policy"]["detail"] and checks["memory"]["ok"]
    assert "pull o/r:Q4_0" in envlab("doctor", "demo", "--set=designer.model=o/r:Q4_0", code=1)
