"""What only codex does, on the real CLI unless a test says otherwise."""

import base64
import functools
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import survivors

from adk_exec import ExecRunner
from adk_exec.testing import server


@pytest.fixture
def runner(model):
    # Codex keeps an empty .git in each folder that it can write in, and other tests share /tmp.
    flags = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]
    yield ExecRunner(backend="codex", timeout=120, extra_args=flags)
    assert survivors() == []


@pytest.fixture(params=["cold", "warm"])
def run(runner, request):
    """Each call is the next turn of one thread."""
    if request.param == "cold":
        yield functools.partial(runner.run, session="only")
    else:
        with runner.session() as session:
            yield session.run


@pytest.fixture
def codex_home():
    home = Path.home() / ".codex"
    home.mkdir(exist_ok=True)
    return home


@pytest.fixture
def login(codex_home):
    """A made-up ChatGPT login, and its file."""
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up"}
    claims = json.dumps({"https://api.openai.com/auth": account}).encode()
    tokens = {
        "id_token": f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.unsigned",
        "access_token": "made-up-login",
        "refresh_token": "made-up",
        "account_id": "made-up",
    }
    fresh = datetime.now(UTC).isoformat()  # Or codex would try to renew it.
    path = codex_home / "auth.json"
    path.write_text(json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": fresh}))
    return path


@pytest.fixture
def openai(model, codex_home, monkeypatch):
    """Point codex's built-in provider at the scripted model."""

    def refuse(handler):
        # Only this answer makes codex give up its WebSocket at once.
        handler.protocol_version = "HTTP/1.1"
        handler.send_error(426 if "Upgrade" in handler.headers else 404)

    monkeypatch.setattr(server._Handler, "do_GET", refuse, raising=False)
    (codex_home / "config.toml").write_text(f"""
        openai_base_url = "{model.url}/v1"
        chatgpt_base_url = "{model.url}/backend-api"
        check_for_update_on_startup = false
        analytics.enabled = false
        features = {{ enable_request_compression = false, apps = false, plugins = false }}
    """)


@pytest.fixture
def configure(model, codex_home):
    """Add top-level settings to the user's config."""

    def add(settings):
        path = codex_home / "config.toml"
        path.write_text(f"{settings}\n{path.read_text()}")

    return add


@pytest.fixture
def outside(work):
    """A folder that `edit` does not open."""
    (folder := work.with_name("outside")).mkdir()
    return folder
