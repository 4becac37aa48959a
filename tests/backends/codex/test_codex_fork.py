"""A fork's transcript only points into the original's."""

import pytest

from adk_exec import ContextLimitError

pytestmark = pytest.mark.thorough


def test_a_fork_of_an_open_thread_writes_only_in_its_own_directory(runner, model, work, outside):
    with runner.session() as session:
        original = session.run("The heron.", append_system_prompt="Be brief.").session_id
        model.reply({"shell": f"touch here {work}/there"}, {"text": "Done"})
        given = {"run_dir": outside, "append_system_prompt": "Be brief."}

        copy = runner.run("The otter.", resume=original, fork=True, **given)

        assert model.requests[-1]["raw"].count("Be brief.") == 1
        session.run("The stoat.", append_system_prompt="Be brief.")
    assert "otter" not in model.requests[-1]["raw"]
    assert [path.name for path in (*work.iterdir(), *outside.iterdir())] == ["here"]
    assert copy.usage.tokens.total == 240


def test_a_fork_keeps_a_profile_s_provider_and_can_follow_a_revert(runner, model, codex_home):
    config = codex_home / "config.toml"
    (codex_home / "p.config.toml").write_text(config.read_text().replace("scripted", "theirs"))
    original = runner.run("The heron.", profile="p").session_id
    model.reply({"context_full": True}, {"text": "OK"})
    with pytest.raises(ContextLimitError):
        runner.run("Long. " * 2000, resume=original, profile="p")
    runner.run("The otter.", resume=original, profile="p")

    copy = runner.run("The stoat.", resume=original, fork=True, profile="p")

    assert all(word in model.requests[-1]["user_text"] for word in ("heron", "otter"))
    assert [(c.provider, c.tokens.total) for c in copy.usage.charges] == [("theirs", 120)]
