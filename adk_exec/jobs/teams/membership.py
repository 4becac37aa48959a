"""Who is in a run, and what each may do. Only the user decides that, never a node.

A team has at most 100 nodes. Teammates share the lead's directory and variables, and their model
and effort come from `[roles.NAME]` and `[agents.NAME]` in config.toml. Starting a node again
redefines it. A node in a worktree, in a container or on Modal cannot lead, and uses `oneshot`
unless it has a session.

A lead cannot add nodes, change their options, reach another run, or message a node outside its team
that may do more than it can.

A lead could write hooks into the repository for a teammate's CLI to run. So unless the lead has
`yolo`, codex and claude teammates get `distrust_repository`. Other agents lack that option, and can
be teammates under `edit` only if their `[roles.NAME]` says `allow = "edit"`.
"""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ... import tmux
from ...backends import get_backend
from ...config import Config
from ...errors import ConfigError, shorten
from ...options import Options, Trait, names_with
from ...places.location import is_disposable
from ...runner import ExecRunner
from .. import stored
from ..database import Database
from ..stored import checked_name
from ..submission import Submission
from . import transactions
from .records import nodes

ALLOW_LEVELS = ("none", "read-only", "edit", "yolo")
MOST_TEAMMATES = 100

_SPEC = re.compile(r"(?:([\w.-]+)/)?([\w.-]+)(?:=([1-9]\d{0,5}))?", re.A)


@dataclass(frozen=True)
class NodeDefinition:
    name: str
    job: stored.StoredOptions
    coordination: str
    lead: str | None = None
    leads: bool = False


def plan_nodes(
    run: str, options: Options, node: str | None, team: Sequence[str], coordination: str | None
) -> list[NodeDefinition]:
    """Define the node that is being started, followed by its teammates."""
    if options.backend is None:
        raise ConfigError("a node needs a backend: a literal command cannot take messages")
    config, is_chosen = Config.load(), coordination is not None
    mode = coordination or config.general.get("coordination", "session")
    if mode not in ("session", "tmux", "oneshot"):
        raise ConfigError(f"coordination must be session, tmux or oneshot, not {mode!r}")
    name = checked_name("node", node if node is not None else options.role or options.backend)
    allow = config.applied(options, get_backend(options.backend)).allow or "edit"
    own = dataclasses.replace(options, allow=allow, **dict.fromkeys(names_with(Trait.PER_TASK)))
    leads = bool(team) or (options.role or "").lower() == "orchestrator"
    if is_disposable(options):
        if team:
            raise ConfigError("a lead in a worktree, a container or Modal cannot have a team")
        if is_chosen and mode != "oneshot" and not (mode == "session" and options.session):
            raise ConfigError(
                "a node in a worktree, a container or Modal needs --coordination oneshot"
            )
        return [
            NodeDefinition(name, stored.store(own), "session" if options.session else "oneshot")
        ]
    # A TUI outlives the process that would have to serve a lead's commands.
    own_mode = "session" if leads and mode == "tmux" else mode
    found = [NodeDefinition(name, stored.store(own), own_mode, leads=leads)]
    for teammate, backend, role in _teammates(team, options.backend):
        if teammate in (member.name for member in found):
            raise ConfigError(f"two nodes would be named {teammate}; choose another --node or role")
        teammate_options = _options_of(backend, role, own, config)
        found.append(
            NodeDefinition(
                checked_name("node", teammate),
                stored.store(teammate_options),
                mode,
                lead=name,
            )
        )
    for member in (member for member in found if member.coordination == "tmux"):
        overrides: dict[str, Any] = {"env": None, "session": tmux_name(run, member.name)}
        tmux.Launch(**member.job | overrides)
    return found


def tmux_name(run: str, node: str) -> str:
    # Neither part can hold the other's separator, so two nodes never share a session.
    escaped = (re.sub(r"[._]", lambda m: "_d" if m[0] == "." else "_u", n) for n in (run, node))
    return "__".join(escaped)


def register_nodes(
    db: Database,
    connection: sa.Connection,
    run: str,
    members: Sequence[NodeDefinition],
    variables: Mapping[str, str],
) -> None:
    """Add these nodes. One that exists is redefined, and keeps its history."""
    submission = Submission.of_this_process(variables, is_local=db.is_local)
    for member in members:
        old = transactions.lock_node(connection, run, member.name)
        values = {"job": member.job, "coordination": member.coordination, "leads": member.leads}
        own = _submission_of(member, submission, is_local=db.is_local)
        if old is None:
            count = connection.scalar(sa.select(sa.func.count()).where(nodes.c.run == run))
            where = {"run": run, "name": member.name, "position": count, "lead": member.lead}
            connection.execute(
                nodes.insert().values(updated=db.now, submission=own.to_json(), **where, **values)
            )
            continue
        is_same = (old.job, old.coordination) == (member.job, member.coordination)
        before = Submission.from_json(old.submission)
        is_same = is_same and not before.differing(variables)
        if transactions.oldest_open(connection, run, member.name) and not (member.lead and is_same):
            raise ConfigError(
                f"{member.name} is at work in the run {run}; `adk-exec run message` queues a "
                "prompt for it, and `adk-exec run wait` waits for it"
            )
        keeps_session = old.coordination == member.coordination and all(
            old.job[key] == member.job[key] for key in ("backend", "run_dir")
        )
        # A lead is always a root, so that the tree has no cycle.
        lead = member.lead or (None if member.leads else old.lead)
        session = old.session if keeps_session else None
        if session and member.lead:  # A teammate's conversation stays on the machine that has it.
            own = dataclasses.replace(own, bound_to=before.bound_to)
        values |= {"lead": lead, "session": session, "submission": own.to_json()}
        transactions.update_node(db, connection, run, member.name, **values)


def _submission_of(member: NodeDefinition, given: Submission, *, is_local: bool) -> Submission:
    """A node's repository is here. Only a message from here can carry a snapshot of it."""
    digests = {name: given.digests[name] for name in stored.given_names(member.job)}
    own = dataclasses.replace(given, digests=digests)
    is_separate = member.job.get("worktree") or member.job.get("workspace")
    return own.bound_here() if is_separate and not is_local else own


def _teammates(team: Sequence[str], default_backend: str) -> Iterator[tuple[str, str, str]]:
    """Each teammate's name, backend and role. Those that share a role are numbered."""
    wanted: list[tuple[str, str]] = []
    for spec in team:
        if not (parts := _SPEC.fullmatch(spec.strip()) if isinstance(spec, str) else None):
            raise ConfigError(
                "team takes [AGENT/]ROLE[=COUNT], such as explorer or codex/worker=3, "
                f"not {shorten(repr(spec), 80)}"
            )
        wanted += [((parts[1] or default_backend).lower(), parts[2].lower())] * int(parts[3] or 1)
        if len(wanted) > MOST_TEAMMATES:
            raise ConfigError(f"a team has at most {MOST_TEAMMATES} nodes")
    totals, seen = collections.Counter(role for _, role in wanted), collections.Counter[str]()
    for backend, role in wanted:
        seen[role] += 1
        yield f"{role}-{seen[role]}" if totals[role] > 1 else role, backend, role


def _options_of(backend: str, role: str, lead: Options, config: Config) -> Options:
    shared = ("run_dir", "env", *(names_with(Trait.INHERITED) if backend == lead.backend else ()))
    inherited = {name: getattr(lead, name) for name in shared}
    options = ExecRunner(backend=backend, role=role, **inherited).options
    allow = config.applied(options, get_backend(backend)).allow or "edit"
    is_granted = "allow" in config.roles.get(role, {})
    if not is_granted:  # Otherwise delegating would widen what a lead can do.
        allow = min(allow, lead.allow or "edit", key=ALLOW_LEVELS.index)
    if allow != "edit" or lead.allow == "yolo":
        return options.updated(allow=allow)
    # A lead could write hooks there, which its teammate's CLI would run outside any sandbox.
    if "distrust_repository" in get_backend(backend).capabilities.options:
        return options.updated(allow=allow, distrust_repository=True)
    if not is_granted:
        raise ConfigError(
            f"under edit, {backend} runs what the repository's settings say, and its lead could "
            f'write those; to accept that, put allow = "edit" in [roles.{role}] in config.toml'
        )
    return options.updated(allow=allow)
