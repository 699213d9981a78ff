"""Tells one served model from another."""

import hashlib

from envlab.llm.model import ModelSettings


def digest(role: ModelSettings) -> str:
    """Return the hash of the model's name on its server."""
    return hashlib.sha256(f"server {role.model}".encode()).hexdigest()[:16]
