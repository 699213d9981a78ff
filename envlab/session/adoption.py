"""Formats 1 and 2 recorded no versions. Their work takes those that it is next resumed on."""

from contextlib import suppress

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.files import validate
from envlab.llm import files
from envlab.recipe.recipe import Recipe
from envlab.rollout.function import file_of
from envlab.session.benchmark_version import OPTIONS
from envlab.session.replay_check import has_changed
from envlab.session.versions import POLICY, Versions
from envlab.store import NOTHING, Database, meta
from envlab.store.episodes import Player
from envlab.store.versions import UNKNOWN, UNRECORDED


def adopt(db: Database, versions: Versions, current: dict[str, str]) -> list[str]:
    """Give such work the `current` version of each stack, and return what differs from then."""
    if (known := meta.UNRECORDED.get(db)) is None:
        return []
    benchmark = versions.benchmark(versions.recipe.benchmark.name).digest
    then = validate(Recipe, known.recipe, db.path)
    if then.benchmark.options != versions.recipe.benchmark.options:
        return [OPTIONS]
    if known.benchmark not in (None, benchmark):
        return []
    player = store.episodes.player(db, UNRECORDED)
    read_other_prompts = player and player.model and known.other_prompts
    if read_other_prompts or (player and not _is_same(db, player, then, versions)):
        meta.UNRECORDED.set(db, known.model_copy(update={"benchmark": benchmark}))
        return [POLICY]

    if player:
        store.versions.rename_policy(db, player.policy, versions.policy)
    for policy, arm in store.versions.unrecorded_policies(db).items():
        knowledge = store.arms.knowledge(db, arm)
        if knowledge != NOTHING:
            with suppress(InputError):  # a LoRA or the embedder is gone, so it cannot play anyway
                store.versions.rename_policy(db, policy, versions.policies.knowing(knowledge).hash)
    stacks = {key: store.stacks.load(db, key) for key in current}
    changed = [
        stack
        for stack in stacks.values()
        if not stack.components and has_changed(db, stack, versions.benchmarks)
    ]
    unchanged = {
        key: current[key]
        for key, stack in stacks.items()
        if not any(part.bare() in changed for part in stack.walk())
    }
    store.versions.give_episodes(db, unchanged, instead_of=UNRECORDED)
    has_taught = then.parts().criterion.asks_teachers
    other_teachers = has_taught and "teacher.kinds" in then.differences(versions.recipe)
    for iteration in store.iterations.every(db) + store.iterations.outdated(db):
        if iteration.version == UNRECORDED:
            version = iteration.base in unchanged and versions.of_task_under(iteration.base)
            store.iterations.update(db, iteration.id, version=version or UNKNOWN)
            if other_teachers:
                store.iterations.update(db, iteration.id, designer=UNKNOWN)
    meta.UNRECORDED.remove(db)
    return [f"the task {stack.task}" for stack in changed]


def _is_same(db: Database, player: Player, then: Recipe, versions: Versions) -> bool:
    """Return whether the policy is the one that played, as far as those formats can tell."""
    policy = versions.recipe.policy
    now = versions.policies.knowing(NOTHING)
    if now.model is None:
        known = (meta.MODELS.get(db) or {}).get(f"The file of {player.function}")
        edited = known and policy.function and known != files.digest(file_of(policy.function))
        return player.function == now.hash.partition("@")[0] and not edited
    if policy.url:
        return bool(player.model and then.policy.url) and then.policy.model == policy.model
    return player.model == now.model
