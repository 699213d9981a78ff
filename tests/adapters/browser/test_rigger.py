import json
import subprocess
import sys
from pathlib import Path

from tests.adapters.browser.support import need_browser
from tests.needs import need_model, need_module


def envlab(*words):
    command = [Path(sys.executable).with_name("envlab"), *words, "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_a_real_model_runs_an_iteration_in_the_browser(tmp_path):
    need_browser()
    need_module("miniwob")
    settings = {
        "policy.model": need_model("smollm2-135m"),
        "policy.threads": 1,
        "policy.parallel": 1,
        "policy.context": 1024,
        "policy.examples": 0,
        "tasks.ids": '["login-user/1"]',
        "tasks.max_steps": 2,  # one too few for the bare form, so it is too hard
        "rigger.attempts": 1,
        "rigger.max_rollouts": 8,
    }
    changes = [f"--set={key}={value}" for key, value in settings.items()]
    db = tmp_path / "web.duckdb"
    summary = envlab("run", "miniwob", "--db", db, "--approve", "auto", *changes)
    assert (summary["done"], summary["candidates"], summary["errors"]) == (1, 1, 0)
    purposes = envlab("sql", db, "SELECT DISTINCT purpose FROM episodes ORDER BY purpose")
    assert purposes == [{"purpose": "baseline"}, {"purpose": "validation"}]
