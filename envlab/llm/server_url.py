"""The address of a server, as a recipe may give it."""

from typing import Annotated

from pydantic import AfterValidator, HttpUrl, ValidationError


def _plain_address(url: str) -> str:
    """No message repeats the URL, which may hold a secret."""
    # A password with a slash in it would pass for a path, so no `@` is allowed anywhere.
    if any(mark in url for mark in "@?#"):
        raise ValueError(
            "a URL may hold no user, password or query, since the session stores it. "
            "Put the secret in an environment variable, and give that variable's name"
        )
    if not url.startswith(("http://", "https://")):
        raise ValueError("a URL must start with http:// or https://")
    try:
        HttpUrl(url)
    except ValidationError:
        raise ValueError("the URL's host or port is not valid") from None
    return url


ServerUrl = Annotated[str, AfterValidator(_plain_address)]
