"""A lead's end of its mailbox: `python relay_main.py FOLDER run COMMAND...`.

It runs in the agent's shell, perhaps in a sandbox, and needs only the standard library.
"""

import fcntl
import itertools
import json
import os
import sys
import time
from pathlib import Path


def relay(folder: Path, words: list[str]) -> int:
    reads_stdin = "--prompt-file=-" in words or ("--prompt-file", "-") in itertools.pairwise(words)
    stdin = sys.stdin.buffer.read().decode(errors="replace") if reads_stdin else None
    # The name sorts by time, so that commands are taken up in the order that they were given.
    temporary = folder / f"{time.time_ns():020}-{os.urandom(4).hex()}.draft"
    reply = temporary.with_suffix(".reply")
    try:
        temporary.write_text(json.dumps({"words": words, "stdin": stdin}))
        temporary.rename(temporary.with_suffix(".request"))
        while not reply.exists():
            if not _is_served(folder):
                sys.exit("adk-exec: the command that served this run has ended")
            time.sleep(0.05)
        answer = json.loads(reply.read_bytes())
        reply.unlink()
    except OSError as error:
        sys.exit(f"adk-exec: cannot use the mailbox {folder}: {error.strerror}")
    sys.stdout.buffer.write(answer["stdout"].encode(errors="replace"))
    sys.stderr.buffer.write(answer["stderr"].encode(errors="replace"))
    return int(answer["code"])


def _is_served(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


if __name__ == "__main__":
    sys.exit(relay(Path(sys.argv[1]), sys.argv[2:]))
