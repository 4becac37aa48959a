"""The SDK's JSON-RPC connection, over a process that our guard started.

The SDK logs and drops what is raised in its own tasks, and handles notifications in no set order.
So the task that awaits a response does the reading, and hands the SDK only requests and responses.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Protocol

from acp import CLIENT_METHODS, RequestError
from acp.connection import Connection

from ..base import Record
from .faults import Fault, Gone


class Client(Protocol):
    async def receive(self) -> Record | None:
        """The agent's next request or response, once all before it is dealt with."""

    async def permit(self, request: Record) -> Record:
        """The response to a permission request."""


class _Transport:
    def __init__(self, write: Callable[[Record], None]) -> None:
        self._write = write
        self.incoming: asyncio.Queue[Record] = asyncio.Queue()
        self.awaited_id: int | None = None

    async def send(self, message: Record) -> None:
        if "method" in message and "id" in message:
            self.awaited_id = message["id"]
        self._write(message)

    async def receive(self) -> Record:
        return await self.incoming.get()

    async def close(self) -> None:
        """The pipes are the guard's to close."""


class Link:
    """One request at a time. `client` may be replaced between requests."""

    def __init__(self, write: Callable[[Record], None], client: Client) -> None:
        self.client = client
        self._transport = _Transport(write)
        self._connection = Connection(self._serve, self._transport)
        self._call: asyncio.Task[object] | None = None

    async def request(self, method: str, **params: object) -> Record:
        self._transport.awaited_id = None
        self._call = asyncio.create_task(self._connection.send_request(method, params))
        return await self.response()

    async def response(self) -> Record:
        """Wait for the last request's result. After a cancellation it can be called again."""
        assert self._call
        while (message := await self.client.receive()) is not None:
            if "error" in message and not isinstance(message["error"], dict):
                message["error"] = {"message": str(message["error"])}  # The SDK needs an object.
            if message.get("error") and message.get("result") is None:
                message.pop("result", None)  # It would take a null result for success.
            self._transport.incoming.put_nowait(message)
            is_response = "method" not in message and type(message["id"]) is int
            if is_response and message["id"] == self._transport.awaited_id:
                try:
                    result = await self._call
                except RequestError as error:
                    raise Fault.of_error(error.code, str(error), error.data) from None
                return result if isinstance(result, dict) else {}
        raise Gone

    async def notify(self, method: str, **params: object) -> None:
        await self._connection.send_notification(method, params)

    async def aclose(self) -> None:
        if self._call:
            self._call.cancel()
            self._call.add_done_callback(lambda call: call.cancelled() or call.exception())
        await self._connection.close()

    async def _serve(self, method: str, params: object, is_notification: bool) -> Record:
        if method != CLIENT_METHODS["session_request_permission"]:
            raise RequestError.method_not_found(method)  # We lend no files and no terminal.
        return await self.client.permit(params if isinstance(params, dict) else {})
