"""ADK's evaluation of an ExecAgent.

`adk eval` itself needs pandas and Vertex AI's SDK. These are the parts with which it runs a case
and scores the trajectory.
"""

import asyncio
import re
from pathlib import Path

from google.adk.evaluation.eval_case import get_all_tool_calls
from google.adk.evaluation.eval_config import EvalConfig, get_eval_metrics_from_config
from google.adk.evaluation.eval_set import EvalSet
from google.adk.evaluation.evaluation_generator import EvaluationGenerator
from google.adk.evaluation.trajectory_evaluator import TrajectoryEvaluator

PAGE = Path(__file__).parents[2] / "docs/testing-your-app.md"
AGENT = """
import types
from adk_exec import ExecAgent

def read_ticket(number: int) -> str:
    '''Reads a ticket.'''
    return "Count the files"

fixer = ExecAgent(
    "fixer", "Fixes", backend="claude", tools=[read_ticket], verify=["true"], output_schema=int
)
agent = types.SimpleNamespace(root_agent=fixer)
"""
CALLS = [
    {"name": "mcp__host__read_ticket", "args": {"number": 7}},
    {"name": "Bash", "args": {"command": "ls"}},
    {"name": "verify", "args": {"check": "true"}},
]


def test_the_trajectory_has_the_lent_tools_the_cli_s_own_and_the_checks(model, work, monkeypatch):
    (work / "evaluated.py").write_text(AGENT)
    monkeypatch.syspath_prepend(work)
    ticket = {"tool": "mcp__host__read_ticket", "args": {"number": 7}}
    model.reply(ticket, {"shell": "ls"}, {"structured": {"value": 1}})
    turn = {
        "user_content": {"role": "user", "parts": [{"text": "Do ticket 7"}]},
        "intermediate_data": {"tool_uses": CALLS[::2]},
    }
    cases = EvalSet(eval_set_id="set", eval_cases=[{"eval_id": "one", "conversation": [turn]}])

    [case] = asyncio.run(EvaluationGenerator.generate_responses(cases, "evaluated", repeat_num=1))

    [[actual]] = case.responses
    calls = get_all_tool_calls(actual.intermediate_data)
    assert [{"name": call.name, "args": call.args} for call in calls] == CALLS
    assert [part.text for part in actual.final_response.parts] == ["1"]
    [config] = re.findall(r"```json\n(.*?)```", PAGE.read_text(), re.S)
    metrics = get_eval_metrics_from_config(EvalConfig.model_validate_json(config))
    [metric] = (each for each in metrics if each.metric_name == "tool_trajectory_avg_score")
    scores = [
        evaluator.evaluate_invocations([actual], case.eval_case.conversation).overall_score
        for evaluator in (TrajectoryEvaluator(eval_metric=metric), TrajectoryEvaluator(threshold=1))
    ]
    assert scores == [1, 0]  # With the manual's config, and with ADK's default.
