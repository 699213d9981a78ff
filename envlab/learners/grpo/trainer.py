"""GRPO over whole episodes: play groups through llama.cpp, and take one gradient step on them."""

import json
import random
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch

from envlab import store
from envlab.core.errors import EnvlabError
from envlab.core.rate import Rate
from envlab.harness.stack import Stack
from envlab.learners.grpo.advantages import advantages
from envlab.learners.grpo.settings import TrainSettings
from envlab.llm.reply import Trace
from envlab.loop.lesson import Lesson
from envlab.loop.strengths import Strengths
from envlab.lora.likelihood import log_probabilities
from envlab.lora.model import LoraModel
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Purpose, Rollout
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
    settings: TrainSettings
    by_step: bool

    def train(self, done: int, steps: int) -> None:
        """Go on from the checkpoint of step `done`. A later one may be half written."""
        optimizer = self.lora.optimizer(self.settings.learning_rate)
        strengths = Strengths(self.lesson.variants)
        if done:
            checkpoint = self.folder / f"checkpoint-{done}"
            self.lora.load_checkpoint(checkpoint, optimizer)
            strengths.levels = json.loads((checkpoint / "strengths.json").read_text())
        for step in range(done + 1, steps + 1):
            began = time.monotonic()
            with self.lora.paused():
                groups = self._play(step, strengths)
            loss, useful = update(self.lora, optimizer, groups, self.by_step)
            rate = _rate([rollout for group in groups for rollout in group])
            gradient = Gradient(
                run=self.folder.name,
                arm=self.lesson.arm,
                round=self.lesson.round,
                step=step,
                wins=rate.wins,
                n=rate.n,
                groups=len(groups),
                useful=useful,
                loss=loss,
            )
            checkpoint = self.folder / f"checkpoint-{step}"
            with self.lora.checkpoint(checkpoint, optimizer):
                (checkpoint / "strengths.json").write_text(json.dumps(strengths.levels))
                store.gradients.save(self.sampler.db, gradient, time.monotonic() - began)
            news = f". It won {rate}; {useful} of {len(groups)} groups gave a gradient"
            self.sampler.job.count(f"{self.lesson.arm}: step {{}}", step, steps, news)

    def _play(self, step: int, strengths: Strengths) -> list[Group]:
        lesson = self.lesson
        rng = random.Random(seed_of(self.sampler.seed, lesson.round, step))
        file = self.lora.save(self.folder / f"sampling-{step}.gguf")
        weights = {"lora": str(file), "unquantised": str(self.lora.base.gguf)}
        sampler = self.sampler.knowing(lesson.before.model_copy(update=weights))
        groups = []
        try:
            for drawn in rng.choices(lesson.stacks, lesson.weights, k=self.settings.groups):
                seeds = rng.sample(range(2**31), self.settings.group)
                groups.append(_play_group(sampler, strengths.current(drawn), seeds))
                strengths.follow(drawn, _rate(groups[-1]))
        finally:
            lesson.bench.models.unload()  # the gradients need the memory
            file.unlink()
        if all(rollout.episode.error for group in groups for rollout in group):
            raise EnvlabError(f"Every episode of step {step} failed: {groups[0][0].episode.error}")
        return groups


def update(
    lora: LoraModel, optimizer: torch.optim.Optimizer, groups: list[Group], by_step: bool
) -> tuple[float, int]:
    """Take one step. Return the mean loss of the chosen tokens, and how many groups had any."""
    found = lora.fitted(lambda: _add_gradients(lora, groups, by_step))
    lora.step(optimizer)
    return found


def _add_gradients(lora: LoraModel, groups: list[Group], by_step: bool) -> tuple[float, int]:
    groups = [[rollout for rollout in group if not rollout.episode.error] for group in groups]
    every_trace = [trace for group in groups for rollout in group for trace in _traces(rollout)]
    tokens = sum(len(trace.choices) for trace in every_trace)
    total = 0.0
    useful = 0
    for group in groups:
        weighted = _with_advantages(group, by_step)
        if not weighted:
            continue
        useful += 1
        choices = iter(
            (choice.log_probability, advantage)
            for trace, advantage in weighted
            for choice in trace.choices
        )
        traces = [trace for trace, _ in weighted]
        for now in log_probabilities(lora.model, traces, lora.temperature, lora.pass_size):
            sampled, advantage = torch.tensor(list(islice(choices, len(now))), device=now.device).T
            ratio = (now - sampled).exp()  # corrects for llama.cpp's rounding
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            loss = -gain.sum() / tokens
            loss.backward()  # type: ignore[no-untyped-call]
            total += loss.item()
    return total, useful


def _play_group(sampler: Sampler, stack: Stack, seeds: list[int]) -> Group:
    store.stacks.save(sampler.db, stack)
    stored = {episode.seed for episode in sampler.played(stack)}  # by an interrupted step
    group = []
    for rollout in sampler.play(stack, seeds):
        group.append(rollout)
        if rollout.episode.seed not in stored:
            sampler.save(rollout, Purpose.TRAINING)
    return group


def _with_advantages(group: Group, by_step: bool) -> list[tuple[Trace, float]]:
    """Return the trace of each step that has an advantage, with that advantage."""
    by_episode = advantages([rollout.episode for rollout in group], by_step)
    return [
        (trace, advantage)
        for rollout, own in zip(group, by_episode, strict=True)
        for trace, advantage in zip(_traces(rollout), own, strict=True)
        if advantage
    ]


def _rate(rollouts: list[Rollout]) -> Rate:
    return Rate.of(rollout.episode.outcome for rollout in rollouts)


def _traces(rollout: Rollout) -> list[Trace]:
    return [reply.trace for reply in rollout.replies if reply.trace]
