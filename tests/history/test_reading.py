"""Listing, showing and totalling runs."""

import asyncio
import json
import os
import re
from datetime import datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support import cli, fake, fake_codex, git

from adk_exec import ConfigError, CrashError, ExecRunner, Invocation, history
from adk_exec.events import Text, ToolCall, ToolResult
from adk_exec.testing import FakeBackend

HOSTILE = "<script>alert(1)</script><img src=x></pre></td>\x1b[2J\x9b\u202e\rover\nIt succeeded."


@pytest.fixture
def ids():
    """Four runs, by what sets each apart."""
    fake_codex()
    Path("sub").mkdir()
    Path("subway").mkdir()
    found = {"priced": ExecRunner(backend="codex", model="gpt-5.4").run("One").run_id}
    with FakeBackend("Hi", CrashError("broke")), history.asked_by(job="nightly"):
        found["unpriced"] = (
            ExecRunner(backend="fake", model="mine", run_dir="sub").run("Two").run_id
        )
        with pytest.raises(CrashError) as raised:
            ExecRunner(backend="fake", run_dir="subway").run("Three")
    found["failed"] = raised.value.run_id
    found["command"] = ExecRunner([fake()]).run(Invocation(input={"input": "Ada"})).run_id
    return found


def test_filters(ids):
    def found(**filters):
        names = {id: name for name, id in ids.items()}
        return [names[run.id] for run in history.list_runs(**filters)]

    everything = ["command", "failed", "unpriced", "priced"]
    third = history.find_run(ids["command"]).started - timedelta(milliseconds=3)
    assert found() == found(directory=".") == found(since="1h", until="today") == everything
    assert found(since=timedelta(days=1)) == found(since="7d") == everything
    assert (found(limit=2), found(limit=10**30)) == (everything[:2], everything)
    assert found(agent="Codex") == ["priced"]
    assert found(agent="exec") == ["command"]
    assert found(status="failed") == found(job="nightly", status="failed") == ["failed"]
    assert found(job="nightly") == ["failed", "unpriced"]
    assert found(directory="sub") == ["unpriced"]
    assert "priced" not in found(since=third.isoformat())
    assert found(until=third)[-1] == "priced"
    assert found(until="2001-01-01") == found(job="night") == found(agent="code") == []
    assert len(asyncio.run(history.alist_runs())) == 4


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"since": "last week"}, "since must be a day, a time or how long ago"),
        ({"until": "12"}, "until must be"),
        ({"since": "9" * 30 + "d"}, "since must be"),
        ({"status": "faild"}, "did you mean 'failed'"),
        ({"jobs": "x"}, "did you mean 'job'"),
        ({"job": 7}, "job must be a string"),
        ({"directory": "~nobody-at-all"}, "cannot use the directory"),
        ({"limit": 0}, "limit must be"),
    ],
)
def test_a_bad_filter_is_named(filters, message):
    with pytest.raises(ConfigError, match=message):
        history.list_runs(**filters)


def test_a_run_is_found_by_a_part_of_its_id_that_fits_no_other(ids):
    id = ids["priced"]
    assert history.find_run(id[-7:]).id == history.find_run(id[:-1].upper()).id == id
    assert history.find_run().id == ids["command"]
    for part, message in [("20", "fits several"), ("../x", "not a run's id"), ("", "not a run's")]:
        with pytest.raises(ConfigError, match=message):
            history.find_run(part)
    history.find_run().path.unlink()
    assert history.find_run().id == ids["failed"]


def test_costs_keep_unpriced_runs_apart(ids):
    def totals(by):
        return [tuple(vars(total).values()) for total in history.total_costs(by)]

    assert totals(None) == [(None, 4, 1220, 0.0031, 3, 120)]
    assert totals("day")[0][0] == f"{datetime.now().astimezone():%F}"
    assert totals("job") == [(None, 2, 1100, 0.0031, 1, 0), ("nightly", 2, 120, None, 2, 120)]
    assert totals("agent") == [
        ("codex", 1, 1100, 0.0031, 0, 0),
        ("exec", 1, 0, None, 1, 0),
        ("fake", 2, 120, None, 2, 120),
    ]
    assert totals("model") == [
        ("gpt-5.4", 1, 1100, 0.0031, 0, 0),
        (None, 2, 0, None, 2, 0),
        ("mine", 1, 120, None, 1, 120),
    ]


def test_a_fallback_s_cost_is_its_own_and_a_missing_cli_costs_nothing():
    fake_codex()
    (Path(os.environ["HOME"]) / ".adk-exec").mkdir()
    Path(os.environ["HOME"], ".adk-exec/config.toml").write_text('[agents.codex]\nmodel="gpt-5.4"')

    ExecRunner(backend="claude", fallback=["codex"]).run("Go")

    assert history.total_costs("agent") == [history.CostTotal("codex", 1, 1100, 0.0031)]
    assert [run.cost for run in history.list_runs(agent="claude")] == [0.0031]


def test_the_commands(ids):
    listed = cli("history", "list", "-n", "3")
    rows = [re.split(r" {2,}", line) for line in listed.stdout.splitlines()]
    assert [row[2:4] + row[5:] for row in rows[2:]] == [
        ["failed (crash)", "fake", "-", "nightly", "Three"],
        ["ok", "fake", "-", "nightly", "Two"],
    ]
    assert "the newest 3; --limit 0 lists all" in listed.stderr
    shown = json.loads(cli("history", "show", ids["priced"], "--json").stdout)
    assert shown == json.loads(json.dumps(history.find_run(ids["priced"]).to_json()))
    text = cli("history", "show", ids["failed"]).stdout
    assert text == history.to_text(history.find_run(ids["failed"])) + "\n"
    assert re.search(r"It failed.\n  Error +crash: fake failed: broke", text)
    total = cli("history", "cost", "--by", "agent").stdout.splitlines()[-1]
    assert total.split() == ["total", "4", "1,220", "$0.0031", "3", "120"]
    costs = json.loads(cli("history", "cost", "--json", "--job", "nightly").stdout)
    assert (costs[0]["cost"], costs[0]["unpriced_runs"]) == (None, 2)


def test_an_empty_history_is_no_error_and_is_not_created():
    assert history.list_runs() == history.total_costs() == []
    done = cli("history", "show")
    assert (done.returncode, "has no runs" in done.stderr) == (2, True)
    assert not Path(os.environ["HOME"], ".adk-exec").exists()


@pytest.mark.skipif(os.getuid() == 0, reason="root can read any folder")
def test_a_history_that_cannot_be_read_does_not_pass_for_an_empty_one():
    (folder := Path(os.environ["HOME"], ".adk-exec/history")).mkdir(0, parents=True)

    with pytest.raises(ConfigError, match="cannot be read: Permission denied"):
        history.total_costs()

    folder.rmdir()


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


def run_that_writes(files, *script, **options):
    git("init", "-q")
    git("commit", "-qm", "Start", "--allow-empty")

    def write(turn):
        for name, text in files.items():
            Path(name).write_text(text)
        return HOSTILE

    with FakeBackend(*script, write):
        [done] = ExecRunner(backend="fake", track_changes=True, **options).map([HOSTILE])
    return history.find_run(done.run_id)


def test_an_agent_s_text_stays_text_on_the_page_and_on_the_terminal():
    script = [Text(HOSTILE), ToolCall("1", HOSTILE, {HOSTILE: HOSTILE}), ToolResult("1", HOSTILE)]
    files = {"<b>\x1b\nname": HOSTILE}
    run = run_that_writes(
        files, *script, verify=[f"sh -c 'cat ./*; false' '{HOSTILE}'"], max_fixes=0
    )

    assert cli("history", "show", "--html", "--out", "run.html").stdout == "Wrote run.html\n"

    page, text = Page(Path("run.html").read_text()), history.to_text(run)
    assert page.tags.isdisjoint({"script", "img", "b", "link", "src", "href"})
    assert (
        "+<script>alert(1)</script><img src=x></pre></td>\\x1b[2J\\x9b\\u202e\\rover" in page.text
    )
    for shown in (page.text, text, cli("history", "list").stdout):
        assert shown.replace("\n", "").isprintable()
    assert [line for line in text.splitlines() if line.startswith("It ")] == ["It failed."]


def test_the_page_says_when_its_diff_is_not_the_whole_truth():
    files = {"a.txt": "key = a-long-secret\n", "b.txt": "line\n" * 250_000}
    run = run_that_writes(files, env={"KEY": "a-long-secret"})

    text = Page(history.to_html(run)).text

    assert "This is only the start of the diff" in text
    assert ("+key = ***" in text, "contain a secret" in text) == (True, True)
    assert "No checks were run" in text
