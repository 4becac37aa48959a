"""The real service, which costs money. To opt in, run this outside tests/sealed:

ADK_EXEC_LIVE_MODAL=1 MODAL_TOKEN_ID=... MODAL_TOKEN_SECRET=... \\
    .venv/bin/pytest tests/places/modal/test_modal_live.py
"""

import os
from pathlib import Path

import pytest

from adk_exec import ExecRunner

# Read now, as every test starts with an empty environment.
ACCOUNT = {name: value for name, value in os.environ.items() if name.startswith("MODAL_")}


@pytest.mark.skipif(
    not os.environ.get("ADK_EXEC_LIVE_MODAL"), reason="ADK_EXEC_LIVE_MODAL is unset"
)
@pytest.mark.timeout(1500)
def test_the_default_image_runs_the_clis_and_returns_a_change():
    os.environ.update(ACCOUNT)
    Path("a.txt").write_text("here\n")
    script = (
        "for cli in codex claude gemini opencode pi; do $cli --version; done; echo there >>a.txt"
    )

    result = ExecRunner(["sh", "-ec", script], modal=True, timeout=1200).run("Go")

    assert result.changes.files == ("a.txt",)
    assert Path("a.txt").read_text() == "here\nthere\n"
