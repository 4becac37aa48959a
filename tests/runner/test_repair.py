"""A command is run again only on request, as that repeats its side effects."""

import pytest
from support import fake, notes

from adk_exec import CrashError, ExecRunner, InvalidOutputError, Invocation, NoAnswerError

ADA = Invocation(system_prompt="Greet.", input={"input": "Ada"})


@pytest.mark.parametrize(("max_repairs", "runs"), [(None, 1), (0, 1), (2, 3)])
def test_repairs_are_counted(max_repairs, runs):
    with pytest.raises(InvalidOutputError, match="'output' is a required property") as caught:
        ExecRunner([fake("answer({})")], max_repairs=max_repairs).run(ADA)
    assert len(notes("calls")) == len(caught.value.result.attempts) == runs


def test_a_repair_gets_the_whole_task_and_the_errors():
    agent = fake("greet() if \"7 is not of type 'string'\" in prompt else answer({'output': 7})")
    result = ExecRunner([agent], max_repairs=5).run(ADA)
    assert result.output == {"output": "Hello, Ada!"}
    history = [(attempt.reason, attempt.failure) for attempt in result.attempts]
    assert history == [("start", "invalid_output"), ("repair", None)]
    assert "Greet." in notes("calls")[1]["prompt"]


def test_a_repair_gets_the_input_as_it_was_given():
    body = "greet() if 'could not be used' in prompt else os.remove('input.json')"
    assert ExecRunner([fake(body)], max_repairs=1).run(ADA).output == {"output": "Hello, Ada!"}


def test_an_earlier_attempts_file_is_not_read_again():
    with pytest.raises(NoAnswerError):
        ExecRunner([fake("'could not be used' in prompt or answer({})")], max_repairs=1).run(ADA)


def test_a_crash_is_not_repaired():
    with pytest.raises(CrashError):
        ExecRunner([fake("sys.exit(1)")], max_repairs=2).run(ADA)
    assert len(notes("calls")) == 1
