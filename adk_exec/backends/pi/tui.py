"""pi's terminal interface."""

from __future__ import annotations

import glob
import re
import uuid
from collections.abc import Iterable

from ...process import Command
from ...protocols.json_lines import Record, text_of
from ..tui import End, Prompt, TranscriptEntry, Tui, Work
from . import errors
from .oneshot import Pi


class PiTui(Tui):
    # An empty editor above the footer. Its menus are drawn between the same two rules.
    ready = r"^─.*─\n *\n─{10,}\n.*\n.*(%|\?)/\d"
    dialogs = r"(?i:trust (this )?project.*|↑↓ navigate.*)"
    busy = r"Retrying \(\d+/\d+\)|[\u2800-\u28ff] .*(Working|ompacting)"

    def command(self, cli: Pi) -> Command:
        turn, arguments = cli.turn, cli.arguments()
        cli.configure(arguments)
        # A path names the session in every version. This one is where pi would look for it.
        own = turn.env.get("PI_CODING_AGENT_DIR") or turn.home / ".pi/agent"
        project = re.sub(r"[/\\:]", "-", str(turn.run_dir).removeprefix("/"))
        usual = turn.run_dir / own / f"sessions/--{project}--/{uuid.uuid4()}.jsonl"
        path = turn.run_dir / arguments.value(usual, "--session")
        self.memory |= {"folder": str(path.parent), "pattern": glob.escape(path.name)}
        return Command(arguments.ending_with())

    def translate(self, record: Record) -> Iterable[TranscriptEntry]:
        match record["message"]:
            case {"role": "user", "content": content}:
                yield Prompt(text_of(content))
            case {"role": "assistant", "stopReason": "stop", "content": content}:
                yield End(text_of(content))
            case {"role": "assistant", "stopReason": "toolUse"}:
                yield Work()
            case {"role": "assistant", "stopReason": _} as message:
                yield End(failure=errors.failure(message))
