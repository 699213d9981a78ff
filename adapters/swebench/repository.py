"""The checkout in an instance's image."""

from envlab.runtime.shell import Shell

ROOT = "/testbed"
BASE = "refs/envlab/base"
# What `conda activate testbed` does in the official images, without its start-up time.
ENTER = (
    "export CONDA_PREFIX=/opt/miniconda3/envs/testbed LC_ALL=C.UTF-8 PAGER=cat; "
    f"export PATH=$CONDA_PREFIX/bin:$PATH; cd {ROOT}"
)
BASH = ["bash", "-c", f'{ENTER}; eval "$(</dev/stdin)"']

# Some images hold uncommitted changes, so the base of a patch is the files, not HEAD.
PREPARE = f"""
set -e -o pipefail; cd {ROOT}
git for-each-ref --no-merged HEAD --format='delete %(refname)' | git update-ref --no-deref --stdin
rm -f .git/ORIG_HEAD .git/FETCH_HEAD
git reflog expire --expire=now --all
git gc --quiet --force --prune=now
git add --all
git update-ref {BASE} "$(git write-tree)"
git reset --quiet
"""
DIFF = f"""
exec 2>/dev/null; cd {ROOT} && git add --all &&
git diff --cached --binary --no-renames --no-color --no-ext-diff {BASE}
"""


def git(*words: str) -> list[str]:
    """Return a git command on the checkout."""
    return ["git", "-C", ROOT, *words]


def prepare(shell: Shell) -> None:
    """Delete all history after the checkout, which holds the fix, and note where a patch starts."""
    shell.check(["bash", "-c", PREPARE])


def patch(shell: Shell) -> bytes:
    """Return what the policy changed. It is empty if the policy broke the repository."""
    result = shell.chore(["bash", "-c", DIFF])
    return result.output if result.complete and not result.code else b""
