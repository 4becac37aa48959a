"""The two kinds of task: what to tell the agent, and what counts as its answer."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any

from ..backends import Backend, Report, Turn
from ..backends.literal import Literal
from ..contract import files, native, prompts, strict_json
from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT
from ..contract.strict_json import TooLarge, Unfit
from ..errors import InputError, InvalidOutputError, LimitError, NoAnswerError, shorten
from ..frozen import frozen
from ..limits import INLINE_INPUT_BYTES
from ..options import Options
from .attachments import attach, with_readable
from .execution import Execution
from .invocation import Invocation


@frozen
class Answer:
    output: Any = None
    output_json: str | None = None
    file: Path | None = None


@frozen
class Cue:
    """What an attempt is to be told besides, or in place of, the task."""

    complaint: str | None = None
    continues: bool = False
    restates: bool = False
    work_done: str | None = None
    """By an agent that this one takes over from."""
    may_use_native_schema: bool = True


class TextTask:
    """A prompt as it was typed; the answer is the final message."""

    held: tuple[int, ...] = ()
    contract_files: tuple[Path, ...] = ()
    can_be_repaired = False

    def __init__(self, text: str, options: Options) -> None:
        if not text.strip():
            raise InputError("the prompt is empty")
        self._text = "\n\n".join(filter(None, [options.prompt, text]))

    @contextlib.asynccontextmanager
    async def opened(self, run_dir: Path) -> AsyncIterator[None]:
        yield

    def reset(self) -> None:
        pass

    def pose(self, turn: Turn, backend: type[Backend], cue: Cue) -> Turn:
        turn, attached = attach(turn)
        parts = [prompts.CONTINUATION] if cue.continues else []
        if cue.restates or not cue.continues:
            parts += [self._text, attached, prompts.handover(cue.work_done)]
        return _worded(turn, "\n\n".join(filter(None, parts)))

    def answer(self, execution: Execution) -> Answer:
        if execution.report.message is None:
            raise NoAnswerError("gave no answer")
        return Answer()


class TypedTask:
    """The contract: an input and an answer that each fit a schema."""

    can_be_repaired = True

    def __init__(self, invocation: Invocation, options: Options, run_dir: Path) -> None:
        self._options, self._run_dir = options, run_dir
        self._input_schema = options.input_schema or DEFAULT_INPUT
        self._output_schema = options.output_schema or DEFAULT_OUTPUT
        self._way = options.answer_by or ("message" if options.backend else "file")
        self._native: native.NativeSchema | None = None
        self._is_opened = False
        has_input = invocation.input is not None or invocation.input_json is not None
        # An agent that is itself built on adk-exec, and is given no input, answers its caller.
        outer = None if has_input else files.inherited(run_dir)
        self._answers_outer = outer is not None
        self._files = outer or files.ContractFiles(run_dir)
        subject = "the input" if has_input else str(self._files.input)
        try:
            self._input = _given(invocation) if has_input else _existing(self._files.input)
            self._input_bytes = strict_json.encode(self._input)
            self._input_schema.load(self._input)
        except Unfit as problem:
            raise InputError(f"{subject} {problem}") from None

    @property
    def held(self) -> tuple[int, ...]:
        return self._files.held

    @property
    def contract_files(self) -> tuple[Path, ...]:
        is_inside = self._files.directory.is_relative_to(self._run_dir)
        return (self._files.input, self._files.output) if self._is_opened and is_inside else ()

    @contextlib.asynccontextmanager
    async def opened(self, run_dir: Path) -> AsyncIterator[None]:
        """Hold the contract's files, in the directory where the agent is to work."""
        self._run_dir, self._is_opened = run_dir, True
        if self._answers_outer:
            yield
            return
        sharing: files.Sharing = "step-aside" if self._options.backend else "wait"
        if self._options.private_io:
            sharing = "private"
        async with files.claim(self._run_dir, sharing) as self._files:
            yield

    def reset(self) -> None:
        """Put the files as an attempt must find them, whatever the last one did."""
        self._files.keep(self._files.input, self._input_bytes)
        self._files.clear_output()

    def pose(self, turn: Turn, backend: type[Backend], cue: Cue) -> Turn:
        dialect = backend.capabilities.native_schema if self._way == "message" else None
        dialect = dialect if cue.may_use_native_schema else None
        self._native = native.adapt(self._output_schema.document, dialect) if dialect else None
        turn, attached = attach(turn)
        turn, given = self._input_section(turn, can_inline=backend is not Literal)
        wanted = self._answer_section()
        ending = prompts.repair(cue.complaint, wanted) if cue.complaint else wanted
        if (cue.complaint and turn.session_id) or (cue.continues and not cue.restates):
            prompt = ending
        else:
            done = prompts.handover(cue.work_done)
            prompt = prompts.compose(self._options.prompt, given, attached, done, ending)
        if cue.continues:
            prompt = f"{prompts.CONTINUATION}\n\n{prompt}"
        return dataclasses.replace(
            _worded(turn, prompt),
            schema=self._native.document if self._native else None,
            is_verbatim=True,
            env={**turn.env, **self._files.variables, **files.ancestry(self._run_dir)},
        )

    def _input_section(self, turn: Turn, *, can_inline: bool) -> tuple[Turn, str]:
        schema = self._input_schema
        if not can_inline:
            return turn, prompts.input_file(self._files.input, schema)
        if len(self._input_bytes) <= INLINE_INPUT_BYTES:
            return turn, prompts.inline_input(self._input, schema, is_task=not self._options.prompt)
        # A copy, because gemini refuses to read a file that git ignores.
        turn, folder = with_readable(turn)
        (folder / "input.json").write_bytes(self._input_bytes)
        return turn, prompts.input_file(folder / "input.json", schema)

    def _answer_section(self) -> str:
        if self._way == "file":
            return prompts.answer_in_file(self._files.output, self._output_schema)
        if self._way == "prose":
            return prompts.answer_in_prose()
        is_wrapped = self._native is not None and self._native.is_wrapped
        return prompts.answer_in_message(
            self._output_schema, is_native=self._native is not None, is_wrapped=is_wrapped
        )

    def answer(self, execution: Execution) -> Answer:
        """The first valid candidate, which output.json then holds."""
        problems: list[tuple[str, Unfit]] = []
        for subject, read in self._candidates(execution.report):
            try:
                if (text := read()) is None:
                    continue
                answer = Answer(self._output_schema.load(text), text, self._files.output)
                self._files.keep(self._files.output, strict_json.encode(text))
            except Unfit as problem:
                problems.append((subject, problem))
            else:
                return answer
        if not problems:
            missing = f": it did not write {self._files.output}" if self._way == "file" else ""
            raise NoAnswerError(f"gave no answer{missing}")
        subject, first = problems[-1 if self._way == "message" and len(problems) > 1 else 0]
        error = LimitError if isinstance(first, TooLarge) else InvalidOutputError
        raise error(f"gave invalid output: {subject} {first}")

    def _candidates(self, report: Report) -> Iterator[tuple[str, Callable[[], str | None]]]:
        message = report.message
        if self._way == "message" and message:
            yield f"its answer ({shorten(message, 120)!r})", lambda: self._unwrapped(message)
        # Any prose would pass, so there a file that the agent wrote anyway comes first.
        yield "output.json", self._written
        if self._way == "prose" and message is not None:
            yield "its answer", lambda: _prose_as_json(message)

    def _written(self) -> str | None:
        text = self._files.read_output()
        return text and strict_json.unfence(text)

    def _unwrapped(self, message: str) -> str:
        text = strict_json.unfence(message).strip()
        return self._native.unwrap(text) if self._native else text


Task = TextTask | TypedTask


def _given(invocation: Invocation) -> str:
    if invocation.input_json is None:
        text = strict_json.dump(invocation.input)
        # The CLIs' file tools cut long lines short.
        return text if len(text) <= INLINE_INPUT_BYTES else strict_json.dump(invocation.input, 1)
    if invocation.input is not None:
        raise InputError("give input or input_json, not both")
    if not isinstance(invocation.input_json, str):
        raise InputError("input_json must be a string of JSON; give any other value as input")
    return invocation.input_json.removeprefix("\ufeff")


def _existing(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"there is no input: none was given, and there is no file {path}")
    return strict_json.read_path(path)


def _prose_as_json(message: str) -> str:
    with contextlib.suppress(Unfit):
        if DEFAULT_OUTPUT.load(message).keys() == {"output"}:
            return message
    return strict_json.dump({"output": message})


def _worded(turn: Turn, prompt: str) -> Turn:
    try:
        strict_json.encode(prompt)
    except TooLarge as problem:
        raise InputError(f"the prompt {problem}") from None
    return dataclasses.replace(turn, prompt=prompt)
