"""Fixtures, which pytest finds through its entry point."""

from __future__ import annotations

import os
from collections.abc import Iterator
from unittest import mock

import pytest

from .model import ScriptedModel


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
