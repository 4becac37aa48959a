"""Refusing the options that a `Session`, or one of its turns, cannot honour."""

from __future__ import annotations

from ..errors import ConfigError
from ..options import Options
from ..places.location import is_disposable
from ..places.option_checks import checked_backend


def check_for_session(options: Options) -> None:
    if options.backend is None:
        raise ConfigError("a session needs a backend: a literal command has no way to resume")
    if is_disposable(options):
        raise ConfigError("a kept process cannot be in a worktree, a container or Modal")
    checked_backend(options)


def check_for_turn(options: Options, of_session: Options, session_id: str | None) -> None:
    """A turn's own options must be fit for a session, and for the conversation so far."""
    check_for_session(options)
    if session_id and options.backend != of_session.backend:
        raise ConfigError("a turn cannot change backend; open another session with it")
    if session_id and options.resume not in (None, session_id, of_session.resume):
        raise ConfigError("a turn cannot resume another conversation; open another session for it")
