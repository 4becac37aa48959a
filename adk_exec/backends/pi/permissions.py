"""Holding pi, which has no permissions of its own, to an `allow` level."""

from __future__ import annotations

import contextlib
import json
import shutil
from pathlib import Path
from typing import Literal

from ...errors import ConfigError
from ..arguments import Arguments
from ..config_files import parse_object, read_text
from ..turn import Turn
from . import mcp, no_tools
from .extensions import add_extension

OUTSIDE = "Denied, as it is outside the working directory: "
QUESTION = "adk-exec permission"
"""The title of our extension's dialogs, and the key of the status that shows it is loaded."""
ALLOWED = "allowed"

_TOOLS = {"read-only": "read,grep,find,ls", "edit": "read,grep,find,ls,edit,write"}
_TOOL_FLAGS = ("--tools", "-t", "--no-tools", "-nt", "--no-builtin-tools", "-nbt")
_FIRST_WITH_TRUST = (0, 79)

# The older pi refuses a flag that it does not know, unless an extension claims it.
_CLAIM_FLAG = 'export default (pi) => pi.registerFlag("no-approve", { type: "boolean" });\n'

# Without --tools, pi keeps the tools of the conversation's last turn, whatever level that had.
_USUAL_TOOLS = """
export default (pi) =>
  pi.on("session_start", () => {
    const chosen = pi.getSettings?.().defaultTools;
    const isChange = (entry) => /^[+-]/.test(entry);
    const isWholeList = chosen && !(chosen.length && chosen.every(isChange));
    const tools = new Set(isWholeList ? [] : ["read", "bash", "edit", "write"]);
    for (const entry of chosen ?? [])
      if (entry.startsWith("-")) tools.delete(entry.slice(1));
      else tools.add(entry.replace("+", ""));
    const active = pi.getActiveTools();
    const missing = [...tools].filter((tool) => !active.includes(tool));
    if (missing.length) pi.setActiveTools([...active, ...missing]);
  });
"""

_GUARD = r"""
import { lstatSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

// Throws on a link to nowhere, and pi blocks a call whose hook throws.
const real = (path) =>
  lstatSync(path, { throwIfNoEntry: false })
    ? realpathSync(path)
    : join(real(dirname(path)), basename(path));

// The spellings that pi's file tools accept.
function absolute(path, cwd) {
  const spelt = path
    .replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ")
    .replace(/^@/, "")
    .replace(/^~(?=\/|$)/, homedir);
  return resolve(cwd, spelt.startsWith("file://") ? fileURLToPath(spelt) : spelt);
}

// Each call that a codemode script makes comes here by itself.
const UNASKED = ["read", "grep", "find", "ls", "codemode", "tool_search"];
const isAsked = (tool) =>
  config.asks === "all"
    ? !UNASKED.includes(tool)
    : config.asks === "commands" && (tool === "bash" || tool === "powershell");

export default (pi) => {
  pi.on("session_start", (_, { ui }) => {
    if (config.needsShell && !pi.getActiveTools().includes("bash"))
      stop("allowed_commands needs pi's bash tool, which a flag in extra_args leaves out");
    if (config.isWarm) ui.setStatus(config.question, "ready");
  });
  pi.on("tool_call", async ({ toolName: tool, input }, { cwd, ui, signal }) => {
    const path = tool === "write" || tool === "edit" ? absolute(input.path, cwd) : undefined;
    if (isAsked(tool)) {
      const question = JSON.stringify({ tool, input, paths: path ? [real(path)] : [] });
      // Without the signal, an abort would wait for the answer.
      const answer = await ui.input(config.question, question, { signal });
      if (answer !== config.allowed) return { block: true, reason: "Permission was not given." };
    } else if (path) {
      const holdsIt = (folder) => real(path).startsWith(join(real(folder), sep));
      if (![cwd, ...config.folders].some(holdsIt))
        return { block: true, reason: config.outside + path };
    }
    if (path) input.path = path;
  });
};
"""


def what_is_asked(turn: Turn) -> Literal["all", "commands"] | None:
    """The calls that our extension puts to us, of those that do more than read."""
    if turn.options.on_permission and not turn.options.is_read_only:
        return "all"
    return "commands" if turn.options.allowed_commands and turn.allow == "edit" else None


def needs_guard(turn: Turn) -> bool:
    return turn.allow == "edit" or bool(what_is_asked(turn))


def permit(arguments: Arguments, turn: Turn, program: str) -> None:
    asks = what_is_asked(turn)
    if turn.allow == "none":
        no_tools.withhold_everything(arguments)
    elif turn.allow != "yolo":
        tools = [_TOOLS[turn.allow], *["bash"] * bool(asks), *mcp.tool_patterns(turn)]
        arguments.value(",".join(tools), *_TOOL_FLAGS)
    elif (turn.session_id or turn.fork) and arguments.given(*_TOOL_FLAGS) is None:
        add_extension(arguments, turn, "tools", _USUAL_TOOLS)
    if turn.options.is_read_only:
        is_older = _version(program, turn.env.get("PATH")) < _FIRST_WITH_TRUST
        if is_older or turn.options.is_remote:  # Loading any extension slows its start.
            add_extension(arguments, turn, "flag", _CLAIM_FLAG)
        # Extensions are code, and MCP servers come through one.
        arguments.switch("--no-extensions", "-ne")
        arguments.switch("--no-approve", "-na", "--approve", "-a")
        if is_older:
            _refuse_installs(turn)
    elif needs_guard(turn):
        add_extension(
            arguments,
            turn,
            "guard",
            _GUARD,
            asks=asks,
            isWarm=turn.is_warm,
            needsShell=bool(turn.options.allowed_commands) and turn.allow == "edit",
            folders=[str(folder) for folder in turn.extra_dirs],
            outside=OUTSIDE,
            question=QUESTION,
            allowed=ALLOWED,
        )


def _refuse_installs(turn: Turn) -> None:
    """The older pi installs a repository's packages as it starts, and no flag stops that."""
    path = turn.run_dir / ".pi/settings.json"
    settings = parse_object(read_text(path))  # pi ignores a malformed file too.
    installs = [key for key in ("packages", "npmCommand") if settings.get(key)]
    if installs:
        level = "without tools" if turn.allow == "none" else turn.allow
        raise ConfigError(
            f"pi cannot be {level} here: {path} sets {installs[0]}, which runs commands unless "
            "pi is 0.79 or later; install @earendil-works/pi-coding-agent and start it directly"
        )


def _version(program: str, search_path: str | None) -> tuple[int, ...]:
    """From the package that holds the program; empty, and so lowest, for a wrapper script."""
    found = shutil.which(program, path=search_path)
    for folder in Path(found).resolve().parents if found else ():
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            package = json.loads((folder / "package.json").read_bytes())
            if package["name"].endswith("/pi-coding-agent"):
                return tuple(map(int, package["version"].split(".")[:2]))
    return ()
