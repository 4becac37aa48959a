"""The rules of gemini's policy engine that a run needs. Of two that tie, the first counts."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ...host import SERVER_NAME
from ...protocols.json_lines import Record, dicts_in
from ..config_files import read_text
from ..turn import Turn
from .settings import write_if_changed

SHELL = "run_shell_command"
SUB_AGENT = "invoke_agent"
TOPIC = "update_topic"
_HIGHEST = 999
_ABOVE_CORE_TOOLS = 260  # That setting denies every tool that it does not list, at 240.
_CONDITIONS = {"argsPattern", "commandPrefix", "commandRegex"}


def asked_tools(turn: Turn) -> list[str]:
    """The tools of its own that gemini must ask about at every call."""
    if turn.options.is_read_only or not turn.is_warm:
        return []
    if turn.options.on_permission:
        return [SHELL, "write_file", "replace"]
    return [SHELL] if turn.allow == "edit" and turn.options.allowed_commands else []


def write(turn: Turn, denied: Sequence[str], own_paths: Sequence[str]) -> Path:
    """`own_paths` has the user's policies."""
    rules = [_rule("deny", _HIGHEST, toolName=denied)] if denied else []
    if asked := asked_tools(turn):
        # A question must not take the place of one of the user's refusals.
        rules += [rule | {"priority": _HIGHEST} for rule in _refusals(turn, own_paths)]
        # Without a pattern, it would run the commands that it thinks are safe.
        rules.append(_rule("ask_user", _HIGHEST, toolName=asked, argsPattern="."))
    if turn.tool_server:
        rules.append(_rule("allow", _ABOVE_CORE_TOOLS, toolName="*", mcpName=SERVER_NAME))
    is_asked = asked and turn.options.on_permission
    verdict = ("ask_user", _HIGHEST) if is_asked else ("allow", _ABOVE_CORE_TOOLS)
    rules += [_rule(*verdict, toolName="*", mcpName=server.name) for server in turn.mcp_servers]
    return _saved(turn, rules)


def write_denial_of_all(turn: Turn) -> Path:
    # Google has refused an empty list of tools, so the second try has one that only sets a title.
    spared = [] if turn.has_short_prompt else [_rule("allow", _HIGHEST, toolName=TOPIC)]
    return _saved(turn, [*spared, _rule("deny", _HIGHEST - 1, toolName="*")])


def _saved(turn: Turn, rules: Sequence[Record]) -> Path:
    write_if_changed(path := turn.scratch / "policy.toml", "".join(map(_table, rules)))
    return path


def _rule(decision: str, priority: int, **conditions: object) -> Record:
    return conditions | {"decision": decision, "priority": priority}


def _refusals(turn: Turn, paths: Sequence[str]) -> Iterator[Record]:
    """The user's rules that deny, but for one on a whole tool that a higher rule opens in part."""
    rules = [rule for rule in _rules_in(turn, paths) if isinstance(rule.get("priority"), int)]
    others = [rule for rule in rules if rule.get("decision") != "deny"]
    for rule in (rule for rule in rules if rule.get("decision") == "deny"):
        tools, higher = _tools(rule), [o for o in others if o["priority"] > rule["priority"]]
        has_exception = any("*" in tools or _tools(other) & {*tools, "*"} for other in higher)
        if rule.keys() & _CONDITIONS or not has_exception:
            yield rule


def _tools(rule: Record) -> set[str]:
    names = rule.get("toolName")
    return set(map(str, names if isinstance(names, list) else [names]))


def _rules_in(turn: Turn, paths: Iterable[str]) -> Iterator[Record]:
    import tomllib

    for name in paths:
        path = turn.home / name[2:] if name.startswith("~/") else turn.run_dir / name
        for file in sorted(path.glob("*.toml")) or [path]:
            with contextlib.suppress(ValueError):  # gemini passes over such a file too.
                yield from dicts_in(tomllib.loads(read_text(file)).get("rule"))


def _table(rule: Record) -> str:
    return "\n".join(["[[rule]]", *_pairs(rule), ""])


def _pairs(table: Record) -> Iterator[str]:
    for key, value in table.items():
        is_table = isinstance(value, dict)
        text = f"{{{', '.join(_pairs(value))}}}" if is_table else _json(value)
        yield f"{key if key.isascii() and key.isidentifier() else _json(key)} = {text}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
