"""The checkout in an instance's image."""

from pathlib import Path

from envlab.runtime.shell import Shell, python

ROOT = "/testbed"
CHANGES = Path(__file__).with_name("changes.py").read_text(encoding="utf-8")
# What `conda activate testbed` does in the official images, without its start-up time.
ENTER = (
    "export CONDA_PREFIX=/opt/miniconda3/envs/testbed LC_ALL=C.UTF-8 PAGER=cat; "
    f"export PATH=$CONDA_PREFIX/bin:$PATH; cd {ROOT}"
)
BASH = ["bash", "-c", f'{ENTER}; eval "$(</dev/stdin)"']

# Git has many places that keep an object alive, so the history that may stay is packed anew,
# and all else is deleted.
PREPARE = f"""
set -e -o pipefail; cd {ROOT}; export GIT_NO_REPLACE_OBJECTS=1
home=$(git rev-parse --git-common-dir); mkdir "$home/kept"
git for-each-ref --merged HEAD --format='%(objectname) %(refname)' \\
    refs/heads refs/remotes refs/tags > "$home/kept/packed-refs"
(git rev-parse HEAD; cut -d ' ' -f 1 "$home/kept/packed-refs") |
    git pack-objects --revs --quiet --delta-base-offset "$home/kept/pack"
cd "$home"
for entry in *; do
    case $entry in HEAD|config|info|kept|modules|shallow|worktrees) ;; *) rm -r "./$entry" ;; esac
done
mkdir -p objects refs/heads refs/tags; mv kept/packed-refs .; mv kept objects/pack
cd {ROOT}; git reset --quiet
"""
# Some images hold uncommitted changes, so the base of a patch is the files, not HEAD.
BASE = f"cd {ROOT} && git add --all && git write-tree"
DIFF = f"""
exec 2>/dev/null; cd {ROOT}; git add --all --ignore-errors
git diff-index --cached --patch --binary --no-renames "$0"
"""


def git(*words: str) -> list[str]:
    """Return a git command on the checkout."""
    return ["git", "-C", ROOT, *words]


def prepare(shell: Shell) -> None:
    """Delete all history after the checkout, which holds the fix."""
    shell.check(["bash", "-c", PREPARE])


def patch(workspace: Shell, untouched: Shell) -> bytes:
    """Return what the policy has changed, or nothing if it has wrecked its container.

    Only files are read from the workspace. Git runs in the other container, which is spent then.
    """
    before = untouched.check(python(CHANGES, "list", ROOT))
    base = untouched.check(["bash", "-c", BASE]).split()[-1].decode()  # warnings come first
    changes = workspace.chore(python(CHANGES, "pack", ROOT), before)
    if changes.code or untouched.chore(python(CHANGES, "unpack", ROOT), changes.output).code:
        return b""
    result = untouched.chore(["bash", "-c", DIFF, base])
    return result.output if result.complete and not result.code else b""
