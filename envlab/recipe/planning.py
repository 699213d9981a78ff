"""A recipe's memory plan in words: for each role, for all together, and for training."""

from collections.abc import Iterator
from importlib.util import find_spec

from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.llm import costs, memory
from envlab.llm.memory import Layout, Memory
from envlab.lora.footprint import FULL_PASS, Footprint, Shape
from envlab.recipe.checkup import Checkup
from envlab.recipe.recipe import Recipe

BFLOAT16 = 2  # bytes


def findings(recipe: Recipe, card: Memory | None = None) -> Iterator[Checkup]:
    """Yield the plan for this machine, or for a `card` that it need not have. Nothing is loaded."""
    named = {"policy": recipe.policy, "teacher": recipe.teacher, "designer": recipe.designer}
    roles = {name: role for name, role in named.items() if role in recipe.roles()}
    unknown = [role for role in roles.values() if not (role.url or costs.are_known(role.model))]
    plan = memory.plan([role for role in roles.values() if role not in unknown], card)
    for name, role in roles.items():
        if role.url:
            said = f"{role.model} is on a server, and takes no memory here"
            yield Checkup(name, True, True, said)
        elif role in unknown:
            cure = f"Run `envlab models pull {role.model}` to plan it."
            yield Checkup(name, False, True, f"{role.model} is not on disk. {cure}")
        else:
            yield Checkup(name, True, True, f"{role.model}: {_layout(plan.layouts[role])}")
    if plan.layouts:
        yield _together(plan)
    trains = any(learner.trains for learner in recipe.parts().learners)
    if trains and recipe.policy in plan.layouts:
        yield _training(recipe, plan.layouts[recipe.policy].context, card)


def _layout(layout: Layout) -> str:
    sizes = f"weights {_gb(layout.weights)}, cache {_gb(layout.cache)} for {layout.cells:,} tokens"
    depth = min(memory.DEPTH, layout.context)
    where = "CPU"
    if layout.gpu_layers:
        where = f"{layout.gpu_layers} of {layout.costs.layers} layers on the GPU"
    return f"{sizes}, {layout.at_once} at once at {depth:,} tokens each, {where}"


def _together(plan: memory.Plan) -> Checkup:
    said = f"{_gb(plan.needed)} of {_gb(plan.free)} free {'on the GPU' if plan.gpu else 'in RAM'}"
    if plan.swaps:
        said += "; the models take turns"
    if not plan.fits:
        said += ". Lower `context`, or take a smaller model"
    if plan.gpu and not plan.fits:
        largest = max(plan.layouts.values(), key=lambda layout: layout.weights)
        layers = memory.layers_that_fit(largest, plan.free)
        said += f". `gpu_layers = {layers}` would run the other layers slowly on the CPU"
    return Checkup("memory", plan.fits, True, said)


def _training(recipe: Recipe, context: int, card: Memory | None) -> Checkup:
    shape = Shape.known(recipe.policy.model)
    assert shape
    if card:
        footprint = Footprint(shape, recipe.train, BFLOAT16, in_blocks=False)
        return _passes(footprint, context, card.free, "bfloat16 on the card")
    if not find_spec("torch"):
        return Checkup("training", False, True, str(missing_extra("It", "train")))
    from envlab.lora.hardware import SPREAD, Hardware

    try:
        hardware = Hardware.here(allows_cpu=recipe.policy.gpu_layers == 0)
    except InputError as error:
        return Checkup("training", False, True, str(error))
    footprint = Footprint(shape, recipe.train, hardware.dtype.itemsize, hardware.attends_in_blocks)
    device = hardware.device_for(footprint.needed(context))
    kind = str(hardware.dtype).removeprefix("torch.")
    where = f"{kind} on {'all GPUs' if device == SPREAD else device}"
    return _passes(footprint, context, hardware.free_on(device), where)


def _passes(footprint: Footprint, context: int, free: int, where: str) -> Checkup:
    size = footprint.largest_pass(context, free)
    needed = footprint.needed(context, size)
    said = f"at most {_gb(needed)} of {_gb(free)} free, in {where}, with llama.cpp unloaded"
    if needed > free:
        said += ". Lower `context`, or take a smaller model"
    elif size != FULL_PASS:
        said += ", in small passes"
    return Checkup("training", needed <= free, True, said)


def _gb(size: float) -> str:
    return f"{size / 2**30:.1f} GB"
