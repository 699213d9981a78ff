"""Stored episodes as the tokens that the policy would have read and written."""

from dataclasses import replace

from envlab import store
from envlab.harness.game import Episode, begin
from envlab.llm.reply import Trace
from envlab.rollout.policy import ModelPolicy
from envlab.rollout.runner import turn_after, turn_of
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import Earlier


def labelled_traces(sampler: Sampler, number: int) -> list[Trace]:
    """Return a trace for each of an episode's labels that the policy could have chosen."""
    policy, source, traces = sampler.policy, sampler.benchmarks, []
    assert isinstance(policy, ModelPolicy)
    episode = store.episodes.load(sampler.db, number)
    labels = store.labels.of_episode(sampler.db, number)
    menus = {label.n: label.admissible for label in labels}
    for label in labels:
        if not label.admissible or label.sent in label.admissible:
            so_far = replace(episode, steps=episode.steps[: label.n - 1])
            with source.lease(episode.legs[len(so_far.handovers)].benchmark) as env:
                earlier = [Earlier(menus.get(n)) for n in range(1, label.n)]
                turn = turn_after(so_far, source, env.tools(), label.admissible, earlier)
            traces.append(policy.trace(turn, label.sent, among=True))
    return traces


def replayed_traces(sampler: Sampler, number: int) -> list[Trace]:
    """Return a trace for each of an episode's own actions."""
    policy, source, traces = sampler.policy, sampler.benchmarks, []
    assert isinstance(policy, ModelPolicy)
    episode = store.episodes.load(sampler.db, number)
    with begin(Episode(episode.stack, episode.seed), source, len(episode.steps)) as game:
        earlier: list[Earlier] = []
        for action in episode.sent:
            traces.append(policy.trace(turn := turn_of(game, source, earlier), action))
            earlier.append(Earlier(turn.admissible))
            game.step(action)
    return traces
