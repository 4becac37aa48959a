"""Typed answers from a real, very small model on llama.cpp's server. `make test-model` runs this.

The model is too small to be right, so these tests assert the contract and not its judgement.
"""

import contextlib
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from support import REAL_CLIS, eventually, survivors

from adk_exec import ContextLimitError, ExecRunner, InvalidOutputError, TruncatedError

FOLDER = Path(__file__).parents[2] / ".model"
CONTEXT_TOKENS, REPLY_TOKENS = 2048, 24
LABELS = ["bug", "idea", "question"]
LABEL = {
    "type": "object",
    "properties": {"label": {"type": "string", "enum": LABELS}},
    "required": ["label"],
    "additionalProperties": False,
}
TICKETS = [
    "The app crashes when I press Save.",
    "Please add a dark mode.",
    "How do I change my password?",
    "The total on the invoice is wrong.",
    "It would be nice to export to CSV.",
    "Where are the logs stored?",
]

pytestmark = pytest.mark.parametrize("backend", [name for name in REAL_CLIS if name != "gemini"])


def fetch(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(url) as response:
        return response.read().decode()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    argv = [FOLDER / "env/bin/llama-server", "--model", FOLDER / "model.gguf", "--port", port]
    argv += ["--ctx-size", CONTEXT_TOKENS, "--predict", REPLY_TOKENS, "--parallel", 1]
    argv += ["--jinja", "--temp", 0, "--offline", "--metrics"]
    home = tmp_path_factory.mktemp("llama")
    argv += ["--log-file", home / "log"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, argv)], env={"HOME": str(home)}, **quiet) as process:
        url = f"http://127.0.0.1:{port}"
        eventually(lambda: process.poll() is not None or fetch(f"{url}/health"), 120)
        assert process.poll() is None, (home / "log").read_text()
        yield url
        process.kill()


def tokens_generated(server):
    lines = fetch(f"{server}/metrics").splitlines()
    return next(int(s.split()[1]) for s in lines if s.startswith("llamacpp:tokens_predicted_total"))


@pytest.fixture
def labeller(model, server, backend):
    options = {"base_url": server, "model": "smollm2", "allow": "none", "timeout": 120}
    # claude's own limit replaces the server's, and this model can repeat itself up to any limit.
    options["env"] = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(REPLY_TOKENS)}
    prompt = "Label the ticket as a bug, an idea or a question."
    yield ExecRunner(backend=backend, prompt=prompt, output_schema=LABEL, max_repairs=0, **options)
    assert (model.requests, survivors()) == ([], [])


@pytest.mark.timeout(600)
def test_each_answer_is_valid_or_a_named_error_and_has_the_server_s_counts(
    labeller, server, capsys
):
    before = tokens_generated(server)

    outcomes = labeller.map(TICKETS, concurrency=1)

    errors = [each for each in outcomes if isinstance(each, Exception)]
    valid = [each for each in outcomes if each not in errors]
    assert all(isinstance(error, InvalidOutputError | TruncatedError) for error in errors), errors
    assert all(result.output in [{"label": label} for label in LABELS] for result in valid)
    usages = [each.usage for each in (*valid, *(error.result for error in errors))]
    assert all(50 < usage.tokens.total < 5 * CONTEXT_TOKENS for usage in usages)
    assert sum(usage.tokens.output for usage in usages) == tokens_generated(server) - before
    assert [usage.cost for usage in usages] == [None] * len(TICKETS)
    at_once = sum(len(result.attempts) == 1 for result in valid)
    if labeller.options.backend in ("pi", "opencode"):  # The server holds the model to the schema.
        assert at_once == len(TICKETS)
    with capsys.disabled():
        print(
            f"\n{labeller.options.backend}: {at_once} of {len(TICKETS)} valid at the first request"
        )


def test_an_input_that_overflows_the_context_is_named(labeller):
    with pytest.raises(ContextLimitError):
        labeller.run("The app crashes. " * CONTEXT_TOKENS)
