"""What an agent was asked: a node's input, the previous answer or the user's message."""

from __future__ import annotations

import json
import mimetypes
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.genai import types

from ..contract import inputs, strict_json
from ..contract.schema import Schema
from .context import NodeEntry

_A2A_DATA = re.compile(rb"<a2a_datapart_json>(.*)</a2a_datapart_json>", re.DOTALL)
_SAVED_FILE = re.compile(r'\[Uploaded Artifact: "(.+)"\]')


def text_of(content: types.Content | None, separator: str = "\n") -> str:
    """Every part that is not a thought or a file."""
    return separator.join(filter(None, map(_part_text, (content and content.parts) or ())))


def _part_text(part: types.Part) -> str | None:
    if part.inline_data and (data := _A2A_DATA.fullmatch(part.inline_data.data or b"")):
        # A2A carries every number as a float.
        whole = json.loads(
            data[1], parse_float=lambda n: int(n[:-2]) if n[-2:] == ".0" else float(n)
        )
        return strict_json.dump(whole)
    if part.file_data:  # Only named: a client must not be able to make us read or fetch it.
        return f"[Attached by reference: {part.file_data.file_uri}]"
    return None if part.thought else part.text


def input_json(ctx: InvocationContext, name: str, entry: NodeEntry | None, schema: Schema) -> str:
    """The input of the agent called `name`, as JSON text."""
    if entry and entry.input is not None:
        given = text_of(entry.input) if isinstance(entry.input, types.Content) else entry.input
        text = given if isinstance(given, str) else strict_json.dump(given)
        return inputs.from_message(schema.with_aliases(text), schema)
    for author, answer in _previous_answers(ctx):
        candidate = _as_input(answer, schema)
        if author != name or _fits(candidate, schema):  # In a LoopAgent it may be our own.
            return candidate
    return _as_input(text_of(ctx.user_content), schema)


def _as_input(value: Any, schema: Schema) -> str:
    return inputs.from_message(value if isinstance(value, str) else strict_json.dump(value), schema)


def _fits(text: str, schema: Schema) -> bool:
    try:
        schema.load(text)
    except strict_json.DocumentError:
        return False
    return True


def _previous_answers(ctx: InvocationContext) -> Iterator[tuple[str | None, Any]]:
    """Newest first. The answers of a ParallelAgent's branches come as one, keyed by agent."""
    ours = ctx.branch or ""
    branches: dict[str, Event] = {}
    for event in reversed(ctx.session.events):
        if event.invocation_id != ctx.invocation_id or not _is_answer(event):
            continue
        theirs = event.branch or ""
        if not theirs or f"{ours}.".startswith(f"{theirs}."):
            if branches:
                break
            yield event.author, text_of(event.content)
        elif (not ours or theirs.startswith(f"{ours}.")) and "@" not in theirs[len(ours) :]:
            branches.setdefault(theirs, event)
    if branches:
        yield None, {e.author: _value_of(e) for _, e in sorted(branches.items())}


def _is_answer(event: Event) -> bool:
    return event.author != "user" and event.is_final_response() and bool(text_of(event.content))


def _value_of(event: Event) -> Any:
    text = text_of(event.content)
    try:
        return value if isinstance(value := strict_json.parse(text), dict | list) else text
    except strict_json.DocumentError:
        return text


async def save_files(ctx: InvocationContext, entry: NodeEntry | None, folder: Path) -> list[Path]:
    """Write out the files that came with the message."""
    is_message = entry is not None and isinstance(entry.input, types.Content)
    message = entry.input if entry and is_message else ctx.user_content
    paths: list[Path] = []
    for part in (message and message.parts) or ():
        blob, name = part.inline_data, part.inline_data and part.inline_data.display_name
        if ctx.artifact_service and (saved := _SAVED_FILE.fullmatch(part.text or "")):
            artifact = await ctx.artifact_service.load_artifact(
                app_name=ctx.app_name,
                user_id=ctx.user_id,
                session_id=ctx.session.id,
                filename=saved[1],
            )
            blob, name = artifact and artifact.inline_data, saved[1]
        if blob is None or _A2A_DATA.fullmatch(blob.data or b""):
            continue
        unnamed = f"attachment{mimetypes.guess_extension(blob.mime_type or '') or ''}"
        safe = re.sub(r"[^\w. -]", "_", Path(name or "").name)[-60:].lstrip(". ")
        path = folder / str(len(paths)) / (safe or unnamed)
        path.parent.mkdir()
        path.write_bytes(blob.data or b"")
        paths.append(path)
    return paths
