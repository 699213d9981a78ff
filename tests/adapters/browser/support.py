import json
import re
import shutil

from envlab.adapters.browser.browsing import NAMES, do
from envlab.adapters.webarena import grader
from envlab.runtime.settings import BenchmarkSettings
from tests.adapters.browser.small_site import USERNAME
from tests.needs import need, need_data, need_module

LOGIN = {"username": USERNAME, "password_env": "SITE_PASSWORD"}


def need_browser():
    need_module("playwright")
    need(any(map(shutil.which, NAMES)), "Chromium is missing; `source .ci/browser` installs it")


def need_grader():
    need((grader.home() / "installed").exists(), "run `envlab data pull webarena` for the grader")


def webarena(**sites):
    return BenchmarkSettings(
        name="webarena", data=str(need_data("webarena")), options={"sites": sites}
    )


def bid(text, element):
    """The id of the first element whose line starts with `element`, such as `button 'Save'`."""
    return re.search(rf"\[([\d-]+)\] {re.escape(element)}", text)[1]


def answer(task_type, data=None):
    said = {"task_type": task_type, "status": "SUCCESS", "retrieved_data": data}
    return do("send_msg_to_user", json.dumps(said))


def solution(benchmarks, stack):
    with benchmarks.lease(stack.benchmark) as env:
        env.reset(stack.task)
        return env.solution()
