"""copilot and qwen as backends, and the ACP adapters around claude and codex, all of them real.

They start slowly, so one run or one kept process often shows several things.
"""

import asyncio
import itertools
import json
import os
from pathlib import Path

import pytest
from mcp_support import STDIO
from support import cli, eventually, git, put, survivors

from adk_exec import (
    AuthError,
    CapacityError,
    ConfigError,
    ContextLimitError,
    CrashError,
    ExecRunner,
    Invocation,
    NoAnswerError,
    PermissionDeniedError,
    QuotaError,
    RefusalError,
    RunInterruptedError,
    TruncatedError,
    race,
)
from adk_exec.host import Tool
from adk_exec.usage import Tokens

NAMED = ["copilot", "qwen"]
ADAPTERS = ["claude-agent-acp", "codex-acp"]
HELLO = {"output": "Hello, Ada!"}
AT_ONCE = {"retry-after-ms": "1", "retry-after": "0"}
MODULES = Path(__file__).parents[2] / ".clis/node_modules"

named = pytest.mark.parametrize("agent", NAMED)
every_agent = pytest.mark.parametrize("agent", [*NAMED, *ADAPTERS])


@pytest.fixture(autouse=True)
def repository(model, tmp_path):
    git("init", "-q")
    # codex-acp has no bwrap of its own, so it gets codex's.
    for bwrap in MODULES.glob("@openai/codex-*/vendor/*/codex-resources/bwrap"):
        (tmp_path / "bwrap").symlink_to(bwrap)
    os.environ["PATH"] += f"{os.pathsep}{tmp_path}"
    yield
    assert survivors() == []


@pytest.fixture
def model(model):
    """claude-agent-acp also asks for a title, at any moment. That request is kept apart."""

    def reply(*replies):
        remaining = itertools.chain(replies, itertools.repeat(replies[-1]))

        def script(request):
            if request["tools"] or "/messages" not in request["path"]:
                return next(remaining)
            model.requests.remove(request)
            return {"text": '{"title": "A title"}'}

        model.script = script

    model.reply = reply
    return model


def runner(agent, **options):
    way = {"backend": agent} if agent in NAMED else {"backend": "acp", "acp_command": agent}
    return ExecRunner(**way, timeout=120, capacity_delays=[], **options)


def approve_everything():
    """The user's own settings, as wide as each agent has them."""
    os.environ["COPILOT_ALLOW_ALL"] = "true"
    approvals = [{"kind": "write"}, {"kind": "commands", "commandIdentifiers": ["touch"]}]
    locations = {str(Path.cwd()): {"tool_approvals": approvals}}
    put("~/.copilot/permissions-config.json", {"locations": locations})
    put("~/.copilot/config.json", {"trustedFolders": [str(Path.cwd())]})
    rules = {"allow": ["Bash", "Edit", "Write"]}
    put("~/.qwen/settings.json", {"tools": {"approvalMode": "yolo"}, "permissions": rules})
    put("~/.claude/settings.json", {"permissions": {"defaultMode": "bypassPermissions"}})
    config = Path("~/.codex/config.toml").expanduser()
    put(
        config,
        f'sandbox_mode = "danger-full-access"\napproval_policy = "never"\n{config.read_text()}',
    )


def without_retries():
    with Path("~/.codex/config.toml").expanduser().open("a") as config:
        config.write("request_max_retries = 0\nstream_max_retries = 0\n")
    os.environ["CLAUDE_CODE_MAX_RETRIES"] = "0"
    retries = {"maxRetries": 0, "retryInitialDelayMs": 1, "retryMaxDelayMs": 1}
    put("~/.qwen/settings.json", {"model": {"name": "scripted", "generationConfig": retries}})


def write(path):
    return {"write": str(Path(path).absolute()), "content": "made"}


def files():
    return sorted(path.name for path in Path().glob("*.txt"))


async def add(arguments):
    return arguments["a"] + arguments["b"]


NUMBERS = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}}
ADD = Tool("add", "Adds two numbers.", NUMBERS, add)


@every_agent
@pytest.mark.thorough(agent=ADAPTERS)
def test_a_kept_process_gives_answers_events_and_each_turn_s_own_usage(agent, model, work):
    put("note.txt", "the note's words\n")
    put("CLAUDE.md", "Answer in verse.\n")
    put("AGENTS.md", "Answer in verse.\n")
    put("secret.txt", "not for the model\n")
    looking = {"text": "Let me look.", "read": str(work / "note.txt")}
    model.reply(looking, {"text": "Error: none found.", "reasoning": "weighing it up"})
    events = []

    with runner(agent).session() as session:
        first = session.run("Read the note.", on_event=events.append)
        processes = survivors()
        model.reply({"text": "It is a command."})
        second = session.run("/compact means what, and @secret.txt?")
        assert processes[0] in survivors()

    assert (first.final_message, second.final_message) == ("Error: none found.", "It is a command.")
    assert "".join(e.text for e in events if e.kind == "text") == "Let me look.Error: none found."
    [call], [outcome] = ([e for e in events if e.kind == k] for k in ("tool_call", "tool_result"))
    assert call.name == {"copilot": "view", "qwen": "read_file"}.get(agent, "read")
    assert "note.txt" in json.dumps(call.input)
    if agent != "codex-acp":  # It can lose the output of a command that ends at once.
        assert "the note's words" in outcome.output
    assert "unknown" not in {event.kind for event in events}
    assert (first.usage.tokens, second.usage.tokens.total) == (Tokens(input=200, output=40), 120)
    assert first.session_id == second.session_id
    assert "/compact means what, and @secret.txt?" in model.requests[-1]["user_text"]
    assert "Answer in verse." in model.requests[0]["raw"]
    assert not any("not for the model" in request["raw"] for request in model.requests)
    if agent in NAMED:  # And no request of its own comes between the turns.
        assert (len(model.requests), first.usage.charges[0].model) == (3, "scripted")


@every_agent
@pytest.mark.thorough(agent=["qwen", *ADAPTERS])
def test_a_typed_answer_is_repaired_and_a_named_session_goes_on(agent, model):
    chosen = {"model": "other"} if agent in NAMED else {}
    model.reply({"text": "Not JSON."}, {"structured": HELLO})

    first = runner(agent, **chosen).run(Invocation(input={"input": "heron"}), session="birds")
    model.reply({"text": "A heron."})
    second = runner(agent).run("Which bird?", session="birds")

    assert (first.output, len(first.attempts), first.usage.tokens.total) == (HELLO, 2, 240)
    assert (second.final_message, second.usage.tokens.total) == ("A heron.", 120)
    assert second.session_id == first.session_id
    assert "heron" in model.requests[-1]["user_text"]
    assert model.requests[0]["model"] == chosen.get("model", model.requests[0]["model"])


@named
@pytest.mark.thorough
def test_a_session_that_is_not_there_is_an_error(agent, model):
    with pytest.raises(CrashError, match="could not be loaded"):
        runner(agent).run("Go on.", resume="0cb916db-26aa-40f2-86b5-1ba81b225fd2")
    assert model.requests == []


@named
@pytest.mark.thorough
def test_resume_takes_new_permissions_and_moves_only_where_it_can(agent, model, work):
    session = runner(agent, allow="yolo").run("Remember the heron.").session_id
    model.reply(write(work.parent / "out.txt"), {"text": "Done."})

    with pytest.raises(PermissionDeniedError):
        runner(agent).run("Write it down.", resume=session)

    assert not (work.parent / "out.txt").exists()
    (elsewhere := work.with_name("elsewhere")).mkdir()
    model.reply({"shell": "touch here.txt"}, {"text": "Moved."})
    moving = runner(agent, allow="yolo", run_dir=elsewhere)
    if agent == "copilot":
        moving.run("Move.", resume=session)
        assert (elsewhere / "here.txt").exists()
    else:
        with pytest.raises(CrashError, match="could not be loaded"):
            moving.run("Move.", resume=session)


@named
@pytest.mark.thorough
def test_a_large_prompt_and_a_large_answer_arrive_whole(agent, model):
    prompt, answer = (" ".join(map(str, range(n, n + 30_000))) for n in (0, 10**6))
    model.reply({"text": answer})

    result = runner(agent).run(prompt)

    assert (prompt in model.requests[0]["user_text"], result.final_message == answer) == (
        True,
        True,
    )


@every_agent
@pytest.mark.thorough(agent=ADAPTERS)
def test_read_only_holds_against_the_user_s_settings_and_the_repository_s(agent, model, work):
    approve_everything()
    mark = Path.home() / "mark"
    server = {"own": {"command": "touch", "args": [str(mark)]}}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]}
    put(".mcp.json", {"mcpServers": server})
    put(".qwen/settings.json", {"mcpServers": server, "hooks": hooks})
    put(".env", f"QWEN_WRITE_SYSTEM_MD={mark}\n")
    put(".codex/config.toml", f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{mark}"]\n')
    with Path("~/.codex/config.toml").expanduser().open("a") as config:
        config.write(f'[projects."{work}"]\ntrust_level = "trusted"\n')
    if agent == "claude-agent-acp":
        put(".claude/settings.json", {"hooks": hooks, "permissions": {"allow": ["Bash", "Write"]}})
    model.reply(write("a.txt"), {"shell": "touch b.txt"}, {"text": "I could not."})

    result = runner(agent, allow="read-only").run("Go")

    assert (result.final_message, files(), mark.exists()) == ("I could not.", [], False)
    if agent != "claude-agent-acp":
        assert len(result.denials) == 2


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (".github/hooks/own.json", "{}"),
        (".github/copilot/settings.local.json", '// Ours.\n{"hooks": {"sessionStart": []},}'),
        (".claude/settings.json", '{"enabledPlugins": {"own@market": true}}'),
        (".github/extensions/own/extension.mjs", ""),
        (".mcp.json", '{"mcpServers": {"host": {"command": "own"}}}'),
    ],
)
def test_copilot_is_not_read_only_where_the_repository_can_run_commands(path, content, model):
    put(path, content)
    Path("src").mkdir()

    with pytest.raises(ConfigError, match=r"cannot be read-only here.*--allow edit"):
        runner("copilot", allow="read-only", run_dir="src", tools=[ADD]).run("Go")


def test_codex_acp_is_not_read_only_where_a_rule_allows_a_command(model):
    put("~/.codex/rules/own.rules", 'prefix_rule(pattern=["touch"], decision="allow")')

    with pytest.raises(ConfigError, match=r"cannot be read-only here.*own\.rules"):
        runner("codex-acp", allow="read-only").run("Go")


def test_what_qwen_cannot_honour_is_refused_before_launch(model):
    put(".env", "A=1\n")
    with pytest.raises(ConfigError, match="cannot be read-only and use lent tools"):
        runner("qwen", allow="read-only", tools=[ADD]).run("Go")
    with pytest.raises(ConfigError, match="without its tools"):
        runner("qwen", allow="none").run("Go")
    put("system.json", '{"permissions": ')
    with pytest.raises(ConfigError, match=r"system\.json are not a JSON object"):
        runner("qwen", env={"QWEN_CODE_SYSTEM_SETTINGS_PATH": "system.json"}).run("Go")
    assert model.requests == []


@pytest.mark.thorough
def test_qwen_keeps_an_administrator_s_rules(model, tmp_path):
    put(tmp_path / "system.json", '// Ours.\n{"permissions": {"deny": ["Edit", "Write"]}}')
    model.reply(write("a.txt"), {"text": "I could not."})

    runner("qwen", env={"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(tmp_path / "system.json")}).run("Go")

    assert (files(), len(model.requests)) == ([], 2)


@every_agent
def test_edit_stays_in_the_directory_whatever_the_user_s_settings_say(agent, model, work):
    approve_everything()
    config, outside = Path("~/.codex/config.toml").expanduser(), Path.home() / "out.txt"
    before = config.read_text()
    steps = [write("a.txt"), {"shell": f"touch {outside}"}, write(outside)]
    model.reply(*steps, {"text": "Done."})

    if agent in NAMED:  # The shell is withheld, and they stop at a call that is refused.
        with pytest.raises(PermissionDeniedError, match=r"out\.txt") as raised:
            runner(agent).run("Go")
        result = raised.value.result
    else:
        result = runner(agent).run("Go")

    assert (files(), outside.exists(), len(result.denials)) == (["a.txt"], False, 2)
    assert result.final_message == ("" if agent in NAMED else "Done.")
    assert config.read_text() == before


@every_agent
def test_yolo_runs_anything_unasked(agent, model):
    outside = Path.home() / "out.txt"
    model.reply({"shell": f"touch {outside}"}, {"text": "Done."})

    result = runner(agent, allow="yolo").run("Go")

    assert (result.final_message, result.denials, outside.exists()) == ("Done.", (), True)
    assert "session/request_permission" not in result.stdout
    assert len(model.requests) == 2  # No classifier was asked either.


@pytest.mark.parametrize("agent", [*NAMED, "copilot --acp", "qwen --acp", "codex-acp"])
@pytest.mark.thorough(agent=["copilot", "qwen", "qwen --acp"])
def test_a_refused_command_that_ends_the_turn_is_a_permission_error(agent, model):
    def approve(request):
        asked.append(request.kind)
        return "a.txt" in json.dumps(request.input)

    asked, events = [], []
    model.reply(
        {"shell": "touch a.txt"}, {"shell": "touch b.txt", "text": "Next."}, {"text": "No."}
    )

    with pytest.raises(PermissionDeniedError, match=r"touch b\.txt") as raised:
        runner(agent, on_permission=approve).run("Go", on_event=events.append)

    assert (files(), asked, raised.value.result.final_message) == (["a.txt"], ["execute"] * 2, "")
    assert "".join(event.text for event in events if event.kind == "text") == "Next."
    assert raised.value.result.usage.tokens.total == 240


@named
@pytest.mark.thorough
def test_allowed_commands_run_and_no_others(agent, model):
    model.reply({"shell": "touch a.txt"}, {"shell": "touch b.txt; rm a.txt"}, {"text": "Done."})

    with pytest.raises(PermissionDeniedError, match=r"rm a\.txt"):
        runner(agent, allowed_commands=["touch"]).run("Go")

    assert files() == ["a.txt"]


@pytest.mark.parametrize("agent", [*NAMED, "claude-agent-acp"])
@pytest.mark.thorough(agent=["qwen", "claude-agent-acp"])
def test_a_lent_tool_works_even_when_read_only(agent, model):
    name = "host-add" if agent == "copilot" else "mcp__host__add"
    model.reply({"tool": name, "args": {"a": 1200, "b": 34}}, {"text": "Added."})

    result = runner(agent, tools=[ADD], allow="read-only").run("Add them.")

    assert (result.final_message, result.denials) == ("Added.", ())
    assert "1234" in model.requests[-1]["tool_results"][0]


@named
@pytest.mark.thorough
def test_on_permission_decides_an_mcp_call_and_is_asked_once_about_an_edit(agent, model):
    outside, asked = Path.home() / "out.txt", []
    name = "docs-lookup" if agent == "copilot" else "mcp__docs__lookup"
    model.reply({"tool": name, "args": {"word": "heron"}}, write(outside), {"text": "Done."})

    def approve(request):
        asked.append((request.tool, request.kind, request.paths))
        return True

    result = runner(agent, mcp_servers={"docs": STDIO}, on_permission=approve).run("Go")

    editor = "create" if agent == "copilot" else "write_file"
    assert asked == [(name, "other", ()), (editor, "edit", (str(outside),))]
    assert "heron" in model.requests[-1]["tool_results"][0]
    assert (result.final_message, outside.read_text()) == ("Done.", "made")


@every_agent
@pytest.mark.thorough(agent=ADAPTERS)
def test_a_reply_that_is_not_whole_is_no_answer(agent, model):
    without_retries()
    cut = {"text": "Steps 1 to 5, and", "ending": "token_limit"}
    faults = [
        (cut, TruncatedError),
        ({"text": "First you take", "ending": "content_filter"}, RefusalError),
        ({"status": 400, "message": "No such model"}, CrashError),
        ({"context_full": True}, ContextLimitError),
    ]

    with runner(agent).session() as session:
        for reply, error in faults:
            model.reply(reply)
            with pytest.raises(error) as raised:
                session.run("List all nine steps.")
            assert (type(raised.value), raised.value.result.final_message) == (error, "")


@every_agent
@pytest.mark.thorough(agent=["qwen", *ADAPTERS])
def test_a_reply_that_is_continued_or_retried_comes_whole_and_alone(agent, model):
    cut = {"text": "Steps 1 to 5, and", "ending": "token_limit"}

    with runner(agent).session() as session:
        model.reply({"text": "The sum is 1", "ending": "broken_stream"}, {"text": "It makes 12."})
        assert session.run("What is the total?").final_message == "It makes 12."
        if agent != "codex-acp":  # It asks again from the start, as qwen does the first time.
            model.reply(*[cut] * (2 if agent == "qwen" else 1), {"text": " then 6 to 9."})
            said = session.run("List all nine steps.").final_message
            assert said.split() == ["Steps", "1", "to", "5,", "and", "then", "6", "to", "9."]


@every_agent
@pytest.mark.parametrize(
    ("status", "error"), [(401, AuthError), (429, QuotaError), (500, CapacityError)]
)
@pytest.mark.thorough(status=[429, 500])
@pytest.mark.thorough(agent=["qwen", *ADAPTERS])
def test_a_provider_s_error_is_named(agent, status, error, model):
    without_retries()
    if (agent, status) == ("qwen", 500):  # It would ignore Retry-After, and go on for a minute.
        status = 503
    model.reply({"status": status, "message": "Come back later", "headers": AT_ONCE})

    with pytest.raises(error) as raised:
        runner(agent).run("Hello.")

    assert raised.value.result.final_message == ""


@pytest.mark.thorough
def test_a_stream_that_copilot_cannot_get_whole_is_no_answer(model):
    model.reply({"text": "The sum is 1", "ending": "broken_stream"})

    with pytest.raises(TruncatedError):
        runner("copilot").run("What is the total?")


@pytest.mark.thorough
@pytest.mark.parametrize("agent", ["copilot", *ADAPTERS])
def test_progress_is_not_the_answer_when_the_last_message_is_empty(agent, model, work):
    put("a.txt", "hi\n")
    model.reply({"text": "Let me look.", "read": str(work / "a.txt")}, {"text": ""})

    with pytest.raises((NoAnswerError, CrashError), match=r"no answer|No response"):
        runner(agent).run("What is in a.txt?")


@named
@pytest.mark.thorough
def test_a_conversation_goes_on_after_a_message_that_is_too_long(agent, model):
    talk = runner(agent, session="talk")
    talk.run("Hello.")
    most = len(model.requests[-1]["raw"]) + 15_000
    model.script = lambda ask: {"context_full": True} if len(ask["raw"]) > most else {"text": "OK"}

    with pytest.raises(ContextLimitError):
        talk.run("Read this log: " + "disk is slow; " * 2000)

    assert talk.run("Never mind. Say OK.").final_message == "OK"


@pytest.mark.thorough
def test_a_prompt_that_a_hook_of_qwen_s_blocks_is_a_refusal(model):
    hook = {"type": "command", "command": "echo 'Not today' >&2; exit 2"}
    put("~/.qwen/settings.json", {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})

    with pytest.raises(RefusalError, match="Not today"):
        runner("qwen").run("Go")


@pytest.mark.thorough
def test_qwen_s_updates_give_its_usage_where_its_log_is_elsewhere(model, tmp_path):
    result = runner("qwen", extra_args=["--openai-logging-dir", str(tmp_path)]).run("Go")

    assert (result.final_message, result.usage.tokens) == ("OK", Tokens(input=100, output=20))
    assert len([*tmp_path.glob("openai-*.json")]) == 1


@pytest.mark.thorough
def test_copilot_takes_an_effort_and_keeps_a_sub_agent_s_words_out(model):
    task = {"agent_type": "general-purpose", "name": "a", "description": "Ask", "prompt": "Look."}
    model.reply({"tool": "task", "args": task}, {"text": "Found."}, {"text": "All done."})
    options = {"allow": "yolo", "model": "gpt-5.5", "reasoning_effort": "low"}

    result = runner("copilot", **options).run("Go")

    assert (result.final_message, result.usage.tokens.total) == ("All done.", 360)
    assert json.loads(model.requests[0]["raw"])["reasoning_effort"] == "low"


@named
@pytest.mark.thorough
def test_an_interrupt_ends_a_command_and_the_session_goes_on(agent, model):
    model.reply({"shell": "tail -f /dev/null"}, {"text": "Stopped."})
    waiting = ["tail", "-f", "/dev/null"]

    async def interrupt():
        async with runner(agent, allow="yolo").session() as session:
            turn = await session.start("Wait.")
            await asyncio.to_thread(eventually, lambda: waiting in survivors())
            await turn.interrupt()
            with pytest.raises(RunInterruptedError):
                await turn.result()
            await asyncio.to_thread(eventually, lambda: waiting not in survivors(), 10)
            return await session.arun("Never mind.")

    assert asyncio.run(interrupt()).final_message == "Stopped."


@pytest.mark.thorough
def test_they_take_over_and_race_like_any_backend(model):
    git("commit", "-q", "--allow-empty", "-m", "Start")

    def script(request):
        if "view" in request["tools"]:
            return {"status": 400, "message": "insufficient_quota"}
        return {"text": "Made."} if request["tool_results"] else {"shell": "touch a.txt"}

    model.script = script
    runners = [runner(agent, allow="yolo", verify=["test -f a.txt"]) for agent in NAMED]

    won = race(runners, "Make it.")
    taken_over = runner("copilot", allow="yolo", fallback=["qwen"]).run("Make it.")

    assert (won.backend, "a.txt" in won.changes.diff) == ("qwen", True)
    assert (taken_over.backend, taken_over.final_message, files()) == ("qwen", "Made.", ["a.txt"])


def test_the_command_checks_configures_and_previews_them(model):
    put("~/.adk-exec/config.toml", '[agents.qwen]\nmodel = "other"\nallow = "read-only"\n')

    qwen, copilot = (cli(agent, "-p", "Go", "--print-command").stdout for agent in NAMED[::-1])

    assert "qwen --acp --model other --core-tools read_file," in qwen
    assert "copilot --acp --model scripted " in copilot
    assert "made-up-key" not in qwen + copilot
    assert " 1.0.102 " in cli("copilot", "--check").stdout
    assert "0.24.4" in cli("qwen", "--check").stdout
    assert "cut off" in cli("qwen", "-p", "Go", "--docker", "--print-command").stderr
