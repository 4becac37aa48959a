"""Refusing, before anything starts, the options that cannot be honoured."""

from __future__ import annotations

from ..backends import Backend
from ..errors import ConfigError
from ..options import Options, Trait, names_with
from ..places.location import is_disposable
from ..places.option_checks import checked_backend, drop_unsupported

__all__ = [
    "check_for_session",
    "check_for_turn",
    "checked_backend",
    "drop_unsupported",
    "fallback_options",
]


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


def fallback_options(given: Options, first: Options, backend: type[Backend]) -> Options:
    """The options for an agent that takes over: the task's, and permissions that are no wider."""
    if (given.extra_args or len(given.cmd or ()) > 1) and given.allow is None:
        raise ConfigError(
            f"{backend.name} would not get the arguments meant for {given.backend}, which may "
            "limit what it can do; with fallback, say that through allow"
        )
    specific = names_with(Trait.AGENT_SPECIFIC)
    kept = {name: value for name, value in given.given().items() if name not in specific}
    kept |= {"backend": backend.name, "allow": first.allow or "edit", "need_events": True}
    if first.billing == "subscription" and "billing" in backend.capabilities.options:
        kept["billing"] = first.billing
    return Options().updated(**kept)
