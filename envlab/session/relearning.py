"""Sees that all rounds of a session have learned with one set of settings."""

from envlab import store
from envlab.harness.files import validate
from envlab.recipe.recipe import Recipe
from envlab.session.standing import Standing
from envlab.store import meta

TABLES = ("learn", "skills", "train", "imitation")


def settle(standing: Standing, recipe: Recipe, learner_code: str | None) -> list[str]:
    """Go back to the first round if the learners or their settings have changed, and say so."""
    db = standing.db
    with db.transaction():
        before = meta.LEARNED_WITH.get(db)
        meta.LEARNED_WITH.set(db, recipe.model_dump(mode="json"))
        code_before = meta.LEARNER_CODE.get(db)
        meta.LEARNER_CODE.set(db, learner_code or "")
        if before is None:
            return []
        done = store.iterations.current_round(db)
        keys = _changed_keys(validate(Recipe, before, db.path), recipe, done)
        if code_before and learner_code and code_before != learner_code:
            keys.append("the learner's code")
        if not keys:
            return []
        has_learned = bool(store.arms.rounds(db))
        standing.rewind()
    if not has_learned:
        return []
    return [
        f"Changed since the arms last learned: {', '.join(keys)}. They learn again from the first "
        "round, and reuse what does not depend on that."
    ]


def _changed_keys(before: Recipe, now: Recipe, rounds_done: int) -> list[str]:
    changes = before.contrast(now)
    keys = [key for key in changes if key.partition(".")[0] in TABLES and key != "learn.rounds"]
    if set(before.eval.arms) != set(now.eval.arms):  # each arm's budget is the dearest one's
        keys.append("eval.arms")
    names_rounds = "learn.rounds" in changes or now.origin.asks_for("learn.rounds")
    if names_rounds and now.learn.rounds < rounds_done:
        keys.append("learn.rounds")
    return keys
