import os
import runpy
import subprocess
from pathlib import Path

import pytest
from support import eventually, survivors

IN_CI = bool(os.environ.get("CI"))


@pytest.fixture
def service(work):
    """The fake service, with the SDK pointed at it. No sandbox may outlast the test."""
    module = runpy.run_path(str(Path(__file__).with_name("fake_service.py")))
    try:
        subprocess.run([*module["NAMESPACES"], "nsenter", "-V"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        (pytest.fail if IN_CI else pytest.skip)("the fake service needs Linux's user namespaces")
    fake_service = module["FakeService"](hidden=[work.parent])
    os.environ.update(
        MODAL_SERVER_URL=fake_service.url,
        MODAL_TOKEN_ID="ak-made-up",
        MODAL_TOKEN_SECRET="as-made-up",
        MODAL_CONFIG_PATH=str(Path.home() / "modal.toml"),
    )
    try:
        yield fake_service
        assert all(sandbox.is_terminated for sandbox in fake_service.sandboxes)
        eventually(lambda: not survivors(), 10)
    finally:
        fake_service.close()


@pytest.fixture
def shared(tmp_path):
    """The one folder that the test and its sandboxes both see."""
    return tmp_path
