"""Serves an adapter inside a container, which has only a part of envlab and its libraries."""

import sys
from typing import Any, NoReturn

from envlab.core import serve
from envlab.core.errors import InputError

_package = vars(sys.modules["envlab"])
_export = _package["__getattr__"]


def _export_or_stand_in(name: str) -> Any:
    """An adapter's file may import any public name, also one that only its host can use."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise InputError(f"envlab.{name} cannot be used inside a container. Use it on the host.")

    try:
        return _export(name)
    except ModuleNotFoundError:
        return type(name, (), {"__new__": refuse})


if __name__ == "__main__":
    _package["__getattr__"] = _export_or_stand_in
    serve.main()
