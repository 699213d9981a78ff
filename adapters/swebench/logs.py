"""What a test log shows besides the swebench package's verdict, which trusts a test's last line."""

import re
from typing import Any

from swebench.harness.constants import START_TEST_OUTPUT, TestStatus
from swebench.harness.grading import parse_test_exit_code, test_passed
from swebench.harness.infra_failure import TIER_ENVIRONMENT, classify_text
from swebench.harness.log_parsers import PARSER_REGISTRY

FAILURES = (TestStatus.FAILED.value, TestStatus.ERROR.value)
# unittest's report of a failure names the test, and on the next line its docstring.
UNITTEST_FAILURE = re.compile(r"^={20,}\n(?:FAIL|ERROR): (\S+ \(\S+\)).*\n(.*)", re.MULTILINE)
MEMORY = "The tests ran out of memory: see limits.memory_mb."
NETWORK = "The tests cannot reach the network."
OFFLINE = "The tests need a network, and limits.network is off."
NO_RUNNER = "The image lacks the tests' runner."
BY_EXIT_CODE = {126: NO_RUNNER, 127: NO_RUNNER, 137: MEMORY}
BY_CLASS = {"out_of_memory": MEMORY, "network_unreachable": NETWORK}
BY_TEXT = {
    "MemoryError": MEMORY,
    "Network is unreachable": NETWORK,
    "No space left on device": "The disk is full.",
}
KEPT = 100_000  # characters of a log that are stored with an episode


def trouble(log: str, *, online: bool) -> str:
    """Return what seems wrong with the machine, if anything does. A patch can cause it too."""
    said = _trouble(log)
    return OFFLINE if said == NETWORK and not online else said


def _trouble(log: str) -> str:
    if START_TEST_OUTPUT not in log:
        return f"The tests do not start: {log.strip()[-300:]}"
    if said := BY_EXIT_CODE.get(parse_test_exit_code(log)):
        return said
    output = log.partition(START_TEST_OUTPUT)[2]
    kind, tier = classify_text(output) or ("", "")
    if tier == TIER_ENVIRONMENT:
        return explained(kind)
    return next((said for text, said in BY_TEXT.items() if text in output), "")


def explained(kind: str) -> str:
    """Return a sentence for a kind of `infra_failure` that the package has found."""
    return BY_CLASS.get(kind, f"The tests' environment failed: {kind.replace('_', ' ')}.")


def ever_failed(log: str, spec: Any) -> set[str]:
    """Return those of an instance's tests of which any line reports a failure."""
    parse = PARSER_REGISTRY[spec.log_parser]
    failed = set()
    for line in set(log.splitlines()):
        for name, status in parse(line, spec).items():
            if status in FAILURES:
                failed.add(name)
                failed.add(name.rpartition(".py:")[2])  # SymPy puts the file before it
    for name, docstring in UNITTEST_FAILURE.findall(log):
        failed |= {name, docstring.strip()}
    return failed & {*spec.FAIL_TO_PASS, *spec.PASS_TO_PASS}


def mended(log: str, spec: Any) -> set[str]:
    """Return those of the tests that need the fix which a log shows as passed."""
    statuses = PARSER_REGISTRY[spec.log_parser](log, spec)
    return {name for name in spec.FAIL_TO_PASS if test_passed(name, statuses)}


def shortened(log: str) -> str:
    """Return a log, or both ends of a long one."""
    if len(log) <= KEPT:
        return log
    return f"{log[: KEPT // 2]}\n[{len(log) - KEPT} characters left out]\n{log[-KEPT // 2 :]}"
