"""Fixtures, which pytest finds through its entry point."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

from .model import ScriptedModel
from .recording import Recording

_FLAG = "--adk-exec-record"
_RECORDING = pytest.StashKey[Recording]()
_HAS_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "run the real CLIs in tests that use exec_recording, and replace their recordings"
    parser.getgroup("adk-exec").addoption(_FLAG, action="store_true", help=about)


@pytest.fixture
def scripted_model(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ScriptedModel]:
    """A started ScriptedModel, with every CLI on PATH pointed at it.

    For the length of the test, the environment is replaced by one with a throwaway HOME and
    made-up keys, so that no CLI can find your accounts.
    """
    with ScriptedModel() as model:
        environment = model.environment(tmp_path_factory.mktemp("home"), os.environ["PATH"])
        with mock.patch.dict(os.environ, environment, clear=True):
            yield model


@pytest.fixture
def exec_recording(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Recording]:
    """Replays the test's runs from recordings/MODULE/TEST.json, beside its module.

    With --adk-exec-record the runs are real, and the file is written if the test passes.
    """
    item, is_recording = request.node, request.config.getoption(_FLAG)
    path = item.path.parent / "recordings" / item.path.stem / f"{_file_name(item)}.json"
    paths = {"TMP_PATH": tmp_path, "ROOT_DIR": request.config.rootpath}
    recording = Recording(path, record=is_recording, paths=paths)
    recording._how_to_record = f"run pytest with {_FLAG}"
    item.stash[_RECORDING] = recording.__enter__()
    yield recording
    if item.stash.get(_HAS_PASSED, False):
        recording.__exit__(None, None, None)
    else:
        recording._close()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # Outermost, so that it comes after xfail.
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Fail a test whose code has caught a RecordingError."""
    report = (yield).get_result()
    if report.when == "call" and (recording := item.stash.get(_RECORDING, None)):
        if (problem := recording._problem) and report.failed:
            report.sections.append(("RecordingError", str(problem)))
        elif problem:
            report.outcome, report.longrepr = "failed", f"RecordingError: {problem}"
            vars(report).pop("wasxfail", None)
        item.stash[_HAS_PASSED] = report.passed


def _file_name(item: pytest.Item) -> str:
    """With its class and parameters. A digest keeps apart the names that had to change."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, item.name])
    safe = re.sub(r"[^\w.\[\]-]", "_", name, flags=re.ASCII)[:120]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
