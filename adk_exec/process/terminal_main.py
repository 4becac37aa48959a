"""Runs a program on a pseudo-terminal: our stdin is typed into it, its screen is our stdout.

Run as `python -I -S terminal_main.py IMPORT_PATH LC_CTYPE PROGRAM [ARGUMENT...]`, under the guard.
Its first line on stderr is the errno of starting the program, or 0. It is a process of its own
because pexpect runs Python after a fork, which a host's threads make unsafe.
"""

import errno
import fcntl
import os
import select
import signal
import sys
import termios
from collections.abc import Iterator

_EOF, _QUOTE = b"\x04", b"\x16"
_PIECE_BYTES = 500  # Doubled by quoting, it still fits the shortest line limit (macOS, 1024 bytes).
_INPUT_FLAGS, _OUTPUT_FLAGS, _LOCAL_FLAGS, _SPECIAL_CHARACTERS = 0, 1, 3, 6


def _prepare_terminal() -> None:
    """In the child: keep line mode, which alone can signal the end of input, but no editing."""
    mode = termios.tcgetattr(0)
    mode[_INPUT_FLAGS] = mode[_OUTPUT_FLAGS] = 0
    mode[_LOCAL_FLAGS] = termios.ICANON | termios.IEXTEN
    special = [bytes([os.fpathconf(0, "PC_VDISABLE")])] * len(mode[_SPECIAL_CHARACTERS])
    special[termios.VEOF], special[termios.VLNEXT], special[termios.VMIN] = _EOF, _QUOTE, b"\x01"
    mode[_SPECIAL_CHARACTERS] = special
    termios.tcsetattr(0, termios.TCSANOW, mode)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.write(1, f"{os.ttyname(0)}\n".encode())


def _keystrokes(prompt: bytes, terminal: int) -> Iterator[bytes]:
    """What to type next so that the program reads `prompt`; empty means "not yet"."""

    def encode(piece: bytes) -> bytes:
        if not termios.tcgetattr(terminal)[_LOCAL_FLAGS] & termios.ICANON:
            return piece
        quoted = piece.replace(_QUOTE, _QUOTE * 2).replace(_EOF, _QUOTE + _EOF)
        # After some text, _EOF delivers an unfinished line, so that no line gets too long.
        return quoted if piece.endswith(b"\n") else quoted + _EOF

    # A program may switch to raw mode as it starts, and then takes our control characters for
    # text. The first line needs none, and once that has been read the mode is settled.
    first_line_end = prompt.find(b"\n", 0, _PIECE_BYTES) + 1
    if first_line_end:
        yield encode(prompt[:first_line_end])
        select.select([terminal], [], [], 0)  # Makes Linux deliver what was typed.
        while any(fcntl.ioctl(terminal, termios.FIONREAD, bytes(4))):
            yield b""
    for start in range(first_line_end, len(prompt), _PIECE_BYTES):
        yield encode(prompt[start : start + _PIECE_BYTES])
    yield _EOF


def _copy_output(screen: int) -> bool:
    try:
        chunk = os.read(screen, 65536)
    except OSError:  # Nothing is there, or the terminal has been hung up.
        return False
    sys.stdout.buffer.write(chunk)
    sys.stdout.buffer.flush()
    return bool(chunk)


def main(argv: list[str]) -> int:
    import pexpect

    # Given no arguments, pexpect takes the program's name for a command line.
    program = argv[0] if argv[1:] else "".join(f"\\{character}" for character in argv[0])
    try:
        child = pexpect.spawn(program, argv[1:], dimensions=(50, 200), preexec_fn=_prepare_terminal)
    except (pexpect.ExceptionPexpect, OSError) as error:
        os.write(2, b"%d\n" % (getattr(error, "errno", errno.EACCES) or errno.EIO))
        return 126
    os.write(2, b"0\n")
    prompt = sys.stdin.buffer.read()
    # The guard signals the program too; staying alive keeps its terminal for its final output.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    screen = child.child_fd
    name = b"".join(iter(lambda: os.read(screen, 1), b"\n"))
    os.set_blocking(screen, False)
    keys = _keystrokes(prompt, os.open(name, os.O_RDWR | os.O_NOCTTY))
    pending: bytes | None = b""
    while child.isalive():
        try:
            if pending == b"":
                pending = next(keys, None)
        except (OSError, termios.error):  # The program has just hung up.
            pending = None
        readable, writable, _ = select.select([screen], [screen] if pending else [], [], 0.01)
        if readable:
            _copy_output(screen)
        if writable and pending:
            try:
                pending = pending[os.write(screen, pending) :]
            except OSError:
                continue
    for _ in range(64):  # Bounded, as a child that was left behind may write for ever.
        if not _copy_output(screen):
            break
    if child.signalstatus:
        if child.signalstatus != signal.SIGKILL:
            signal.signal(child.signalstatus, signal.SIG_DFL)
        os.kill(os.getpid(), child.signalstatus)
    return child.exitstatus or 0


if __name__ == "__main__":
    sys.path += sys.argv[1].split(os.pathsep)
    os.environ.pop("LC_CTYPE", None)  # Where there is no locale, Python has just set it.
    if sys.argv[2]:
        os.environ["LC_CTYPE"] = sys.argv[2]
    os._exit(main(sys.argv[3:]))  # Skips the pause that pexpect makes when it closes.
