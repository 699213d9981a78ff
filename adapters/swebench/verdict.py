"""From runs of an instance's tests to a verdict that is the patch's own doing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from envlab.core.errors import BenchmarkError, CannotJudge
from envlab.core.records import Evaluation
from envlab.runtime.shell import Shell

from . import grading, logs
from .grading import SuiteRun
from .instances import Instance


@dataclass(frozen=True)
class Examiner:
    """Where a log can be read two ways, the gold patch's run decides."""

    instance: Instance
    fresh: Callable[[], AbstractContextManager[Shell]]
    seconds: float

    def evaluate(self, patch: bytes) -> Evaluation:
        """Return a patch's grade, or raise `BenchmarkError` if this machine cannot tell."""
        run = self._run(patch)
        if run.trouble:
            self._require_working_machine()
            run = self._run(patch)  # the trouble may have passed
        if not patch and not self.instance.patch and run.regressions:
            said = f"{run.regressions[0]} fails before any change, and should not."
            raise BenchmarkError(f"{said} {run.trouble}".strip())

        reason = run.reason
        if not reason and (printed := self._printed(patch, run)):
            reason = f"the log shows a pass that the test did not earn: {min(printed)}"
        metrics = {**run.counts, "test_log": logs.shortened(run.log)}
        if reason:
            return Evaluation(False, 0.0, {"reason": reason, **metrics})
        return Evaluation(True, 1.0, metrics)

    def _require_working_machine(self) -> None:
        control = self._run(self.instance.patch.encode())
        if control.trouble in (logs.NO_RUNNER, logs.OFFLINE):
            raise CannotJudge(control.trouble)
        if control.trouble:
            raise BenchmarkError(control.trouble)
        if self.instance.patch and control.reason:
            raise BenchmarkError(f"The gold patch loses too: {control.reason}.")

    def _printed(self, patch: bytes, run: SuiteRun) -> set[str]:
        """Return the tests of a winning run whose passes are only printed."""
        doubtful = self._doubtful(patch, run)
        if doubtful and self.instance.patch:  # two tests may share a name, for one
            gold = self.instance.patch.encode()
            doubtful -= self._doubtful(gold, self._run(gold))
        return doubtful

    def _doubtful(self, patch: bytes, run: SuiteRun) -> set[str]:
        """Return the tests that also failed, or that pass even when they are switched off."""
        with self.fresh() as shell:
            unrun = grading.log_without_tests(self.instance, patch, shell, self.seconds)
        spec = grading.specify(self.instance)
        return logs.ever_failed(run.log, spec) | logs.mended(unrun, spec)

    def _run(self, patch: bytes) -> SuiteRun:
        with self.fresh() as shell:
            return grading.grade(self.instance, patch, shell, self.seconds)
