"""Backends of other people's, written with the released names or with today's."""

import asyncio
import dataclasses
import runpy
from pathlib import Path

import pytest
from support import fake, notes

from adk_exec import CrashError, ExecRunner, RunTimeoutError, backends
from adk_exec.backends import (
    Backend,
    Capabilities,
    Command,
    Failure,
    Installation,
    Outcome,
    Parser,
    Report,
)
from adk_exec.backends.registry import BUILT_IN, registered
from adk_exec.events import Text

RELEASED_EXAMPLE = Path(__file__).parents[1] / "stored/1/parrot_backend.py"
ECHO = """
for line in sys.stdin:
    asked = json.loads(line)
    say({"say": asked["text"].upper()}, {"id": asked["id"], "result": "done"})
"""


def test_the_released_example_still_works():
    fake("say({'session': 's'}, {'say': 'Hi'}, {'done': {'tokens': 5}})", "parrot")
    with registered(runpy.run_path(str(RELEASED_EXAMPLE))["Parrot"]):
        result = ExecRunner(backend="parrot").run("Go")
    assert (result.final_message, result.session_id, result.usage.tokens.total) == ("Hi", "s", 5)


def test_a_warm_backend_with_the_released_hooks_is_kept_warm():
    called = []

    class Logging:  # A mixin's hooks count too.
        def read(self, line):
            called.append("read")
            return super().read(line)

    class Echo(Logging, Backend):
        name, installation = "echo", Installation(fake(ECHO, reads=False), how="")

        @classmethod
        def warm_variant(cls, options):
            return cls

        def command(self):
            return Command(self.arguments().ending_with())

        async def converse(self, channel):
            await channel.emit(self.started("s"))
            channel.send_record({"id": 0, "text": self.prompt()})
            while not self.report.ended and (line := await self.next_line(channel)):
                await self.take(line, channel)

        def translate(self, record):
            self.report.message = record.get("say", self.report.message)
            self.report.ended = "result" in record
            return ()

        def conclude(self, exit_code, stderr):
            called.append("conclude")
            super().conclude(exit_code, stderr)

    with registered(Echo), ExecRunner(backend="echo").session() as session:
        assert [session.run(text).final_message for text in ("a", "b")] == ["A", "B"]

    assert (len(notes("calls")), called) == (1, ["read", "read", "conclude"] * 2)


class EchoParser(Parser):
    def translate(self, record):
        self.report.extend_message(record["say"])
        yield Text(record["say"])


class Echo(Backend):
    name, installation, parser_type = "echo", Installation("echo-agent", ""), EchoParser

    def command(self):
        return Command(self.arguments().ending_with())


def test_requests_can_be_in_flight_together():
    class Twice(Echo):
        async def run_turn(self, connection):
            waits = [connection.send_request({"id": text, "text": text}) for text in "ab"]
            responses = await asyncio.gather(*(wait() for wait in reversed(waits)))
            self.report.answer(self.report.message + "".join(r["id"] for r in responses))

    fake(ECHO, "echo-agent", reads=False)
    with registered(Twice):
        assert ExecRunner(backend="echo").run("Go").final_message == "ABba"


@pytest.mark.parametrize(
    ("body", "error", "outcome"),
    [("", CrashError, Outcome.CUT_OFF), ("hang()", RunTimeoutError, Outcome.INTERRUPTED)],
)
def test_a_turn_that_does_not_end_has_no_message(body, error, outcome):
    reports = []

    class Watched(Echo):
        def command(self):
            reports.append(self.report)
            return super().command()

    fake(f"say({{'say': 'So far'}}); {body}", "echo-agent")
    with registered(Watched), pytest.raises(error) as caught:
        ExecRunner(backend="echo", timeout=5).run("Go")

    assert (reports[0].outcome, caught.value.result.final_message) == (outcome, "")


def test_the_released_fields_are_other_names_for_the_new_ones():
    installation = Installation("x", how="a", relocations=(("X_HOME", ".x"),))
    assert (installation.install_command, installation.home_overrides) == ("a", (("X_HOME", ".x"),))
    assert dataclasses.replace(installation, how="b").how == "b"
    assert Capabilities(moves=True).resumes_in_any_directory
    assert Failure(CrashError, "no", ends_subscription="why").subscription_limit_reason == "why"

    report = Report(began=True, worked=True)
    assert (report.outcome, report.called_a_tool, report.ended) == (Outcome.CUT_OFF, True, False)
    report.ended = True
    assert report.outcome is Outcome.ANSWERED
    report.abandon(Failure(CrashError, "no"))
    assert (report.outcome, report.abandoned, report.began) == (Outcome.FAILED, True, True)


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_cli_has_its_parts_under_the_same_names(name):
    backend, folder = backends.get_backend(name), Path(backends.__file__).with_name(name)
    assert backend.__module__.endswith(f"{name}.oneshot")
    assert backend.parser_type.__module__.endswith((f"{name}.parser", "acp.parser"))
    assert (folder / "description.py").is_file()
