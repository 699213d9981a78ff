"""Tries a task's verifier on answers whose verdict is known, before it judges a policy."""

from envlab.core.environment import Environment
from envlab.core.records import Action, Evaluation, Parameter, Tool, misuse
from envlab.harness.files import validate

NONSENSE = "zxqv nonsense"
MAX_DETAIL = 300  # characters of a metric that a reason quotes


class SolutionLoses(Exception):
    """The cause may be the machine's, and may pass. The message is for the user."""


def wrong_winner(env: Environment, task: str) -> str | None:
    """Return the name of a wrong answer that wins, if one does, or raise `SolutionLoses`."""
    env.reset(task)
    solution = env.solution()
    answers = env.wrong_answers()
    if answers is None:
        answers = _nonsense(env.tools())
    answers = validate(dict[str, list[Action]], answers, "wrong_answers()")

    if solution is not None:
        evaluation = _play(env, task, solution)
        if not evaluation.success:
            raise SolutionLoses(f"Its known solution loses here{_details(evaluation)}.")
    for name, actions in {"doing nothing": [], **answers}.items():
        if _play(env, task, actions).success:
            return name
    return None


def _play(env: Environment, task: str, actions: list[Action]) -> Evaluation:
    env.reset(task)
    tools = env.tools()
    for action in actions:
        if misuse(action, tools):  # as in an episode, it never reaches the benchmark
            continue
        if env.step(action).ends:
            break
    return env.evaluate()


def _nonsense(tools: list[Tool]) -> dict[str, list[Action]]:
    """Give nonsense to the tools that take free text, then call those that take nothing.

    A number or one of several choices could be right by chance, so such tools are left out.
    """
    writing = []
    submitting = []
    for tool in tools:
        required = [parameter for parameter in tool.parameters if parameter.required]
        if not required:
            submitting.append(Action(tool.name))
        elif all(map(_is_free_text, required)):
            writing.append(Action(tool.name, {parameter.name: NONSENSE for parameter in required}))
    if not writing:
        return {}
    return {"nonsense": writing + submitting}


def _is_free_text(parameter: Parameter) -> bool:
    return parameter.type == "string" and not parameter.choices


def _details(evaluation: Evaluation) -> str:
    if reason := evaluation.metrics.get("reason"):
        return f": {str(reason)[:MAX_DETAIL].rstrip('.')}"
    return ""
