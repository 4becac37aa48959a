"""Terminal mode."""

import random

import pytest
from support import fake, notes

from adk_exec import CrashError, ExecRunner, Invocation

CONTROLS = "".join(map(chr, [*range(32), 127]))
PROMPTS = {
    "no newline": "Hello",
    "long first line": "x" * 10_000 + "\n",
    "long later line": "Hi\n" + "é" * 10_000,
    "control characters": f"{CONTROLS}a{CONTROLS[::-1]}",
    "only end-of-file and quote keys": "\x04" * 3000 + "\x16" * 3000,
    "line endings": "a\r\nb\rc\n\n\n",
    "random": "".join(random.Random(1).choices(CONTROLS + "ab é😀", k=200_000)),
}


@pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)
def test_the_prompt_arrives_byte_for_byte_and_is_not_echoed(prompt):
    result = ExecRunner([fake("print('done')")], use_tty=True, timeout=60).run(prompt)
    assert notes("calls")[0]["prompt"] == prompt
    assert result.stdout == "done\n"


@pytest.mark.parametrize("size", [1, 250, 500])
def test_reads_of_any_size_meet_no_early_end(size):
    body = f"print(len(b''.join(iter(lambda: os.read(0, {size}), b''))))"
    runner = ExecRunner([fake(body, reads=False)], use_tty=True, timeout=60)
    assert runner.run("x" * 10_000).final_message == "10000"


def test_a_program_in_raw_mode_gets_no_added_keys():
    prompt = "Hi\n" + CONTROLS * 300
    body = f"""
        import termios, tty
        tty.setraw(0, termios.TCSANOW)
        note("read", sys.stdin.buffer.read({len(prompt)}).decode())
        print("done")
    """
    ExecRunner([fake(body, reads=False)], use_tty=True, timeout=60).run(prompt)
    assert notes("read") == [prompt]


@pytest.mark.parametrize("tty", [False, True])
def test_all_three_streams_are_terminals_on_request(tty):
    agent = fake("answer({'output': str([os.isatty(n) for n in range(3)])})")
    result = ExecRunner([agent], use_tty=tty).run(Invocation(input={"input": ""}))
    assert result.output == {"output": str([tty] * 3)}


def test_all_output_is_kept():
    result = ExecRunner(["sh", "-c", "seq 50000; echo end >&2"], use_tty=True).run("Go")
    assert result.stdout.split("\n") == [*map(str, range(1, 50_001)), "end", ""]


@pytest.mark.parametrize(("script", "code"), [("exit 7", 7), ("kill $$", 143), ("kill -9 $$", 137)])
def test_the_exit_status_is_the_programs(script, code):
    with pytest.raises(CrashError) as caught:
        ExecRunner(["sh", "-c", script], use_tty=True).run("Go")
    assert caught.value.exit_code == code
