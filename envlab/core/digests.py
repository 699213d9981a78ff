"""Short hashes, by which envlab knows things by their content."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Return the hash of JSON values and of bytes. The order of a dict's keys does not count."""
    text = json.dumps(parts, sort_keys=True, default=_as_text)
    return digest_bytes(text.encode())


def digest_bytes(data: bytes) -> str:
    """Return the hash of bytes."""
    return hashlib.sha256(data).hexdigest()[:16]


def _as_text(value: object) -> str:
    return digest_bytes(value) if isinstance(value, bytes) else str(value)
