"""What has been released keeps working: its names, its flags and what it stored.

After adding a public name, update the list: `PYTHONPATH=tests python tests/test_compatibility.py`.
"""

import contextlib
import hashlib
import importlib
import inspect
import json
import runpy
import shutil
import sqlite3
from pathlib import Path

import click
from adk_support import Chat

from adk_exec import ExecAgent, ExecRunner
from adk_exec.adk.fields import AgentFields
from adk_exec.jobs import batches, cron, teams
from adk_exec.options import SPECS
from adk_exec.testing import FakeBackend

HERE = Path(__file__).parent
MODULES = [
    *("adk_exec", "adk_exec.adk", "adk_exec.backends", "adk_exec.contract", "adk_exec.events"),
    *(
        "adk_exec.host",
        "adk_exec.launcher",
        "adk_exec.runner",
        "adk_exec.serving",
        "adk_exec.testing",
    ),
    *("adk_exec.places.container", "adk_exec.places.tmux"),
    *(f"adk_exec.jobs.{name}" for name in ("batches", "cron", "teams", "workers")),
]


def public_names():
    for module in map(importlib.import_module, MODULES):
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        for name in getattr(module, "__all__", own):
            value = getattr(module, name)
            members = [*getattr(value, "__dataclass_fields__", ())]
            if inspect.isclass(value) and value is not ExecAgent:
                members += [
                    m for base in value.__mro__ if "adk_exec" in base.__module__ for m in vars(base)
                ]
            members = sorted({member for member in members if not member.startswith("_")})
            if inspect.isfunction(value):
                members = list(inspect.signature(value).parameters)
            yield f"{module.__name__}.{name}", members
    yield "options", list(SPECS)
    fields = {**ExecAgent.__annotations__, **AgentFields.__annotations__}
    yield "ExecAgent", sorted(n for n in fields if not n.startswith("_"))
    for path, command in runpy.run_path(str(HERE.parent / "docs/generate_reference.py"))[
        "commands"
    ]():
        options = (option for option in command.params if isinstance(option, click.Option))
        yield path, sorted(flag for option in options for flag in option.opts)


def test_public_names_and_flags_are_as_pinned():
    """After adding one, run this file as a script to pin it. Removing one breaks users."""
    assert listing() == (HERE / "public_api.txt").read_text()


def test_a_session_of_format_1_resumes():
    folder = Path.home() / ".adk-exec/sessions/codex"
    folder.mkdir(parents=True)
    stored = json.loads(
        shutil.copy(HERE / "stored/1/session.json", folder / "hunt.json").read_text()
    )

    options = ExecRunner(backend="codex", session="hunt").preview("Go").options

    assert (options.resume, options.model, options.allow) == (stored["id"], "gpt-5.4", "read-only")


def test_jobs_of_format_1_open_whole():
    folder = Path.home() / ".adk-exec/jobs"
    folder.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(folder / "jobs.sqlite")) as database:
        database.executescript((HERE / "stored/1/jobs.sql").read_text())

    [item] = batches.status("tickets").items()
    assert (item.output, item.usage["totalTokens"]) == ({"output": "Hi"}, 1100)
    assert (cron.status("inbox").state, cron.executions("inbox")[0].exit_code) == ("paused", 0)
    assert list(teams.view("auth").nodes) == ["orchestrator", "worker"]
    assert [message.prompt for message in teams.messages("auth", "worker")] == ["Add refresh"]


def test_adk_state_of_format_1_resumes(work):
    owner = json.dumps(["app", "ada", "one", "fake", str(work)])
    record = {"format": 1, "owner": hashlib.sha256(owner.encode()).hexdigest()[:32], "id": "s1"}

    with FakeBackend("Hi") as fake:
        Chat(ExecAgent("A", "Chats", backend="fake"), state={"adk_exec_session_A": record}).say(
            "Go"
        )

    assert fake.turns[0].session_id == "s1"


def listing():
    return "".join(
        f"{name}: {' '.join(members)}".rstrip(": ") + "\n" for name, members in public_names()
    )


if __name__ == "__main__":
    (HERE / "public_api.txt").write_text(listing())
