"""Keys and passwords come from the environment, and stay out of all that is stored or shown."""

import json
import os
import re
from base64 import b64encode
from typing import Any
from urllib.parse import quote, quote_plus, unquote
from urllib.request import getproxies

from envlab.core.errors import InputError

HIDDEN = "***"
USER_INFO = r"[^/?#\s]*@"
KEY_IN_QUERY = r"\S*[?&#][\w.-]*(key|token|secret|password|pwd|auth|sig|signature)="
SECRET_IN_URL = re.compile(f"://({USER_INFO}|{KEY_IN_QUERY})", re.IGNORECASE)


def key_in(variable: str, setting: str) -> str:
    """Return the key that an environment variable holds. `setting` is where it was named."""
    # The name is not repeated, in case it is the key itself.
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(
            f"{setting} names no environment variable that is set. "
            "Put the key in one, and give its name."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The variable that {setting} names must hold one line of ASCII.")
    return key


def without_credentials(settings: Any) -> Any:
    """Return settings as they are, or raise `ValueError` if a URL among them holds a secret."""
    if isinstance(settings, dict):
        without_credentials(list(settings.values()))
    elif isinstance(settings, list | tuple):
        for setting in settings:
            without_credentials(setting)
    elif isinstance(settings, str) and SECRET_IN_URL.search(settings):
        raise ValueError(
            "a URL holds a user, a password or a key, which the session would store. "
            "Put the secret in an environment variable"
        )
    return settings


def proxy_passwords() -> list[str]:
    """Return the passwords in the proxy variables, also as a request's header holds them."""
    passwords = []
    for url in getproxies().values():
        user_info = url.split("://", 1)[-1].rpartition("@")[0]  # the URL may not be a valid one
        password = user_info.partition(":")[2]
        if password:
            passwords += [password, unquote(password)]
            passwords.append(b64encode(unquote(user_info).encode()).decode())
    return passwords


class Mask:
    """Takes secrets out of what a server sends back."""

    def __init__(self, *secrets: str) -> None:
        self._all = _spellings([secret for secret in secrets if secret])
        self._distinct = _spellings([secret for secret in secrets if not _ordinary(secret)])

    def in_error(self, text: str) -> str:
        """Return an error's text without any of the secrets."""
        return _hidden(text, self._all)

    def in_data(self, value: Any) -> Any:
        """Return JSON data without the secrets, but for those that ordinary text may hold."""
        if not self._distinct:
            return value
        if isinstance(value, dict):
            return {self.in_data(name): self.in_data(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.in_data(item) for item in value]
        if isinstance(value, str):
            return _hidden(value, self._distinct)
        return value


def _ordinary(secret: str) -> bool:
    """Local servers take placeholders such as `none`, and hiding those would change an episode."""
    return len(secret) < 6 or (secret.isalpha() and len(secret) <= 8)


def _spellings(secrets: list[str]) -> list[str]:
    """Return each secret as it is, and as a URL, JSON and Python quote it, longest first."""
    spellings = set()
    for secret in secrets:
        in_url = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
        in_json = json.dumps(secret)[1:-1]
        spellings |= {secret, *in_url, in_json, in_json.replace("/", r"\/"), repr(secret)[1:-1]}
    return sorted(spellings, key=len, reverse=True)


def _hidden(text: str, spellings: list[str]) -> str:
    for spelling in spellings:
        text = text.replace(spelling, HIDDEN)
    return text
