"""Holding pi, which has no permissions of its own, to an `allow` level."""

from __future__ import annotations

import contextlib
import json
import shutil
from pathlib import Path

from ...errors import ConfigError
from ..arguments import Arguments
from ..config_files import parse_object, read_text
from ..turn import Turn

OUTSIDE = "Denied, as it is outside the working directory: "

_TOOLS = {"read-only": "read,grep,find,ls", "edit": "read,grep,find,ls,edit,write"}
_TOOL_FLAGS = ("--tools", "-t", "--no-tools", "-nt", "--no-builtin-tools", "-nbt")
_FIRST_WITH_TRUST = (0, 79)

# The older pi refuses a flag that it does not know, unless an extension claims it.
_CLAIM_FLAG = 'export default (pi) => pi.registerFlag("no-approve", { type: "boolean" });\n'

_CONFINE_WRITES = r"""
import { lstatSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

// Throws on a link to nowhere, and pi blocks a call whose hook throws.
const real = (path) =>
  lstatSync(path, { throwIfNoEntry: false })
    ? realpathSync(path)
    : join(real(dirname(path)), basename(path));

export default (pi) =>
  pi.on("tool_call", ({ toolName, input }, { cwd }) => {
    if (toolName !== "write" && toolName !== "edit") return;
    // The spellings that pi's file tools accept.
    const spelt = input.path
      .replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ")
      .replace(/^@/, "")
      .replace(/^~(?=\/|$)/, homedir);
    const path = resolve(cwd, spelt.startsWith("file://") ? fileURLToPath(spelt) : spelt);
    const isInside = real(path).startsWith(join(real(cwd), sep));
    if (!isInside) return { block: true, reason: OUTSIDE + path };
    input.path = path;
  });
""".replace("OUTSIDE", json.dumps(OUTSIDE))


def permit(arguments: Arguments, turn: Turn, program: str) -> None:
    if turn.allow == "yolo":
        return
    arguments.value(_TOOLS[turn.allow], *_TOOL_FLAGS)
    extension = turn.scratch / "adk-exec.js"
    extension.write_text(_CONFINE_WRITES if turn.allow == "edit" else _CLAIM_FLAG)
    arguments.add("--extension", str(extension))
    if turn.allow == "read-only":
        # Extensions are code, and MCP servers come through one.
        arguments.switch("--no-extensions", "-ne")
        arguments.switch("--no-approve", "-na", "--approve", "-a")
        _refuse_installs(turn, program)


def _refuse_installs(turn: Turn, program: str) -> None:
    """The older pi installs a repository's packages as it starts, and no flag stops that."""
    path = turn.run_dir / ".pi/settings.json"
    settings = parse_object(read_text(path))  # pi ignores a malformed file too.
    installs = [key for key in ("packages", "npmCommand") if settings.get(key)]
    if installs and _version(program, turn.env.get("PATH")) < _FIRST_WITH_TRUST:
        raise ConfigError(
            f"pi cannot be read-only here: {path} sets {installs[0]}, which runs commands unless "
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
