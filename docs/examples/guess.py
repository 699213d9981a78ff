"""A benchmark in one file: guess a number from 1 to 20."""

from envlab import (
    About,
    Action,
    Environment,
    Evaluation,
    Observation,
    Parameter,
    Task,
    Tool,
    Transition,
)


class Guess(Environment):
    about = About("Guess my number, from 1 to 20.", max_steps=5, deterministic=True)

    def tasks(self):
        return [
            Task(str(n), "train" if n % 4 else "test", held_out=not n % 4) for n in range(1, 21)
        ]

    def tools(self):
        return [Tool("guess", "Say a number.", (Parameter("number", "integer"),))]

    def reset(self, task, seed=0):
        self.secret, self.guesses = int(task), []
        return self.observe()

    def step(self, action):
        self.guesses.append(action.kwargs["number"])
        won = self.evaluate().success
        return Transition(self.observe(), reward=float(won), terminated=won)

    def observe(self):
        if not self.guesses:
            return Observation("I have a number.")
        last = self.guesses[-1]
        return Observation(
            "Right." if last == self.secret else "Higher." if last < self.secret else "Lower."
        )

    def evaluate(self):
        won = self.secret in self.guesses
        return Evaluation(success=won, score=float(won))

    def get_env_state(self):  # Contracts read this, so the secret stays out
        return {"guesses": list(self.guesses), "step_count": len(self.guesses)}

    def save_state(self):
        return {"secret": self.secret, "guesses": list(self.guesses)}

    def from_state(self, saved):
        self.secret, self.guesses = saved["secret"], list(saved["guesses"])

    def admissible(self):  # optional, and a great help to small models
        return [Action("guess", {"number": n}) for n in range(1, 21)]

    def solution(self):  # optional
        return [Action("guess", {"number": self.secret})]
