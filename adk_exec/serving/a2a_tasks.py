"""ADK's A2A server, with tasks that say why they failed."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import warnings
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, Unpack

from google.adk.events import Event
from google.adk.runners import Runner
from google.genai import types
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..adk.apps import AgentLike
from ..contract import strict_json
from ..errors import ConfigError, ExecError
from ..options.keywords import RunOptions
from .auth import AuthMiddleware
from .runner import ServedRunner

_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_PLACEHOLDER_HOST = "address.invalid"


def a2a_app(
    agent: AgentLike,
    *,
    token: str | None = None,
    session_db: str | None = None,
    **options: Unpack[RunOptions],
) -> AuthMiddleware:
    """An ASGI app that speaks A2A's JSON-RPC at `/`, and serves the agent's card.

    The keywords are those of `api_app`. It needs the extra `adk-exec[a2a]`.
    """
    if importlib.util.find_spec("a2a") is None:
        raise ConfigError("A2A is an extra; install it with: pip install 'adk-exec[a2a]'")
    from google.adk.a2a.utils.agent_to_a2a import to_a2a

    runner = _TaskRunner(agent, session_db, options)

    @contextlib.asynccontextmanager
    async def closing(_: Any) -> AsyncIterator[None]:
        async with runner:
            yield

    root: Any = runner.served.root_agent
    with warnings.catch_warnings(action="ignore"):  # ADK calls each of its parts experimental.
        app = to_a2a(
            root,
            host=_PLACEHOLDER_HOST,
            port=0,
            runner=runner,
            lifespan=closing,
            agent_executor_factory=_executor,
        )
    return AuthMiddleware(_with_card_address(app), runner, token)


def _executor(runner: Runner) -> Any:
    from a2a.server.tasks import TaskUpdater
    from google.adk.a2a.executor.a2a_agent_executor import A2aAgentExecutor

    class Cancellable(A2aAgentExecutor):
        async def cancel(self, context: Any, event_queue: Any) -> None:
            try:
                await super().cancel(context, event_queue)
            except NotImplementedError:  # An older ADK. The A2A SDK then cancels the run's task.
                await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    return Cancellable(runner=runner)


class _TaskRunner(ServedRunner):
    needs_answer = True

    async def run_async(self, **request: Any) -> AsyncGenerator[Event, None]:
        try:
            async with contextlib.aclosing(super().run_async(**request)) as events:
                async for event in events:
                    yield _with_content(event)
        except ExecError as error:
            # ADK withholds the text of an exception from the client, but not that of an event.
            code = type(error).__name__
            yield Event(author=self.app_name, error_code=code, error_message=str(error))


def _with_content(event: Event) -> Event:
    """A2A carries an event's content alone, and a function node's answer has none."""
    if event.output is None or event.content:
        return event
    text = event.output if isinstance(event.output, str) else strict_json.dump(event.output)
    content = types.Content(role="model", parts=[types.Part(text=text)])
    return event.model_copy(update={"content": content})


def _with_card_address(app: ASGIApp) -> ASGIApp:
    """Put the address that the client used in the card. Ours may be 0.0.0.0 or behind a proxy."""

    async def addressed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].endswith(_CARD_PATHS):
            return await app(scope, receive, send)
        sent: list[Message] = []

        async def keep(message: Message) -> None:
            sent.append(message)

        await app(scope, receive, keep)
        address = json.dumps(str(Request(scope).base_url).rstrip("/"))[1:-1]
        card = b"".join(message.get("body", b"") for message in sent)
        card = card.replace(f"http://{_PLACEHOLDER_HOST}:0".encode(), address.encode())
        response = Response(card, sent[0]["status"], media_type="application/json")
        return await response(scope, receive, send)

    return addressed
