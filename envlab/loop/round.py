"""One round, from top to bottom.

For each training task, and for many tasks at once:

1. observe   The policy plays the task, and its weakness is named.
2. propose   The proposer writes a stack for that weakness.
3. check     Code refuses a broken stack, with no model.
4. judge     The criterion gives a verdict. Without an acceptance, back to 2.
5. review    A person approves or rejects. After a rejection, back to 2.

Then, once every task is done:

6. learn     Each arm learns from its stacks, on an equal budget.
7. score     Each arm plays the held-out tasks.

Each step ends with one write to the session, and the next step follows from what is stored. So a
run can stop anywhere. `session/jobs.py` calls `step` and `review`, and `service/scheduler.py` calls
`finish`.
"""

from collections.abc import Callable
from dataclasses import replace

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.stack import Stack
from envlab.loop import held_out, next_round, validation
from envlab.loop.arms import Arms
from envlab.loop.parts import Parts, Rigging
from envlab.loop.review import Approver, Review, auto
from envlab.loop.task_run import Evidence, TaskRun
from envlab.runtime.held_out import require_training
from envlab.store import NOTHING, Arm, Candidate, Closure, Decider, Phase
from envlab.store.arms import Learned
from envlab.store.candidates import PERSON
from envlab.store.iterations import NewIteration

Begin = Callable[[list[NewIteration]], None]  # stores iterations, or takes up equal outdated ones


def step(task: TaskRun, parts: Parts) -> None:
    """Do the step that a task has come to."""
    iteration = task.iteration
    is_by_hand = iteration.imported or (task.pending and task.pending.author == PERSON)
    rigging = parts.rigging_by_hand() if is_by_hand else parts.rigging(iteration.control)
    if iteration.phase is Phase.OBSERVE or not task.episodes:
        observe(task, rigging)
    elif iteration.phase is Phase.DIAGNOSE:
        diagnose(task, rigging)
    elif iteration.phase is Phase.WRITE:
        propose(task, rigging)
    else:
        check_and_judge(task, rigging)


def observe(task: TaskRun, rigging: Rigging) -> None:
    """Step 1: play the task as it stands."""
    db = task.db
    number = task.iteration.id
    store.iterations.update(db, number, policy=task.sampler.policy.hash)  # the lab follows it
    evidence = rigging.proposer.observe(task)
    with db.transaction():
        for episode, labels in evidence.labels.items():
            store.labels.save(db, episode, labels)
        if evidence.diagnosis:
            store.designer.save_diagnosis(db, number, evidence.diagnosis)
        if evidence.player:
            store.iterations.update(db, number, policy=evidence.player)
        if evidence.closed and not task.pending:
            store.iterations.update(db, number, closed=evidence.closed)
        store.iterations.update(db, number, baseline=evidence.verdict)
    if not evidence.closed and not TaskRun(task.bench, task.iteration).episodes:
        raise InputError(f"{rigging.proposer.name} has observed no episode of {task.base.task}.")


def diagnose(task: TaskRun, rigging: Rigging) -> None:
    """The end of step 1: name the weakness, unless observing has done that."""
    diagnosis = rigging.proposer.diagnose(task, stored_evidence(task))
    store.designer.save_diagnosis(task.db, task.iteration.id, diagnosis)


def propose(task: TaskRun, rigging: Rigging) -> None:
    """Step 2: write a candidate, or close the task if there is none."""
    iteration = task.iteration
    proposal = rigging.proposer.propose(task, stored_evidence(task))
    if proposal is None:
        store.iterations.update(task.db, iteration.id, closed=Closure.NO_PROPOSAL)
        return
    for stack in proposal.variants:
        _require_own(stack, task, rigging.proposer.name)
    attempt = iteration.attempts + 1
    with task.db.transaction():
        store.candidates.propose(task.db, iteration.id, attempt, rigging.proposer.name, proposal)
        if proposal.card:  # a card of many tasks is decided once, and is not revised
            store.iterations.update(task.db, iteration.id, max_attempts=attempt)


def check_and_judge(task: TaskRun, rigging: Rigging) -> None:
    """Steps 3 and 4, at each strength of the candidate that the search asks for."""
    candidate = task.pending
    assert candidate
    tried = validation.search(task, rigging.criterion)
    final = tried[-1]
    report = final.report
    if rigging.reviewed and not candidate.card and not report.problems:
        report = validation.with_shortcuts(task, final)
    trials = [strength.trial for strength in tried]
    if candidate.at_least:  # only the final strength was judged again
        trials = [*candidate.trials[:-1], final.trial]
    store.candidates.judge(task.db, candidate.id, trials, report, final.detail)


def review(candidate: Candidate, approver: Approver, decisions: Review) -> None:
    """Step 5, without a screen: ask about a card that waits. The lab calls `decisions` itself."""
    db = decisions.db
    decision = approver(store.cards.get(db, candidate.id))
    if decision is None or not store.candidates.get(db, candidate.id).waiting:
        return  # it is left for later, or the lab has decided meanwhile
    decider = Decider.AUTO if approver is auto else Decider.PERSON
    if decision.approve:
        decisions.approve(candidate.id, by=decider)
    else:
        decisions.reject(candidate.id, decision.reason, by=decider)


def learn(arm: Arm, arms: Arms, budget: int) -> Learned:
    """Step 6: have one arm learn its lesson, with each of the learners in turn."""
    lesson = arms.lesson(arm, budget)
    knowledge = NOTHING
    if arm is not Arm.NONE:
        knowledge = lesson.before
        for learner, share in arms.shares(lesson.budget):
            part = replace(lesson, before=knowledge, budget=share)
            knowledge = learner.learn(part, arms.bench.sampler.knowing(knowledge))
    return arms.record(lesson, knowledge)


def finish(arms: Arms, last_round: int, begin: Begin) -> bool:
    """Steps 6 and 7, for all arms. Then begin the next round, or return False if there is none."""
    bench = arms.bench
    is_last = arms.round >= last_round
    held_out.score_earlier_rounds(bench, before=arms.round)

    taking_part = arms.taking_part()
    budget = arms.budget([Arm.HARNESSED, *taking_part])
    learned = [learn(arm, arms, budget) for arm in taking_part]

    scores = None
    if is_last or held_out.is_due(bench, arms.round):
        scores = held_out.score(bench, learned)
    store.arms.save_round(bench.db, arms.round, learned, scores)

    if is_last:
        held_out.score_outside(bench, arms.round)
        return False
    iterations = next_round.iterations(arms)
    with bench.db.transaction():
        begin(iterations)
        store.meta.ROUND.set(bench.db, arms.round + 1)
    return True


def stored_evidence(task: TaskRun) -> Evidence:
    """Return what step 1 has stored."""
    assert task.iteration.baseline
    diagnosis = store.designer.diagnosis(task.db, task.iteration.id)
    return Evidence(task.iteration.baseline, diagnosis=diagnosis)


def _require_own(stack: Stack, task: TaskRun, proposer: str) -> None:
    if stack.bare() != task.base.bare() or not stack.components:
        raise InputError(f"{proposer} must wrap {task.base.task} in at least one component.")
    require_training(stack, task.benchmarks)
