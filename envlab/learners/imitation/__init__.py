"""Imitation: many small supervised updates on labelled episodes."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from envlab import store
from envlab.core.digests import digest
from envlab.core.groups import grouped
from envlab.harness.files import Strict
from envlab.learners._weights import WeightLearner
from envlab.learners.imitation.batches import Batch, Teachable, batches, rate_share
from envlab.learners.imitation.demonstrations import Demonstration, Demonstrations
from envlab.learners.imitation.rehearsal import Rehearsed, rehearsed
from envlab.learners.imitation.traces import labelled_traces
from envlab.loop.lesson import Lesson
from envlab.loop.probes import verb
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import NOTHING, Arm, Database, Knowledge

WORD = re.compile(r"\b[^\W\d]+\b")  # with no digit, so that it is no id


class ImitationSettings(Strict):
    learning_rate: float = Field(7e-4, gt=0, le=1)
    """The learning rate of imitation."""
    passes: int = Field(1, ge=1, le=1000)
    """The passes over a round's tasks."""
    batch: int = Field(1, ge=1, le=256)
    """The tasks in one update."""
    warm_start: int = Field(1, ge=0, le=1000)
    """The passes over the known solutions, before the first round."""
    rehearsal: float = Field(0.25, ge=0, le=16)
    """The general prompts for each task of an update, against forgetting."""


@dataclass(frozen=True)
class UpdatePlan:
    updates: list[Batch]
    learning_rate: float


class Imitation(WeightLearner):
    table = "imitation"
    Settings = ImitationSettings
    settings: ImitationSettings
    asks_teachers = True
    practises = False
    covers_every_task = True

    def learn(self, lesson: Lesson, sampler: Sampler) -> Knowledge:
        """Begin from the known solutions if the arm has no LoRA yet, then learn the lesson."""
        settings = self.settings
        if not lesson.before.lora and settings.warm_start:
            solutions = Demonstrations(lesson, sampler).of_solutions()
            stacks = _teachable(sampler.db, solutions, [1.0] * len(solutions))
            start = self._plan(lesson, stacks, settings.warm_start)
            sampler = sampler.knowing(self._train(lesson, None, start, sampler))
        demonstrations = Demonstrations(lesson, sampler).of_stacks()
        stacks = _teachable(sampler.db, demonstrations, lesson.weights)
        plan = self._plan(lesson, stacks, settings.passes)
        return self._train(lesson, lesson.arm, plan, sampler)

    def idle_keys(self) -> dict[str, str]:
        if "grpo" in self.experiment.learn.learners:
            return {}
        why = "learn.by has no grpo, which this is for. Imitation has the table [imitation]"
        return {f"train.{key}": why for key in ("groups", "learning_rate", "advantage")}

    def _plan(self, lesson: Lesson, stacks: list[Teachable], passes: int) -> UpdatePlan:
        rng = random.Random(seed_of(self.experiment.seed, lesson.round))
        tasks = len(lesson.tasks)
        updates = batches(stacks, tasks, passes, self.settings.batch, rng)
        share = rate_share(len(updates), tasks, passes, self.settings.batch)
        return UpdatePlan(updates, share * self.settings.learning_rate)

    def _train(
        self, lesson: Lesson, arm: Arm | None, plan: UpdatePlan, sampler: Sampler
    ) -> Knowledge:
        """Return what the policy knows after them. Their folder is named by all they rest on."""
        updates = plan.updates
        if not updates:
            return sampler.knowledge
        shape = self.experiment.train
        key = digest(
            store.meta.ID.get(sampler.db),
            sampler.policy.hash,
            [plan.learning_rate, self.settings.rehearsal],
            [shape.rank, shape.layers],
            updates,
        )
        folder = lesson.folder / f"{arm or 'start'}-{lesson.round}-{key[:8]}"
        result = folder / f"imitation-{len(updates)}.gguf"
        store.imitations.take_up(sampler.db, folder.name)
        if not result.exists():
            self._fit(lesson, arm, plan, sampler, folder)
        return sampler.knowledge.model_copy(update={"lora": str(result)})

    def _fit(
        self, lesson: Lesson, arm: Arm | None, plan: UpdatePlan, sampler: Sampler, folder: Path
    ) -> None:
        from envlab.learners.imitation.fitting import Fitting

        models = lesson.bench.models
        models.unload()  # only the untaught model is needed, for its tokens
        untaught = sampler.knowing(NOTHING)
        episodes = {episode for batch in plan.updates for episode in batch}
        traces = {episode: labelled_traces(untaught, episode) for episode in episodes}
        rehearsals = self._rehearsals(lesson, len(plan.updates))
        with self.lora(models, sampler.knowledge.lora) as lora:
            Fitting(
                db=sampler.db,
                job=sampler.job,
                arm=arm,
                round=lesson.round,
                folder=folder,
                lora=lora,
                learning_rate=plan.learning_rate,
                batches=plan.updates,
                traces=traces,
                rehearsals=rehearsals,
            ).run()

    def _rehearsals(self, lesson: Lesson, updates: int) -> list[list[Rehearsed]]:
        """Return the general prompts of each update. Each round goes on through their list."""
        each = self.settings.rehearsal * self.settings.batch
        first = round(self.settings.rehearsal * (lesson.round - 1) * len(lesson.tasks))
        edges = [int(each * update) for update in range(updates + 1)]
        about = lesson.bench.sampler.benchmarks.about(self.experiment.benchmark.name)
        numbers = range(first, first + edges[-1])
        every = rehearsed(lesson.bench.models, self.experiment.policy, about.instructions, numbers)
        return [every[edges[update] : edges[update + 1]] for update in range(updates)]


def _teachable(
    db: Database, by_stack: list[list[Demonstration]], weights: list[float]
) -> list[Teachable]:
    episodes = [
        [episode for own in demonstrations for episode in own] for demonstrations in by_stack
    ]
    every = [episode for own in episodes for episode in own]
    followed = store.labels.followed(db, every)
    by_episode = grouped(store.labels.steps(db, every), lambda step: step.episode)
    found = []
    for demonstrations, weight, own in zip(by_stack, weights, episodes, strict=True):
        steps = [step for episode in own for step in by_episode.get(episode, ())]
        taken = [(verb(step.sent), verb(step.label)) for step in steps if step.sent]
        teachable = Teachable(
            demonstrations=demonstrations,
            weight=weight,
            verbs=frozenset(verb(step.label) for step in steps),
            mistaken=frozenset(sent for sent, label in taken if sent != label),
            words=frozenset(word for step in steps for word in WORD.findall(step.shown.lower())),
            is_known=followed.issuperset(own),
        )
        found.append(teachable)
    return found
