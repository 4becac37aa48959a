"""Each real CLI accepts the scripted model. They are started directly, to test the model alone."""

import json
import subprocess

import pytest

COMMANDS = {
    "codex": "codex exec --json --skip-git-repo-check --sandbox workspace-write -",
    "claude": "claude -p --output-format stream-json --verbose --dangerously-skip-permissions",
    "gemini": "gemini --skip-trust --approval-mode yolo --output-format stream-json",
    "opencode": "opencode run --format json --thinking",
    "pi": "pi -p --mode json",
}


def run(command):
    return subprocess.run(
        command.split(), input="Copy the note.", capture_output=True, text=True, timeout=150
    )


@pytest.mark.parametrize("cli", COMMANDS)
@pytest.mark.thorough(cli=["gemini", "opencode"])
def test_cli_follows_the_script(cli, model, work):
    (work / "note.txt").write_text("the note's text\n")
    model.reply(
        {"read": str(work / "note.txt"), "reasoning": "weighing it up"},
        {"write": str(work / "copy.txt"), "content": "it's written"},
        {"shell": "echo $((6 * 7)) > answer.txt"},
        {"text": "all finished", "reasoning": "weighing it up"},
    )

    done = run(COMMANDS[cli])

    assert done.returncode == 0, done.stderr
    assert len(model.requests) == 4
    assert "Copy the note." in model.requests[0]["user_text"]
    assert "the note's text" in model.requests[1]["tool_results"][0]
    assert (work / "copy.txt").read_text() == "it's written"
    assert (work / "answer.txt").read_text() == "42\n"
    assert "all finished" in done.stdout
    # gemini leaves thoughts out of its stream.
    assert ("weighing it up" in done.stdout) == (cli != "gemini")


def test_codex_sandbox_holds_inside_the_namespace(model, work):
    model.reply({"shell": "echo $((6 * 7)); touch forbidden.txt"}, {"text": "done"})

    run("codex exec --skip-git-repo-check --sandbox read-only -")

    [result] = model.requests[-1]["tool_results"]
    assert "42" in result
    assert "Read-only file system" in result
    assert not (work / "forbidden.txt").exists()


def test_codex_is_refused_an_open_schema(model, work):
    (work / "schema.json").write_text(json.dumps({"type": "object"}))

    done = run("codex exec --json --skip-git-repo-check --output-schema schema.json -")

    assert done.returncode == 1
    assert "invalid_json_schema" in done.stdout


def test_pi_is_the_current_package(model):
    done = run("pi --version")

    assert not (done.stdout + done.stderr).startswith("0.")
