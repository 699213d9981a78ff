"""Decides which requests `envlab serve` answers. To play may mean to run code in a container."""

import hmac
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from envlab.core.errors import InputError
from envlab.core.hosts import is_loopback


@dataclass(frozen=True)
class Refusal:
    status: int
    reason: str


class Guard:
    """`host` is what the server listens on. Raises `InputError` if that needs a token."""

    def __init__(self, host: str, *, token: str | None, other_names: Sequence[str] = ()) -> None:
        if not token and not is_loopback(host):
            raise InputError(
                f"Other machines can reach --host {host!r}, so it needs a token. "
                "Put one in an environment variable, and name that with --token-env."
            )
        if not token and other_names:
            raise InputError("--allow-host lets other machines in, so it needs --token-env.")
        self._token = token
        names = [host, *other_names]
        if not is_loopback(host):
            names.append(socket.gethostname())
        self._names = {name.lower().strip("[]") for name in names}

    def refusal(self, headers: Mapping[str, str], address: str) -> Refusal | None:
        """Return why a request that came in at `address` is refused, or None if it is not."""
        host = headers.get("host", "").lower()
        # A page can point its own name at this machine. Its requests then carry that name.
        if not self._is_own(_name_in(host), address):
            return Refusal(403, "The Host is not this server's. --allow-host adds a name.")
        # Only a browser has a reason to name another origin, and it lets any page open a WebSocket.
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return Refusal(403, "A page of another Origin may not use this server.")
        if self._token and not _carries(headers.get("authorization", ""), self._token):
            return Refusal(401, "Send this server's token, as `Authorization: Bearer TOKEN`.")
        return None

    def _is_own(self, name: str | None, address: str) -> bool:
        if not name:
            return False
        return is_loopback(name) or name == address or name in self._names


class Guarded:
    """An application with a guard in front of every route, WebSockets included."""

    def __init__(self, app: ASGIApp, guard: Guard) -> None:
        self._app = app
        self._guard = guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] != "lifespan":
            refusal = self._guard.refusal(Headers(scope=scope), address=scope["server"][0])
        if refusal:
            await JSONResponse({"detail": refusal.reason}, refusal.status)(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _name_in(host: str) -> str | None:
    """Return a `Host` header without its port, which a tunnel may change."""
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _carries(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())
