import logging
import subprocess
from pathlib import Path

from envlab.core import log
from tests.support import ENVLAB, envlab, lake_session

LOG = Path("lake.duckdb.log")


def test_the_log_tells_the_phases_the_decisions_and_the_errors():
    def broken(turn):
        raise RuntimeError("no luck")

    with lake_session("tasks.limit=1", policy=broken) as session:
        session.run()
    with lake_session("tasks.limit=1") as session:
        session.run()
    text = LOG.read_text()
    assert text.count("Opened") == 2 and "Traceback" in text and "RuntimeError: no luck" in text
    assert "(train-0): validate" in text and "Candidate 1: approved by auto" in text


def test_a_closed_session_logs_nothing_more():
    lake_session().close()
    logging.getLogger("envlab.test").warning("later")
    assert "later" not in LOG.read_text()


def test_outside_text_cannot_pass_for_a_record(monkeypatch):
    monkeypatch.setattr(log.ROOT, "propagate", False)  # xdist cannot send a lone surrogate
    with log.to_file(Path("lake.duckdb")):
        logging.getLogger("envlab.test").warning("%s", "a\x1b[2J\n2026-01-01 ERROR forged \ud800")
    first, second = LOG.read_text().splitlines()
    assert first.endswith("a\\x1b[2J") and second.startswith("    2026-01-01 ERROR forged")


def test_a_log_that_cannot_be_opened_stops_nothing():
    LOG.mkdir()
    with lake_session("tasks.limit=1") as session:
        assert session.run()["approved"] == 1


def test_verbose_prints_the_records_wherever_it_stands():
    record = "DEBUG envlab.runtime.benchmarks: Starting taxi"
    assert record not in envlab("tasks", "taxi")
    assert record in envlab("tasks", "taxi", "--verbose")
    assert record in envlab("--verbose", "tasks", "taxi")
    assert len(envlab("tasks", "taxi", "--verbose", "--json")) == 300


def test_a_library_that_sets_up_logging_makes_no_record_appear():
    policy = "import logging\nfrom envlab import Action\nlogging.basicConfig()\n"
    Path("agent.py").write_text(policy + "def act(turn):\n    return Action('left')\n")
    command = [*ENVLAB, "score", "demo", "--policy=agent.py:act", "--set=tasks.limit=1"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "tasks scored" in done.stderr and "INFO:envlab" not in done.stderr


def test_doctor_names_the_latest_log():
    lake_session(path="sessions/lake.duckdb").close()
    [found] = [one for one in envlab("doctor", "--json")["checks"] if one["name"] == "log"]
    assert str(Path("sessions", LOG).resolve()) in found["detail"]
