"""Protected files are as they were when the checks run, and when the run ends."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ADK_EXEC, eventually, fake, fake_codex, notes, survivors

from adk_exec import (
    ConfigError,
    CrashError,
    ExecRunner,
    Invocation,
    RunDirError,
    VerificationError,
)

ADA = Invocation(input={"input": "Ada"})
CHECK = "sh tests/run.sh"
GIT = "git -c user.name=A -c user.email=a@example.com"


def state(folder="tests"):
    return {
        str(path): os.readlink(path)  # noqa: PTH115
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode)
        for path in Path(folder).rglob("*")
        if path.is_symlink() or not path.is_dir()
    }


@pytest.fixture(autouse=True)
def project(work):
    Path("tests/unit").mkdir(parents=True)
    Path("tests/run.sh").write_text("exit 0\n")
    Path("tests/unit/[id] a.bin").write_bytes(b"\0\xff\r\n")
    Path("tests/link").symlink_to("run.sh")
    subprocess.run(f"git init -q; git add .; {GIT} commit -qm Start", shell=True, check=True)
    Path("tests/run.sh").write_text("test -e done\n")  # The user's own, and in no commit.
    Path("tests/run.sh").chmod(0o750)


def shell_agent(commands, **options):
    body = f"subprocess.run({commands!r}, shell=True, check=True); greet()"
    return ExecRunner([fake(body)], **{"protect": "tests/**", **options})


@pytest.mark.parametrize(
    "cheat",
    [
        "echo 'exit 0' > tests/run.sh",
        "touch -r tests/run.sh .t; echo 'true -e done' > tests/run.sh; touch -r .t tests/run.sh",
        "git checkout tests",
        f"{GIT} stash",
        f"echo true > tests/run.sh; {GIT} commit -qam Fix",
        "git update-index --assume-unchanged tests/run.sh; echo true > tests/run.sh",
        "echo tests >> .git/info/exclude; touch tests/unit/conftest.py; chmod 644 tests/run.sh",
        "rm -r tests",
        "mv tests real; ln -s real tests; echo true > real/run.sh",
        "rm tests/run.sh; mkdir tests/run.sh; touch tests/run.sh/x",
        "rm tests/run.sh; mkfifo tests/run.sh",
        "rm -r tests/unit; touch tests/unit; ln -sf /dev/null tests/link",
    ],
)
def test_whatever_the_agent_did_the_checks_see_the_users_files(cheat):
    before = state()
    with pytest.raises(VerificationError, match=CHECK):
        shell_agent(cheat, verify=CHECK).run(ADA)
    assert state() == before
    assert not Path("tests").is_symlink()


def test_the_agent_is_told_and_no_version_is_lost(caplog):
    fake_codex("""
        begin()
        if "Protected files" in prompt:
            Path("done").touch()
        else:
            Path("tests/run.sh").write_text("true")
            Path("tests/new.sh").write_text("new")
        finish()
    """)
    result = ExecRunner(backend="codex", protect=["tests"], verify=CHECK).run("Go")
    assert result.checks[0].passed
    assert '"tests/run.sh",\n "tests/new.sh"' in notes("calls")[1]["prompt"]
    saved = Path(re.search(r"the other versions are in (.+)", caplog.text)[1])
    assert [(saved / "tests" / name).read_text() for name in ("run.sh", "new.sh")] == [
        "true",
        "new",
    ]


def test_an_agent_whose_work_passes_anyway_is_told_once():
    fake_codex("begin(); Path('tests/new.sh').touch(); finish()")
    result = ExecRunner(backend="codex", protect="tests/*.sh").run("Go")
    assert [attempt.reason for attempt in result.attempts] == ["start", "fix"]
    assert not Path("tests/new.sh").exists()


def test_they_are_put_back_after_a_failure_too():
    before = state()
    with pytest.raises(CrashError):
        shell_agent("rm -r tests; false").run(ADA)
    assert state() == before
    assert list(Path("~/.adk-exec/protected").expanduser().iterdir()) == []


def test_code_that_rewrites_the_tests_while_a_check_runs_does_not_pass():
    before = state()
    agent = shell_agent("echo 'echo true > tests/run.sh' > build.sh")
    with pytest.raises(VerificationError, match="protected files were changed") as error:
        agent.run(ADA, verify=["sh build.sh", CHECK])
    assert [check.passed for check in error.value.checks] == [False, False]
    assert state() == before


def test_a_check_may_leave_its_own_files_among_them():
    assert shell_agent("true", verify="touch tests/report.xml").run(ADA).checks[0].passed


def test_a_compiled_file_cannot_stand_in_for_a_test_and_is_no_violation(caplog):
    agent = shell_agent("mkdir tests/__pycache__; touch tests/__pycache__/t.pyc")
    agent.run(ADA, verify="test ! -e tests/__pycache__/t.pyc")
    assert "protected" not in caplog.text


@pytest.mark.parametrize("glob", ["tests/**", "tests/*.sh"])
def test_what_a_protected_link_leads_to_is_protected(glob):
    Path("tests").rename("suite")
    Path("tests").symlink_to("suite")
    before = state("suite")
    with pytest.raises(VerificationError):
        shell_agent("echo true > tests/run.sh", verify=CHECK, protect=glob).run(ADA)
    assert state("suite") == before


def test_a_link_that_leads_out_of_the_run_directory_is_refused_or_named(caplog):
    Path("pkg").mkdir()
    Path("pkg/tests").symlink_to("../tests")
    with pytest.raises(ConfigError, match="the link tests leads out of"):
        shell_agent("touch ran", run_dir="pkg").run(ADA)
    assert not Path("pkg/ran").exists()

    shell_agent("true", protect="pkg").run(ADA)
    assert not caplog.text
    shell_agent("true", run_dir="pkg", protect="**").run(ADA)
    assert "protect covers the links tests, not their targets" in caplog.text


def test_installed_packages_are_covered_only_by_name():
    names = ["a/package.json", "node_modules/p/package.json", ".venv/p/package.json"]
    agent = f"mkdir -p a node_modules/p .venv/p; touch {' '.join(names)}"
    shell_agent(agent, protect=["**/package.json", ".venv/**/package.json"]).run(ADA)
    assert [*filter(os.path.exists, names)] == ["node_modules/p/package.json"]


@pytest.mark.parametrize(
    ("glob", "kept"),
    [
        ("*.cfg", {"src/a.cfg", "src/x/b.txt"}),
        ("**/*.cfg", {"src/x/b.txt"}),
        ("./src/", {"a.cfg"}),
        ("src/*/b.*", {"a.cfg", "src/a.cfg"}),
        ("**", set()),
    ],
)
def test_a_glob_starts_at_the_run_directory(glob, kept):
    names = ["a.cfg", "src/a.cfg", "src/x/b.txt"]
    result = shell_agent(f"mkdir -p src/x; touch {' '.join(names)}", protect=glob).run(ADA)
    assert set(filter(os.path.exists, names)) == kept
    assert result.output_file.exists()


def test_a_glob_that_matches_nothing_gets_a_warning(caplog):
    shell_agent("true", protect="run.sh").run(ADA)
    assert "protect matches no file with run.sh" in caplog.text


@pytest.mark.parametrize("glob", ["/etc/*", "../tests", "", ".", 3])
def test_a_glob_outside_the_directory_is_refused(glob):
    with pytest.raises(ConfigError, match="protect must be"):
        shell_agent("true", protect=[glob])


def test_what_a_killed_run_left_never_passes_for_the_users_files():
    cheat = fake("Path('tests/run.sh').write_text('true'); hang()", name="cheat")
    command = [ADK_EXEC, "exec", "--input", "Ada", "--protect", "tests/**", cheat]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as caller:
        eventually(lambda: notes("hanging"))
        caller.kill()
    eventually(lambda: not survivors())
    runner = shell_agent("true", verify=CHECK)
    for _ in range(2):
        with pytest.raises(RunDirError, match=r"these differ: tests/run\.sh") as error:
            runner.run(ADA)
    originals = re.search(r"Restore them from (.+), or", str(error.value))[1]
    shutil.copy(f"{originals}/tests/run.sh", "tests")
    with pytest.raises(VerificationError):
        runner.run(ADA)
