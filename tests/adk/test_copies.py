"""clone() and YAML."""

import json
from datetime import timedelta

import pytest
from adk_support import Chat
from support import fake

from adk_exec import ConfigError, ExecAgent
from adk_exec.adk import load_agent


def test_a_clone_is_checked_and_shares_nothing():
    original = ExecAgent("A", "Greets", [fake()], env={"X": "1"})
    echo = fake("answer(given()['input'])", "echo-agent")

    copy = original.clone({"cmd": [echo], "output_schema": str, "timeout": timedelta(minutes=1)})
    copy.env["X"] = "2"

    assert (Chat(original).say("Ada"), Chat(copy).say("Ada")) == ("Hello, Ada!", "Ada")
    assert (original.env, copy.timeout) == ({"X": "1"}, 60)
    with pytest.raises(ConfigError, match="model needs a backend"):
        original.clone({"model": "m"})


YAML = """
agent_class: adk_exec.ExecAgent
name: Counter
description: Counts letters
cmd: [fake-agent]
timeout: 1m
output_key: count
"""


@pytest.mark.parametrize("schema", ["{type: object, required: [n]}", "{name: shapes.Count}"])
def test_yaml_takes_a_schema_inline_or_by_name(work, monkeypatch, schema):
    monkeypatch.syspath_prepend(work)
    fake("answer({'n': len(given()['input'])})")
    (work / "shapes.py").write_text("import pydantic\nclass Count(pydantic.BaseModel):\n  n: int")
    text = f"\ufeff{YAML}output_schema: {schema}\n".replace("\n", "\r\n")
    (work / "agent.yaml").write_text(text)
    chat = Chat(load_agent("agent.yaml"))

    assert json.loads(chat.say("Ada")) == chat.session.state["count"] == {"n": 3}


@pytest.mark.parametrize("value", ["ask", "policy.decide", "{name: policy.decide}"])
def test_yaml_asks_a_person_or_names_a_function(work, monkeypatch, value):
    monkeypatch.syspath_prepend(work)
    (work / "policy.py").write_text("def decide(request): return True")
    text = YAML.replace("cmd: [fake-agent]", "backend: codex")
    (work / "agent.yaml").write_text(f"{text}on_permission: {value}")

    given = load_agent("agent.yaml").on_permission

    assert given == "ask" if value == "ask" else given.__name__ == "decide"


def test_a_misspelt_yaml_key_is_named(work):
    (work / "agent.yaml").write_text(f"{YAML}promt: Be brief.")

    with pytest.raises(ConfigError, match="did you mean 'prompt'"):
        load_agent("agent.yaml")
