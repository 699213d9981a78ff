"""Stages that are cut from the policy's own mistakes, and the teachers that go on from them."""

import json
import random

import pytest

from envlab import Decision, InputError, Session, Stack, load_recipe, store
from envlab.adapters.fetch.adapter import CONTAINERS, ROOMS, Fetch
from envlab.cli import sessions
from envlab.harness.game import play
from envlab.learners.imitation.demonstrations import Demonstrations
from envlab.llm.reply import Reply
from envlab.rollout.job import Job
from envlab.scoring.results import comparison
from envlab.service.scheduler import Scheduler
from envlab.service.status import Pace
from envlab.store import Arm
from envlab.store.labels import Label
from envlab.views import formatting, plots, tables
from tests.learning import Words, evolve, lessons_of, planted
from tests.pilot import NARROW, WIDE, lab
from tests.support import ROOT, do


def hidden(task):
    game = Fetch()
    game.reset(task)
    return game


def scripted(moves):
    """A policy that plays `moves(game)` in order, and then the last of them again and again."""

    def policy(turn):
        listed = moves(hidden(turn.task))
        return do(listed[min(len(turn.history), len(listed) - 1)])[0]

    return policy


def wrong_containers(game):
    return [name for name in CONTAINERS if name != game.hidden_in]


def grabs(game):
    container = wrong_containers(game)[0]
    thing = game.contents[game.goal_room, container]
    return [f"go {game.goal_room}", f"open {container}", f"take {thing}"]


def leaves(game):
    return [f"go {game.goal_room}", f"go {next(r for r in ROOMS if r != game.goal_room)}"]


def circles(game):
    return [f"go {game.goal_room}", *(f"open {name}" for name in wrong_containers(game)[:2] * 5)]


def roams(game):
    return [f"go {room}" for room in ROOMS if room != game.goal_room]


def wins(game):
    return [f"go {game.goal_room}", f"open {game.hidden_in}", f"take {game.wanted}"]


def takes_at_once(turn):
    return scripted(wins)(turn) if len(turn.history) < 2 else turn.admissible[-1]


def teaching(policy, *changes):
    small = "tasks.limit=4", "tasks.per_round=4", "teacher.patience=3", "eval.limit=2"
    return Session("t.duckdb", load_recipe("demo-teach", [*small, *changes]), policy=policy)


def labels(session, episode):
    return [str(label.sent) for label in store.labels.of_episode(session.db, episode)]


@pytest.mark.parametrize("kind", ["solver", "solution"])
@pytest.mark.parametrize(
    ("moves", "weakness", "step", "kept"),
    [
        (grabs, "dead_end (take)", 3, 2),
        (leaves, "setback (go)", 2, 2),
        (circles, "loops (open)", 4, 4),
        (roams, "wanders (go)", 1, 3),
        (lambda game: ["take nothing"], "no_effect (take)", 1, 0),
    ],
)
def test_a_stage_ends_at_the_mistake_and_is_proved_without_rollouts(
    moves, weakness, step, kept, kind
):
    with teaching(scripted(moves), "tasks.limit=1", f'teacher.kinds=["{kind}"]') as session:
        summary = session.run()
        card, played = store.cards.get(session.db, 1), moves(hidden("train-0"))
        assert (card.diagnosis.weakness, card.diagnosis.cites) == (weakness, ((1, step),))
        assert list(card.body.components[0].actions) == do(*played[:kept])
        assert play(card.body, card.report.proof.actions, session.benchmarks).outcome == "won"
        assert (summary["episodes"], summary["approved"], card.rollouts) == (2, 1, 0)


def test_every_state_is_labelled_with_the_teachers_action_not_the_policys():
    with teaching(scripted(grabs), "tasks.limit=1") as session:
        session.run()
        go, open_it, take = wins(hidden("train-0"))
        assert labels(session, 1) == [go, open_it, open_it]
        assert labels(session, 2) == [open_it, take]


def test_a_task_that_is_won_needs_no_stage_and_still_teaches():
    with teaching(scripted(wins), "tasks.limit=1") as session:
        assert session.run()["candidates"] == 0
        lesson = session.arms(Job()).lesson(Arm.HARNESSED, 1)
        assert lesson.labelled == {Stack(benchmark="fetch", task="train-0").hash: [1]}


def test_without_known_solutions_only_the_policys_own_wins_teach(monkeypatch):
    def sometimes(turn):
        if not turn.history:
            played.append(turn.task)
        lucky = turn.task == "train-0" and played.count(turn.task) == 3
        return scripted(wins if lucky else grabs)(turn)

    played = []
    for method in ("solution_from_here", "solution"):
        monkeypatch.setattr(Fetch, method, lambda self: pytest.fail("the answer was read"))
    changes = "tasks.limit=2", "rigger.use_solutions=false", 'teacher.kinds=["wins"]'
    with teaching(sometimes, *changes) as session:
        assert session.run()["errors"] == 0
        found = session.db.rows("SELECT task, approved, closed FROM iterations ORDER BY id")
        assert [tuple(row.values()) for row in found] == [
            ("train-0", True, None),
            ("train-1", False, "no teacher can win it"),
        ]
        assert (played.count("train-0"), played.count("train-1")) == (3, 4)
        assert store.cards.get(session.db, 1).diagnosis.weakness == "dead_end (take)"


class Searcher:
    """A teacher model that opens containers at random until it sees what is wanted."""

    device, context, parallel, tokens = "none", 2048, 1, 0

    def count(self, text):
        return len(text) // 3

    def complete(self, request):
        goal = request.prompt.rpartition("Fetch the ")[2].partition(".")[0].split()
        wanted = [c for c in (f"take {goal[0]}", f"go {goal[-1]}") if c in request.choices]
        opens = [choice for choice in request.choices if choice.startswith("open")]
        text = wanted[0] if wanted else random.Random(request.seed).choice(opens)
        return Reply(text, text, request.prompt)

    def close(self):
        pass


def test_another_model_can_be_the_teacher(tmp_path):
    (tmp_path / "large.gguf").write_bytes(b"GGUF")
    changes = 'teacher.kinds=["model"]', "teacher.model=large.gguf", "teacher.style=compact"
    with teaching(scripted(grabs), "rigger.use_solutions=false", *changes) as session:
        session.models.provide(session.recipe.teacher, Searcher())
        assert session.run()["approved"] == 4
        for one in store.candidates.approved(session.db):
            assert play(one.body, one.report.proof.actions, session.benchmarks).outcome == "won"


def mixed(turn):
    return scripted(leaves if turn.task == "train-3" else grabs)(turn)


def test_a_weakness_is_one_card_and_one_decision():
    def approver(card):
        cards.append(card)
        return Decision(approve=card["weakness"] == "dead_end (take)")

    cards = []
    with teaching(mixed) as session:
        summary = session.run(approver)
        assert (len(cards), summary["candidates"], summary["approved"]) == (2, 4, 3)
        card = store.cards.get(session.db, store.candidates.approved(session.db)[0].id)
        stages = card.stages
        assert (len(stages.candidates), stages.observed, stages.labels) == (3, 4, 15)
        assert (stages.corrections, len(stages.samples), stages.longest) == (6, 3, 2)
        for sample in stages.samples:
            game = hidden(sample.task)
            assert (sample.action, sample.label) == (grabs(game)[2], wins(game)[1])
            assert sample.before == f"You see a {sample.action.split()[1]}."
        assert "in 3 of 4 tasks" in formatting.card_text(card) and json.dumps(cards)
        lesson = session.arms(Job()).lesson(Arm.HARNESSED, 4)
        assert sorted(stack.task for stack in lesson.stacks) == ["train-0", "train-1", "train-2"]
        session.review.undo(stages.candidates[-1])
        assert session.summary()["waiting"] == 3


@pytest.mark.parametrize(
    ("module", "write"),
    [
        (store.designer, "save_diagnosis"),
        (store.candidates, "propose"),
        (store.candidates, "judge"),
    ],
)
def test_an_interrupted_task_is_not_played_again(monkeypatch, module, write):
    def counting(turn):
        asked.append(turn.task)
        return scripted(grabs)(turn)

    asked = []
    with teaching(counting, "tasks.limit=1") as session, monkeypatch.context() as broken:
        broken.setattr(module, write, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            session.run()
    with teaching(counting, "tasks.limit=1") as session:
        summary = session.run()
        assert (summary["approved"], summary["episodes"], len(asked)) == (1, 2, 3)
        assert len(labels(session, 1)) == 3 and len(labels(session, 2)) == 2


def test_a_held_out_episode_takes_no_label():
    with teaching(scripted(wins), *planted()) as session:
        evolve(session)
        [episode, *_] = session.db.values("SELECT id FROM episodes WHERE held_out")
        with pytest.raises(InputError, match="held"):
            store.labels.save(session.db, episode, [Label(n=1, sent=do("x")[0], admissible=None)])


def improving(turn):
    return scripted(circles if turn.skills else grabs)(turn)


def two_rounds(tmp_path):
    (tmp_path / "words.gguf").write_bytes(b"GGUF")
    changes = "tasks.limit=8", "skills.embedder=words.gguf", "eval.every=1"
    session = teaching(improving, *changes, *planted("harnessed", named="PlantedImitation"))
    session.models.provide_embedder(session.recipe.skills.embedder, Words())
    evolve(session, 2)
    return session


def test_each_round_diagnoses_the_taught_policy_on_new_tasks_and_controls_get_as_much(tmp_path):
    with two_rounds(tmp_path) as session:
        found = comparison(session.db)
        assert tables.sections(found)["Tasks with each weakness, as each round began"] == [
            {"Weakness": "dead end (take)", "1": "4/4", "2": "0/4"},
            {"Weakness": "loops (open)", "1": "0/4", "2": "4/4"},
        ]
        drawn = {plot.title: plot.lines for plot in plots.plots(found)}
        assert [p.rate for p in drawn["Weaknesses by round"][0].points] == [1, 0]
        lessons = {(one.arm, one.round): one for one in lessons_of(session)}
        tasks = [{task.task for task in lessons[Arm.HARNESSED, n].tasks} for n in (1, 2)]
        assert len(tasks[0] | tasks[1]) == 8
        for (arm, round), lesson in lessons.items():
            assert {stack.task for stack in lesson.stacks} == tasks[round - 1]
            assert lesson.rigging + lesson.budget == (0 if arm is Arm.SOLUTIONS else 4)
        walks = lessons[Arm.RANDOM, 2]
        assert len(walks.labelled) == 4 and walks.stacks != lessons[Arm.HARNESSED, 2].stacks


async def test_the_lab_reviews_a_weakness_and_shows_the_teachers_action():
    (session := teaching(mixed)).run(None)
    async with lab(session, NARROW) as user:
        await user.press("3", "dead end (take): 3 tasks")
        if user.app.screen.shown.weakness != "dead_end (take)":
            await user.press("n")
        await user.sees("takes over after up to 2 steps")
        await user.press("a", "Weakness setback (go)")  # the next that waits
        await user.press("down", "Decision ✓ approved")
        assert session.summary()["approved"] == 3
        await user.press("enter enter", "Teacher open")


async def test_the_lab_shows_the_weaknesses_beside_the_held_out_curve(tmp_path):
    async with lab(two_rounds(tmp_path), WIDE) as user:
        await user.press("4", "Held-out success by round Weaknesses by round")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (["rigger.use_solutions=false", 'teacher.kinds=["solver"]'], "use_solutions"),
        (["designer.kind=backplay"], "per_round needs"),
        (["rigger.rounds=2"], "goes without rigger.rounds"),
        (["policy.examples=1"], "shows no examples"),
    ],
)
def test_a_recipe_that_cannot_teach_is_refused(changes, said):
    with pytest.raises(InputError, match=said):
        load_recipe("demo-teach", changes)


def test_a_teacher_plays_through_a_contract_once_for_each_update():
    path = ROOT / "docs/examples/contract-teach.toml"
    with Session("c.duckdb", load_recipe(path, ["tasks.limit=4"]), policy=takes_at_once) as session:
        session.run()
        arms = session.arms(Job())
        lesson = arms.lesson(Arm.HARNESSED, 0)
        assert {stack.components[0].name for stack in lesson.stacks} == {"wrong_container"}
        found = Demonstrations(lesson, arms.bench.sampler).of_stacks()
        taught = [labels(session, number) for own in found for [number] in own]
        assert lesson.spent.total == 0 and len(taught) >= 4 and max(map(len, taught)) > 3
    with pytest.raises(InputError, match=r"Cannot read .*gone\.py"):
        Session("d.duckdb", load_recipe(path, ["designer.contract=gone.py"]), policy=takes_at_once)


def test_the_unstaged_arm_gets_the_teachers_episodes_from_the_start_and_plays_none(tmp_path):
    changes = 'eval.arms=["unstaged"]', *planted(named="PlantedImitation")
    with teaching(scripted(grabs), *changes) as session:
        evolve(session, 1)
        [lesson] = lessons_of(session)
        assert (len(lesson.stacks), lesson.budget) == (4, 0)
        for stack in lesson.stacks:
            [episode] = lesson.labelled[stack.hash]
            assert not stack.components
            assert labels(session, episode) == list(map(str, hidden(stack.task).solution()))
    with pytest.raises(InputError, match="unstaged needs"):
        load_recipe("demo", ['eval.arms=["unstaged"]'])


def test_a_run_that_is_stopped_in_mid_round_leaves_nothing_for_a_person(monkeypatch):
    counted = []

    def stop_soon(line):
        counted.extend([line] * ("teacher wins" in line))
        if len(counted) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(sessions, "progress", stop_soon)
    with teaching(scripted(grabs), "rigger.parallel_tasks=1") as session:
        with pytest.raises(KeyboardInterrupt):
            sessions.finish(Scheduler(session, Pace.RUN, print), sessions.Approve.auto)
        assert (session.summary()["approved"], session.summary()["waiting"]) == (2, 0)
