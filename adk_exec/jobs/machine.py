"""Telling apart the machines that share a database."""

from __future__ import annotations

import contextlib
import os
import socket

from .. import settings
from ..errors import ConfigError


def host_name() -> str:
    return socket.gethostname()


def machine_id() -> str:
    """The id of the state directory. A host's name may change, or be that of another host too."""
    link = settings.state_directory("jobs") / "machine"
    try:
        with contextlib.suppress(FileExistsError):
            link.symlink_to(os.urandom(8).hex())  # A link is made whole, and only once.
        return str(link.readlink())
    except OSError as error:
        raise ConfigError(f"cannot create {link}: {error.strerror}") from None
