"""The Python API from end to end. It needs no model."""

import random

import envlab
from envlab import Action, Decision, Stack, Stage

# Build a stack, and play it.
mul = Action("combine", {"i": 0, "j": 1, "op": "mul"})
stack = Stack(benchmark="toy24", task="1,2,3,4").wrap(
    Stage(actions=[mul]), envlab.contract("refuse_repeats", allowed=2)
)
print(envlab.play(stack, [mul, mul, Action("stop")]).outcome)


# Roll out a policy of your own: a function from a turn to an action.
def policy(turn):
    return random.Random(turn.seed).choice(turn.admissible)


print([episode.outcome for episode in envlab.roll_out(stack, 3, policy=policy)])


# Run the rigger with that policy, and an approver of your own.
def approver(card):
    return Decision(approve=card["wins"] >= 3, reason="too few wins to learn from")


recipe = envlab.load_recipe("demo", ["designer.kind=backplay"])
with envlab.Session("mine.duckdb", recipe, policy=policy) as session:
    print(session.run(approver)["approved"], "approved")

# Read the session, and train on its approved stacks.
print(envlab.read_session("mine.duckdb").groupby(["purpose", "outcome"]).size())
with envlab.make_env("mine.duckdb") as env:
    observation, info = env.reset(seed=0)
    print(env.step(info["admissible"][0]))
