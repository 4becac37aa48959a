"""JSON-RPC 2.0 on a connection, with one message on each line."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable

from .connection import Connection
from .json_lines import Record, dict_at

_VERSION = {"jsonrpc": "2.0"}
_METHOD_NOT_FOUND = -32601


class RpcError(Exception):
    """The program's error response to one of our requests."""

    def __init__(self, message: str, code: object = None) -> None:
        super().__init__(message)
        self.code = code

    def within(self, context: str) -> RpcError:
        return RpcError(f"{context}: {self}", self.code)


def send(connection: Connection, method: str, **params: object) -> Callable[[], Awaitable[Record]]:
    """Gives the function that waits for the result. After a cancellation it can be called again."""
    request = {"id": next(connection.request_ids), "method": method, "params": params}
    response = connection.send_request(_VERSION | request)

    async def result() -> Record:
        record = await response()
        if record.get("result") is None and (record.get("error") or "result" not in record):
            raise _error_of(record.get("error") or f"it refused {method}")
        return dict_at(record, "result")

    return result


async def call(connection: Connection, method: str, **params: object) -> Record:
    return await send(connection, method, **params)()


def notify(connection: Connection, method: str, **params: object) -> None:
    connection.send_record(_VERSION | {"method": method} | ({"params": params} if params else {}))


def serve(connection: Connection, request: Record, result: Callable[[], Awaitable[Record]]) -> None:
    async def response() -> Record:
        return _VERSION | {"id": request["id"], "result": await result()}

    connection.answer(response)


def refuse(connection: Connection, request: Record) -> None:
    """Unanswered, the program would wait for ever."""
    error = {"code": _METHOD_NOT_FOUND, "message": f"{request['method']} is not supported"}
    connection.send_record(_VERSION | {"id": request["id"], "error": error})


def _error_of(error: object) -> RpcError:
    """The real cause is often in its data."""
    if not isinstance(error, dict):
        return RpcError(str(error))
    message, data = str(error.get("message") or "Error"), error.get("data")
    if isinstance(data, dict):
        data = data.get("details") or data.get("message") or (data and json.dumps(data))
    return RpcError(f"{message} ({data})" if data else message, error.get("code"))
