"""BFCL's multi-turn sets: several turns of a user in one episode, judged by its own checker."""

import secrets
from pathlib import Path
from typing import Any

from envlab.core.digests import digest
from envlab.core.environment import Progress, Replayed
from envlab.core.errors import InputError
from envlab.core.records import (
    REPLY,
    About,
    Action,
    Evaluation,
    Observation,
    State,
    Task,
    Tool,
    Transition,
    reply,
)
from envlab.harness.files import validate

from . import functions, package

SETS = ("base", "miss_param", "miss_func", "long_context")
EXECUTOR = "eval_checker.multi_turn_eval.multi_turn_utils"
CHECKER = "eval_checker.multi_turn_eval.multi_turn_checker"
INSTRUCTIONS = (
    "Do what the user asks, by calling tools. Then answer in words, and the user may ask for more. "
    "If no tool can do it, or a value is missing, say so and call nothing."
)


class Bfcl(Replayed):
    about = About(INSTRUCTIONS, max_steps=100, parallel=4, simulated=True, changing_tools=True)
    runtime = "worker"  # its executor keeps each episode's instances in globals

    def __init__(self, data: Path | None = None, short_descriptions: bool = False) -> None:
        package.require()
        self.is_short = validate(bool, short_descriptions, "options.short_descriptions")
        self.entries: dict[str, dict[str, Any]] = {}
        self.references: dict[str, list[list[str]]] = {}
        for name in SETS:
            file = f"BFCL_v4_multi_turn_{name}.json"
            self.entries |= {entry["id"]: entry for entry in package.lines(file)}
            answers = package.lines(f"possible_answer/{file}")
            self.references |= {answer["id"]: answer["ground_truth"] for answer in answers}
        self._owner = f"envlab{secrets.token_hex(8)}"  # names its instances among the globals

    def tasks(self) -> list[Task]:
        tasks = []
        for task in self.entries:
            name, _, scenario = task.removeprefix("multi_turn_").rpartition("_")
            held_out = int(scenario) % 5 == 4  # a scenario is on one side in all four sets
            tasks.append(Task(task, "test" if held_out else "train", held_out, name))
        return tasks

    def tools(self) -> list[Tool]:
        kinds = {kind for entry in self.entries.values() for kind in entry["involved_classes"]}
        return self._tools_of(sorted(kinds))

    def current_tools(self) -> list[Tool]:
        absent = _withheld(self._entry, turn=len(self._calls) - 1)
        tools = self._tools_of(self._entry["involved_classes"])
        return [tool for tool in tools if tool.name not in absent]

    def check_task_data(self, task: str) -> None:
        for turn, calls in enumerate(self.references[task]):
            called = {call.partition("(")[0] for call in calls}
            for name in sorted(called & _withheld(self.entries[task], turn)):
                raise InputError(f"Its reference calls {name} in a turn that does not offer it.")

    def fingerprint(self, task: str) -> str:
        return digest(package.RELEASE, task)

    def start(self, task: str, seed: int) -> Observation:
        if task not in self.entries:
            raise InputError(f"bfcl has no task {task!r}. `envlab tasks bfcl` lists them.")
        self._forget(self._owner)
        self._entry = self.entries[task]
        self._calls: list[list[str]] = []  # of each turn that has begun
        self._is_answered = False  # in its last turn
        return self._next_turn()

    def act(self, action: Action) -> Transition:
        if action.name == REPLY.name:
            if len(self._calls) < len(self._entry["question"]):
                return Transition(self._next_turn())
            self._is_answered = True
            return Transition(Observation(""), terminated=True)
        if action.name not in {tool.name for tool in self.current_tools()}:
            return Transition(Observation(f"There is no tool {action.name}."), refused=True)
        call = functions.as_call(action)
        self._calls[-1].append(call)
        [result], _ = package.module(EXECUTOR).execute_multi_turn_func_call(
            [call],
            self._entry["initial_config"],
            self._entry["involved_classes"],
            self._owner,
            self.task,
            long_context="long_context" in self.task,
        )
        return Transition(Observation(result))

    def evaluate(self) -> Evaluation:
        if not self._is_answered:
            return Evaluation(False, 0.0, reason="did not answer every turn")
        judge = f"{self._owner}judge"
        turns = [[[call] for call in calls] for calls in self._calls]
        try:
            found = package.module(CHECKER).multi_turn_checker(
                turns, self.references[self.task], self._entry, "", judge
            )
        finally:
            self._forget(judge)
        reason = found.get("error_type", "").removeprefix("multi_turn:").replace("_", " ")
        return Evaluation(found["valid"], float(found["valid"]), reason=reason)

    def get_env_state(self) -> State:
        return {"turn": len(self._calls), "step_count": len(self.actions)}

    def solution(self) -> list[Action]:
        kinds = self._entry["involved_classes"]
        actions = []
        for calls in self.references[self.task]:
            actions += [functions.as_action(call, kinds) for call in calls]
            actions.append(reply("Done." if calls else "I cannot do that yet."))
        return actions

    def close(self) -> None:
        self._forget(self._owner)

    @classmethod
    def pull(cls, data: Path, progress: Progress) -> None:
        progress("BFCL", 0, 0)
        package.install()
        data.mkdir(parents=True, exist_ok=True)
        (data / "SOURCE.txt").write_text(f"The tasks are those of {package.RELEASE}.\n")

    def _tools_of(self, kinds: list[str]) -> list[Tool]:
        return [
            *(tool for kind in kinds for tool in functions.tools_of(kind, self.is_short)),
            REPLY,
        ]

    def _next_turn(self) -> Observation:
        """A turn with no message is the one at which a missing function is added."""
        messages = self._entry["question"][len(self._calls)]
        self._calls.append([])
        added = package.module("constants.default_prompts")
        said = "\n".join(message["content"] for message in messages)
        return Observation(said or added.DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC)

    def _forget(self, owner: str) -> None:
        """Its executor never lets go of an instance."""
        names = vars(package.module(EXECUTOR))
        for name in [name for name in names if name.startswith(owner)]:
            del names[name]


def _withheld(entry: dict[str, Any], turn: int) -> set[str]:
    """Return the functions that are added only after a turn, which is counted from 0."""
    added = entry.get("missed_function", {}).items()
    return {name for number, names in added if int(number) > turn for name in names}
