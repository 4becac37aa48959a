"""The two kinds of task: what to tell the agent, and what counts as its answer."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any

from ..backends import Backend, Report, Turn
from ..backends.raw_command import RawCommand
from ..contract import inputs, is_ours, native, prompts, strict_json
from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT
from ..contract.strict_json import DocumentError, OverLimit, TooLarge
from ..contract.time_limit import off_loop
from ..errors import InputError, InvalidOutputError, LimitError, NoAnswerError, shorten
from ..events import Notice
from ..limits import INLINE_INPUT_BYTES
from ..options import Options
from .attachments import attach, with_readable
from .attempt_log import Answer
from .execution import Execution
from .follow_up import FollowUp
from .invocation import Invocation, PromptOnly
from .task_files import TaskFiles


class TextTask:
    """A prompt as it was typed; the answer is the final message."""

    held: tuple[int, ...] = ()
    contract_files: tuple[Path, ...] = ()
    can_be_repaired = False
    input_json: str | None = None

    def __init__(self, text: str, options: Options) -> None:
        if not text.strip():
            raise InputError("the prompt is empty")
        self._text = "\n\n".join(filter(None, [options.prompt, text]))
        self.notices: list[Notice] = []
        self.has_files = bool(options.files)

    @contextlib.asynccontextmanager
    async def opened(self, run_dir: Path) -> AsyncIterator[None]:
        yield

    def reset(self) -> None:
        pass

    def build_turn(self, turn: Turn, backend: type[Backend], follow_up: FollowUp) -> Turn:
        turn, attached = attach(turn, sends_images=(needs_task := follow_up.needs_task(turn)))
        turn, before, after = follow_up.with_steers(turn)
        parts = [prompts.CONTINUATION * follow_up.continues, before]
        if needs_task:
            parts += [self._text, attached, prompts.handover(follow_up.work_done)]
        elif after:
            turn = dataclasses.replace(turn, is_verbatim=True)
        return _with_prompt(turn, "\n\n".join(filter(None, [*parts, follow_up.feedback, after])))

    async def answer(self, execution: Execution) -> Answer:
        if execution.report.message is None:
            raise NoAnswerError("gave no answer")
        return Answer()


class TypedTask:
    """The contract: an input and an answer that each fit a schema."""

    can_be_repaired = True

    def __init__(
        self, task: Invocation | str, options: Options, run_dir: Path, *, leaves_files: bool
    ) -> None:
        self._task, self._options = task, options
        self._input_schema = options.input_schema or DEFAULT_INPUT
        self._output_schema = options.output_schema or DEFAULT_OUTPUT
        if options.check_formats:
            self._input_schema = self._input_schema.checking_formats()
            self._output_schema = self._output_schema.checking_formats()
        self._answer_by = options.answer_by or ("message" if options.backend else "file")
        self._native: native.NativeSchema | None = None
        self.input_json: str | None = None
        self._is_given = (
            isinstance(task, str) or task.input is not None or task.input_json is not None
        )
        has_input = self._is_given or isinstance(task, PromptOnly)
        self._files = TaskFiles(options, run_dir, has_input=has_input, leaves_files=leaves_files)
        self.notices = self._files.notices

    def read_input(self, *, may_have_none: bool) -> None:
        """Raises InputError. This validates, so it may take long."""
        if isinstance(self._task, PromptOnly):
            return
        path = self._files.paths.input
        if not (self._is_given or path.is_file()):
            if may_have_none:
                return
            raise InputError(f"there is no input: none was given, and there is no file {path}")
        try:
            text = self._given() if self._is_given else strict_json.read_path(path)
            self.input_json, self._files.input = text, strict_json.encode(text)
            self._input_schema.load(text)
        except DocumentError as problem:
            raise InputError(f"{'the input' if self._is_given else path} {problem}") from None
        self._files.input_is_in_place = not self._is_given
        if not (self._is_given or self._files.answers_outer_run) and is_ours(path):
            stale = f"no input was given, so the input is {path}, which an earlier run left"
            self.notices.append(Notice(stale, "warning"))

    def _given(self) -> str:
        task = self._task
        if isinstance(task, str):
            return inputs.from_message(task, self._input_schema).removeprefix("\ufeff")
        if task.input_json is None:
            text = strict_json.dump(task.input)
            # The CLIs' file tools cut long lines short.
            is_inline = len(text) <= INLINE_INPUT_BYTES or self._options.allow == "none"
            return text if is_inline else strict_json.dump(task.input, 1)
        if task.input is not None:
            raise InputError("give input or input_json, not both")
        if not isinstance(task.input_json, str):
            raise InputError("input_json must be a string of JSON; give any other value as input")
        return task.input_json.removeprefix("\ufeff")

    @property
    def has_files(self) -> bool:
        """Whether the agent is given files in the scratch folder."""
        return bool(self._options.files) or not self._fits_in_prompt

    @property
    def _fits_in_prompt(self) -> bool:
        return self._options.allow == "none" or len(self._files.input or b"") <= INLINE_INPUT_BYTES

    @property
    def held(self) -> tuple[int, ...]:
        return self._files.paths.held

    @property
    def contract_files(self) -> tuple[Path, ...]:
        return self._files.inside_run_dir

    def opened(self, run_dir: Path) -> contextlib.AbstractAsyncContextManager[None]:
        return self._files.opened(run_dir)

    def reset(self) -> None:
        self._files.reset(agent_writes_output=self._answer_by == "file")

    def build_turn(self, turn: Turn, backend: type[Backend], follow_up: FollowUp) -> Turn:
        dialect = backend.schema_dialect(turn) if self._answer_by == "message" else None
        dialect = dialect if follow_up.may_use_native_schema else None
        self._native = native.adapt(self._output_schema.document, dialect) if dialect else None
        turn, attached = attach(turn, sends_images=follow_up.needs_task(turn))
        turn, before, after = follow_up.with_steers(turn)
        turn, given = self._input_section(turn, can_inline=backend is not RawCommand)
        wanted = self._answer_section()
        ending = prompts.repair(follow_up.problem, wanted) if follow_up.problem else wanted
        prompt = "\n\n".join(filter(None, [follow_up.feedback, after, ending]))
        if follow_up.needs_task(turn):
            done = prompts.handover(follow_up.work_done)
            # A provider caches a prompt's start, so what all items have in common comes first.
            first, last = ("", wanted) if self._answer_by == "file" else (wanted, "")
            rest = [follow_up.feedback, after, ending if follow_up.problem else last]
            prompt = prompts.compose(self._options.prompt, first, given, attached, done, *rest)
        prompt = "\n\n".join(
            filter(None, [prompts.CONTINUATION * follow_up.continues, before, prompt])
        )
        return dataclasses.replace(
            _with_prompt(turn, prompt),
            schema=self._native.document if self._native else None,
            is_verbatim=True,
            env={**turn.env, **self._files.variables},
        )

    def _input_section(self, turn: Turn, *, can_inline: bool) -> tuple[Turn, str]:
        schema, data = self._input_schema, self._files.input
        if self.input_json is None or data is None:
            return turn, ""
        if not can_inline:
            return turn, prompts.input_file(self._files.paths.input, schema)
        if turn.allow == "none" or (len(data) <= INLINE_INPUT_BYTES):
            return turn, prompts.inline_input(
                self.input_json, schema, is_task=not self._options.prompt
            )
        # A copy, because gemini refuses to read a file that git ignores.
        turn, folder = with_readable(turn)
        (folder / "input.json").write_bytes(data)
        return turn, prompts.input_file(folder / "input.json", schema)

    def _answer_section(self) -> str:
        if self._answer_by == "file":
            return prompts.answer_in_file(self._files.paths.output, self._output_schema)
        if self._answer_by == "prose":
            return prompts.answer_in_prose()
        is_wrapped = self._native is not None and self._native.is_wrapped
        return prompts.answer_in_message(
            self._output_schema, is_native=self._native is not None, is_wrapped=is_wrapped
        )

    async def answer(self, execution: Execution) -> Answer:
        """The first valid candidate, which output.json then holds."""
        problems: list[tuple[str, DocumentError]] = []
        for subject, read in self._candidates(execution.report):
            try:
                if (loaded := await off_loop(functools.partial(self._load, read))) is None:
                    continue
                text, value = loaded
                data = strict_json.encode(text)
            except DocumentError as problem:
                problems.append((subject, problem))
            else:
                path = self._files.store(data, is_from_file=read == self._written)
                return Answer(value, text, path)
        if not problems:
            missing = (
                f": it did not write {self._files.paths.output}"
                if self._answer_by == "file"
                else ""
            )
            raise NoAnswerError(f"gave no answer{missing}")
        subject, first = problems[-1 if self._answer_by == "message" and len(problems) > 1 else 0]
        error = LimitError if isinstance(first, OverLimit) else InvalidOutputError
        raise error(f"gave invalid output: {subject} {first}")

    def _load(self, read: Callable[[], str | None]) -> tuple[str, Any] | None:
        text = read()
        if text is None:
            return None
        value, schema = self._output_schema.load(text), self._output_schema.document
        # A small model may repeat the schema, which fits itself if it requires no property.
        is_like_schema = (
            isinstance(schema, dict) and "properties" in schema and '"properties"' in text
        )
        if is_like_schema and self._options.backend and strict_json.parse(text) == schema:
            raise DocumentError("is the schema itself; give a value that fits it")
        return text, value

    def _candidates(self, report: Report) -> Iterator[tuple[str, Callable[[], str | None]]]:
        message = report.message
        if self._answer_by == "message" and message:
            yield f"its answer ({shorten(message, 120)!r})", lambda: self._unwrapped(message)
        # Any prose would pass, so there a file that the agent wrote anyway comes first.
        yield "output.json", self._written
        if self._answer_by == "prose" and message is not None:
            yield "its answer", lambda: _prose_as_json(message)

    def _written(self) -> str | None:
        text = self._files.paths.read_output() if self._files.are_used else None
        return text and strict_json.unfence(text)

    def _unwrapped(self, message: str) -> str:
        text = strict_json.unfence(message).strip()
        return self._native.unwrap(text) if self._native else text


Task = TextTask | TypedTask


def _prose_as_json(message: str) -> str:
    with contextlib.suppress(DocumentError):
        if DEFAULT_OUTPUT.load(message).keys() == {"output"}:
            return message
    return strict_json.dump({"output": message})


def _with_prompt(turn: Turn, prompt: str) -> Turn:
    try:
        strict_json.encode(prompt)
    except TooLarge as problem:
        raise InputError(f"the prompt {problem}") from None
    return dataclasses.replace(turn, prompt=prompt)
