"""A short text for a task's data, as `Environment.fingerprint` returns it."""

import hashlib
import json


def task_digest(*parts: object) -> str:
    """Return a hash of plain data, in which `bytes` may stand for a file."""
    text = json.dumps(parts, sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()
