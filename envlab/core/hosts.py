"""Tells this machine's own addresses from all others, without asking a name server."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    """Return whether a name or an address is one that only this machine reaches."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def is_local(url: str) -> bool:
    """Return whether a URL leads to this machine, so that no proxy should carry its requests."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    return is_loopback(host) or host in ("0.0.0.0", "::") or host.endswith(".localhost")
