"""What a pane runs: the guard of a TUI, which ends its whole tree when it or the pane exits.

Run as `python -I -S pane_main.py FOLDER`. The command and its environment come through the FIFO
`FOLDER/order`, which keeps them out of argv, the disk and the tmux server.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..process.guard_main import MARKER, Guard, clean_up, take_attributes
else:  # By path, as no package can be imported yet.
    sys.path.append(str(Path(__file__).parents[1] / "process"))
    from guard_main import MARKER, Guard, clean_up, take_attributes

    sys.path.pop()

_PANE_VARIABLES = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE")
_FIFO_SECONDS = 120


class PaneGuard(Guard):
    def run_tui(self, argv: list[str], env: dict[str, str], cwd: str, cleanup: list[str]) -> int:
        env |= {name: os.environ[name] for name in _PANE_VARIABLES if name in os.environ}
        if not self.is_subreaper:
            env[MARKER] = self.marker
        self.agent = os.fork() or _exec_tui(argv, env, cwd)
        try:
            while self.status is None and not self.stop_requests and os.getppid() == self.caller:
                self._wait(1)
                self._reap_and_resume()
                self._record_sessions()
        finally:
            self._end_tree()
            if cleanup:
                clean_up(cleanup, env)
        code = os.waitstatus_to_exitcode(self.status or 0)
        return code if code >= 0 else 128 - code

    def _reap_and_resume(self) -> None:
        while self.status is None and (found := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            if found[0] == self.agent and os.WIFSTOPPED(found[1]):
                os.killpg(self.agent, signal.SIGCONT)  # After Ctrl-Z there is no shell to say fg.
            elif found[0] == self.agent:
                self.status = found[1]


def _exec_tui(argv: list[str], env: dict[str, str], cwd: str) -> int:
    """Replace this process with the TUI, as the terminal's foreground job."""
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        os.tcsetpgrp(0, os.getpid())
        for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.chdir(cwd)
        take_attributes(env)
        os.execve(argv[0], argv, env)
    except OSError as error:
        print(f"{argv[0]} cannot be started: {error.strerror}", flush=True)
    finally:
        os._exit(127)


def main(folder: Path) -> int:
    try:
        signal.alarm(_FIFO_SECONDS)  # In case the caller has died.
        argv, env, cwd, cleanup, import_path = json.loads((folder / "order").read_bytes())
        signal.alarm(0)
        sys.path += import_path
        return PaneGuard(os.pipe()[0], os.getppid()).run_tui(argv, env, cwd, cleanup)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.tcgetpgrp(0)
            time.sleep(0.2)  # tmux drops the output that it has not read when a pane dies.


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
