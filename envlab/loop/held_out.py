"""Scores the arms on held-out tasks: the same tasks and seeds in every round."""

from pathlib import Path

from envlab import store
from envlab.core.records import Task
from envlab.core.text import counted
from envlab.loop.workbench import Workbench
from envlab.rollout.parallel import each
from envlab.scoring import general, playing
from envlab.store.arms import Learned, Scored


def score(bench: Workbench, arms: list[Learned]) -> list[list[Scored]]:
    """Return each arm's episodes."""
    if not any(arm.knowledge.lora for arm in arms):  # they share a model, and much of a prompt
        return _score_together(bench, arms, label="")
    scores = []
    for arm in arms:  # each LoRA needs a cache of its own
        scores += _score_together(bench, [arm], label=f"{arm.name}: ")
        bench.models.unload()
    return scores


def score_outside(bench: Workbench, round: int) -> None:
    """See how the session's trained model does with no constraint, and on general questions."""
    db = bench.db
    experiment = bench.experiment
    trained = store.loras.result(db)
    if not trained or trained.round != round:
        return
    [arm] = [arm for arm in store.arms.of_round(db, round) if arm.name is trained.arm]
    if not arm.knowledge.lora:
        return
    scores = []
    if experiment.eval.unconstrained:
        knowledge = arm.knowledge.model_copy(update={"unconstrained": True})
        free = arm.model_copy(update={"knowledge": knowledge})
        [scores] = _score_together(bench, [free], label=f"{arm.name}, with no constraint: ")
        bench.models.unload()
    answers = []
    if count := experiment.eval.questions:
        bench.sampler.job.say(f"{arm.name}: {counted(count, 'general question')}")
        answers = general.asked(bench.models, experiment.policy, arm.knowledge.lora, count)
        bench.models.unload()
    number = store.arms.latest(db, arm.name, round)
    assert number
    store.outside.save(db, number, scores, answers)


def score_last_learned(bench: Workbench) -> None:
    """Give a run that was stopped its result: that of the last round in which the arms learned."""
    for round in store.arms.rounds(bench.db)[-1:]:
        arms = store.arms.of_round(bench.db, round)
        store.arms.save_round(bench.db, round, arms, score(bench, arms))
        score_outside(bench, round)


def is_due(bench: Workbench, round: int) -> bool:
    """Return whether a round is scored even if it is not the last."""
    return round % bench.experiment.eval.every == 0 or store.arms.is_scored(bench.db, round)


def score_earlier_rounds(bench: Workbench, before: int) -> None:
    """Score those that are due and have no scores, unless a LoRA of theirs has been deleted."""
    every = bench.experiment.eval.every
    for round in range(every, before, every):
        if store.arms.is_scored(bench.db, round):
            continue
        arms = store.arms.of_round(bench.db, round)
        loras = [Path(arm.knowledge.lora) for arm in arms if arm.knowledge.lora]
        if arms and all(lora.exists() for lora in loras):
            store.arms.save_round(bench.db, round, arms, score(bench, arms))


def drop_other_scores(bench: Workbench) -> None:
    """A curve is of one set of tasks and seeds, so drop the scores that are of others."""
    experiment = bench.experiment
    settings = experiment.eval
    wanted = {
        (task.id, seed)
        for task in experiment.held_out_tasks(bench.sampler.benchmarks)
        for seed in playing.seeds_of(experiment.seed, task, settings.seeds, settings.max_steps)
    }
    for round in store.arms.rounds(bench.db):
        if store.arms.scored_seeds(bench.db, round) != wanted:
            store.arms.drop_scores(bench.db, round)


def _score_together(bench: Workbench, arms: list[Learned], label: str) -> list[list[Scored]]:
    """The arms play one task, and then the next."""
    experiment = bench.experiment
    settings = experiment.eval
    samplers = [bench.sampler.knowing(arm.knowledge) for arm in arms]

    def play(task: Task) -> list[list[Scored]]:
        stack = experiment.bare(task)
        return [
            playing.held_out(sampler, stack, task, settings.seeds, settings.max_steps)
            for sampler in samplers
        ]

    by_task = each(
        play,
        experiment.held_out_tasks(bench.sampler.benchmarks),
        width=playing.tasks_at_once(bench.sampler, settings.seeds),
        job=bench.sampler.job,
        said=f"{label}{{}} held-out tasks scored",
    )
    by_arm = zip(*by_task, strict=True)
    return [[scored for task in tasks for scored in task] for tasks in by_arm]
