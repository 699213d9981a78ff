"""The images that benchmarks run in. They are pulled or built only on request."""

import hashlib
import io
import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import docker
from docker.errors import ImageNotFound

from envlab.core.environment import Progress
from envlab.core.errors import InputError
from envlab.runtime import engine, ownership


@dataclass(frozen=True)
class Image:
    name: str
    dockerfile: Path | None = None  # None: it comes from a registry
    has_context: bool = False  # whether the Dockerfile may copy the files of its folder

    @classmethod
    def built_in(cls, folder: Path) -> Self:
        """Return the image of a folder's Dockerfile. Its tag changes with the file."""
        dockerfile = folder / "Dockerfile"
        tag = hashlib.sha256(dockerfile.read_bytes()).hexdigest()[:12]
        return cls(f"envlab/{folder.name.lower()}:{tag}", dockerfile)

    @classmethod
    def with_context(cls, folder: Path, name: str) -> Self:
        """Return the image that is built from a whole folder. Its tag changes with any file."""
        return cls(f"envlab/{name}:{content_hash(folder)[:12]}", folder / "Dockerfile", True)


def content_hash(folder: Path) -> str:
    """Return the hash of a folder's files, with their paths in it and whether they can be run."""
    total = hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        is_program = bool(path.stat().st_mode & 0o100)
        total.update(repr((path.relative_to(folder).as_posix(), is_program, content)).encode())
    return total.hexdigest()


def missing(images: Iterable[Image]) -> list[Image]:
    """Return those of the images that Docker lacks."""
    with closing(engine.client()) as client, engine.blamed():
        ownership.take_over()
        return [image for image in dict.fromkeys(images) if not _present(client, image.name)]


def require(images: Iterable[Image]) -> None:
    """Raise `InputError` if Docker lacks one of the images."""
    if lacking := missing(images):
        more = f", and {len(lacking) - 1} more" if lacking[1:] else ""
        raise InputError(
            f"Docker lacks the image {lacking[0].name}{more}. "
            "`envlab images RECIPE` pulls or builds what a recipe needs."
        )


def id_of(name: str) -> str:
    """Return the id of an image's content, which a name keeps only until it is built again."""
    with closing(engine.client()) as client, engine.blamed():
        return str(client.api.inspect_image(name)["Id"])


def fetch(
    image: Image, progress: Progress, *, base: str | None = None, network: str | None = None
) -> None:
    """Pull `image`, or build it: on `base` and with `network`, where they are given."""
    with closing(engine.client()) as client:
        try:
            if image.dockerfile is None:
                _follow(client.api.pull(image.name, stream=True, decode=True), image, progress)
                return
            events = client.api.build(
                path=str(image.dockerfile.parent) if image.has_context else None,
                fileobj=None if image.has_context else io.BytesIO(image.dockerfile.read_bytes()),
                tag=image.name,
                buildargs={"BASE": base} if base else {},
                network_mode=network,
                forcerm=True,
                decode=True,
            )
            _follow(events, image, progress)
        except engine.FAILURES as error:
            raise _failed(image, getattr(error, "explanation", None) or error) from error


def _follow(events: Iterable[dict[str, Any]], image: Image, progress: Progress) -> None:
    what = f"{'Building' if image.dockerfile else 'Pulling'} {image.name}"
    layers: dict[str, tuple[int, int]] = {}
    last = ""
    for event in events:
        # Docker's API has deprecated `error`, and may leave it empty.
        if error := event.get("errorDetail", {}).get("message") or event.get("error"):
            raise _failed(image, f"{last} {error}".strip())
        said = event.get("stream", "")
        if said.strip() and not said.startswith((" ---", "Removing intermediate")):
            last = re.sub(r"\x1b\[\d+m", "", said).strip().rpartition("\n")[2][-200:] or last
        if step := re.match(r"Step (\d+)/(\d+)", said):
            progress(what, int(step[1]) - 1, int(step[2]))
        elif event.get("status") == "Downloading":
            detail = event["progressDetail"]
            layers[event["id"]] = detail.get("current", 0), detail.get("total", 0)
            done, total = map(sum, zip(*layers.values(), strict=True))
            progress(what, done, total)
    progress(what, 1, 1)


def _failed(image: Image, cause: object) -> InputError:
    verb = "build" if image.dockerfile else "pull"
    cure = "Check the name and the network, or set `image` under [benchmark] to one that you have."
    return InputError(f"Cannot {verb} {image.name}: {str(cause).rstrip('.')}. {cure}")


def _present(client: docker.DockerClient, name: str) -> bool:
    if not re.fullmatch(r"[a-z0-9][\w.:/@-]*", name) or ".." in name:
        raise InputError(f"{name!r} is not an image name. Write it as `docker images` lists it.")
    try:
        client.api.inspect_image(name)
    except ImageNotFound:
        return False
    return True
