"""Stands for the agent on this machine: its streams, variables and exit code are the agent's.

Run as `python -I -S relay_main.py SOCKET [--spool] [--unset=NAME...] -- COMMAND...`. It sends the
keeper what remote_main.py reads, and gets back frames that start with the number of a stream, or
with 0 for the exit code. The end of the connection, however that comes, ends the agent.
"""

import contextlib
import json
import os
import socket
import sys
import threading
from pathlib import Path

LOST, LOST_MARK = 125, "adk-exec: lost the Modal sandbox: "


def _send(keeper: socket.socket, data: bytes) -> None:
    keeper.sendall(len(data).to_bytes(4) + data)


def _pass_input(keeper: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 1 << 16):
            _send(keeper, data)
        _send(keeper, b"")


def _relay(address: Path, flags: list[str], argv: list[str]) -> int:
    unset = [flag.removeprefix("--unset=") for flag in flags if flag.startswith("--unset=")]
    order = [argv, str(Path.cwd()), dict(os.environ), unset, "--spool" in flags]
    os.chdir(address.parent)  # A socket's whole path may be too long to connect to.
    keeper = socket.socket(socket.AF_UNIX)
    keeper.connect(address.name)
    _send(keeper, json.dumps(order).encode())
    threading.Thread(target=_pass_input, args=[keeper], daemon=True).start()
    frames = keeper.makefile("rb")
    while data := frames.read(int.from_bytes(frames.read(4))):
        if data[0] == 0:
            return int(data[1:])
        stream = sys.stdout.buffer if data[0] == 1 else sys.stderr.buffer
        stream.write(data[1:])
        stream.flush()
    raise ConnectionError("the process that kept it has ended")


if __name__ == "__main__":
    split = sys.argv.index("--")
    try:
        code = _relay(Path(sys.argv[1]), sys.argv[2:split], sys.argv[split + 1 :])
    except OSError as error:
        print(f"{LOST_MARK}{error}", file=sys.stderr, flush=True)
        code = LOST
    os._exit(code)
