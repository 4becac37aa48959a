"""Where ADK's sessions are kept: in memory, or in the database that a URI names."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from google.adk.sessions import BaseSessionService, InMemorySessionService

from ..errors import ConfigError, shorten

_PASSWORD = re.compile(r"://[^:/]*:(.+)@|password=([^&]+)")


def session_service(uri: str | None) -> BaseSessionService:
    if uri is None:
        return InMemorySessionService()
    if "://" not in uri:
        raise ConfigError("the session database must be a URI, such as sqlite:///sessions.db")
    from google.adk.cli.utils.service_factory import create_session_service_from_options

    with as_config_errors(uri):
        return create_session_service_from_options(base_dir=".", session_service_uri=uri)


@contextlib.contextmanager
def as_config_errors(uri: str | None) -> Iterator[None]:
    """Turn whatever a database driver raises into a message without the password."""
    try:
        yield
    except Exception as error:
        cause = str(error) or type(error).__name__
        for found in _PASSWORD.finditer(uri or ""):
            cause = cause.replace(found[1] or found[2], "***")
        raise ConfigError(f"the session database cannot be opened: {shorten(cause)}") from None
