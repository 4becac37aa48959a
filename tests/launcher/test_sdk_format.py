"""`--sdk-format` and `capabilities`, which Headless' SDK reads."""

import json

import pytest
from support import cli, fake_codex

from adk_exec.build_info import build_info


def envelopes(*words, format="json"):
    done = cli(*words, "--sdk-format", format)
    *_, last = found = [json.loads(line) for line in done.stdout.splitlines()]
    assert {envelope["protocolVersion"] for envelope in found} == {1}
    assert last["exitCode"] == done.returncode
    return found


def data(command, *words):
    [only] = envelopes(*words)
    assert (only["type"], only["command"]) == ("result", command), only
    return only["data"]


def test_a_run_is_one_result():
    fake_codex()

    run = data("invoke", "codex", "-p", "Go", "--model", "m", "--effort", "low", "--usage")

    assert len(run.pop("nativeSessionId")) == 36
    assert run.pop("usage")["totalTokens"] == 1100
    assert run == {
        "agent": "codex",
        "provider": "openai",
        "model": "m",
        "reasoningEffort": "low",
        "finalMessage": "Hi",
    }


def test_ndjson_has_every_line_of_the_trace_first():
    fake_codex("""
        begin(); print("plain"); print('{"a": NaN}'); print("é" * 2_500_000)
        finish('{"output": "Hi"}'); print("unfinished", end="")
    """)

    *trace, result = envelopes("codex", "--input", "Ada", format="ndjson")

    first, plain, not_json, *pieces, _, _, last = (envelope["data"] for envelope in trace)
    assert (first["agent"], first["value"]["type"]) == ("codex", "thread.started")
    assert [each["raw"] for each in (plain, not_json, last)] == [
        "plain",
        '{"a": NaN}',
        "unfinished",
    ]
    assert [(p["sequence"], p["partial"]) for p in pieces] == [(0, True), (1, True), (2, False)]
    assert "".join(piece["raw"] for piece in pieces) == "é" * 2_500_000
    assert json.loads(result["data"]["finalMessage"]) == {"output": "Hi"}


@pytest.mark.parametrize(
    ("line", "command", "kind", "words"),
    [
        ("codex -p Go --usage", "invoke", "crash", "out of luck"),
        ("codex -p Go --modle m", "invoke", "config", "did you mean '--model'"),
        ("codex -p Go --tmux", "invoke", "config", "--sdk-format cannot be used with --tmux"),
        ("codex --show-config --json", "config.show", "config", "cannot be used with --json"),
    ],
)
def test_a_failure_is_one_error(line, command, kind, words):
    fake_codex("begin(); fail('out of luck')")

    [only] = envelopes(*line.split())

    assert (only["type"], only["command"], only["error"]["kind"]) == ("error", command, kind)
    assert words in only["error"]["message"]
    assert only["exitCode"] > 0


def test_a_prompt_that_reads_like_the_flag_is_only_a_prompt():
    done = cli("codex", "-p", "--sdk-format", "--modle", "m")

    assert (done.stdout, done.returncode) == ("", 2)


def test_it_describes_itself_and_the_set_up():
    fake_codex("print('codex-cli 1.2.3')")
    capabilities = data("capabilities", "capabilities")

    assert json.loads(cli("capabilities").stdout) == capabilities
    assert (capabilities["protocolVersion"], len(capabilities["commands"])) == (1, 10)
    assert data("version", "--version") == {"version": build_info().version}
    shown = data("config.show", "codex", "--show-config", "--model", "m")
    assert (shown["model"], shown["allow"], shown["configDir"]) == ("m", "edit", ".codex")
    checked = data("check", "codex", "--check", "--docker-image", "absent")
    assert [(a["agent"], a["available"], a["version"]) for a in checked["agents"]] == [
        ("codex", True, "1.2.3")
    ]
    assert (checked["docker"]["image"], checked["docker"]["imageAvailable"]) == ("absent", False)
