"""What needs no engine: choosing one, the command, and the home's files."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from container_support import log_in, script
from support import cli, fake_codex

from adk_exec import ConfigError, ExecRunner
from adk_exec.backends import get_backend
from adk_exec.places import credentials
from adk_exec.places.container import DOCKERFILE, check_containers, entrypoint, session_home
from adk_exec.places.container.homes import ContainerHome
from adk_exec.runner import remove_session

DEAD = "echo 'Cannot connect to the daemon' >&2; exit 1"


@pytest.fixture(autouse=True)
def clients(isolated):
    """PATH holds only the clients that a test makes."""
    os.environ["PATH"] = str(isolated / "bin")


def argv(**options):
    return ExecRunner(**{"backend": "codex", "docker": True} | options).preview("Go").argv


def prepared_home(path):
    home = ContainerHome(path, is_persistent=True)
    home.copy_in(credentials.files(get_backend("codex").installation, os.environ))
    return home


def test_podman_serves_when_docker_has_no_engine_unless_docker_is_chosen():
    script("docker", DEAD)
    podman = script("podman", "echo podman version 5.1.0")
    assert (check_containers().engine, check_containers().version) == (podman, "5.1.0")

    os.environ["ADK_EXEC_CONTAINER_ENGINE"] = "docker"
    assert "Cannot connect to the daemon" in check_containers().problem


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "neither is on PATH"),
        ({"HEADLESS_CONTAINER_ENGINE": "nope"}, "HEADLESS_CONTAINER_ENGINE names 'nope'"),
    ],
)
def test_no_engine_is_an_error_that_says_so(variables, words):
    os.environ.update(variables)

    done = cli("codex", "--docker", "--prompt", "Go")

    assert done.returncode == 2
    assert words in done.stderr


def test_the_missing_default_image_says_how_to_build_it():
    script("docker", '[ "$1" != image ] || { echo "Error: No such image" >&2; exit 1; }')

    with pytest.raises(ConfigError, match="build it with `adk-exec docker build`"):
        ExecRunner(backend="codex", docker=True).run("Go")


@pytest.mark.parametrize(
    ("answer", "flags"),
    [
        ("Docker version 28.0.1", ["--user=1234:99"]),
        ("[name=rootless]", ["--user=0:0"]),
        ("podman version 5.1.0", ["--user=1234:99", "--userns=keep-id"]),
    ],
)
def test_each_kind_of_engine_runs_the_agent_as_the_user(answer, flags, monkeypatch):
    script("docker", f"echo '{answer}'")
    for name, number in {"getuid": 1234, "geteuid": 1234, "getgid": 99}.items():
        monkeypatch.setattr(os, name, lambda number=number: number)

    assert [word for word in argv() if word.startswith("--user")] == flags


def test_only_the_agents_own_credentials_go_in_and_only_by_name():
    keys = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY")
    os.environ.update(dict.fromkeys(keys, "hush"))

    words = argv(backend="claude", docker_env={"MINE": "hush", "HTTPS_PROXY": "hush"})

    assert "hush" not in " ".join(words)
    assert [key for key in keys if f"--env={key}" in words] == ["ANTHROPIC_API_KEY"]
    assert "--env=MINE" in words


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"docker_env": {"HOME": "/x"}}, "cannot set HOME"),
        ({"run_dir": "~"}, "whole home directory"),
    ],
)
def test_the_users_home_stays_out(options, words):
    with pytest.raises(ConfigError, match=words):
        ExecRunner(backend="codex", docker=True, **options).run("Go")


@pytest.mark.parametrize("link", [".codex", ".codex/auth.json"])
def test_a_planted_link_is_not_followed(link, work):
    log_in()
    (work / "victim").mkdir()
    (work / "victim/auth.json").write_text("precious")
    planted = work / "home" / link
    planted.parent.mkdir(parents=True)
    planted.symlink_to(work / link.replace(".codex", "victim"))

    home = prepared_home(work / "home")
    assert "first" in (work / "home/.codex/auth.json").read_text()
    planted.rename(work / "moved")
    planted.symlink_to(work / link.replace(".codex", "victim"))
    home.remove_copies()

    assert (work / "victim/auth.json").read_text() == "precious"


def test_a_new_sign_in_replaces_a_refreshed_copy_wherever_codex_keeps_it(work):
    os.environ["CODEX_HOME"] = str(log_in(folder="elsewhere").parent)
    prepared_home(work / "home")
    copy = work / "home/.codex/auth.json"
    copy.write_text("refreshed")
    os.utime(copy, (1, 1))
    log_in("again", folder="elsewhere")

    prepared_home(work / "home")

    assert "again" in copy.read_text()


def test_a_session_of_the_host_cannot_go_on_in_a_container():
    fake_codex()
    ExecRunner(backend="codex", session="hunt").run("Go")

    with pytest.raises(ConfigError, match="made outside a container"):
        ExecRunner(backend="codex", session="hunt", docker=True).run("More")


def test_a_home_with_no_record_can_be_removed(work):
    os.environ["HEADLESS_DOCKER_SESSION_ROOT"] = str(work)
    locked = session_home("codex", "hunt") / "cache"
    (locked / "module").mkdir(parents=True)
    locked.chmod(0o500)

    remove_session("hunt")

    assert list((work / "codex").iterdir()) == []


@pytest.mark.parametrize("spool", [False, True])
def test_the_first_process_passes_streams_and_status_on_in_this_machines_shell_too(spool):
    agent = ["sh", "-c", "cat; echo oops >&2; exit 3"]
    env = {"HOME": os.environ["HOME"], "PATH": os.defpath}

    command = ["/bin/sh", "-c", entrypoint.script(spool=spool), "sh", *agent]
    done = subprocess.run(command, input="Go", env=env, capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (3, "Go", "oops\n")


def test_the_dockerfile_has_the_five_clis_that_the_tests_drive():
    pinned = json.loads((Path(__file__).parents[1] / "clis/package.json").read_text())
    named = dict(re.findall(r"(\S+)@(\d\S+)", DOCKERFILE.read_text()))

    assert len(named) == 5
    assert named.items() <= pinned["dependencies"].items()
