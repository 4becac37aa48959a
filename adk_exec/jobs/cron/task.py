"""What a job is to do each time, as JSON.

A prompt file is read at each execution, and so is input.json if a typed job has no input. Input and
schema files are read once, when the job is added. The directory is stored as an absolute path.
Flags for tmux, sessions and team runs are refused.

With SQLite, `add` and `resume` hand the shell's environment to the worker's memory for that job,
and `start` does so for every job whose values it has. With PostgreSQL, each worker uses its own.

`ADK_EXEC_CRON_DIR` selects a separate set of jobs, with its own names and its own `stop`. They are
in the same database, and nothing is written to that directory.

An execution has the exit code that the one-shot command would give, which is 143 after `kill`. Its
log is saved each second, and holds the warnings and then the answer or the error. `--json` puts the
agent's own trace in place of the answer, `--debug` adds its stdout and stderr, and `--usage` adds a
line with tokens and cost. A job keeps its last 50 executions, and a log its last 262,144
characters.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ...contract import DocumentError, read_path, strict_json
from ...errors import ConfigError, InputError
from ...options import Options
from ...runner import Invocation


@dataclass(frozen=True)
class StoredTask:
    is_typed: bool
    text: str | None
    input_json: str | None
    prompt_file: str | None
    logs_trace: bool
    logs_debug: bool
    logs_usage: bool

    @property
    def prompt_path(self) -> Path | None:
        return Path(self.prompt_file) if self.prompt_file else None

    def load(self, prompt_file: Path | None) -> Invocation | str:
        """The task to run, with the text that `prompt_file` has now."""
        try:
            prompt = read_path(prompt_file) if prompt_file else None
        except DocumentError as problem:
            raise ConfigError(f"--prompt-file {self.prompt_file} {problem}") from None
        if self.is_typed:
            return Invocation(system_prompt=prompt, input_json=self.input_json)
        return prompt or self.text or ""


def split_task(
    options: Options,
    given: Invocation | str | None,
    prompt_file: str | os.PathLike[str] | None,
    logs: tuple[bool, bool, bool],
) -> tuple[Options, StoredTask]:
    """Move an invocation's directory, prompt and schemas into the options, and keep the rest."""
    path = None if prompt_file is None else str(Path(prompt_file).absolute())
    if given is None and path is None:
        raise InputError("there is no task: give a prompt, an Invocation or a prompt_file")
    if path and (given.system_prompt if isinstance(given, Invocation) else given) is not None:
        raise ConfigError("give a prompt or a prompt_file, not both")
    if not isinstance(given, Invocation):
        return options, StoredTask(False, given, None, path, *logs)
    text = given.input_json
    if given.input is not None:
        if text is not None:
            raise InputError("give input or input_json, not both")
        try:
            text = strict_json.dump(given.input)
        except DocumentError as problem:
            raise InputError(f"the input {problem}") from None
    options = options.updated(
        run_dir=given.run_dir,
        prompt=given.system_prompt,
        input_schema=given.input_schema,
        output_schema=given.output_schema,
    )
    return options, StoredTask(True, None, text, path, *logs)
