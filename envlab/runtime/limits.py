"""What a container may use."""

from pydantic import Field

from envlab.harness.files import Strict


class Limits(Strict):
    """A recipe's `[benchmark.limits]` table."""

    memory_mb: int = Field(default=4096, ge=64)
    cpus: float = Field(default=2, ge=0.01)
    processes: int = Field(default=512, ge=16)
    file_mb: int = Field(default=2048, ge=1)  # the size of any one file
    network: bool = False
    seconds: float = Field(default=60, gt=0)  # for one of the policy's commands
    output: int = Field(default=8000, ge=100)  # bytes of a command's output that the policy sees
