"""Runs an instance's tests on a patch, and has the swebench package grade the log."""

import glob
import re
import shlex
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from swebench.harness.constants import END_TEST_OUTPUT, NON_TEST_EXTS, START_TEST_OUTPUT
from swebench.harness.grading import get_eval_report
from swebench.harness.log_parsers import PARSER_REGISTRY
from swebench.harness.utils import make_test_spec

from envlab.core.errors import InputError
from envlab.runtime.shell import CommandResult, Shell

from . import logs
from .instances import Instance
from .repository import ENTER, ROOT, git

# What decides how tests run. A `*` here also matches `/`.
PROTECTED = [
    *(f"{root}{name}" for root in ("", "*/") for name in ("tests/*", "testing/*", "conftest.py")),
    *("*pytest.ini", "*pytest.toml", "*tox.ini", "*setup.cfg", "*pyproject.toml"),
    *("bin/test", "*runtests.py", "*sitecustomize*", "*usercustomize*", "*.pth"),
    *("pytest.py", "pytest/*", "unittest.py", "unittest/*", "*.dist-info/*", "*.egg-info/*"),
]
RUNNERS = {
    "django/django": "PYTHONPATH=$PWD python tests/runtests.py"
    " --verbosity 2 --settings=test_sqlite --parallel 1",
    "mwaskom/seaborn": "pytest --no-header -rA",
    "psf/requests": "PYTHONPATH=$PWD pytest -rA",
    "sphinx-doc/sphinx": "tox --current-env -epy39 -v --",
    "sympy/sympy": "PYTHONWARNINGS=ignore::UserWarning,ignore::SyntaxWarning bin/test -C --verbose",
}
DJANGO_1_9 = "PYTHONPATH=$PWD python tests/runtests.py --verbosity 2"
OLD_ASTROPY = "pytest -rA -vv -o console_output_style=classic --tb=no"
TEST_PATCH = "/tmp/test.patch"


@dataclass(frozen=True)
class SuiteRun:
    """One run of an instance's tests, as the swebench package reads it."""

    log: str
    reason: str  # why the patch loses; empty if it wins
    trouble: str = ""  # what seems wrong with the machine
    counts: dict[str, int] = field(default_factory=dict)
    regressions: tuple[str, ...] = ()  # failed tests that should pass with or without the fix


def specify(instance: Instance) -> Any:
    """Return the package's `TestSpec`, with the script and parser that old records lack."""
    project = instance.repo.rpartition("/")[2].partition("-")[0]
    parser = instance.log_parser or f"parse_log_{project}"
    if parser not in PARSER_REGISTRY:
        raise InputError(
            f"swebench has no log parser {parser}. "
            "Give the record a log_parser, such as parse_log_pytest."
        )
    return make_test_spec(
        instance.model_dump()
        | {
            "FAIL_TO_PASS": list(instance.fail_to_pass),
            "PASS_TO_PASS": list(instance.pass_to_pass),
            "eval_script": instance.eval_script or _script(instance),
            "log_parser": parser,
        }
    )


def grade(instance: Instance, patch: bytes, shell: Shell, seconds: float) -> SuiteRun:
    """Apply a patch in a new container, run the tests, and grade their log."""
    if refusal := _apply(instance, patch, shell):
        return SuiteRun(log=refusal, reason="the patch does not apply")
    spec = specify(instance)
    result = _run(instance, spec.eval_script, shell, seconds)
    log = result.text
    if not result.complete:
        said = "the tests passed their time or output limit"
        return SuiteRun(log=log, reason=said, trouble=f"{said.capitalize()}: see test_seconds.")

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "log")
        path.write_text(log, encoding="utf-8")
        prediction = {"instance_id": instance.instance_id, "model_patch": patch}
        report = get_eval_report(spec, prediction, str(path), True)[instance.instance_id]
    trouble = logs.trouble(log, online=shell.limits.network)
    if "tests_status" not in report:
        if report["infra_failure"] and not trouble:  # it showed before the tests began
            trouble = logs.explained(report["infra_failure_reason"])
        return SuiteRun(log=log, reason="the test log shows no result", trouble=trouble)

    groups = report["tests_status"]
    counts = {
        f"{group.lower()}_{status}": len(tests)
        for group in ("FAIL_TO_PASS", "PASS_TO_PASS")
        for status, tests in groups[group].items()
    }
    if report["resolved"]:
        return SuiteRun(log=log, reason="", counts=counts)
    regressions = tuple(groups["PASS_TO_PASS"]["failure"])
    failed = [*groups["FAIL_TO_PASS"]["failure"], *regressions]
    return SuiteRun(
        log=log,
        reason=f"these tests fail: {'; '.join(failed[:3])}",
        trouble=trouble,
        counts=counts,
        regressions=regressions,
    )


def log_without_tests(instance: Instance, patch: bytes, shell: Shell, seconds: float) -> str:
    """Return the log of a run in which the test files are imported, and define no test."""
    files = [path for path in _changed(instance.test_patch) if path.endswith(".py")]
    if not files or _apply(instance, patch, shell):
        return ""
    rename = f"(cd {ROOT}; sed -i 's/def test/def no_test/' {shlex.join(files)})"
    lines = []
    for line in specify(instance).eval_script.split("\n"):
        if START_TEST_OUTPUT in line:
            lines.append(rename)
        lines.append(line)
    if rename not in lines:
        return ""
    return _run(instance, "\n".join(lines), shell, seconds).text


def _apply(instance: Instance, patch: bytes, shell: Shell) -> str:
    """Apply a patch, or return why git does not."""
    if not patch:
        return ""
    result = shell.chore(git("apply", *_filters(instance)), patch)
    return f"git apply failed: {result.text.strip()}" if result.code else ""


def _run(instance: Instance, script: str, shell: Shell, seconds: float) -> CommandResult:
    shell.write(TEST_PATCH, instance.test_patch.encode())
    shell.write("/tmp/eval.sh", script.encode())
    # Offline, the `pip install` of a version 5 script should give up at once.
    offline = [] if shell.limits.network else ["env", "PIP_NO_INDEX=1"]
    return shell.chore([*offline, "bash", "/tmp/eval.sh"], seconds=seconds)


def _filters(instance: Instance) -> list[str]:
    """Return the filters that keep a patch off the tests. The first match decides."""
    return [
        *(f"--exclude={glob.escape(path)}" for path in _changed(instance.test_patch)),
        *(f"--include={glob.escape(path)}" for path in _changed(instance.patch)),
        *(f"--exclude={pattern}" for pattern in PROTECTED),
        "--include=*",
    ]


def _script(instance: Instance) -> str:
    tests = [p for p in _changed(instance.test_patch) if not p.endswith(tuple(NON_TEST_EXTS))]
    if instance.repo == "django/django":
        tests = [p.removeprefix("tests/").removesuffix(".py").replace("/", ".") for p in tests]
    runner = RUNNERS.get(instance.repo, "pytest -rA")
    if instance.repo == "astropy/astropy" and instance.version.startswith(("0.", "1.")):
        runner = OLD_ASTROPY
    if (instance.repo, instance.version) == ("django/django", "1.9"):
        runner = DJANGO_1_9
    lines = [
        ENTER,
        f"git apply {TEST_PATCH} || exit",
        f": '{START_TEST_OUTPUT}'",
        f"{runner} {shlex.join(tests)}",
        f": '{END_TEST_OUTPUT}'",
    ]
    return "\n".join(lines)


def _changed(patch: str) -> list[str]:
    return re.findall(r"^diff --git a/.* b/(.*)$", patch, re.MULTILINE)
