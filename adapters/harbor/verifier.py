"""Runs a task's own tests, in a container that none of the agent's processes can reach."""

import json
import math
from contextlib import closing
from pathlib import PurePosixPath

from envlab.core.records import Evaluation
from envlab.runtime.machine import Login, Machine
from envlab.runtime.settings import Limits

from .config import EnvironmentTable, Phase
from .folder import TaskFolder

LOGS = "/logs/verifier"
ARTIFACTS = "/logs/artifacts"  # always handed to a separate verifier
KEPT = 4000  # bytes of the tests' output


def limits_of(environment: EnvironmentTable, phase: Phase, recipe: Limits) -> Limits:
    """Return the recipe's limits with the task's own. It gets a network only if both allow one."""
    return recipe.model_copy(
        update={
            "cpus": environment.cpus or recipe.cpus,
            "memory_mb": environment.megabytes or recipe.memory_mb,
            "network": recipe.network and environment.allows_network(phase),
        }
    )


def login_of(environment: EnvironmentTable, phase: Phase, user: str | int | None) -> Login:
    """Return how a phase's commands are run."""
    variables = environment.variables | phase.variables
    return Login(None if user is None else str(user), environment.workdir, variables)


def judge(task: TaskFolder, workspace: Machine, image: str, recipe: Limits) -> Evaluation:
    """Return the verdict on a workspace, which stays as it is. `image` is the one it began from."""
    verifier = task.config.verifier
    environment = verifier.environment or task.config.environment
    if verifier.is_separate:
        own_image = task.verifier_image.name if task.verifier_image else image
        machine = Machine(own_image, limits_of(environment, verifier, recipe))
    else:
        machine = workspace.twin()
    with closing(machine):
        if verifier.is_separate:
            for path in [ARTIFACTS, *task.config.artifact_paths]:
                workspace.copy_to(machine, str(PurePosixPath(environment.workdir or "/", path)))
        if not task.verifier_image:
            machine.check("rm -rf /tests")  # the agent may have left files of its own there
            machine.put(task.path / "tests", "/tests")
        machine.check(f"rm -rf {LOGS}; mkdir -p {LOGS}; chmod 777 {LOGS}; chmod +x /tests/test.sh")
        login = login_of(environment, verifier, verifier.user)
        result = machine.run("/tests/test.sh", login, verifier.timeout_sec, KEPT)
        rewards = _rewards(machine)
    metrics = {"rewards": rewards, "reason": result.text.strip()[-300:], "log": result.text}
    if not rewards:
        return Evaluation(False, 0.0, metrics, reason="the tests wrote no reward")
    score = rewards.get("reward", min(rewards.values()))
    reason = "" if score >= 1 else "the tests failed"
    return Evaluation(score >= 1, min(1.0, max(0.0, score)), metrics, reason)


def _rewards(machine: Machine) -> dict[str, float]:
    """Return the rewards by name, or none if the file is missing or holds anything else."""
    try:
        if (several := machine.read(f"{LOGS}/reward.json")) is not None:
            rewards = {name: float(value) for name, value in json.loads(several).items()}
        else:
            rewards = {"reward": float(machine.read(f"{LOGS}/reward.txt") or "")}
    except (ValueError, TypeError, AttributeError):
        return {}
    return rewards if all(map(math.isfinite, rewards.values())) else {}
