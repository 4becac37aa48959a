"""Starting `codex app-server`, which speaks JSON-RPC, and opening a thread on it."""

from __future__ import annotations

from collections.abc import Sequence

from ...process import Command
from ...protocols import jsonrpc
from ...protocols.connection import Connection
from ...protocols.json_lines import dict_at
from ...protocols.jsonrpc import RpcError
from ..arguments import Arguments
from ..turn import Turn
from . import billing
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


class LoginError(RpcError):
    pass


def command(turn: Turn, arguments: Arguments, cleanup: Sequence[str] = ()) -> Command:
    for setting in overrides(turn):
        arguments.add("-c", setting)
    # Last, so that no flag of the user's can have the key saved over their login.
    in_memory = ("-c", "cli_auth_credentials_store=ephemeral") if _key(turn) else ()
    variables = billing.variables(turn.route, turn.env)
    return Command(arguments.ending_with(*in_memory), variables, cleanup=cleanup)


def _key(turn: Turn) -> str | None:
    """The key that `codex exec` would take from its environment. The app server does not."""
    env = {**turn.env, **billing.variables(turn.route, turn.env)}
    return (env.get("CODEX_API_KEY") or "").strip() or None


async def open_thread(connection: Connection, turn: Turn) -> str:
    client = {"name": "adk_exec", "version": "1"}
    wanted = {"experimentalApi": False, "optOutNotificationMethods": _UNWANTED}
    await jsonrpc.call(connection, "initialize", clientInfo=client, capabilities=wanted)
    jsonrpc.notify(connection, "initialized")
    if key := _key(turn):
        try:
            await jsonrpc.call(connection, "account/login/start", type="apiKey", apiKey=key)
        except RpcError as error:
            raise LoginError(str(error)) from None
    thread = {
        "sandbox": SANDBOXES[turn.allow],
        "approvalPolicy": "never",
        "model": turn.options.model,
    }
    if turn.session_id:
        # Naming the provider also stops the thread's old model and effort from winning over ours.
        provider = Config(turn.options, turn.env).provider
        old = {"threadId": turn.session_id, "cwd": str(turn.run_dir), "modelProvider": provider}
        opened = await jsonrpc.call(connection, "thread/resume", excludeTurns=True, **thread | old)
    else:  # It gets the process's directory. Given `cwd`, codex would trust that for good.
        opened = await jsonrpc.call(connection, "thread/start", **thread)
    if not isinstance(found := dict_at(opened, "thread").get("id"), str):
        raise RpcError("it opened a thread with no id")
    return found


async def revert(connection: Connection, thread: str | None, turn_id: str) -> None:
    await jsonrpc.call(connection, "thread/revert", threadId=thread, beforeTurnId=turn_id)
