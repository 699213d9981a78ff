"""Short hashes, by which envlab knows things by their content."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Return the hash of JSON values. The order of a dict's keys does not count."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return digest_bytes(text.encode())


def digest_bytes(data: bytes) -> str:
    """Return the hash of bytes."""
    return hashlib.sha256(data).hexdigest()[:16]
