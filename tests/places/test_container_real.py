"""The real CLIs in real containers, against the scripted model."""

import asyncio
import errno
import json
import os
from pathlib import Path

import pytest
from adk_support import Chat
from container_support import engine, homes, image, needs_podman
from support import eventually

from adk_exec import ConfigError, ExecAgent, ExecRunner, Invocation

__all__ = ["engine", "image"]
pytestmark = [needs_podman, pytest.mark.usefixtures("engine")]

CLIS = Path(__file__).parents[2] / ".clis/node_modules"


@pytest.fixture
def contained(model):
    """Lend the image the CLIs and their libraries. The host's network is only our loopback."""
    lent = [CLIS, *filter(os.path.exists, ("/lib", "/lib64", "/usr/lib", "/bin/bash"))]
    switches = ("SCRIPTED_", "DISABLE_", "CLAUDE_CODE_DISABLE_", "OPENCODE_", "PI_", "npm_")
    env = {name: value for name, value in os.environ.items() if name.startswith(switches)}
    return {
        "docker": True,
        "docker_args": ["--network=host", *(f"--volume={path}:{path}:ro" for path in lent)],
        "docker_env": env | {"PATH": f"{CLIS}/.bin:/bin", "SHELL": "/bin/bash"},
        "timeout": 120,
    }


@pytest.mark.parametrize("backend", ["codex", "claude", "gemini", "opencode", "pi"])
@pytest.mark.thorough(backend=["gemini", "opencode"])
def test_a_cli_works_in_the_container_and_gives_a_typed_answer(backend, model, contained):
    model.reply({"shell": "echo $HOME >home.txt"}, {"structured": {"output": "done"}})

    runner = ExecRunner(backend=backend, allow="yolo", **contained)
    result = runner.run(Invocation(input={"input": "Go"}))

    assert result.output == {"output": "done"}
    assert "/containers/runs/" in Path("home.txt").read_text()
    assert result.usage.charges
    assert homes() == []


def test_an_exec_agent_resumes_a_named_session(model, contained):
    options = {"backend": "codex", "session": "hunt", **contained}
    chat = Chat(ExecAgent(name="Coder", description="Codes.", **options))
    model.reply({"structured": {"output": "noted"}})

    chat.say("Remember the heron")
    ExecRunner(**options).run("Which bird?")

    assert "Which bird?" in model.requests[-1]["user_text"]
    assert "Remember the heron" in model.requests[-1]["user_text"]


@pytest.mark.parametrize("allow", ["edit", "read-only"])
@pytest.mark.thorough(allow=["read-only"])
def test_codex_is_refused_where_user_namespaces_are_denied(allow, model, contained):
    """This is the part of Docker's default seccomp profile that denies them."""
    new_user = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 1 << 28, "valueTwo": 1 << 28}
    rules = [
        {"names": ["clone", "unshare"], "action": "SCMP_ACT_ERRNO", "args": [new_user]},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS},
    ]
    profile = Path.home() / "seccomp.json"
    profile.write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}))
    contained["docker_args"].append(f"--security-opt=seccomp={profile}")

    with pytest.raises(ConfigError, match="--allow yolo"):
        ExecRunner(backend="codex", allow=allow, **contained).run("Go")

    assert model.requests == []


def test_codex_ended_in_a_sandboxed_command_leaves_no_folders(model, contained, work):
    (work / ".agents").mkdir()
    model.reply({"shell": "touch began; sleep 100"})

    async def cancel_in_the_command():
        running = asyncio.create_task(ExecRunner(backend="codex", **contained).arun("Go"))
        await asyncio.to_thread(eventually, Path("began").exists)
        assert (work / ".git").exists()
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(cancel_in_the_command())

    assert {path.name for path in work.iterdir()} == {".agents", "began"}
