"""Formats 1 and 2 recorded no versions. Their episodes take those that they are next resumed on."""

from contextlib import suppress

from envlab import store
from envlab.core.errors import InputError
from envlab.llm import files
from envlab.recipe.recipe import Recipe
from envlab.rollout.function import file_of
from envlab.session.benchmark_version import OPTIONS
from envlab.session.versions import POLICY, Versions
from envlab.store import NOTHING, Database, meta


def adopt(db: Database, before: Recipe, versions: Versions) -> list[str]:
    """Return what differs from then, as far as such a session can tell.

    If nothing does, give its policies the hashes that they have now, so that their episodes count.
    """
    changed = []
    if before.benchmark.options != versions.recipe.benchmark.options:
        changed.append(OPTIONS)
    if not _same_policy(db, before, versions):
        changed.append(POLICY)
    if changed:
        return changed
    for policy, arm in store.versions.unversioned_policies(db).items():
        with suppress(InputError):  # a LoRA or the embedder is gone, so it cannot play anyway
            now = versions.policies.knowing(store.arms.knowledge(db, arm))
            store.versions.rename_policy(db, policy, now.hash)
    return []


def _same_policy(db: Database, stored: Recipe, versions: Versions) -> bool:
    player = store.episodes.player(db)
    if player is None:
        return True
    policy = versions.recipe.policy
    now = versions.policies.knowing(NOTHING)
    if now.model is None:
        known = (meta.MODELS.get(db) or {}).get(f"The file of {player.function}")
        edited = known and policy.function and known != files.digest(file_of(policy.function))
        return player.function == now.hash.partition("@")[0] and not edited
    if policy.url:
        return bool(player.model and stored.policy.url) and stored.policy.model == policy.model
    return player.model == now.model
