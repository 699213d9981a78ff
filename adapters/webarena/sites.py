"""The sites that a recipe names: their health, their containers, and whether they were changed."""

import os
import socket
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlsplit

import requests
from docker.errors import APIError, ImageNotFound, NotFound
from platformdirs import user_state_path
from pydantic import HttpUrl

from envlab.core.errors import BenchmarkError, InputError
from envlab.harness.files import Strict
from envlab.llm.server_url import ServerUrl
from envlab.runtime import engine

Name = Literal["gitlab", "map", "reddit", "shopping", "shopping_admin", "wikipedia"]
# The port inside each official image, and a page that answers once it is up.
OFFICIAL = {
    "gitlab": (8023, "/users/sign_in"),
    "map": (8080, "/"),
    "reddit": (80, "/login"),
    "shopping": (80, "/customer/account/login"),
    "shopping_admin": (80, "/"),
    "wikipedia": (8080, "/"),
}
BOOT_SECONDS = 600
NO_SUCH_COMMAND = (126, 127)


class Settings(Strict):
    """A recipe's `[benchmark.options.sites.NAME]` table."""

    url: ServerUrl
    username: str = ""
    password_env: str = ""  # a variable's name, since the session file keeps the recipe
    image: str | None = None  # with it, envlab runs the site and can reset it
    volumes: tuple[str, ...] = ()
    network: str | None = None


class Site:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings
        self.address = HttpUrl(settings.url)  # in the form that a browser gives it
        self.url = str(self.address).rstrip("/")
        address = urlsplit(self.url)
        self.origin = f"{address.scheme}://{address.netloc}"
        self.port, self.health = OFFICIAL[name]
        if name == "gitlab":  # its image moves to the port that its address names
            self.port = address.port or self.port
        self.container = f"envlab-site-{name}-{self.address.port}"

    @property
    def password(self) -> str:
        """Empty if the recipe names none, or its variable is not set."""
        return os.environ.get(self.settings.password_env, "")

    def holds(self, url: str) -> bool:
        """Return whether a page's address is on this site's host and port."""
        return url.startswith(f"{self.origin}/")

    @property
    def changed(self) -> Path:
        """Exists while the site may differ from its image. A file, so it outlives a crash."""
        return user_state_path("envlab") / "changed-sites" / quote(self.origin, safe="")

    def login(self) -> tuple[str, str]:
        """Return the username and the password."""
        table = f"[benchmark.options.sites.{self.name}]"
        if not (self.settings.username and self.settings.password_env):
            raise InputError(
                f"{self.name} needs a login. Give username and password_env in {table}."
            )
        if not self.password:
            # The name is not repeated, in case it is the password itself.
            raise InputError(
                f"password_env in {table} names no environment variable that is set. "
                "Put the password in one, and give its name."
            )
        return self.settings.username, self.password

    def mark_changed(self) -> None:
        """Record that the site may differ from its image."""
        self.changed.parent.mkdir(parents=True, exist_ok=True)
        self.changed.touch()

    def answers(self) -> bool:
        """Return whether the site is up."""
        with requests.Session() as session, suppress(requests.RequestException):
            session.trust_env = False  # no proxy, as in the browser
            reply = session.get(self.origin + self.health, allow_redirects=False, timeout=30)
            return reply.status_code < 500
        return False

    def resettable(self) -> bool:
        """Return whether the site runs in a container that envlab made."""
        if self.settings.image:
            with closing(engine.client()) as client, engine.blamed(), suppress(NotFound):
                return bool(client.containers.get(self.container).status == "running")
        return False

    def start(self) -> None:
        """Start the site's container, unless it is up."""
        if self.settings.image and not (self.resettable() and self.answers()):
            self.reset()

    def reset(self) -> None:
        """Replace the site's container with a new one, since its data lives in the image."""
        with closing(engine.client()) as client, engine.blamed():
            try:
                client.images.get(self.settings.image)
            except ImageNotFound as error:
                cure = f"Run `docker pull {self.settings.image}`."
                raise InputError(f"The image of {self.name} is missing. {cure}") from error
            self.mark_changed()  # until the new one is up
            self._remove(client)
            if self.answers():
                raise InputError(
                    f"A server that envlab did not start answers at {self.origin}, so "
                    f"{self.name} cannot be reset. Stop that server, or change the url."
                )
            container = self._create(client)
            container.start()
            self._await(container)
        self.changed.unlink()

    def stop(self) -> None:
        """Remove the site's container."""
        if self.settings.image:
            with closing(engine.client()) as client, engine.blamed():
                self._remove(client)

    def _remove(self, client: Any) -> None:
        with suppress(NotFound):
            client.containers.get(self.container).remove(force=True, v=True)

    def _create(self, client: Any) -> Any:
        url = self.address
        network = self.settings.network
        # Published at the recipe's address alone: the sites' passwords are public.
        published = {f"{self.port}/tcp": (socket.gethostbyname(url.host or ""), url.port)}
        return client.containers.create(
            self.settings.image,
            name=self.container,
            environment={"WA_ENV_CTRL_EXTERNAL_SITE_URL": self.origin},
            volumes=list(self.settings.volumes),
            network_mode=network,
            ports=None if network == "host" else published,
        )

    def _await(self, container: Any) -> None:
        deadline = time.monotonic() + BOOT_SECONDS
        while container.status != "exited" and time.monotonic() < deadline:
            # An official image serves pages before its own check, `env-ctrl`, calls it ready.
            with suppress(APIError):  # it has just exited
                ready = (0, *NO_SUCH_COMMAND)
                if self.answers() and container.exec_run("env-ctrl status").exit_code in ready:
                    return
            time.sleep(0.5)
            container.reload()
        raise BenchmarkError(
            f"{self.name} did not come up at {self.url}. See `docker logs {self.container}`."
        )
