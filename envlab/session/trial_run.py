"""`envlab doctor --run`: all that a run asks of a machine, on a model with random weights."""

import platform
import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from envlab.core import cuda
from envlab.core.errors import EnvlabError
from envlab.core.extras import missing_extra
from envlab.llm import devices, native, random_model
from envlab.llm.engine import Engine
from envlab.llm.model import Request
from envlab.llm.model_config import ModelConfig
from envlab.llm.models import Models
from envlab.llm.prefixes import Prefixes, Wanted
from envlab.lora.settings import LoraSettings
from envlab.recipe.checkup import Checkup
from envlab.recipe.loading import load_recipe
from envlab.rollout.job import Job
from envlab.rollout.policy import PolicySettings
from envlab.session import runners

SIZES = ModelConfig(
    num_hidden_layers=6,
    hidden_size=384,
    intermediate_size=1024,
    num_attention_heads=6,
    vocab_size=4096,
)
CONTEXT = 1024
TOLERANCE = 0.5  # of a logit. Rounding gives about 0.1, and two prompts differ by about 10
UPDATES = 30
LESSON = Request("The key is in the", stop="\n", max_tokens=16, temperature=0)
ANSWER = "third drawer"
CUDA_CONTEXT = 2**30  # bytes that torch's kernels and handles may keep until the process ends
WIDTHS = (1, 32)  # rollouts at once
ROLLOUTS = 32


class WrongResult(EnvlabError):
    """A check has run, and its result is wrong."""


def trial_run() -> Iterator[Checkup]:
    """Yield each finding as soon as it is known. None of them holds a path or a user's name."""
    yield from _machine()
    with TemporaryDirectory() as folder:
        trial = TrialRun(Path(folder))
        yield _checked("model", trial.load)
        yield _checked("logits", trial.logits)
        yield _checked("cache", trial.cache)
        if find_spec("torch"):
            yield _checked("training", trial.training)
        else:
            yield Checkup("training", False, False, str(missing_extra("It", "train")))
        yield _checked("rollouts", trial.rollouts)


class TrialRun:
    """Each check returns what it has measured, or raises."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.weights = random_model.write(folder, SIZES)

    @cached_property
    def policy(self) -> PolicySettings:
        """Quantised, as most models are played. Its cache is shared, as on a GPU."""
        native.quantise(self.weights.gguf, self.folder / "q8.gguf", "Q8_0")
        return PolicySettings(model=str(self.folder / "q8.gguf"), context=CONTEXT)

    def load(self) -> str:
        with closing(Engine(self.policy)) as engine:
            return f"{SIZES.parameters / 1e6:.0f}M random weights in Q8_0: {engine.device}"

    def logits(self) -> str:
        prompts = _prompts()[:4]
        on_cpu = PolicySettings(model=str(self.weights.gguf), context=CONTEXT, gpu_layers=0)
        with closing(Engine(self.policy)) as tried, closing(Engine(on_cpu)) as plain:
            pairs = zip(_rows(tried.prefixes, prompts), _rows(plain.prefixes, prompts), strict=True)
            error = max(np.abs(ours - theirs).max() for ours, theirs in pairs)
        return _within_tolerance(error, "the CPU's, unquantised")

    def cache(self) -> str:
        prompts = _prompts()
        with closing(Engine(self.policy)) as engine:
            rows = []
            for start in range(0, len(prompts), 4):
                rows += _rows(engine.prefixes, prompts[start : start + 4])
            computed = engine.tokens
            errors = []
            for prompt, row in zip(prompts, rows, strict=True):
                for sequence in range(engine.native.sequences):
                    engine.native.cut(sequence)
                [fresh] = _rows(Prefixes(engine.native, CONTEXT), [prompt])
                errors.append(np.abs(row - fresh).max())
        said = _within_tolerance(max(errors), "a fresh cache's")
        share = computed / sum(map(len, prompts))
        return f"{len(prompts)} forks and rewinds computed {share:.0%} of their tokens; {said}"

    def training(self) -> str:
        from envlab.lora import supervised
        from envlab.lora.model import training

        with closing(Engine(self.policy)) as engine:
            trace = engine.complete(replace(LESSON, dictated=ANSWER, traced=True)).trace
        assert trace
        before = devices.free_memory()
        began = time.monotonic()
        with training(self.weights, self.policy, LoraSettings(), seed=0) as lora:
            optimizer = lora.orthogonal_optimizer(2e-3)
            losses = []
            for _ in range(UPDATES):
                losses.append(sum(supervised.imitate(lora.model, [trace])))
                lora.step(optimizer)
            where = f"{str(lora.hardware.dtype).removeprefix('torch.')} on {lora.device}"
            seconds = time.monotonic() - began
            taught = self.policy.model_copy(update={"lora": str(self.folder / "lora.gguf")})
            lora.save(self.folder / "lora.gguf")
            with lora.paused(), closing(Engine(taught)) as engine:
                answer = engine.complete(LESSON).text.strip()
            supervised.imitate(lora.model, [trace])  # it has come back to its device
        said = f"{UPDATES} updates in {seconds:.1f} s, in {where}"
        said += f"; loss {losses[0]:.1f} to {losses[-1]:.2f}"
        if answer != ANSWER:
            raise WrongResult(f"{said}, but llama.cpp answers {answer!r} with the LoRA")
        said += "; llama.cpp gives the taught answer"
        if not devices.gpus():
            return said
        kept = max(0, before - devices.free_memory())
        said += f"; torch has kept {kept / 2**20:.0f} MB of the GPU"
        if kept > CUDA_CONTEXT:
            raise WrongResult(said)
        return said

    def rollouts(self) -> str:
        speeds = [f"{self._rollouts_a_second(width):.1f} at {width}" for width in WIDTHS]
        return f"rollouts a second on FrozenLake: {', '.join(speeds)} at once"

    def _rollouts_a_second(self, width: int) -> float:
        changes = [f"policy.model={self.policy.model}", f"policy.parallel={width}"]
        recipe = load_recipe("demo", [*changes, "policy.examples=0", "policy.temperature=5"])
        with closing(Models(recipe.policy)) as models, recipe.benchmarks() as benchmarks:
            stack = recipe.bare(recipe.training_tasks(benchmarks)[0])
            runner = runners.runner(recipe, benchmarks, models)
            models.get(recipe.policy)
            began = time.monotonic()
            for rollout in runner.run(stack, list(range(ROLLOUTS)), Job()):
                if rollout.episode.error:
                    raise WrongResult(rollout.episode.error)
            return ROLLOUTS / (time.monotonic() - began)


def _machine() -> Iterator[Checkup]:
    system = f"{platform.platform()}, {devices.cores()} cores, Python {platform.python_version()}"
    yield Checkup("system", True, False, system)
    names = ["envlab", "llama-cpp-python", *(["torch", "transformers"] * bool(find_spec("torch")))]
    yield Checkup("versions", True, False, ", ".join(f"{n} {metadata.version(n)}" for n in names))
    if card := cuda.card():
        said = f"{card.name}, driver {card.driver}, compute capability {card.capability}"
        yield Checkup("card", True, False, said)
    seen = [f"{own.name}, {own.free / 2**30:.1f} GB free" for own in devices.devices()]
    yield Checkup("devices", True, False, "; ".join(seen))
    yield Checkup("build", True, False, native.features())


def _checked(name: str, check: Callable[[], str]) -> Checkup:
    try:
        return Checkup(name, True, True, check())
    except EnvlabError as error:
        return Checkup(name, False, True, str(error))
    except Exception as error:  # a driver or a library may raise anything, and the report needs it
        return Checkup(name, False, True, f"{type(error).__name__}: {error}")


def _prompts() -> list[list[int]]:
    """Return prompts that each fork from an earlier one, go on from it, or rewind it."""
    rng = random.Random(0)
    tokens = range(SIZES.vocab_size - 1)
    prompts = [rng.choices(tokens, k=200)]
    while len(prompts) < 24:
        earlier = rng.choice(prompts)
        kept = rng.choice([len(earlier), rng.randint(100, len(earlier))])
        prompts.append(
            earlier[: min(kept, CONTEXT // 2)] + rng.choices(tokens, k=rng.randint(1, 60))
        )
    return prompts


def _rows(prefixes: Prefixes, prompts: list[list[int]]) -> list[native.Logits]:
    """Return the logits after each prompt. They are computed together."""
    found: dict[int, native.Logits] = {}
    while missing := [number for number in range(len(prompts)) if number not in found]:
        rows = prefixes.advance([Wanted(prompts[number]) for number in missing])
        for number, row in zip(missing, rows, strict=True):
            if row is not None:
                found[number] = row.copy()
    return [found[number] for number in range(len(prompts))]


def _within_tolerance(error: float, reference: str) -> str:
    if not error <= TOLERANCE:  # also if it is no number
        raise WrongResult(f"logits differ from {reference} by {error:.3f}, which is no rounding")
    return f"logits are within {error:.3f} of {reference}"
