"""A stored episode's labels as the tokens that the policy would have read and written."""

from dataclasses import replace

from envlab import store
from envlab.harness.game import tools_before
from envlab.llm.reply import Trace
from envlab.rollout.policy import ModelPolicy
from envlab.rollout.runner import turn_after
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import Earlier


def labelled_traces(sampler: Sampler, number: int) -> list[Trace]:
    """Return a trace for each of an episode's labels that the policy could have chosen."""
    policy = sampler.policy
    assert isinstance(policy, ModelPolicy)
    episode = store.episodes.load(sampler.db, number)
    labels = store.labels.of_episode(sampler.db, number)
    menus = {label.n: label.admissible for label in labels}
    tools = tools_before(episode, sampler.benchmarks)
    traces = []
    for label in labels:
        if label.admissible and label.sent not in label.admissible:
            continue
        so_far = replace(episode, steps=episode.steps[: label.n - 1])
        earlier = [Earlier(admissible=menus.get(n)) for n in range(1, label.n)]
        turn = turn_after(so_far, sampler.benchmarks, tools[label.n - 1], label.admissible, earlier)
        traces.append(policy.trace(turn, label.sent))
    return traces
