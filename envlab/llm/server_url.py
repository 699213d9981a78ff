"""The address of a server, as a recipe may give it."""

from typing import Annotated

from pydantic import Field

ServerUrl = Annotated[str, Field(pattern=r"^https?://")]
