"""What an approval lets codex do. Left to itself, it takes one as leave to drop its sandbox."""

import subprocess
import time

import pytest

from adk_exec import ConfigError

ALLOWS = 'prefix_rule(pattern=["touch"], decision="allow")'


def escalated(command, **more):
    arguments = {"cmd": command, "sandbox_permissions": "require_escalated"}
    return {"tool": "exec_command", "args": arguments | more}


def patch(body):
    return {"tool": "apply_patch", "args": f"*** Begin Patch\n{body}\n*** End Patch"}


def adding(path):
    return patch(f"*** Add File: {path}\n+A")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.thorough
@pytest.mark.parametrize("name", [None, "gpt-5.5"], ids=["code mode", "plain tools"])
def test_a_command_leaves_the_sandbox_only_if_on_permission_was_told(runner, model, outside, name):
    asked = []

    def decide(request):
        asked.append((request.input["command"][-1], request.input.get("outside_sandbox")))
        return not request.input["command"].endswith("c")

    model.reply(
        {"shell": f"mkdir {outside}/a"},
        escalated(f"touch {outside}/b", justification="It is needed."),
        escalated(f"touch {outside}/c"),
        {"shell": f"touch {outside}/d"},
        {"text": "Done"},
    )

    result = runner.run("Go.", model=name, on_permission=decide, allowed_commands=["touch"])

    assert asked == [("a", None), ("b", True), ("c", True)]
    assert (names(outside), len(result.denials)) == (["b"], 3)
    again = ["codex", "exec", "--skip-git-repo-check", "resume", result.session_id, "Go on."]
    subprocess.run(again, input=b"", capture_output=True, check=True)


@pytest.mark.thorough
def test_allowed_commands_leave_reads_and_patches_as_under_edit(
    runner, model, work, outside, configure
):
    for folder in (own := work.with_name("own"), added := work.with_name("added"), work / ".git"):
        folder.mkdir()
    (work / "old").write_text("heron\n")
    configure(f'sandbox_workspace_write.writable_roots = ["{own}"]')
    accepted = [
        {"shell": "sed -n '1,5p' old | head -1 && find . -name 'o*'"},
        {"shell": f"ls && touch {own}/a {added}/a"},
        adding(own / "b"),
        adding(added / "b"),
    ]
    declined = [
        {"shell": "sed -n 1p -i old"},
        {"shell": "find . -name old -delete"},
        {"shell": "find *"},
        {"shell": "cat old > new"},
        escalated(f"touch {outside}/a"),
        adding(outside / "b"),
        adding(".git/b"),
        patch(f"*** Update File: old\n*** Move to: {outside}/c\n@@\n-heron\n+otter"),
    ]
    model.reply(*accepted, *declined, {"text": "Done"})

    result = runner.run("Go.", allowed_commands=["touch"], add_dirs=[added])

    assert "heron" in model.requests[1]["tool_results"][0]
    assert [names(own), names(added), names(work)] == [["a", "b"], ["a", "b"], [".git", "old"]]
    assert (names(outside), names(work / ".git"), len(result.denials)) == ([], [], len(declined))


@pytest.mark.thorough
def test_a_slow_answer_keeps_the_output_and_a_sub_agent_is_asked_about(
    runner, model, work, outside, configure
):
    configure(
        'approvals_reviewer = "auto_review"\nfeatures.code_mode.default_exec_yield_time_ms = 50'
    )
    spawn = {"task_name": "a", "message": "Help.", "fork_turns": "none"}
    main = [
        {"shell": "echo $((21 * 202))"},
        {"tool": "collaboration__spawn_agent", "args": spawn},
        {"tool": "collaboration__wait_agent"},
        {"text": "Done"},
    ]
    helper = [adding("a"), {"shell": f"touch {outside}/b"}, {"shell": "touch no"}, {"text": "OK"}]
    model.script = lambda request: (helper if "x-openai-subagent" in request["headers"] else main)[
        len(request["tool_results"])
    ]
    asked = []

    def decide(request):
        time.sleep(0 if asked else 1.5)
        asked.append((request.kind, request.paths, "outside_sandbox" in request.input))
        return request.input.get("command") != "touch no"

    result = runner.run("Go.", on_permission=decide)

    assert "4242" in model.requests[1]["tool_results"][0]
    command = ("execute", (), False)
    assert asked == [command, ("edit", (str(work / "a"),), False), command, command]
    assert (names(work), names(outside)) == (["a"], [])
    assert [denial.detail for denial in result.denials] == ["touch no"]


@pytest.mark.parametrize("owner", ["user", "repository"])
def test_on_permission_is_refused_beside_a_rule_that_would_pass_it_by(
    runner, model, work, codex_home, owner
):
    rules = (codex_home if owner == "user" else work / ".codex") / "rules"
    rules.mkdir(parents=True)
    (rules / "default.rules").write_text(ALLOWS)

    with pytest.raises(ConfigError, match=r"on_permission here: .*default\.rules"):
        runner.run("Go.", on_permission=bool)
    assert model.requests == []
