"""Lent tools reach codex by flags alone."""

from pathlib import Path

from adk_exec.host import Tool


def test_a_read_only_codex_calls_a_lent_tool_and_again_on_resume(run, model):
    async def double(arguments):
        return arguments["n"] * 2

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    config, events = Path.home() / ".codex/config.toml", []
    before = config.read_text()
    options = {"tools": [Tool("double", "Doubles.", schema, double)], "allow": "read-only"}
    calls = ({"tool": "mcp__host__double", "args": {"n": n}} for n in (21, 404))
    model.script = lambda request: {"text": "Done."} if request["tool_results"] else next(calls)

    run("One.", **options, on_event=events.append)
    run("Two.", **options, on_event=events.append)

    assert [(e.name, e.input) for e in events if e.kind == "tool_call"] == [
        ("mcp__host__double", {"n": n}) for n in (21, 404)
    ]
    results = [e.output for e in events if e.kind == "tool_result"]
    assert results == ['{"result": 42}', '{"result": 808}']
    assert "808" in model.requests[-1]["tool_results"][0]
    assert config.read_text() == before
