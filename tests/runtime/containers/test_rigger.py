from envlab.recipe.loading import load_recipe
from envlab.session.session import OpenSession
from tests.needs import need_data, need_model
from tests.runtime.containers.build import RELEASES
from tests.runtime.containers.support import eventually, need_image, owned

TASK = "sympy__sympy-23950"


def test_a_real_model_loses_on_swebench_and_nothing_is_accepted(docker, tmp_path):
    need_image(RELEASES.format(task=TASK))
    changes = [
        f"benchmark.data={need_data('swebench_verified')}",
        f"benchmark.image={RELEASES}",
        f"benchmark.options.train=['{TASK}']",
        f"policy.model={need_model('smollm2-135m')}",
        *("policy.threads=1", "policy.context=1024", "policy.max_tokens=32"),
        *("tasks.max_steps=1", "rigger.attempts=1", "designer.ways=['prefix']"),
    ]
    with OpenSession(tmp_path / "session.duckdb", load_recipe("swebench", changes)) as session:
        summary = session.run()
        rows = session.db.rows("SELECT outcome, error_source FROM episodes")
    assert (summary["done"], summary["accepted"]) == (1, 0)
    # A reply that outruns its few tokens is the model's error. No other may occur.
    played = {row["outcome"] for row in rows if row["error_source"] != "model"}
    assert played and played <= {"lost", "truncated"}
    assert eventually(lambda: not owned(docker))
