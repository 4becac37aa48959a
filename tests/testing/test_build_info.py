"""The commit and date that `adk-exec version` shows, for each kind of copy."""

import runpy
import shutil
import subprocess
from importlib import import_module

import pytest

MODULE = import_module("adk_exec.build_info").__file__


def git(*arguments):
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def copy_into(root):
    """Put the module in a package under ``root``, and return what it defines there."""
    (root / "adk_exec").mkdir(parents=True)
    return runpy.run_path(shutil.copy(MODULE, root / "adk_exec"))


@pytest.fixture
def checkout(work, monkeypatch):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2030-01-02T04:04:05+01:00")
    module = copy_into(work)
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--message", "Start")
    return module


def test_a_checkout_asks_git(checkout, work):
    commit = git("rev-parse", "HEAD")[:12]
    assert checkout["build_info"]()[1:] == (commit, "2030-01-02T03:04:05Z")

    (work / "adk_exec/build_info.py").write_text("")
    assert checkout["build_info"]().commit == f"{commit}-dirty"


def test_a_copy_inside_another_repository_does_not_claim_its_commit(checkout, work):
    assert copy_into(work / "vendor")["build_info"]()[1:] == ("unknown", "unknown")


def test_the_commit_survives_from_sdist_to_wheel(checkout, work, monkeypatch):
    sdist, wheel = copy_into(work / "sdist"), copy_into(work / "wheel")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")

    checkout["write_stamp"](work / "sdist/adk_exec")
    sdist["write_stamp"](work / "wheel/adk_exec")

    assert wheel["build_info"]()[1:] == (git("rev-parse", "HEAD")[:12], "1970-01-02T00:00:00Z")
