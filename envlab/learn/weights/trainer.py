"""GRPO over whole episodes: play groups through llama.cpp, and take one gradient step on them."""

import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

import torch

from envlab import store
from envlab.core.errors import EnvlabError
from envlab.core.rate import Rate
from envlab.learn.lesson import Lesson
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

    def train(self, done: int, steps: int) -> None:
        """Go on from the checkpoint of step `done`. A later one may be half written."""
        optimizer = self.lora.optimizer()
        if done:
            self.lora.load_checkpoint(self.folder / f"checkpoint-{done}", optimizer)
        for step in range(done + 1, steps + 1):
            began, groups = time.monotonic(), self._play(step)
            loss = update(self.lora, optimizer, groups)
            self.lora.save_checkpoint(checkpoint := self.folder / f"checkpoint-{step}", optimizer)
            said = self._record(step, groups, loss, time.monotonic() - began)
            for old in set(self.folder.glob("checkpoint-*")) - {checkpoint}:
                shutil.rmtree(old)
            self.sampler.job.say(f"{self.lesson.arm}: step {step} of {steps} {said}")

    def _play(self, step: int) -> list[Group]:
        lesson, settings, groups = self.lesson, self.lora.settings, list[Group]()
        rng = random.Random(seed_of(self.lora.seed, lesson.round, step))
        file = self.lora.save(self.folder / f"sampling-{step}.gguf")
        sampler = self.sampler.knowing(Knowledge(lora=str(file), unquantised=str(self.lora.base)))
        try:
            for stack in rng.choices(lesson.stacks, lesson.weights, k=settings.groups):
                store.stacks.save(sampler.db, stack)
                stored = {one.seed for one in sampler.played(stack)}  # by an interrupted step
                groups.append([])
                for rollout in sampler.play(stack, rng.sample(range(2**31), settings.group)):
                    groups[-1].append(rollout)
                    if rollout.episode.seed not in stored:
                        sampler.save(rollout, Purpose.TRAINING)
        finally:
            self.unload()  # the gradients need the memory
            file.unlink()
        if all(rollout.episode.error for group in groups for rollout in group):
            raise EnvlabError(f"Every episode of step {step} failed: {groups[0][0].episode.error}")
        return groups

    def _record(self, step: int, groups: list[Group], loss: float, seconds: float) -> str:
        rates = [Rate.of(rollout.episode.outcome for rollout in group) for group in groups]
        useful, rate = sum(0 < one.wins < one.n for one in rates), Rate.pooled(rates)
        counts = {**vars(rate), "groups": len(groups), "useful": useful, "step": step}
        gradient = Gradient(arm=self.lesson.arm, round=self.lesson.round, loss=loss, **counts)
        store.gradients.save(self.sampler.db, self.folder.name, gradient, seconds)
        return f"won {rate}; {useful} of {len(groups)} groups gave a gradient"


def update(lora: LoraModel, optimizer: torch.optim.Optimizer, groups: list[Group]) -> float:
    """Take one step and return its loss: the mean over the chosen tokens. Errors are left out."""
    groups = [[rollout for rollout in group if not rollout.episode.error] for group in groups]
    tokens = sum(len(t.choices) for group in groups for one in group for t in _traces(one))
    total = 0.0
    for group in groups:
        rewards = [float(rollout.episode.outcome == "won") for rollout in group]
        if len(set(rewards)) < 2:  # no episode is better than another
            continue
        scaled = [(reward - fmean(rewards)) / (stdev(rewards) + 1e-4) for reward in rewards]
        traces = [(t, a) for one, a in zip(group, scaled, strict=True) for t in _traces(one)]
        if chosen := [(c.log_probability, a) for trace, a in traces for c in trace.choices]:
            sampled, advantage = torch.tensor(chosen, device=lora.model.device).T
            now = log_probabilities(lora.model, [trace for trace, _ in traces], lora.temperature)
            ratio = (now - sampled).exp()  # corrects for llama.cpp's rounding
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            (loss := -gain.sum() / tokens).backward()  # type: ignore[no-untyped-call]
            total += loss.item()
    lora.step(optimizer)
    return total


def _traces(rollout: Rollout) -> list[Trace]:
    return [reply.trace for reply in rollout.replies if reply.trace]
