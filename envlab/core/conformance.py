"""What every adapter must do, checked on one task."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from envlab.core.environment import Environment
from envlab.core.overlaps import TaskContent, content_of
from envlab.core.records import Action, Transition, misuse

WALK = 6  # steps of random play where no solution is known
KEY_NAMES = {"solution", "walkthrough", "gold", "gold_patch", "test_patch", "answer_key"}


@dataclass(frozen=True)
class Conformance:
    solution_wins: bool | None  # None: no solution is known
    idle_wins: bool
    problems: list[str]
    content: TaskContent  # by which it is compared with other tasks


def conform(env: Environment, task: str, *, thorough: bool = True) -> Conformance:
    """Play `task` idly and by its solution; if `thorough`, also replay, save and restore it."""
    opening = env.reset(task).text
    idle_wins = env.evaluate().success
    env.reset(task)
    solution = env.solution()
    actions = solution if solution is not None else _walk(env)
    problems = [f"An action fits no tool. {p}" for a in actions if (p := misuse(a, env.tools()))]
    if problems:
        return Conformance(False, idle_wins, problems, content_of([opening], None, env.about.goal))
    env.reset(task)
    transitions = _play(env, actions)
    first = _repeatable(env, transitions)
    seen = [opening, *(transition.observation.text for transition in transitions)]
    content = replace(content_of(seen, solution, env.about.goal), fingerprint=env.fingerprint(task))
    wins = env.evaluate().success
    if idle_wins:
        problems.append("Doing nothing wins: evaluate() reports success straight after reset().")
    if solution is not None and not wins:
        problems.append("The known solution loses: evaluate() reports no success after it.")
    if thorough:
        problems += _state_problems(env, task, actions, solution)
        problems += _replay_problems(env, task, actions, first, wins)
        problems += _solver_problems(env, task, actions[: len(first) // 2])
    return Conformance(None if solution is None else wins, idle_wins, problems, content)


def is_won_by(env: Environment, task: str, actions: list[Action]) -> bool:
    """Return whether these actions win a task."""
    env.reset(task)
    if any(misuse(action, env.tools()) for action in actions):
        return False
    _play(env, actions)
    return env.evaluate().success


def _walk(env: Environment) -> list[Action]:
    rng = random.Random(0)
    actions: list[Action] = []
    while len(actions) < WALK and (choices := env.admissible()):
        actions.append(rng.choice(choices))
        if env.step(actions[-1]).ends:
            break
    return actions


def _play(env: Environment, actions: list[Action]) -> list[Transition]:
    transitions = []
    for action in actions:
        transitions.append(env.step(action))
        if transitions[-1].ends:
            break
    return transitions


def _repeatable(env: Environment, transitions: list[Transition]) -> list[Any]:
    """Return what a replay must repeat. Only a deterministic benchmark repeats its text."""
    trace = []
    for transition in transitions:
        text = transition.observation.text if env.about.deterministic else None
        trace.append((text, transition.reward, transition.ends, transition.refused))
    return trace


def _trace(env: Environment, actions: list[Action]) -> list[Any]:
    return _repeatable(env, _play(env, actions))


def _replay_problems(
    env: Environment, task: str, actions: list[Action], first: list[Any], wins: bool
) -> Iterator[str]:
    half = len(first) // 2
    env.reset(task)
    again = _trace(env, actions[:half])
    saved = env.save_state()
    seen = env.observe()
    state = env.get_env_state()
    if env.observe().text != seen.text:
        yield "observe() changes something: two calls in a row differ."
    if again + _trace(env, actions[half:]) != first or env.evaluate().success != wins:
        yield "Replay differs: the same actions after the same reset() gave another result."
        return
    if not _plain(saved):
        yield "save_state() is not plain data: it does not come back whole from JSON."
        return
    env.reset(task)
    env.from_state(json.loads(json.dumps(saved)))
    same = env.get_env_state() == state and env.observe().text == seen.text
    if not same or _trace(env, actions[half:]) != first[half:] or env.evaluate().success != wins:
        yield f"from_state() does not restore what save_state() saw after step {half}."


def _solver_problems(env: Environment, task: str, lead: list[Action]) -> Iterator[str]:
    env.reset(task)
    if env.solution_from_here() is None:
        return
    _trace(env, lead)
    if (actions := env.solution_from_here()) is not None:
        if not any(misuse(action, env.tools()) for action in actions):
            _trace(env, actions)
        if not env.evaluate().success:
            yield f"What solution_from_here() returns after step {len(lead)} does not win."


def _state_problems(
    env: Environment, task: str, actions: list[Action], solution: list[Action] | None
) -> Iterator[str]:
    seen = env.reset(task)
    state = env.get_env_state()
    if not _plain(state):
        yield "get_env_state() is not plain data: it does not come back whole from JSON."
        return
    if state.get("step_count") != 0:
        yield "get_env_state() must hold step_count, which is 0 after reset()."
    if named := sorted(KEY_NAMES & set(state)):
        yield f"get_env_state() holds an answer key: {named[0]}."
    public = seen.text + " ".join(map(str, env.admissible() or []))
    values = {v for a in solution or [] for v in a.kwargs.values() if isinstance(v, str)}
    secrets = [json.dumps(v)[1:-1] for v in values if len(v) > 3 and v not in public]
    if secrets and all(secret in json.dumps(state) for secret in secrets):
        yield "get_env_state() holds an answer key: the solution can be read from it."
    if actions:
        env.step(actions[0])
        if env.get_env_state().get("step_count") != 1:
            yield "step_count must be 1 after one step()."


def _plain(value: Any) -> bool:
    try:
        return isinstance(value, dict) and bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False
