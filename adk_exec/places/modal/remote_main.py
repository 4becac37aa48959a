"""Our program in the sandbox, sent as `python3 -c SOURCE ACTION`. It must run on Python 3.8.

Its request comes on stdin, so that no secret is in argv. Stdin is a series of frames, each a length
of four bytes and then the data. An empty frame ends a file, or the agent's input.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import queue
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

CHUNK_BYTES = 1 << 20
CANNOT_START, CANNOT_START_PREFIX = 127, "adk-exec: cannot start in the sandbox: "
_GRACE_SECONDS = 2.0
_PR_SET_CHILD_SUBREAPER = 36


def frame(data: bytes) -> bytes:
    return len(data).to_bytes(4, "big") + data


def json_frame(value: object) -> bytes:
    return frame(json.dumps(value).encode())


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def describe(file: IO[bytes]) -> list[Any]:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks(file):
        digest.update(chunk)
        size += len(chunk)
    return ["file", digest.hexdigest(), os.fstat(file.fileno()).st_mode & 0o777, size]


def _read() -> bytes:
    head = sys.stdin.buffer.read(4)
    if len(head) < 4:
        raise EOFError
    return sys.stdin.buffer.read(int.from_bytes(head, "big"))


def _send(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def put() -> None:
    """Make each path a folder, a link, a file, or nothing."""
    for header in iter(_read, b""):
        name, kind, detail = json.loads(header)
        path = Path(name)
        if kind == "folder":
            path.mkdir(parents=True, exist_ok=True)
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(detail)
        elif kind == "file":
            with path.open("wb") as file:
                file.writelines(iter(_read, b""))
            path.chmod(detail)


def _state(path: Path) -> list[Any] | None:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return ["link", os.readlink(path), 0, 0]  # noqa: PTH115
        if stat.S_ISREG(mode):
            with path.open("rb") as file:
                return describe(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        pass
    return ["other", "", 0, 0]


def scan() -> None:
    """Send the state of each file in the work directory, and that of the answer's file."""
    root, answer = json.loads(_read())

    def fail(error: OSError) -> None:
        raise error  # Or the files of a folder that cannot be listed would pass for deleted.

    files = {}
    for folder, folders, names in os.walk(root, onerror=fail):
        for name in [*names, *(name for name in folders if Path(folder, name).is_symlink())]:
            path = Path(folder, name)
            if state := _state(path):
                files[str(path.relative_to(root))] = state
    _send(json.dumps([files, answer and _state(Path(answer))]).encode())


def get() -> None:
    """Send files with nothing between them. `scan` has given their sizes."""
    for name in json.loads(_read()):
        with Path(name).open("rb") as file:
            for chunk in chunks(file):
                _send(chunk)


class _AgentProcess:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.status: int | None = None
        self.is_cancelled = False
        self._input: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_input(self) -> None:
        """Separate from `write_input`, to notice the end of stdin even if the agent reads none."""
        with contextlib.suppress(EOFError):
            while True:
                self._input.put(_read())
        self.is_cancelled = True

    def write_input(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError), self.process.stdin as stdin:
            for chunk in iter(self._input.get, b""):
                stdin.write(chunk)
                stdin.flush()

    def reap(self) -> bool:
        """Collect what has exited, and say whether any child is left."""
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return True
                if pid == self.process.pid:
                    was_killed = os.WIFSIGNALED(status)
                    self.status = 128 + os.WTERMSIG(status) if was_killed else status >> 8
        return False

    def end_tree(self) -> None:
        """So that nothing changes the files during the download, or the next attempt."""
        began = time.monotonic()
        self._signal(signal.SIGTERM)
        while self.reap() and (waited := time.monotonic() - began) < 2 * _GRACE_SECONDS:
            if waited > _GRACE_SECONDS:
                self._signal(signal.SIGKILL)
            time.sleep(0.02)

    def _signal(self, number: int) -> None:
        targets = [-self.process.pid]
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, IndexError):
                parent, group = (path / "stat").read_bytes().rpartition(b")")[2].split()[1:3]
                if int(parent) == os.getpid() and int(group) != self.process.pid:
                    targets.append(int(path.name))
        for target in targets:
            with contextlib.suppress(OSError):
                os.kill(target, number)


def run() -> None:
    """Run the agent until it ends, or until stdin does."""
    argv, cwd, given, unset, spools = json.loads(_read())
    env = {name: value for name, value in {**os.environ, **given}.items() if name not in unset}
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Orphans come to us.
    # Some CLIs exit before a pipe has taken all that they wrote. A file takes it at once.
    with tempfile.NamedTemporaryFile("ab") as spool, Path(spool.name).open("rb") as spooled:
        try:
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=spool if spools else None,
                start_new_session=True,
            )
        except OSError as error:
            print(f"{CANNOT_START_PREFIX}{argv[0]}: {error.strerror}", file=sys.stderr)
            sys.exit(CANNOT_START)
        agent = _AgentProcess(process)
        for job in (agent.read_input, agent.write_input):
            threading.Thread(target=job, daemon=True).start()
        while agent.reap() and agent.status is None and not agent.is_cancelled:
            if chunk := spooled.read(CHUNK_BYTES):
                _send(chunk)
            else:
                time.sleep(0.02)
        agent.end_tree()
        for chunk in () if agent.is_cancelled else chunks(spooled):
            _send(chunk)
    os._exit(1 if agent.status is None else agent.status)  # A thread still holds stdin.


if __name__ == "__main__":
    try:
        {"put": put, "scan": scan, "get": get, "run": run}[sys.argv[1]]()
    except (OSError, EOFError) as problem:
        sys.exit(str(problem))
