"""GRPO over whole episodes: play groups through llama.cpp, and take one gradient step on them."""

import json
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch

from envlab import store
from envlab.core.errors import EnvlabError
from envlab.core.rate import Rate
from envlab.learn.lesson import Lesson
from envlab.learn.strengths import Strengths
from envlab.learn.weights.advantages import advantages
from envlab.learn.weights.likelihood import log_probabilities
from envlab.learn.weights.model import LoraModel
from envlab.llm.reply import Trace
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Knowledge, Purpose, Rollout
from envlab.store.gradients import Gradient

CLIP = 0.2  # of the ratio between the trained and the sampled probability
Group = list[Rollout]  # of one stack


@dataclass
class Trainer:
    """Trains one arm in one round. Each step leaves a checkpoint in `folder`, and a record."""

    folder: Path
    lesson: Lesson
    lora: LoraModel
    sampler: Sampler
    unload: Callable[[], None]  # frees the models
    by_step: bool

    def train(self, done: int, steps: int) -> None:
        """Go on from the checkpoint of step `done`. A later one may be half written."""
        optimizer, strengths = self.lora.optimizer(), Strengths(self.lesson.variants)
        if done:
            self.lora.load_checkpoint(checkpoint := self.folder / f"checkpoint-{done}", optimizer)
            if strengths.variants:
                strengths.levels = json.loads((checkpoint / "strengths.json").read_text())
        for step in range(done + 1, steps + 1):
            began = time.monotonic()
            with self.lora.paused():
                groups = self._play(step, strengths)
            loss, useful = update(self.lora, optimizer, groups, self.by_step)
            with self.lora.checkpoint(checkpoint := self.folder / f"checkpoint-{step}", optimizer):
                (checkpoint / "strengths.json").write_text(json.dumps(strengths.levels))
                rate = Rate.of(rollout.episode.outcome for group in groups for rollout in group)
                run = {"run": self.folder.name, "arm": self.lesson.arm, "round": self.lesson.round}
                counts = {**vars(rate), "groups": len(groups), "useful": useful}
                gradient = Gradient(step=step, loss=loss, **run, **counts)
                store.gradients.save(self.sampler.db, gradient, time.monotonic() - began)
            news = f". It won {rate}; {useful} of {len(groups)} groups gave a gradient"
            self.sampler.job.count(f"{self.lesson.arm}: step {{}}", step, steps, news)

    def _play(self, step: int, strengths: Strengths) -> list[Group]:
        lesson, settings, groups = self.lesson, self.lora.settings, list[Group]()
        rng = random.Random(seed_of(self.lora.seed, lesson.round, step))
        file = self.lora.save(self.folder / f"sampling-{step}.gguf")
        sampler = self.sampler.knowing(
            Knowledge(lora=str(file), unquantised=str(self.lora.base.gguf))
        )
        try:
            for drawn in rng.choices(lesson.stacks, lesson.weights, k=settings.groups):
                store.stacks.save(sampler.db, stack := strengths.current(drawn))
                stored = {one.seed for one in sampler.played(stack)}  # by an interrupted step
                groups.append([])
                for rollout in sampler.play(stack, rng.sample(range(2**31), settings.group)):
                    groups[-1].append(rollout)
                    if rollout.episode.seed not in stored:
                        sampler.save(rollout, Purpose.TRAINING)
                strengths.follow(drawn, Rate.of(one.episode.outcome for one in groups[-1]))
        finally:
            self.unload()  # the gradients need the memory
            file.unlink()
        if all(rollout.episode.error for group in groups for rollout in group):
            raise EnvlabError(f"Every episode of step {step} failed: {groups[0][0].episode.error}")
        return groups


def update(
    lora: LoraModel, optimizer: torch.optim.Optimizer, groups: list[Group], by_step: bool
) -> tuple[float, int]:
    """Take one step. Return the mean loss of the chosen tokens, and how many groups had any."""
    groups = [[rollout for rollout in group if not rollout.episode.error] for group in groups]
    tokens = sum(len(t.choices) for group in groups for one in group for t in _traces(one))
    total, useful = 0.0, 0
    for group in groups:
        each = zip(group, advantages([one.episode for one in group], by_step), strict=True)
        traces = [(t, a) for one, own in each for t, a in zip(_traces(one), own, strict=True) if a]
        useful += 1 if traces else 0
        chosen = iter([(c.log_probability, a) for trace, a in traces for c in trace.choices])
        for now in log_probabilities(lora.model, [trace for trace, _ in traces], lora.temperature):
            sampled, advantage = torch.tensor(list(islice(chosen, len(now))), device=now.device).T
            ratio = (now - sampled).exp()  # corrects for llama.cpp's rounding
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            (loss := -gain.sum() / tokens).backward()  # type: ignore[no-untyped-call]
            total += loss.item()
    lora.step(optimizer)
    return total, useful


def _traces(rollout: Rollout) -> list[Trace]:
    return [reply.trace for reply in rollout.replies if reply.trace]
