"""What goes into an agent and what comes out of it, in any amount."""

import asyncio
import io
import json
import subprocess
import sys

import psutil
import pytest
from support import fake, is_alive, notes, survivors

from adk_exec import CrashError, ExecRunner, Invocation, LimitError, RunError, RunTimeoutError
from adk_exec.process import Capture, Child, Command, LineReader, OutputTooLarge, OversizeLine

MB = 1024 * 1024
ADA = Invocation(input={"input": "Ada"})
ANSWER = """echo '{"output": "ok"}' > output.json"""

MEASURED = """
import json, resource, sys
from adk_exec import ExecRunner, Invocation

class Counter:
    total = 0
    def write(self, data):
        self.total += len(data)

def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

ExecRunner(["sh", "-c", sys.argv[1]]).run(Invocation(input={"input": ""}))
before, sink = peak(), Counter()
runner = ExecRunner(["sh", "-c", sys.argv[2]], stdout=sink, stderr=sink)
result = runner.run(Invocation(input={"input": ""}))
print(json.dumps([peak() - before, sink.total, len(result.stdout + result.stderr), result.output]))
"""


@pytest.mark.parametrize("stream", [1, 2])
def test_a_flood_leaves_memory_flat_and_the_sink_gets_it_all(stream):
    flood = f"head -c {300 * MB} /dev/zero >&{stream}; {ANSWER}"
    # A child of pytest would start with pytest's own peak; a shell's child starts afresh.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-c", MEASURED, ANSWER, flood]
    growth, sunk, kept, output = json.loads(subprocess.check_output(command))
    assert growth < 80 * MB
    assert (sunk, kept, output) == (300 * MB, 8 * MB, {"output": "ok"})


@pytest.mark.parametrize("tty", [False, True])
def test_an_endless_flood_does_not_escape_the_timeout(tty):
    with pytest.raises(RunTimeoutError):
        ExecRunner(["sh", "-c", "yes >&2 & yes"], timeout=0.4, use_tty=tty).run(ADA)
    assert survivors() == []


def test_a_text_answer_is_whole_though_only_the_end_of_stdout_is_kept():
    result = ExecRunner(["head", "-c", str(64 * MB), "/dev/zero"]).run("Go")
    assert (len(result.final_message), len(result.stdout)) == (64 * MB, 8 * MB)
    with pytest.raises(LimitError, match="64 MB"):
        ExecRunner(["head", "-c", str(64 * MB + 1), "/dev/zero"]).run("Go")


@pytest.mark.parametrize("tty", [False, True])
def test_an_unread_prompt_leaves_the_outcome_to_the_agent(tty):
    assert ExecRunner(["sh", "-c", ANSWER], prompt="x" * MB, use_tty=tty).run(ADA).exit_code == 0
    with pytest.raises(CrashError, match="no thanks") as caught:
        ExecRunner(["sh", "-c", "echo no thanks >&2; exit 3"], use_tty=tty).run("x" * MB)
    assert caught.value.exit_code == 3


def test_an_agent_may_write_much_before_it_reads():
    body = f"print('y' * {MB}, file=sys.stderr); print(len(sys.stdin.read()))"
    assert ExecRunner([fake(body, reads=False)]).run("x" * MB).final_message == str(MB)


def test_a_large_prompt_travels_on_stdin_as_typed():
    prompt = "@file é\0\r\n" * 30_000
    ExecRunner([fake("print('ok')")]).run(prompt)
    assert [(call["argv"], call["prompt"]) for call in notes("calls")] == [([], prompt)]


def test_sinks_get_bytes_or_text_as_they_need(work):
    body = r"""
        for stream in (1, 2):
            os.write(stream, b"caf\xc3")
            time.sleep(0.05)
            os.write(stream, b"\xa9 \xff \xc3")
    """
    raw = io.BytesIO()
    with (work / "log").open("w") as text:
        result = ExecRunner([fake(body)], stdout=raw, stderr=text).run("Go")
        assert (work / "log").read_text() == "café \ufffd \ufffd"
    assert raw.getvalue() == b"caf\xc3\xa9 \xff \xc3"
    assert result.stdout == result.stderr == "café \ufffd \ufffd"


def test_a_sink_with_a_narrow_encoding_does_not_fail_the_run():
    sink = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    assert ExecRunner(["cat"], stdout=sink).run("café").final_message == "café"
    assert sink.buffer.getvalue() == b"caf?"


def test_a_sink_is_written_while_the_agent_runs(work):
    script = "echo ready; until [ -s log ]; do sleep 0.02; done"
    with (work / "log").open("wb") as log:
        assert ExecRunner(["sh", "-c", script], stdout=log).run("Go").final_message == "ready"


def test_a_failing_sink_ends_the_run_with_its_own_error():
    class Full:
        def write(self, data):
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="the disk is full"):
        ExecRunner([fake("sleeper(); say(1); hang()")], stdout=Full()).run(ADA)
    assert survivors() == []


@pytest.mark.parametrize("cmd", [["true"], ["no-such-agent"], ["sleep", "120"]])
def test_a_failed_run_leaks_no_descriptor_or_child(cmd):
    us = psutil.Process()
    before = us.num_fds(), us.children()
    with pytest.raises(RunError):
        ExecRunner(cmd, timeout=0.3).run(ADA)
    assert us.num_fds() <= before[0]
    assert us.children() == before[1]


def spooled_lines(script, work):
    async def main():
        command, lines = Command(["sh", "-c", script], spool=True), []
        async with Child.start(command, work, {}, Capture(), Capture()) as child:
            reader = LineReader(child.read)
            while True:
                try:
                    if (line := await reader.readline()) is None:
                        return lines
                    lines.append(line)
                except OversizeLine:
                    lines.append("skipped")

    return asyncio.run(main())


def test_a_long_line_is_read_and_an_oversize_one_is_skipped(work):
    script = f"head -c 100000 /dev/zero; echo; head -c {64 * MB + 1} /dev/zero; printf '\na\n\nb'"
    assert spooled_lines(script, work) == [bytes(100_000), "skipped", b"a", b"", b"b"]


def test_a_spool_stops_at_the_limit_on_disk(work):
    agent = fake(f"os.ftruncate(1, {4096 * MB + 1}); hang()", reads=False)  # It takes no space.
    with pytest.raises(OutputTooLarge):
        spooled_lines(agent, work)
    assert not any(map(is_alive, notes("pids")))
