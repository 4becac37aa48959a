"""The record of a turn in a TUI, which has a prompt and a reply, but no events and no usage."""

from __future__ import annotations

from pathlib import Path
from typing import Self

from ..config import Config
from ..options import Options
from .ids import new_run_id
from .recorder import Recorder


class TuiTurn:
    """Records a turn in tmux. The `with` block runs the turn, and sets `reply`."""

    def __init__(self, prompt: str, options: Options, directory: Path) -> None:
        self.run_id, self.reply = new_run_id(), ""
        self._recorder = Recorder(self.run_id, prompt, options, directory, Config.load())
        self._recorder.attempt_started(options.backend or "", "start", options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            self._recorder.ended(None, error)
        else:
            self._recorder.end({"status": "ok", "final_message": self.reply})
