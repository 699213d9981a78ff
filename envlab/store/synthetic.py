"""Made-up episodes in bulk, for measuring the screens and the exports on a large session."""

import random

from envlab.store import episodes
from envlab.store.database import Database

TASKS = 100
EPISODES = """
INSERT INTO episode BY NAME
SELECT range + 1 AS id, 'frozenlake' AS benchmark, i.task, 'train' AS split, false AS held_out,
       'baseline' AS purpose, i.id AS iteration, i.base AS stack, range AS seed, $3 AS length,
       ['won', 'lost', 'truncated'][range % 3 + 1] AS outcome, 0 AS score, 500 AS tokens,
       1 AS seconds, '[]' AS legs, '[]' AS metrics,
       '{"made": {"text": "Start."}, "shown": {"text": "Start."}, "changes": []}' AS start
FROM range($1, $2) JOIN iteration i ON i.id = range % $4 + 1 ORDER BY id
"""
STEPS = """
INSERT INTO step BY NAME
SELECT range // $3 + 1 AS episode, range % $3 + 1 AS n, 'go to shelf ' || range % 97 AS action,
       {'name': 'do', 'kwargs': {'text': action}}::JSON AS sent, sent AS ran,
       'You arrive at shelf ' || range % 97 || '. You see ' || md5(range::VARCHAR)
           || substr($4, range % 9973 + 1, $5) AS made,
       made AS shown, '{"made": {}, "shown": {}}' AS data, false AS refused, 0 AS reward,
       false AS terminated, '[]' AS changes, 0 AS prompt_kept, made AS prompt_added,
       action AS reply, 100 AS prompt_tokens, 5 AS reply_tokens, 0.1 AS seconds
FROM range($1 * $3, $2 * $3)
"""


def fill(db: Database, steps: int, length: int = 20, padding: int = 0) -> None:
    """Add this many steps to a session of `TASKS` tasks, in episodes of `length`.

    Each observation gets `padding` more characters, which are random so that they take up room.
    """
    first = episodes.count(db)
    last = first + steps // length
    noise = random.Random(first).randbytes(5000 + padding).hex()
    with db.transaction():
        db.execute(EPISODES, first, last, length, TASKS)
        db.execute(STEPS, first, last, length, noise, padding)
