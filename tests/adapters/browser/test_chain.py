from envlab.harness.game import play
from envlab.harness.stack import Chain, Stack
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.adapters.browser.support import need_browser, solution
from tests.needs import need_data, need_module
from tests.runtime.containers.support import need_image

FORM = Stack(benchmark="miniwob", task="login-user/1")
SHEET = Stack(benchmark="spreadsheetbench", task="170-13")


def test_a_chain_from_a_browser_into_a_container_saves_loads_and_wins(docker, tmp_path):
    need_browser()
    need_module("miniwob")
    (stack := FORM.wrap(Chain(next=SHEET))).save(tmp_path / "stack.json")
    loaded = Stack.load(tmp_path / "stack.json")
    assert loaded.hash == stack.hash

    sheets = BenchmarkSettings(name=SHEET.benchmark, data=str(need_data(SHEET.benchmark)))
    with Benchmarks(sheets) as benchmarks:
        with benchmarks.lease(SHEET.benchmark) as env:
            need_image(env.call("image", SHEET.task).name)
        form, sheet = solution(benchmarks, FORM), solution(benchmarks, SHEET)
        won, half = play(loaded, form + sheet, benchmarks), play(loaded, form, benchmarks)
    assert (won.outcome, won.score) == ("won", 1)
    assert [leg.actions for leg in won.legs] == [form, sheet]
    assert (half.outcome, half.score) == ("truncated", 0.5)
