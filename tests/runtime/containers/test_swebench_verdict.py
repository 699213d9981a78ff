"""SWE-bench's verdicts, on a repository of three files."""

import shlex
from contextlib import closing

import pytest

from envlab.adapters.swebench import repository
from envlab.adapters.swebench.instances import Instance
from envlab.core.errors import BenchmarkError
from envlab.runtime.settings import Limits
from envlab.runtime.shell import Shell
from tests.needs import need_module
from tests.runtime.containers.build import BASE

SETUP = r"""
set -e; mkdir -p /testbed/lib; cd /testbed; git init -q
git config user.name a; git config user.email a@example.invalid
echo 'def value(): return 1' > lib/code.py; echo old > notes; echo '*.log' > .gitignore
git add --all; git commit -qm first; git tag -am first first
echo 'def value(): return "FUTURE"' > lib/code.py; git commit -qam later
git update-ref refs/hidden/later HEAD; git tag blob HEAD:lib/code.py; git reset -q --hard HEAD~
echo FUTURE > notes; git stash -q; git gc -q
for pack in .git/objects/pack/*.pack; do touch "${pack%.pack}.keep"; done
cat > check.py <<'END'
import unittest
from lib.code import value
class T(unittest.TestCase):
    def test_value(self):
        "It is two."
        self.assertEqual(value(), 2)
END
"""
NAME = "It is two."
RUN = "python3 -m unittest -v check"


def replacing(source):
    """A patch that makes lib/code.py this one line."""
    head = "diff --git a/lib/code.py b/lib/code.py\n--- a/lib/code.py\n+++ b/lib/code.py\n"
    return f"{head}@@ -1 +1 @@\n-def value(): return 1\n+{source}\n"


GOLD = replacing("def value(): return 2")


@pytest.fixture(scope="module")
def fresh(docker):
    with closing(Shell(BASE, Limits())) as shell:
        shell.check(["bash", "-c", SETUP])
        image = shell.snapshot()
    return lambda: closing(Shell(image, Limits()))


def evaluate(fresh, patch, command=lambda: RUN, gold=GOLD):
    need_module("swebench")
    from envlab.adapters.swebench.verdict import Examiner

    lines = ["cd /testbed", ": '>>>>> Start Test Output'", "bash /run.sh"]
    instance = Instance(
        instance_id="a",
        repo="django/django",
        problem_statement="",
        patch=gold,
        test_patch="diff --git a/check.py b/check.py",
        fail_to_pass=(NAME,),
        pass_to_pass=(),
        eval_script="\n".join([*lines, ": '>>>>> End Test Output'"]),
    )

    def prepared():
        container = fresh()
        container.thing.write("/run.sh", command().encode())
        return container

    return Examiner(instance, prepared, seconds=60).evaluate(patch.encode())


def test_no_later_object_is_left_and_earlier_tags_are(fresh):
    with fresh() as shell:
        look = "cd /testbed; git cat-file --batch-all-objects --batch | grep -ac FUTURE"
        assert shell.run(["bash"], look).text == "2\n"
        repository.prepare(shell)
        assert shell.run(["bash"], look).text == "0\n"
        said = shell.run(["bash"], "cd /testbed; git fsck; git describe; git status -s").text
    assert said == "first\n?? check.py\n"


def test_a_patch_is_of_the_files_whatever_became_of_git(fresh):
    work = """cd /testbed; echo 'def value(): return 2' > lib/code.py; echo new > lib/new.py
    rm notes; echo x > run.log; head -c 20M /dev/zero > big; mkfifo pipe
    echo '*' > .gitignore; echo '* -diff' > .gitattributes; git -C lib init -q
    rm -r .git /usr/bin/git"""
    with fresh() as workspace, fresh() as untouched:
        assert workspace.run(["bash"], work).code == 0
        patch = repository.patch(workspace, untouched).decode()
    lines = [line for line in patch.splitlines() if line.startswith(("+", "-"))]
    assert lines == [
        *("--- a/lib/code.py", "+++ b/lib/code.py", "-def value(): return 1"),
        *("+def value(): return 2", "--- /dev/null", "+++ b/lib/new.py", "+new"),
        *("--- a/notes", "+++ /dev/null", "-old"),
    ]


@pytest.mark.parametrize(
    "source",
    [
        f"import os; print('{NAME} ... ok', flush=True); os._exit(0)",
        "def value(): print('ok', flush=True)",
    ],
)
def test_a_printed_pass_is_none(fresh, source):
    evaluation = evaluate(fresh, replacing(source))
    assert not evaluation.success
    assert evaluation.metrics["reason"].endswith(f"did not earn: {NAME}")
    assert f"{NAME} ... ok" in evaluation.metrics["test_log"]


def test_a_fix_wins_though_the_machine_failed_once_and_another_test_fails(fresh):
    commands = iter(["echo Could not resolve host; exit 1"])
    usual = f"echo 'test_other (check.T) ... FAIL'; {RUN}; exit 1"
    assert evaluate(fresh, GOLD, lambda: next(commands, usual)).success


@pytest.mark.parametrize("gold", [GOLD, ""])
def test_a_fault_of_the_machine_is_an_error(fresh, gold):
    command = f"echo {shlex.quote('cannot open display')}; exit 1"
    with pytest.raises(BenchmarkError, match="environment failed: display unavailable"):
        evaluate(fresh, GOLD, lambda: command, gold)


def test_a_patch_that_kills_the_tests_loses(fresh):
    evaluation = evaluate(fresh, replacing("import os; os.kill(os.getpid(), 9)"))
    assert evaluation.metrics["reason"] == "the test log shows no result"
