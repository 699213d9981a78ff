"""Files of a repository on the Hugging Face hub, and those of them that are in its cache."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from envlab.core.environment import Progress
from envlab.core.errors import InputError


def cache() -> Path:
    """Return the hub's cache, which llama.cpp shares."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)


def cached_ggufs(repo: str) -> list[Path]:
    """Return a repository's GGUFs in the cache."""
    return list(cache().glob(f"models--{repo.replace('/', '--')}/snapshots/*/**/*.gguf"))


def cached_folder(repo: str) -> Path | None:
    """Return the folder in the cache that holds a repository's `config.json`."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo, "config.json")
    return Path(found).parent if isinstance(found, str) else None


def listing(repo: str) -> list[str]:
    """Return the names of a repository's files."""
    from huggingface_hub import model_info

    with _fetching(repo, repo):
        return [file.rfilename for file in model_info(repo).siblings or ()]


def download(repo: str, file: str, progress: Progress, folder: Path | None = None) -> Path:
    """Download a file into `folder`, or else into the cache."""
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm  # type: ignore[import-untyped]

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **{**kwargs, "disable": False, "file": io.StringIO()})

        def display(self, *_: Any, **__: Any) -> None:
            progress(f"{repo}/{file}", int(self.n), int(self.total or 0))

        # Given these two, a Xet download opens no second bar for the bytes that it has received.
        def update_transfer(self, received: int) -> None:
            pass

        def set_transfer_postfix_str(self, text: str, refresh: bool = True) -> None:
            pass

    with _fetching(repo, f"{repo}/{file}"):
        return Path(hf_hub_download(repo, file, local_dir=folder, tqdm_class=Bar))


@contextmanager
def _fetching(repo: str, what: str) -> Iterator[None]:
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    except Exception as error:  # the hub, its HTTP client and the disk share no base class
        raise InputError(f"Could not download {what}: {_explained(repo, error)}") from error


def _explained(repo: str, error: Exception) -> str:
    """The hub's errors begin with a status code, and give the reason further down."""
    import httpx2
    from huggingface_hub.errors import (
        GatedRepoError,
        LocalEntryNotFoundError,
        RemoteEntryNotFoundError,
        RepositoryNotFoundError,
    )

    log_in = "log in with `hf auth login`, or set $HF_TOKEN."
    if isinstance(error, GatedRepoError):
        return f"it is gated. Ask for access on the hub's page of {repo}, and {log_in}"
    if isinstance(error, RepositoryNotFoundError):
        return f"the hub shows no such repository. Check its name. If it is private, {log_in}"
    if isinstance(error, RemoteEntryNotFoundError):
        return "the repository has no such file."
    if isinstance(error, LocalEntryNotFoundError | httpx2.TransportError):
        return "the hub cannot be reached, or does not serve it. Check the network, and try again."
    return " ".join(str(error).split())[:500] or type(error).__name__
