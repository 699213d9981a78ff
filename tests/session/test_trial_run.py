"""`doctor --run`, and that each of its checks can fail."""

import pytest

from envlab.llm import hub, native
from envlab.session import trial_run
from tests.needs import need_module
from tests.support import envlab


def test_it_proves_this_machine_with_no_download(monkeypatch):
    need_module("torch")
    monkeypatch.setattr(hub, "download", None)
    monkeypatch.setattr(trial_run, "ROLLOUTS", 4)
    found = list(trial_run.trial_run())
    checks = {check.name: check.detail for check in found}
    assert all(check.ok for check in found) and "gives the taught answer" in checks["training"]
    assert "at 32 at once" in checks["rollouts"] and "llama-cpp-python" in checks["versions"]
    assert "Leave the recipe out" in envlab("doctor", "demo", "--run", code=2)


def test_a_cache_that_forks_wrongly_is_found(monkeypatch, tmp_path):
    def share(self, source, target, count):
        real(self, source, target, count)
        native.llama.llama_memory_seq_rm(self.memory, target, 0, count // 2)

    real = native.Context.share
    monkeypatch.setattr(native.Context, "share", share)
    with pytest.raises(trial_run.WrongResult, match="no rounding"):
        trial_run.TrialRun(tmp_path).cache()


def test_a_lora_that_llama_cpp_ignores_is_found(monkeypatch, tmp_path):
    need_module("torch")
    monkeypatch.setattr(native.Context, "attach", lambda *given: None)
    with pytest.raises(trial_run.WrongResult, match=r"but llama\.cpp answers"):
        trial_run.TrialRun(tmp_path).training()
