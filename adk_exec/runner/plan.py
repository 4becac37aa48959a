"""An invocation that has been checked, and is ready to start."""

from __future__ import annotations

import dataclasses
import pkgutil
import random
from collections.abc import Mapping
from pathlib import Path

from ..backends import Backend, get_backend
from ..backends.equipment import Fork
from ..backends.turn import NATIVE_ROUTE
from ..config import Config
from ..contract.files import existing_directory
from ..errors import ConfigError, shorten
from ..frozen import frozen
from ..history.ids import new_run_id
from ..options import Options, Trait, names_with
from ..places import Location
from ..places.option_checks import checked_backend, drop_unsupported
from ..settings import setting
from . import equipment
from .budget import check_priced
from .interception import Interceptor
from .invocation import Invocation
from .recovery import Rules
from .sessions import SessionLock
from .tasks import Task, TextTask, TypedTask

BACKEND_REPAIRS = 2
BACKEND_FIXES = 3
CAPACITY_DELAYS = (30, 60, 120)
_JITTER = 0.2


@frozen
class Candidate:
    """A backend, with the options that it is to run with."""

    backend: type[Backend]
    options: Options
    warnings: list[str]
    is_replayed: bool = False

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def is_simulated(self) -> bool:
        """Whether a replay or a fake backend stands in for the agent."""
        return self.is_replayed or getattr(self.backend, "is_simulated", False)

    @property
    def fork(self) -> Fork | None:
        options = self.options
        return Fork(options.resume, options.fork_at) if options.fork and options.resume else None

    def billing_routes(self, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        return (NATIVE_ROUTE,) if options.base_url else self.backend.billing_routes(options, env)

    def warm_variant(self, options: Options, *, keeps_process: bool) -> type[Backend] | None:
        """The class for a kept process, if this run is to use it."""
        is_wanted = keeps_process or self.backend.needing_warm(options)
        return self.backend.warm_variant(options) if is_wanted else None

    def check(self, run_dir: Path) -> None:
        """Raise a ConfigError for what only the complete options can show."""
        options, backend = self.options, self.backend
        checked_backend(dataclasses.replace(options, resume=None), is_complete=True)
        if not self.is_replayed:
            equipment.check(options, run_dir)
        if options.fork and not options.resume:
            raise ConfigError(
                "fork needs a conversation to copy: give resume, or a session that has had a turn"
            )
        if (names := backend.needing_warm(options)) and not backend.warm_variant(options):
            obstacle = pkgutil.resolve_name(backend.warm or "").warm_obstacle(options)
            raise ConfigError(f"{self.name} cannot honour {' and '.join(names)} here: {obstacle}")


class Plan:
    def __init__(
        self, task: Invocation | str, given: Options, *, leaves_files: bool = True
    ) -> None:
        if isinstance(task, Invocation):
            given = given.updated(
                run_dir=task.run_dir,
                prompt=task.system_prompt,
                input_schema=task.input_schema,
                output_schema=task.output_schema,
            )
        elif not isinstance(task, str):
            shown = shorten(repr(task), 80)
            raise ConfigError(f"the task must be a prompt or an Invocation(input=...), not {shown}")
        self.run_id = new_run_id()
        self.interceptor = Interceptor.current
        """Taken now, so that a run that outlasts a replay still starts no agent."""
        self.text = task if isinstance(task, str) else None
        """The task, if it was given as a string."""
        self.is_item = not leaves_files
        self.given, self._backend = given, checked_backend(given)
        self.config = Config.load()
        self.options = options = self._candidate(given, self._backend).options
        self.run_dir = existing_directory(given.run_dir)
        self.location = Location(options, self.run_dir)
        self.piped: Mapping[Path, bytes] = {}
        """What has been read already from the pipes among its files."""
        self.race: list[Plan] = []
        """In a race, the plans of all its runners."""
        self.session_lock = SessionLock(given, self._backend, self.run_dir)
        self._fallbacks = [name for name in options.fallback or () if name != options.backend]
        self.task: Task
        if isinstance(task, str) and not (given.input_schema or given.output_schema):
            self.task = TextTask(task, options)
        else:
            self.task = TypedTask(task, options, self.run_dir, leaves_files=leaves_files)
        usual_repairs = BACKEND_REPAIRS if options.backend else 0
        repairs = usual_repairs if options.max_repairs is None else options.max_repairs
        usual_fixes = BACKEND_FIXES if options.backend else 0
        self.rules = Rules(
            agents=1 + len(self._fallbacks),
            repairs=repairs if self.task.can_be_repaired else 0,
            fixes=usual_fixes if options.max_fixes is None else options.max_fixes,
            capacity_delays=_capacity_delays(options) if options.backend else (),
            may_rerun=options.backend is None,
        )

    def read_input(self) -> None:
        """This is apart from the other checks, because validation belongs under the deadline."""
        if isinstance(self.task, TypedTask):
            given = self.given
            is_task_complete = bool(given.backend and given.prompt and not given.input_schema)
            self.task.read_input(may_have_none=is_task_complete)

    def candidates(self) -> list[Candidate]:
        """The chosen backend, then its fallbacks. A named session is read anew each time."""
        first = self._candidate(self.session_lock.options(), self._backend)
        others = (get_backend(name) for name in self._fallbacks)
        rest = (self._candidate(_fallback_options(self.given, first.options, b), b) for b in others)
        for candidate in (candidates := [first, *rest]):
            candidate.check(self.run_dir)
        return candidates

    def _candidate(self, given: Options, backend: type[Backend]) -> Candidate:
        options, warnings = drop_unsupported(self.config.applied(given, backend))
        if options.given().keys() & {"fallback", *names_with(Trait.BUDGET)}:
            options = dataclasses.replace(options, need_events=True)
        if options.max_cost is not None:
            check_priced(
                options,
                backend,
                backend.provider(options, options.environment()),
            )
        is_replayed = self.interceptor is not None and not self.interceptor.starts_agents
        return Candidate(backend, options, warnings, is_replayed)


def _fallback_options(given: Options, first: Options, backend: type[Backend]) -> Options:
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


def _capacity_delays(options: Options) -> tuple[float, ...]:
    if options.capacity_delays is not None:
        return options.capacity_delays
    variable, count = setting("CAPACITY_RETRIES") or ("", "3")
    if count not in ("0", "1", "2", "3"):
        raise ConfigError(f"{variable} must be 0, 1, 2 or 3, not {shorten(count, 40)!r}")
    return tuple(
        d * random.uniform(1 - _JITTER, 1 + _JITTER) for d in CAPACITY_DELAYS[: int(count)]
    )
