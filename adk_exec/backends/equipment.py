"""What a turn is given besides its prompt, in a form that is the same for every CLI."""

from __future__ import annotations

import binascii
import dataclasses
import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from pathlib import Path

from ..frozen import frozen
from ..usage import Charge

KEY_VARIABLE = "ADK_EXEC_ENDPOINT_KEY"
"""In `Turn.env`, it holds the endpoint's key."""


@frozen
class McpServer:
    """One of the caller's servers. It has either a command or a url."""

    name: str
    command: tuple[str, ...] = ()
    """It sets the server's variables and directory itself, and holds no secret."""
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Like the url, they may be secret, so they must stay out of a command line."""


@frozen
class Endpoint:
    """A server that stands in for the CLI's usual provider."""

    url: str
    key: str = field(repr=False)
    """A placeholder if the caller named none, so that the CLI looks for no other."""

    @property
    def root(self) -> str:
        """For a CLI that adds the API's version to the path itself."""
        return re.sub(r"/v1(beta)?$", "", self.url)

    @property
    def versioned(self) -> str:
        """For one that does not. A path that names a version already is left as it is."""
        path = self.url.partition("://")[2].partition("/")[2]
        return self.url if re.search(r"(^|/)v\d\w*(/|$)", path) else f"{self.url}/v1"

    def unpriced(self, charges: Iterable[Charge]) -> tuple[Charge, ...]:
        """A CLI's cost, or a list price, would be that of a model with the same name elsewhere."""
        unknown = {"provider": self.url.split("/")[2], "reported_cost": None}
        return tuple(dataclasses.replace(c, **unknown, has_list_price=False) for c in charges)  # type: ignore[arg-type]


@frozen
class Image:
    path: Path
    """It is inside `Turn.attachments_dir`, and its suffix fits its type."""
    media_type: str

    def base64(self) -> str:
        return binascii.b2a_base64(self.path.read_bytes(), newline=False).decode()


@frozen
class Fork:
    """The conversation that a turn continues a copy of."""

    session_id: str
    at: float | None = None
    """In seconds since the epoch. The copy leaves out each later prompt, and all that follows."""
