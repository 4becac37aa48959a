"""Giving pi an extension of ours, for what it has no flag for."""

from __future__ import annotations

import json

from ..arguments import Arguments
from ..turn import Turn

CANNOT_START = "adk-exec cannot go on: "
"""On stderr, it comes before the reason why an extension has ended pi."""

# pi only logs what most hooks throw, and would go on to ask the model.
_PRELUDE = """\
import { readFileSync, writeSync } from "node:fs";

const config = JSON.parse(readFileSync(%s, "utf8"));
const stop = (reason) => {
  writeSync(2, `\\n${%s}${reason}\\n`);
  process.exit(1);
};
"""


def add_extension(arguments: Arguments, turn: Turn, name: str, code: str, **config: object) -> None:
    """The code has `config` and `stop(reason)`. pi exits if it cannot load it."""
    # Apart from the code, of which pi may keep a copy in a cache.
    data = turn.scratch / f"adk-exec-{name}.json"
    data.touch(0o600)
    data.write_text(json.dumps(config))
    script = data.with_suffix(".js")
    script.write_text(_PRELUDE % (json.dumps(str(data)), json.dumps(CANNOT_START)) + code)
    arguments.add("--extension", str(script))
