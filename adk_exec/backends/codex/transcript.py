"""Codex's transcript of a thread, for what its event stream leaves out.

The stream names no model, gives no usage for a failed turn, counts tokens from the thread's
beginning, and leaves out error codes, some tool calls, and where each of the model's replies ends.
"""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...files import GrowingFile
from ...protocols.json_lines import Record, dict_at, text_of
from ...results import Denial
from ...usage import Tokens

_WANTED = (
    *(b"token_", b"turn_context", b"_meta", b"call_output", b"thread_settings", b"task_"),
    *(b'"role":"assistant"', b'"role":"user"', b'"UserMessage"', b'"user_message"'),
    *(b'"role":"developer"', b'"compacted"'),
)
_HEAD_BYTES = 300
# A failed command in Linux's words, then in those of macOS. Code mode wraps it in JSON.
_REFUSALS = {
    "shell": r'(?s)(exited with code |"exit_code":)[1-9]'
    r".*(Read-only file system|Operation not permitted)",
    "apply_patch": r"(?m)^patch rejected: ",
}


def tokens_of(usage: Record) -> Tokens:
    read, written = usage.get("cached_input_tokens", 0), usage.get("cache_write_input_tokens", 0)
    return Tokens(
        input=max(0, usage["input_tokens"] - read - written),
        cache_read=read,
        cache_write=written,
        output=int(usage["output_tokens"]),
        reasoning=int(usage.get("reasoning_output_tokens", 0)),
    )


def files_of(home: Path, thread: str) -> list[Path]:
    """Each revert goes on in a new file, whose name ends in an id that grows with time."""
    files = home.glob(f"sessions/*/*/*/rollout-*-{glob.escape(thread)}*.jsonl")
    return sorted(files, key=lambda path: path.name.partition("_")[2])


def _inherited_lines(home: Path, path: Path) -> Iterator[bytes]:
    """A fork's file only points into the original's, though its totals go on from there."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        with path.open("rb") as file:
            base = json.loads(file.readline())["payload"]["history_base"]
        name, left = f"rollout-*{glob.escape(base['thread_id'])}.jsonl", base["end_byte_offset"]
        found = [*home.glob(f"sessions/*/*/*/{name}"), *home.glob(f"archived_sessions/{name}")]
        yield from _inherited_lines(home, found[0])
        with found[0].open("rb") as file:
            for line in file:
                if (left := left - len(line)) < 0:
                    return
                yield line


@dataclasses.dataclass(eq=False, repr=False)
class RecordedTurn:
    id: str | None = None
    has_prompt: bool = False
    called_a_tool: bool = False
    is_complete: bool = False
    error_code: object = None
    last_text: str | None = None
    closing: list[object] = dataclasses.field(default_factory=list)
    """The phase of each message of the last reply, which are none if a tool's output came last."""
    _has_reply_ended: bool = False

    def note(self, payload: Record) -> None:
        match payload:
            case {"type": "user_message"} | {"item": {"type": "UserMessage"}}:
                self.has_prompt = True
            case {"role": "assistant", "content": content}:
                if self._has_reply_ended and self.closing[-1:] != ["partial_answer"]:
                    self.closing.clear()
                self.closing.append(payload.get("phase"))
                self.last_text = text_of(content)
                self._has_reply_ended = False
            case {"role": "user"}:
                self.closing.clear()
            case {"type": "function_call_output" | "custom_tool_call_output"}:
                self.closing, self.called_a_tool = [], True
            case {"thread_token_usage": _} | {"type": "token_count"}:
                self._has_reply_ended = True
            case {"type": "task_complete"}:
                self.is_complete = True
                self.error_code = (payload.get("error") or {}).get("codex_error_info")

    @property
    def was_blocked(self) -> bool:
        return self.is_complete and not self.has_prompt and self.last_text is None

    def answer_in(self, messages: list[str]) -> list[str]:
        """Those of the stream's latest messages that make up the answer."""
        if messages[-1:] != [self.last_text]:  # The transcript is elsewhere, or is behind.
            return messages[-1:]
        closing = list(zip(reversed(messages), reversed(self.closing), strict=False))[::-1]
        answer = [text for text, phase in closing if phase != "commentary"]
        return answer or [text for text, _ in closing[-1:]]


class Transcript:
    def __init__(self, home: Path, memory: Path) -> None:
        self._home, self._memory = home, memory
        self._file: GrowingFile | None = None
        self.turn = RecordedTurn()
        self.previous_turn = RecordedTurn()
        self.context_tokens = 0
        """The size of the last request that the model took."""
        self.total = Tokens()
        self.model: str | None = None
        self.provider: str | None = None
        self.denials: list[Denial] = []
        self.instructions: list[str] = []
        """The developer's messages that the model still has."""
        self.has_more_roots = False
        """Whether the last turn could write in other folders than its directory."""
        self.base_instructions: object = None
        """The system prompt that the thread began with."""
        self.new_path: Path | None = None
        """Where a new thread's file will be. It spares a search of all the user's threads."""
        self._is_fast = self._is_unsaved = False

    def do_without(self, model: str | None, provider: str | None) -> None:
        """The thread will have no file."""
        self.model, self.provider, self._is_unsaved = model, provider, True

    @property
    def is_found(self) -> bool:
        return self._file is not None

    @property
    def began_without_fast(self) -> bool:
        """False while nothing is known."""
        return bool(self._file and self._file.offset) and not self._is_fast

    def read_new_lines(self, thread: str | None) -> None:
        """Read the lines written since the last call. A missing transcript tells nothing."""
        if thread and not (self._file or self._is_unsaved):
            new = self.new_path
            for path in filter(Path.exists, [new]) if new else files_of(self._home, thread):
                if not self._file:
                    self._read(_inherited_lines(self._home, path))
                self._file, self.turn = GrowingFile(path), RecordedTurn()
                self.read_new_lines(thread)
        self._read(self._file.new_lines() if self._file else ())

    def _read(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            if any(kind in line[:_HEAD_BYTES] for kind in _WANTED):
                with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                    self._note(json.loads(line)["payload"])

    def begin_turn(self, thread: str | None) -> None:
        """Pass over what earlier turns used and were denied."""
        self.read_new_lines(thread)
        if thread and not self._file:
            with contextlib.suppress(OSError, KeyError):
                self._count(Tokens(**json.loads(self._memory.read_text())[thread]))
        self.previous_turn, self.turn = self.turn, RecordedTurn()
        self.denials.clear()

    def note_total(self, thread: str | None, total: Tokens) -> None:
        """The stream's. It is kept for a later attempt, if the transcript is on another machine."""
        self._count(total)
        if thread and not (self._file or self._is_unsaved):
            with contextlib.suppress(OSError):
                self._memory.write_text(json.dumps({thread: dataclasses.asdict(self.total)}))

    def _count(self, total: Tokens) -> None:
        """The stream and the transcript both give the thread's total, and either may lag."""
        self.total = max(total, self.total, key=lambda tokens: tokens.total)

    def _note(self, payload: Record) -> None:
        self.turn.note(payload)
        match payload:
            case {"type": "task_started"}:
                self.turn = RecordedTurn(payload.get("turn_id"))
            case {"thread_token_usage": usage}:
                self._count(tokens_of(usage))
                self.context_tokens = int(payload["usage"]["input_tokens"])
            case {"info": {"total_token_usage": usage}}:
                self._count(tokens_of(usage))
            case {"type": "function_call_output" | "custom_tool_call_output", "output": output}:
                text = text_of(output, "\n")
                ends = text[:1000] + text[1000:][-3000:]
                self.denials += [
                    Denial(t) for t, words in _REFUSALS.items() if re.search(words, ends)
                ]
            case {"role": "developer", "content": content}:
                self.instructions.append(text_of(content))
            case {"replacement_history": list(kept)}:
                told = (item for item in kept if item.get("role") == "developer")
                self.instructions = [text_of(item["content"]) for item in told]
            case {"thread_settings": dict(settings)}:
                self._is_fast |= settings.get("service_tier") in ("priority", "fast")
                self.has_more_roots = len(settings.get("runtime_workspace_roots") or ()) > 1
                self.provider = settings.get("model_provider_id") or self.provider
            case {"model_provider": str(provider)}:
                self.provider = provider
                self.base_instructions = dict_at(payload, "base_instructions").get("text")
            case {"model": str(model)}:
                self.model = model
