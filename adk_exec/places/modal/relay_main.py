"""The agent's local proxy: its streams, variables and exit code are those of the remote agent.

Run as `python -I -S relay_main.py SOCKET [--spool] [--unset=NAME...] -- COMMAND...`. It sends the
supervisor the input of remote_main.py, and gets back frames that start with the number of a stream,
or with 0 for the exit code. When the connection closes, for any reason, the agent is ended.
"""

import contextlib
import json
import os
import socket
import sys
import threading
from pathlib import Path

LOST, LOST_PREFIX = 125, "adk-exec: lost the Modal sandbox: "


def _send(supervisor: socket.socket, data: bytes) -> None:
    supervisor.sendall(len(data).to_bytes(4) + data)


def _forward_input(supervisor: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 1 << 16):
            _send(supervisor, data)
        _send(supervisor, b"")


def _relay(address: Path, flags: list[str], argv: list[str]) -> int:
    unset = [flag.removeprefix("--unset=") for flag in flags if flag.startswith("--unset=")]
    request = [argv, str(Path.cwd()), dict(os.environ), unset, "--spool" in flags]
    os.chdir(address.parent)  # A socket's whole path may be too long to connect to.
    supervisor = socket.socket(socket.AF_UNIX)
    supervisor.connect(address.name)
    _send(supervisor, json.dumps(request).encode())
    threading.Thread(target=_forward_input, args=[supervisor], daemon=True).start()
    frames = supervisor.makefile("rb")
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
        print(f"{LOST_PREFIX}{error}", file=sys.stderr, flush=True)
        code = LOST
    os._exit(code)
