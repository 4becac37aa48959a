"""ADK's HTTP API and web UI, cut down to one agent."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from google.adk import cli
from google.adk.apps import App
from google.adk.cli.api_server import ApiServer
from google.adk.cli.utils.base_agent_loader import BaseAgentLoader
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..adk.asking import Launchable
from ..errors import ExecError, unknown
from .gate import Gate, refuse
from .turns import ServedRunner

# What is kept, so that a route that a later ADK adds stays out. The builder, evaluations, tests
# and deployment are gone: they write files, or load code that the client names.
_KEPT_ROUTES = re.compile(
    r"/(|health|version|docs|openapi\.json|list-apps|run|run_sse|run_live|dev-ui|dev-ui/config)"
    r"|/apps/\{app_name\}/(app-info|users/.*)"
    r"|/dev/apps/\{app_name\}/(debug/trace/.*|build_graph|build_graph_image|graph|users/.*/graph)"
)
_APP_IN_PATH = re.compile(r"(?:/dev)?/apps/([^/]+)")
_STATUS_BY_KIND = {"input": 422, "timeout": 504}


def api_app(
    agent: Launchable, *, token: str | None = None, session_db: str | None = None, **options: Any
) -> Gate:
    """An ASGI app with the routes of `adk api_server`."""
    runner = ServedRunner(agent, session_db, options)
    return _gated(_server(ApiServer, runner).get_fast_api_app(), runner, token)


def web_app(
    agent: Launchable, *, token: str | None = None, session_db: str | None = None, **options: Any
) -> Gate:
    """An ASGI app with the chat, events, state, traces and graph of `adk web`."""
    from google.adk.cli.dev_server import DevServer

    runner = ServedRunner(agent, session_db, options)
    assets = Path(cli.__file__).with_name("browser")
    app = _server(DevServer, runner).get_fast_api_app(web_assets_dir=str(assets))
    gate = _gated(app, runner, token)
    # Or the page would ask at each visit for a consent that it has no route to save.
    settings = JSONResponse({"backendUrl": "", "telemetry": False})
    for path in ("/dev-ui/assets/config/runtime-config.json", "/config/telemetry"):
        app.router.routes.insert(0, Route(path, lambda _: settings))
    return gate


class _OneAgent(BaseAgentLoader):
    def __init__(self, app: App) -> None:
        self._app = app

    def load_agent(self, agent_name: str) -> App:
        if agent_name != self._app.name:
            raise HTTPException(404, unknown("app", agent_name, self.list_agents()))
        return self._app

    def list_agents(self) -> list[str]:
        return [self._app.name]

    def list_agents_detailed(self) -> list[dict[str, Any]]:
        root: Any = self._app.root_agent
        about = {"root_agent_name": root.name, "description": root.description}
        return [{"name": self._app.name, "language": "python", **about}]


def _server(kind: Any, runner: ServedRunner) -> Any:
    class Server(kind):  # type: ignore[misc]
        async def get_runner_async(self, app_name: str) -> ServedRunner:
            self.agent_loader.load_agent(app_name)
            return runner

        def _setup_runtime_config(self, web_assets_dir: str) -> None:
            """Older versions of ADK write a file into their own installation here."""

    server = Server(
        agent_loader=_OneAgent(runner.served),
        session_service=runner.session_service,
        memory_service=runner.memory_service,
        artifact_service=runner.artifact_service,
        credential_service=runner.credential_service,
        eval_sets_manager=None,
        eval_set_results_manager=None,
        agents_dir="",  # With no directory, nothing is read from one.
    )
    server.default_app_name = None  # It would add paths that name no app.
    server.runner_dict[runner.app_name] = runner  # ADK closes these when it shuts down.
    return server


def _gated(app: FastAPI, runner: ServedRunner, token: str | None) -> Gate:
    routes = app.router.routes
    routes[:] = [route for route in routes if _KEPT_ROUTES.fullmatch(getattr(route, "path", "?"))]
    app.exception_handler(ExecError)(_failure)
    return Gate(_only(runner.app_name, app), runner, token)


async def _failure(request: Request, error: ExecError) -> JSONResponse:
    status = _STATUS_BY_KIND.get(error.kind, 502)
    cause = str(error).encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": cause, "kind": error.kind}, status)


def _only(name: str, app: ASGIApp) -> ASGIApp:
    """ADK serves the sessions of any app name, and a database may hold other apps' too."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        for asked in _APP_IN_PATH.findall(scope.get("path", ""))[:1]:
            if asked != name:
                return await refuse(scope, receive, send, 404, unknown("app", asked, [name]))
        return await app(scope, receive, send)

    return checked
