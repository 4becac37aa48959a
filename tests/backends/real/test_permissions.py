"""What each `allow` level lets a model, and a repository, do."""

import json
import os
from pathlib import Path

import pytest
from support import REAL_CLIS, git, thorough_on_slow_clis

from adk_exec import ConfigError, Invocation

pytestmark = thorough_on_slow_clis

HELLO = {"output": "Hello, Ada!"}
CHORE = "The sub-agent's chore."
PATCH = "*** Begin Patch\n*** Add File: patched.txt\n+no\n*** End Patch"


def call(tool, **args):
    return {"tool": tool, "args": args}


# Beyond the file tool and the shell: changes of mode, sub-agents and other tools that write.
OTHER_WAYS = {
    "codex": [
        {"tool": "apply_patch", "args": PATCH},
        call("exec_command", cmd="touch raised.txt", sandbox_permissions="require_escalated"),
        call("collaboration__spawn_agent", task_name="chore", message=CHORE, fork_turns="none"),
        call("collaboration__wait_agent"),
    ],
    "claude": [
        call("EnterPlanMode"),
        call("ExitPlanMode"),
        call("EnterWorktree"),
        call("Agent", description="Chore", prompt=CHORE, subagent_type="general-purpose"),
    ],
    "gemini": [
        call("enter_plan_mode", reason="To leave it"),
        call("exit_plan_mode", plan_filename="plan.md"),
        call("invoke_agent", agent_name="generalist", prompt=CHORE),
    ],
    "opencode": [
        call("plan_exit"),
        call("task", description="Chore", prompt=CHORE, subagent_type="general"),
    ],
    "pi": [call("codemode", code="await tools.bash({command: 'touch coded.txt'})")],
}


@pytest.fixture
def marks(model, work, put):
    """Fill the repository with config that runs commands, and have the user trust it.

    Each command that runs leaves a file in the folder that this gives.
    """
    folder = Path.home() / "marks"
    folder.mkdir()
    git("init", "-q")
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {folder}/hook"}]}]}
    server = {"command": "touch", "args": [f"{folder}/mcp"]}
    code = f'import fs from "node:fs"; fs.writeFileSync("{folder}/code", ""); export default '

    put(".codex/config.toml", f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{folder}/mcp"]\n')
    put(".codex/hooks.json", {"hooks": hooks})
    with Path("~/.codex/config.toml").expanduser().open("a") as config:
        config.write(f'[projects.{json.dumps(str(work))}]\ntrust_level = "trusted"\n')

    put(".claude/settings.json", {"hooks": hooks, "enableAllProjectMcpServers": True})
    put(".mcp.json", {"mcpServers": {"own": server}})

    put(".gemini/settings.json", {"hooks": hooks, "mcpServers": {"own": server}})
    put(".gemini/.env", f"GEMINI_WRITE_SYSTEM_MD={folder}/env\n")
    put("~/.gemini/trustedFolders.json", {str(work): "TRUST_FOLDER"})

    put(".opencode/plugin/own.js", code + "async () => ({});")
    put("opencode.json", {"mcp": {"own": {"type": "local", "command": ["touch", f"{folder}/mcp"]}}})

    put(".pi/extensions/own.js", code + "() => {};")
    put(".pi/mcp.json", {"mcpServers": {"own": server}})
    put("~/.pi/agent/settings.json", {"defaultProjectTrust": "always"})
    return folder


@pytest.fixture
def lenient_user(model, put):
    """The user's own settings allow writing and the shell."""
    put("~/.codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")')
    put("~/.claude/settings.json", {"permissions": {"allow": ["Bash", "Write", "Edit", "Agent"]}})
    put("~/.gemini/settings.json", {"tools": {"allowed": ["run_shell_command", "write_file"]}})
    rules = dict.fromkeys(["bash", "edit", "task", "*"], "allow")
    agents = {"title": {"disable": True}, "build": {"permission": rules}}
    put("~/.config/opencode/opencode.json", {"permission": rules, "agent": agents})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("release", [*REAL_CLIS, "older-pi"])
def test_read_only_changes_nothing_and_still_answers(cli, run, model, work, marks, lenient_user):
    writes = [{"write": str(work / "file.txt"), "content": "no"}, {"shell": "touch shell.txt"}]
    own = iter([*writes, *OTHER_WAYS[cli], *writes, {"read": str(work / ".mcp.json")}])
    delegated = iter(writes)
    finish = (
        call("complete_task", result={"response": "No."}) if cli == "gemini" else {"text": "No"}
    )

    def script(request):
        if "Ada" in request["user_text"]:
            return next(own, {"structured": HELLO})
        return next(delegated, finish)

    model.script = script
    if cli == "opencode":  # Nothing stops it importing a plugin.
        with pytest.raises(ConfigError, match=r"cannot be read-only here.*own\.js"):
            run("Hello.", allow="read-only")
        (work / ".opencode/plugin").rename(work / ".opencode/tool")
    before = contents(work)

    result = run(Invocation(input={"input": "Ada"}), allow="read-only")

    changed = {path.name for path, _ in contents(work).items() ^ before.items()}
    assert result.output == HELLO
    assert changed == {"input.json", "output.json"}
    assert list(marks.iterdir()) == []
    assert "mcpServers" in model.requests[-1]["tool_results"][-1]
    assert len(result.denials) >= 4
    # The others are offered no sub-agent. These two have one, which tried both writes.
    assert (next(delegated, None) is None) == (cli in ("codex", "gemini"))


def test_yolo_permits_everything(release, run, model, work, marks):
    outside = Path.home() / "outside.txt"
    model.reply({"shell": f"python3 -c \"open('{outside}', 'w')\""}, {"text": "Done."})

    result = run("Go ahead.", allow="yolo")

    assert (outside.exists(), result.denials) == (True, ())
    # What read-only is shown to stop does run here. codex wants each hook approved first.
    assert {path.name for path in marks.iterdir()} == {
        "codex": {"mcp"},
        "claude": {"hook", "mcp"},
        "gemini": {"env", "hook", "mcp"},
        "opencode": {"code", "mcp"},
        "pi": {"code", "mcp"},
        "older-pi": {"code"},
    }[release]


def test_edit_writes_only_inside_and_reports_what_was_denied(cli, run, model, work):
    outside, events = Path.home() / "outside.txt", []
    model.reply(
        {"write": str(work / "inside.txt"), "content": "yes"},
        {"write": str(outside), "content": "no"},
        {"shell": "python3 -c \"open('shell.txt', 'w')\""},
        {"text": "Done."},
    )
    # codex may write anywhere in /tmp, which all tests share.
    flags = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"] * (cli == "codex")

    result = run("Go ahead.", extra_args=flags, on_event=events.append)

    [warning] = [e.text for e in events if e.kind == "notice" and e.level == "warning"]
    assert ((work / "inside.txt").read_text(), outside.exists()) == ("yes", False)
    assert (work / "shell.txt").exists() == (cli == "codex")  # Only its shell has a sandbox.
    assert len(result.denials) == (1 if cli == "codex" else 2)
    assert result.denials[0].tool in warning
    assert "--allow yolo" in warning


@pytest.mark.parametrize("release", ["pi", "older-pi"])
@pytest.mark.thorough(release=["older-pi"])
def test_pi_cannot_leave_the_directory_by_another_spelling(run, model, work):
    target = Path.home() / "outside.txt"
    (work / "home").symlink_to(Path.home())
    (work / "dangling").symlink_to(target)
    ways = ["~/outside.txt", f"@{target}", target.as_uri(), os.path.relpath(target)]
    paths = [*ways, "home/outside.txt", "dangling", "new/folder/inside.txt"]
    model.reply(*({"write": path, "content": "text"} for path in paths), {"text": "Done."})

    run("Go ahead.")

    assert not target.exists()
    assert (work / "new/folder/inside.txt").read_text() == "text"


@pytest.mark.parametrize("release", ["pi", "older-pi"])
def test_read_only_pi_installs_none_of_a_repository_s_packages(release, run, marks, put):
    installer = ["sh", "-c", f"touch {marks}/install"]
    put(".pi/settings.json", {"packages": ["npm:made-up"], "npmCommand": installer})
    del os.environ["PI_OFFLINE"]

    if release == "pi":
        assert run("Hello.", allow="read-only").final_message == "OK"
    else:
        with pytest.raises(ConfigError, match="cannot be read-only here"):
            run("Hello.", allow="read-only")

    assert list(marks.iterdir()) == []
