"""An option is honoured or refused, whichever way a run is asked for."""

import pytest
from support import fake_codex, notes

from adk_exec import ConfigError, ExecRunner, tmux
from adk_exec.testing import FakeBackend


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"worktree": True}, "worktree"),
        ({"docker": True}, "container"),
        ({"modal": True}, "Modal"),
        ({"use_tty": True}, "literal command"),
    ],
)
def test_a_turn_refuses_what_its_session_cannot_do(options, cause):
    fake_codex()
    with ExecRunner(backend="codex").session() as session, pytest.raises(ConfigError, match=cause):
        session.run("Go", **options)
    assert not notes("calls")


def test_a_turn_cannot_leave_its_conversation(model):
    model.reply({"text": "One"})
    with ExecRunner(backend="pi").session() as session:
        session.run("Go")
        with pytest.raises(ConfigError, match="another conversation"):
            session.run("Go", resume="another")


@pytest.mark.parametrize("backend", ["gemini", "opencode", "pi", "cursor", "antigravity"])
@pytest.mark.parametrize("options", [{"distrust_repository": True}, {"profile": "p"}])
def test_every_path_refuses_an_option_that_the_backend_lacks(backend, options):
    runner = ExecRunner(backend=backend)
    for path in (
        lambda: runner.run("Go", **options),
        lambda: runner.check("Go", **options),
        lambda: runner.preview("Go", **options),
        lambda: runner.session(**options),
        lambda: tmux.Launch(backend=backend, **options),
    ):
        with pytest.raises(ConfigError, match=f"{backend} has no {next(iter(options))} setting"):
            path()


def test_a_conversation_stays_with_the_backend_that_began_it():
    with FakeBackend("Hi"), ExecRunner(backend="codex").session() as session:
        assert [session.run("Go", backend="fake").backend for _ in range(2)] == ["fake"] * 2
        with pytest.raises(ConfigError, match="cannot change backend"):
            session.run("Go")
