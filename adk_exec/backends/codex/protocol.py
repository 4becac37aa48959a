"""Starting `codex app-server`, which speaks JSON-RPC, and opening a thread on it."""

from __future__ import annotations

import uuid
import weakref

from ...errors import ConfigError
from ...process import Command
from ...protocols import jsonrpc
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at
from ...protocols.jsonrpc import RpcError
from ..arguments import Arguments
from ..turn import Turn
from . import billing, equipment
from .permissions import SANDBOXES
from .settings import Config, overrides

_UNWANTED = (
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "turn/diff/updated",
)
"""Bulky, and not in the stream of `codex exec` either."""
_logged_in: weakref.WeakSet[object] = weakref.WeakSet()
"""Processes. A shared one is greeted for each conversation."""


class LoginError(RpcError):
    pass


def check_id(thread: str) -> None:
    try:
        uuid.UUID(thread)
    except ValueError:  # Codex would start a new thread and say nothing.
        raise ConfigError(f"resume must be a thread's UUID, not {thread!r}") from None


def command(turn: Turn, arguments: Arguments, settings: Record | None = None) -> Command:
    for setting in overrides(turn):
        arguments.add("-c", setting)
    # Last, so that no flag of the user's can undo them, or have the key saved over their login.
    last = equipment.settings(turn) | (settings or {}) | (equipment.NO_LOGIN if _key(turn) else {})
    argv = arguments.ending_with(*equipment.flags(last))
    return Command(argv, billing.variables(turn.route, turn.env))


def _key(turn: Turn) -> str | None:
    """The key that `codex exec` would take from its environment. The app server does not."""
    env = {**turn.env, **billing.variables(turn.route, turn.env)}
    return (env.get("CODEX_API_KEY") or "").strip() or None


async def initialize(connection: Connection, turn: Turn) -> None:
    client = {"name": "adk_exec", "version": "1"}
    wanted = {"experimentalApi": True, "optOutNotificationMethods": _UNWANTED}
    await jsonrpc.call(connection, "initialize", clientInfo=client, capabilities=wanted)
    jsonrpc.notify(connection, "initialized")
    process = getattr(connection.child, "shared", connection)
    if process not in _logged_in and (key := _key(turn)):
        try:
            await jsonrpc.call(connection, "account/login/start", type="apiKey", apiKey=key)
        except RpcError as error:
            raise LoginError(str(error)) from None
        _logged_in.add(process)


async def read_config(connection: Connection, turn: Turn) -> Record:
    """The settings in force as `config`, with those of the repository, and their `origins`."""
    return await jsonrpc.call(connection, "config/read", cwd=str(turn.run_dir))


async def open_thread(connection: Connection, turn: Turn, **given: object) -> Record:
    """Gives codex's response, for `id_of`."""
    thread = {
        "sandbox": SANDBOXES[turn.allow],
        "approvalPolicy": "never",
        "model": turn.options.model,
    } | given
    if not turn.session_id:
        # It gets the process's directory. Given `cwd`, codex would trust that for good.
        return await jsonrpc.call(connection, "thread/start", **thread)
    # Naming the provider also stops the thread's old model and effort from winning over ours.
    provider = Config(turn.options, turn.env).provider
    old = {"threadId": turn.session_id, "cwd": str(turn.run_dir), "modelProvider": provider}
    return await jsonrpc.call(connection, "thread/resume", excludeTurns=True, **thread | old)


def id_of(opened: Record) -> str:
    if not isinstance(found := dict_at(opened, "thread").get("id"), str):
        raise RpcError("it opened a thread with no id")
    return found


async def instruct(connection: Connection, thread: str, text: str) -> None:
    content = [{"type": "input_text", "text": text}]
    message = {"type": "message", "role": "developer", "content": content}
    await jsonrpc.call(connection, "thread/inject_items", threadId=thread, items=[message])


async def revert(connection: Connection, thread: str | None, turn_id: str) -> None:
    await jsonrpc.call(connection, "thread/revert", threadId=thread, beforeTurnId=turn_id)
