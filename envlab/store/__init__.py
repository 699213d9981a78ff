"""The session file: one DuckDB database that holds a whole experiment."""

from collections.abc import Callable
from typing import Any

Row = dict[str, Any]
Query = Callable[[str], list[Row]]  # one SELECT on a session
APPROVED = """SELECT task, round, wins, rollouts, body FROM candidates c
              JOIN stacks s ON s.hash = c.stack
              WHERE decision = 'approved' AND control IS NULL ORDER BY id"""
