"""The guard: starts one agent, and ends its whole tree however the run ends.

It runs under `python -I -S`, with the arguments CALLER_PID CONTROL_FD [HELD_FD...]. Every run waits
for it, and its start-up time is a benchmark target. So it does by hand what subprocess and
contextlib would do, imports psutil only when needed, and uses the C modules behind os, signal and
ctypes, which halves that time. It needs nothing that a build of CPython may lack, such as poll or
posix_spawn's setsid.

On the control socket the caller sends the command, then at most b"T" (terminate) and b"K" (kill
now); closing the socket, as the caller's death does, means b"T". The guard answers with lines:
`pid N` or `error ERRNO`, then `exit N` if the agent ended by itself. It exits once no process is
left.
"""

import errno
import marshal
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal

    import psutil
else:
    import _signal as signal
    import posix as os

GRACE_SECONDS = 2.0
MARKER = "ADK_EXEC_GUARD"
_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Guard:
    def __init__(self, control: int, caller: int) -> None:
        self.control, self.caller = control, caller
        self.agent = 0
        self.status: int | None = None
        self.stop_requests = b""
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, lambda *_: None)
        self.sources = [control, self.signals]
        self.is_subreaper = _become_subreaper()
        self.marker = os.urandom(8).hex()
        self.sessions: set[int] = set()

    def run(self) -> None:
        argv, env, cwd, cleanup, sys.path[len(sys.path) :] = self._receive()
        if not self.is_subreaper:
            env[MARKER] = self.marker
        try:
            os.chdir(cwd)
            self.agent = _spawn(argv, env)
        except OSError as error:
            self._report(f"error {error.errno}")
            return
        try:
            self._report(f"pid {self.agent}")
            # The agent alone holds its input, so that the caller learns when it closes it.
            os.dup2(os.open("/dev/null", os.O_RDONLY), 0)
            # A fork of the caller can keep the socket open after the caller's death.
            while self.status is None and not self.stop_requests and os.getppid() == self.caller:
                self._wait(0.5)
                self._reap()
                self._record_sessions()
            if self.status is not None:
                self._report(f"exit {os.waitstatus_to_exitcode(self.status)}")
        finally:
            self._end_tree()
            if cleanup:
                clean_up(cleanup, env)

    def _receive(self) -> tuple[list[str], dict[str, str], str, list[str], list[str]]:
        size = int.from_bytes(self._read_exactly(4))
        return marshal.loads(self._read_exactly(size))  # type: ignore[no-any-return]

    def _read_exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += os.read(self.control, size - len(data)) or sys.exit()
        return data

    def _report(self, line: str) -> None:
        try:  # noqa: SIM105 - contextlib is slow to import
            os.write(self.control, f"{line}\n".encode())
        except OSError:
            pass  # The caller is gone, which the next wait finds out.

    def _wait(self, seconds: float) -> None:
        for source in select.select(self.sources, [], [], seconds)[0]:
            try:
                data = os.read(source, 4096)
            except ConnectionError:
                data = b""
            if source == self.signals:
                self.stop_requests += b"T" * any(number in data for number in _STOP_SIGNALS)
            elif data:
                self.stop_requests += data
            else:
                self.stop_requests += b"T"
                self.sources.remove(source)

    def _reap(self) -> bool:
        """Collect the children that have exited, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.agent:
                    self.status = ended[1]
        except ChildProcessError:
            return False
        return True

    def _is_alive_after(self, seconds: float) -> bool:
        """Wait that long for the tree to end, and say whether some of it is still there."""
        end = time.monotonic() + seconds
        while self._reap() or (not self.is_subreaper and self._descendants()):
            if time.monotonic() >= end:
                return True
            self._wait(0.02)
        return False

    def _end_tree(self) -> None:
        if self.is_subreaper and not self._reap():
            return
        try:
            self._record_sessions()  # While the parents that lead to them still live.
        finally:
            _send_signal(-self.agent, signal.SIGTERM)  # The group is usually all there is.
        if not self._is_alive_after(0.05):
            return
        for pid, group in self._descendants():
            if group != self.agent:
                _send_signal(pid, signal.SIGTERM)
        end = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < end and b"K" not in self.stop_requests:
            if not self._is_alive_after(0.02):
                return
        # Again and again, as a process can fork while it is being killed. One that we may
        # not signal (it ran sudo) is given up on.
        while True:
            _send_signal(-self.agent, signal.SIGKILL)
            reached = [_send_signal(pid, signal.SIGKILL) for pid, _ in self._descendants()]
            if not self._is_alive_after(0.02) or (reached and not any(reached)):
                return

    def _record_sessions(self) -> None:
        if not self.is_subreaper:
            self._search_descendants(by_marker=False)

    def _search_descendants(self, *, by_marker: bool) -> "set[psutil.Process]":
        """Find the descendants without a subreaper, when init becomes the parent of orphans.

        A process cannot join a session, so all those in a descendant's session are descendants.
        """
        import psutil

        known = {os.getpid(), self.agent, *self.sessions}
        found, sessions = [], {}
        children: dict[int, list[psutil.Process]] = {}
        for process in psutil.process_iter():
            try:
                sessions[process] = os.getsid(process.pid)
                children.setdefault(process.ppid(), []).append(process)
                if sessions[process] in known or (
                    by_marker and process.environ().get(MARKER) == self.marker
                ):
                    found.append(process)
            except (psutil.Error, OSError):  # macOS hides the environment of its own programs.
                continue
        found += children.pop(os.getpid(), [])
        for process in found:  # It grows as we go.
            found += children.pop(process.pid, [])
        # An empty session is forgotten, as its number may be given to another process.
        self.sessions = {sessions[process] for process in found} - {os.getsid(0)}
        return {process for process in found if process.pid != os.getpid()}

    def _descendants(self) -> list[tuple[int, int]]:
        """Each living descendant's pid and process group."""
        import psutil

        found = (
            psutil.Process().children(recursive=True)
            if self.is_subreaper
            else self._search_descendants(by_marker=True)
        )
        living = []
        for process in found:
            try:
                if process.status() != psutil.STATUS_ZOMBIE:
                    living.append((process.pid, os.getpgid(process.pid)))
            except (psutil.Error, OSError):
                continue
        return living


def _spawn(argv: list[str], env: dict[str, str]) -> int:
    """Start a program in a session of its own, or raise the OSError that says why not."""
    read_end, write_end = os.pipe()  # A successful exec closes it.
    if (pid := os.fork()) == 0:
        try:
            os.setsid()
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            take_attributes(env)
            os.execve(argv[0], argv, env)
        except (OSError, ValueError) as error:
            os.write(write_end, b"%d" % getattr(error, "errno", errno.EINVAL))
        finally:
            os._exit(127)
    os.close(write_end)
    failure = os.read(read_end, 16)
    os.close(read_end)
    if failure:
        os.waitpid(pid, 0)
        raise OSError(int(failure), os.strerror(int(failure)))
    return pid


def take_attributes(env: dict[str, str]) -> None:
    """Become as like the command that made a job as we may. attributes.py has the format."""
    if not (text := env.pop("ADK_EXEC_PROCESS", None)):
        return
    import resource

    umask, niceness, *limits = map(int, text.split())
    os.umask(umask)
    os.nice(max(0, niceness - os.nice(0)))
    for number, *wanted in zip(*[iter(limits)] * 3, strict=True):
        ceiling, unlimited = resource.getrlimit(number)[1], resource.RLIM_INFINITY
        soft, hard = (min({limit, ceiling} - {unlimited}, default=unlimited) for limit in wanted)
        resource.setrlimit(number, (soft, hard))


def clean_up(argv: list[str], env: dict[str, str]) -> None:
    """In a session of its own, so that it goes on if the caller stops waiting and kills us."""
    try:
        null = os.open("/dev/null", os.O_RDWR)
        for stream in range(3):
            os.dup2(null, stream)
        os.waitpid(_spawn(argv, env), 0)
    except OSError:
        pass  # There is nowhere to report it.


def _become_subreaper() -> bool:
    if sys.platform != "linux":
        return False
    try:
        import _ctypes

        address = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[arg-type]
    except (ImportError, OSError):  # Built without libffi, or linked statically.
        return False

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL

    return bool(Function(address)(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _send_signal(pid: int, number: int) -> bool:
    """Signal a process, or a group if `pid` is negative. False means that we may not."""
    try:
        os.kill(pid, number)
    except PermissionError:
        return False
    except ProcessLookupError:
        pass
    return True


def main() -> None:
    caller_pid, control_fd, *held_fds = map(int, sys.argv[1:])
    for descriptor in (control_fd, *held_fds):
        os.set_inheritable(descriptor, False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # The calling thread may have blocked some.
    # A copy has a low number, which select() needs and a busy caller's descriptors lack.
    Guard(os.dup(control_fd), caller_pid).run()
    os._exit(0)  # The caller is waiting, and there is nothing to flush.
