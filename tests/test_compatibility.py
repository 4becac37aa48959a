"""What has been released keeps working: its names, its flags and what it stored.

After adding a public name, update the list: `make pin`.
"""

import contextlib
import dataclasses
import hashlib
import importlib
import inspect
import json
import re
import shutil
import sqlite3
from pathlib import Path

import click
import pytest
from adk_support import Chat
from dbos import DBOS
from reference_pages.commands import commands

from adk_exec import Denial, ExecAgent, ExecRunner
from adk_exec.adk.fields import AgentFields
from adk_exec.jobs import batches, cron, teams
from adk_exec.options import SPECS
from adk_exec.testing import FakeBackend

HERE = Path(__file__).parent


def public_modules():
    """A module is public if it has an `__all__`. Others are not imported: some are scripts."""
    for folder, package in (("adk_exec", "adk_exec"), ("launcher", "adk_exec.launcher")):
        for path in (HERE.parent / folder).rglob("*.py"):
            if re.search(r"^__all__\b", path.read_text(), re.MULTILINE):
                parts = path.relative_to(HERE.parent / folder).with_suffix("").parts
                yield ".".join([package, *parts]).removesuffix(".__init__")


def members_of(value):
    if inspect.isfunction(value):
        return list(inspect.signature(value).parameters)
    members = [*getattr(value, "__dataclass_fields__", ())]
    if inspect.isclass(value) and value is not ExecAgent:
        members += [
            m for base in value.__mro__ if "adk_exec" in base.__module__ for m in vars(base)
        ]
    return sorted({member for member in members if not member.startswith("_")})


def public_names():
    for module in map(importlib.import_module, sorted(public_modules())):
        for name in sorted(module.__all__):
            yield f"{module.__name__}.{name}", members_of(getattr(module, name))
    yield "options", list(SPECS)
    fields = {**ExecAgent.__annotations__, **AgentFields.__annotations__}
    yield "ExecAgent", sorted(n for n in fields if not n.startswith("_"))
    for path, command in commands():
        options = (option for option in command.params if isinstance(option, click.Option))
        yield path, sorted(flag for option in options for flag in option.opts)


def test_public_names_and_flags_are_as_pinned():
    """After adding one, run this file as a script to pin it. Removing one breaks users."""
    assert listing() == (HERE / "public_api.txt").read_text()


def test_every_released_name_is_still_public():
    """The pinned list is regenerated, so a removal could slip into it. This one never changes."""
    current, missing = dict(public_names()), []
    for line in (HERE / "stored/1/public_api.txt").read_text().splitlines():
        name, _, members = line.partition(": ")
        # These stood for a signature that is now spelt out.
        wanted = [] if members == "args kwargs" else members.split()
        if name not in current:
            missing.append(name)
        else:
            missing += [f"{name}: {member}" for member in wanted if member not in current[name]]

    assert missing == []


def test_public_records_cannot_be_changed():
    denial = Denial("Bash")

    with pytest.raises(dataclasses.FrozenInstanceError):
        denial.tool = "Edit"
    with pytest.raises(dataclasses.FrozenInstanceError):
        del denial.tool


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
        database.executescript("INSERT INTO adk_exec_facts VALUES ('format', '1')")
    DBOS.migrate(f"sqlite:///{folder}/jobs.sqlite")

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
