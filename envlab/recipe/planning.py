"""A recipe's memory plan in words: for each role, for all together, and for training."""

from collections.abc import Iterator
from importlib.util import find_spec

import psutil

from envlab.core.extras import missing_extra
from envlab.llm import files, memory
from envlab.lora import footprint
from envlab.recipe.checkup import Checkup
from envlab.recipe.recipe import Recipe


def findings(recipe: Recipe) -> Iterator[Checkup]:
    """Yield the plan. Nothing is loaded: the files' headers are enough."""
    named = {"policy": recipe.policy, "teacher": recipe.teacher, "designer": recipe.designer}
    roles = {name: role for name, role in named.items() if role in recipe.roles()}
    absent = [role for role in roles.values() if not (role.url or files.on_disk(role.model))]
    plan = memory.plan([role for role in roles.values() if role not in absent])
    for name, role in roles.items():
        if role.url:
            yield Checkup(
                name, True, True, f"{role.model} is on a server, and takes no memory here"
            )
        elif role in absent:
            cure = f"Run `envlab models pull {role.model}` to plan it."
            yield Checkup(name, False, True, f"{role.model} is not on disk. {cure}")
        else:
            yield Checkup(name, True, True, f"{role.model}: {_layout(plan.layouts[role])}")
    if plan.layouts:
        said = (
            f"{_gb(plan.needed)} of {_gb(plan.free)} free {'on the GPU' if plan.gpu else 'in RAM'}"
        )
        yield Checkup("memory", plan.fits, True, said + "; the models take turns" * plan.swaps)
    trains = any(learner.trains for learner in recipe.parts().learners)
    if trains and recipe.policy in plan.layouts:
        yield _training(recipe, plan.layouts[recipe.policy].context)


def _layout(layout: memory.Layout) -> str:
    sizes = f"weights {_gb(layout.weights)}, cache {_gb(layout.cache)}"
    tokens = f"{layout.contexts} × {layout.context} tokens"
    where = "CPU"
    if layout.gpu_layers:
        where = f"{layout.gpu_layers} of {layout.costs.layers} layers on the GPU"
    return f"{sizes} for {tokens}, {layout.parallel} at once, {where}"


def _training(recipe: Recipe, context: int) -> Checkup:
    if not find_spec("torch"):
        return Checkup("training", False, True, str(missing_extra("It", "train")))
    from envlab.lora import hardware

    shape = footprint.Shape.of(files.locate(recipe.policy.model))
    dtype = hardware.best_dtype()
    needed = footprint.needed(shape, recipe.train, context, dtype.itemsize)
    cards = hardware.free_on_gpus()
    device = hardware.device_map(needed)
    free = sum(cards) if device == "auto" else max(cards, default=psutil.virtual_memory().available)
    where = "all GPUs" if device == "auto" else device
    kind = str(dtype).removeprefix("torch.")
    said = (
        f"at most {_gb(needed)} of {_gb(free)} free, in {kind} on {where}, with llama.cpp unloaded"
    )
    return Checkup("training", needed <= free, True, said)


def _gb(size: float) -> str:
    return f"{size / 2**30:.1f} GB"
