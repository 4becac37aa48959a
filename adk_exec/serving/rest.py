"""ADK's HTTP API and web UI, cut down to one agent."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Unpack

from fastapi import FastAPI, HTTPException, Request
from google.adk import cli
from google.adk.apps import App
from google.adk.cli.api_server import ApiServer
from google.adk.cli.utils.base_agent_loader import BaseAgentLoader
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..adk import private_api
from ..adk.apps import AgentLike
from ..errors import ExecError, unknown
from ..options.keywords import RunOptions
from .auth import AuthMiddleware, refuse
from .runner import ServedRunner

# An allow-list, so that a route that a later ADK adds stays out. The builder, evaluations, tests
# and deployment are gone: they write files, or load code that the client names.
_KEPT_ROUTES = re.compile(
    r"/(|health|version|docs|openapi\.json|list-apps|run|run_sse|run_live|dev-ui|dev-ui/config)"
    r"|/apps/\{app_name\}/(app-info|users/.*)"
    r"|/dev/apps/\{app_name\}/(debug/trace/.*|build_graph|build_graph_image|graph|users/.*/graph)"
)
_APP_IN_PATH = re.compile(r"(?:/dev)?/apps/([^/]+)")
_STATUS_BY_KIND = {"input": 422, "timeout": 504}


def api_app(
    agent: AgentLike,
    *,
    token: str | None = None,
    session_db: str | None = None,
    **options: Unpack[RunOptions],
) -> AuthMiddleware:
    """An ASGI app with the routes of `adk api_server`.

    Clients must send `token`; without one, only this machine is served. `session_db` is the URI
    of a database for ADK's sessions, which are otherwise kept in memory. An ASGI server other than
    `serve` must run the app's lifespan.
    """
    runner = ServedRunner(agent, session_db, options)
    return _restricted(_server(ApiServer, runner).get_fast_api_app(), runner, token)


def web_app(
    agent: AgentLike,
    *,
    token: str | None = None,
    session_db: str | None = None,
    **options: Unpack[RunOptions],
) -> AuthMiddleware:
    """An ASGI app with the chat, events, state, traces and graph of `adk web`.

    The keywords are those of `api_app`.
    """
    from google.adk.cli.dev_server import DevServer  # Slow, and api_app does not need it.

    runner = ServedRunner(agent, session_db, options)
    assets = Path(cli.__file__).with_name("browser")
    app = _server(DevServer, runner).get_fast_api_app(web_assets_dir=str(assets))
    restricted = _restricted(app, runner, token)
    # Or the page would ask at each visit for a consent that it has no route to save.
    settings = JSONResponse({"backendUrl": "", "telemetry": False})
    for path in ("/dev-ui/assets/config/runtime-config.json", "/config/telemetry"):
        app.router.routes.insert(0, Route(path, lambda _: settings))
    return restricted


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


def _server(base: Any, runner: ServedRunner) -> Any:
    class Server(private_api.NoRuntimeConfigFile, base):  # type: ignore[misc]
        async def get_runner_async(self, app_name: str) -> ServedRunner:
            self.agent_loader.load_agent(app_name)
            return runner

    server: Any = Server(
        agent_loader=_OneAgent(runner.served),
        session_service=runner.session_service,
        memory_service=runner.memory_service,
        artifact_service=runner.artifact_service,
        credential_service=runner.credential_service,
        eval_sets_manager=None,
        eval_set_results_manager=None,
        agents_dir="",  # With no directory, nothing is read from one.
    )
    private_api.clear_default_app(server)
    private_api.register_runner(server, runner)
    return server


def _restricted(app: FastAPI, runner: ServedRunner, token: str | None) -> AuthMiddleware:
    """With only the allowed routes, only this runner's app, and the access rules."""
    routes = app.router.routes
    routes[:] = [route for route in routes if _KEPT_ROUTES.fullmatch(getattr(route, "path", "?"))]
    app.exception_handler(ExecError)(_failure)
    return AuthMiddleware(_only_app(runner.app_name, app), runner, token)


async def _failure(request: Request, error: ExecError) -> JSONResponse:
    status = _STATUS_BY_KIND.get(error.kind, 502)
    cause = str(error).encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": cause, "kind": error.kind}, status)


def _only_app(name: str, app: ASGIApp) -> ASGIApp:
    """ADK serves the sessions of any app name, and a database may hold other apps' too."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        for asked in _APP_IN_PATH.findall(scope.get("path", ""))[:1]:
            if asked != name:
                return await refuse(scope, receive, send, 404, unknown("app", asked, [name]))
        return await app(scope, receive, send)

    return checked
