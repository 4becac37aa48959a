"""A file that we did not write is never destroyed, and ours never reach a commit."""

import json
import os
import re
import sys
import time
from pathlib import Path

import pytest
from support import fake, fake_codex, git, notes

from adk_exec import ExecRunner, InputError, InvalidOutputError, Invocation, RunDirError
from adk_exec.testing import FakeBackend

ADA = Invocation(input={"input": "Ada"})
HI = {"output": "Hi"}
MINE = {"input.json": "my input", "output.json": "my output"}


def write(files):
    for name, text in files.items():
        Path(name).write_text(text)


def commit(files):
    write(files)
    git("init", "-q")
    git("add", "-A")
    git("commit", "-q", "--allow-empty", "-m", "mine")


def saved(caplog):
    """The files that the warnings say were moved, by name."""
    paths = map(Path, re.findall(r"is now at (\S+);", caplog.text))
    return {path.name: path.read_text() for path in paths}


@pytest.fixture(params=["command", "backend"])
def runner(request):
    with FakeBackend(HI):
        is_command = request.param == "command"
        yield ExecRunner([fake(f"answer({HI})")]) if is_command else ExecRunner(backend="fake")


def test_untracked_files_are_moved_with_one_warning_each(runner, work, caplog):
    write(MINE)

    for name in ("Ada", "Bo"):
        assert runner.run(Invocation(input={"input": name})).output_file == work / "output.json"

    assert (saved(caplog), len(caplog.records)) == (MINE, 2)
    assert str(Path.home() / ".adk-exec/saved") in caplog.text


def test_a_file_of_ours_becomes_the_users_once_they_change_it(runner, work, caplog):
    runner.run(ADA)
    before = (work / "output.json").stat()
    edited = (work / "output.json").read_text().replace("Hi", "Ho")
    (work / "output.json").write_text(edited)
    os.utime(work / "output.json", ns=(before.st_atime_ns, before.st_mtime_ns))

    runner.run(ADA)

    assert saved(caplog) == {"output.json": edited}


def test_an_input_that_the_user_wrote_stays_theirs_after_it_is_used(runner, caplog):
    write({"input.json": '{"input": "Bo"}'})
    runner.run(Invocation())
    runner.run(ADA)
    assert saved(caplog) == {"input.json": '{"input": "Bo"}'}


def test_without_a_state_directory_they_are_still_kept(runner, work, caplog):
    os.environ["ADK_EXEC_HOME"] = "/dev/null/state"
    write(MINE)
    runner.run(ADA)
    assert saved(caplog) == MINE


@pytest.mark.parametrize("allow", ["read-only", "edit"])
def test_a_backend_leaves_tracked_files_where_they_are(allow, work, caplog):
    commit(MINE)
    os.environ["GIT_INDEX_FILE"] = "/nowhere"  # As in a hook of another repository.

    with FakeBackend(HI):
        result = ExecRunner(backend="fake", allow=allow).run(ADA)

    del os.environ["GIT_INDEX_FILE"]
    assert (result.output, json.loads(result.output_file.read_text())) == (HI, HI)
    assert (git("status", "--porcelain"), caplog.text) == ("", "")


def test_a_command_needs_the_names_so_tracked_files_are_moved(caplog):
    commit(MINE)
    ExecRunner(["sh", "-c", "cp input.json output.json"], output_schema=True).run(ADA)
    assert saved(caplog) == MINE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_tracked_input_is_used_and_the_answer_is_beside_it(work, encoding):
    (work / "input.json").write_text('{"input": "Bo"}\r\n', encoding=encoding)
    commit({})

    with FakeBackend(HI) as backend:
        ExecRunner(backend="fake").run(Invocation())

    assert '"Bo"' in backend.turns[0].prompt
    assert git("status", "--porcelain") == "?? output.json\n"


def test_an_output_json_that_the_agent_made_as_its_work_is_kept(caplog):
    fake_codex(f"begin(); Path('output.json').write_text('[1]'); finish({json.dumps(HI)!r})")
    assert ExecRunner(backend="codex").run(ADA).output == HI
    assert saved(caplog) == {"output.json": "[1]"}


def test_an_invalid_answer_is_not_mistaken_for_the_users(caplog):
    for _ in range(2):
        with pytest.raises(InvalidOutputError):
            ExecRunner([fake("answer(1)")], max_repairs=1).run(ADA)
    assert caplog.text == ""


def test_a_schema_with_one_of_the_names_stays_intact(work):
    schemas = {"input.json": '{"type": "object"}', "output.json": '{"required": ["output"]}'}
    write(schemas)
    options = {"input_schema": work / "input.json", "output_schema": work / "output.json"}

    with pytest.raises(RunDirError, match="holds one of this run's schemas"):
        ExecRunner([fake()], **options).run(ADA)
    with FakeBackend(HI):
        assert ExecRunner(backend="fake", **options).run(ADA).output == HI

    assert {name: Path(name).read_text() for name in schemas} == schemas


def test_private_folders_stay_out_of_commits_and_old_ones_go(work):
    commit({"a.txt": "a"})
    (Path.home() / ".adk-exec").mkdir()
    (Path.home() / ".adk-exec/config.toml").write_text("[general]\nprivate_io = true\n")
    old, with_more, recent = (ExecRunner([fake()]).run(ADA).output_file.parent for _ in range(3))
    (with_more / "notes.txt").write_text("the agent's")
    for folder in (old, with_more):
        os.utime(folder, (time.time() - 2 * 24 * 3600,) * 2)

    ExecRunner([fake()]).run(ADA)

    assert (old.exists(), (recent / "output.json").exists()) == (False, True)
    assert (with_more / "notes.txt").exists()
    assert git("status", "--porcelain") == ""


def test_a_backend_with_instructions_needs_no_input(work):
    with FakeBackend(["a"]) as backend:
        runner = ExecRunner(backend="fake", output_schema=list[str])
        for _ in range(2):
            assert runner.run(Invocation(system_prompt="List the TODOs")).output == ["a"]
        with pytest.raises(InputError, match="there is no input"):
            runner.run(Invocation())

    assert "# Input" not in backend.turns[1].prompt
    assert [path.name for path in work.iterdir()] == ["output.json"]


def test_an_input_left_by_an_earlier_run_is_not_used_silently(runner, caplog):
    runner.run(ADA)
    runner.run(Invocation(system_prompt="Again"))
    assert "which an earlier run left" in caplog.text


def test_a_launched_agent_whose_script_knows_only_the_two_names(work, caplog):
    script = fake("Path('output.json').write_text(open('input.json').read().replace('in', 'out'))")
    (work / "main.py").write_text(
        "from adk_exec import ExecAgent; from adk_exec.launcher import launch\n"
        f"launch(ExecAgent('Echo', 'Echoes', [{script!r}]))\n"
    )

    for name in ("Ada", "Bo"):
        result = ExecRunner([sys.executable, "main.py"]).run(Invocation(input={"input": name}))
        assert result.output == {"output": name}

    assert (len(notes("calls")), caplog.text) == (2, "")


def test_nested_commands_take_turns_and_answer_only_their_own_callers(work):
    (work / "main.py").write_text(
        "import asyncio; from adk_exec import ExecRunner, Invocation\n"
        "cmd = ['cp', 'input.json', 'output.json']\n"
        "copy = ExecRunner(cmd, input_schema=int, output_schema=int)\n"
        "async def main():\n"
        "    done = await asyncio.gather(*(copy.arun(Invocation(input=n)) for n in range(4)))\n"
        "    print([(r.output, r.output_file.read_text()) for r in done])\n"
        "asyncio.run(main())\n"
    )

    with pytest.raises(InvalidOutputError, match="did not write") as caught:
        ExecRunner([sys.executable, "main.py"], output_schema=int).run(ADA)

    assert caught.value.result.stdout.strip() == str([(n, str(n)) for n in range(4)])
    assert "Ada" in (work / "input.json").read_text()
