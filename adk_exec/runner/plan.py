"""An invocation that has been checked, and is ready to start."""

from __future__ import annotations

from ..config import Config
from ..contract import inputs
from ..contract.files import existing_directory
from ..contract.schema import DEFAULT_INPUT
from ..contract.strict_json import Unfit
from ..errors import ConfigError, InputError, shorten
from ..options import Options
from .compatibility import checked_backend, honoured
from .invocation import Invocation
from .sessions import Sitting
from .tasks import Task, TextTask, TypedTask


class Plan:
    def __init__(self, task: Invocation | str, given: Options) -> None:
        if isinstance(task, Invocation):
            given = given.updated(
                run_dir=task.run_dir,
                prompt=task.system_prompt,
                input_schema=task.input_schema,
                output_schema=task.output_schema,
            )
        self.given, self.backend = given, checked_backend(given)
        self._config = Config.load()
        options, _ = honoured(self._config.applied(given, self.backend))
        self.timeout = options.timeout
        self.run_dir = existing_directory(given.run_dir)
        self.sitting = Sitting(given, self.backend, self.run_dir)
        self.task: Task
        if isinstance(task, str) and not (given.input_schema or given.output_schema):
            self.task = TextTask(task, options)
        else:
            self.task = TypedTask(_as_invocation(task, options), options, self.run_dir)

    def completed(self) -> tuple[Options, list[str]]:
        """The options to run with, and warnings. A named session is read anew each time."""
        return honoured(self._config.applied(self.sitting.options(), self.backend))


def _as_invocation(task: object, options: Options) -> Invocation:
    if isinstance(task, Invocation):
        return task
    if not isinstance(task, str):
        raise ConfigError(
            f"the task must be a prompt or an Invocation(input=...), not {shorten(repr(task), 80)}"
        )
    try:
        return Invocation(
            input_json=inputs.from_message(task, options.input_schema or DEFAULT_INPUT)
        )
    except Unfit as problem:
        raise InputError(f"the input {problem}") from None
