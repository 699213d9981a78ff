"""A benchmark whose commands run in a container: write a small shell script."""

from dataclasses import dataclass

from envlab import (
    About,
    Action,
    Contained,
    Evaluation,
    Observation,
    Parameter,
    Task,
    Tool,
    Transition,
)

SCRIPT = "/work/script.sh"


@dataclass(frozen=True)
class Exercise:
    goal: str
    answers: dict[str, str]  # what the script must print for these arguments
    solution: str
    held_out: bool = False


EXERCISES = {
    "sum": Exercise("the sum", {"2 3": "5", "10 -4": "6"}, "echo $(($1 + $2))"),
    "product": Exercise("the product", {"2 3": "6", "7 0": "0"}, "echo $(($1 * $2))", True),
}


class Script(Contained):
    about = About("Do the task in a shell, then submit.", max_steps=10, snapshots=True, parallel=4)

    def tasks(self):
        return [
            Task(name, "test" if exercise.held_out else "train", exercise.held_out)
            for name, exercise in EXERCISES.items()
        ]

    def tools(self):
        return [
            Tool("sh", "Run a command.", (Parameter("command"),)),
            Tool("submit", "End the task."),
        ]

    def default_image(self, task):
        return "python:3.11-slim-bookworm"

    def open_workspace(self):  # optional: what the policy finds there
        shell = self.launch()
        shell.write(SCRIPT, b"# Your code goes here.\n")
        return shell

    def start(self, task, seed):
        self.memory["submitted"] = False
        return Observation(f"Make {SCRIPT} print {EXERCISES[task].goal} of its two arguments.")

    def act(self, action):
        if action.name == "submit":
            self.memory["submitted"] = True
            return Transition(Observation("Submitted."), self.evaluate().score, terminated=True)
        result = self.workspace.run(["sh"], action.kwargs["command"])
        return Transition(Observation(f"{result.text}[exit {result.code}]"))

    def evaluate(self):
        script = self.workspace.read(SCRIPT) if self.memory["submitted"] else None
        if script is None:
            return Evaluation(False, 0.0, {"reason": "no script was submitted"})
        with self.fresh() as shell:  # nothing else that the policy has done comes along
            shell.write(SCRIPT, script)
            for arguments, answer in EXERCISES[self.task].answers.items():
                printed = shell.run(["sh"], f"sh {SCRIPT} {arguments}").text.strip()
                if printed != answer:
                    return Evaluation(False, 0.0, {"reason": f"{arguments} gives {printed!r}"})
        return Evaluation(True, 1.0)

    def get_env_state(self):
        return {"submitted": self.memory["submitted"], "step_count": len(self.actions)}

    def solution(self):  # optional, but it proves that the task can be won on this machine
        command = f"echo '{EXERCISES[self.task].solution}' > {SCRIPT}"
        return [Action("sh", {"command": command}), Action("submit")]
