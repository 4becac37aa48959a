"""The shell script that is a container's first process, and how it reports to us."""

START_MARKER = ".adk-exec-started"
"""A file that the script creates in the home. Without it, an exit code is the engine's."""
NOT_FOUND = "adk-exec: the image lacks this program"

_UNIGNORE = "env --default-signal=INT,QUIT"

# A first process gets no signal that it does not handle, and must reap orphans: an agent can be
# trusted with neither. So the agent runs as a background job of this shell. Such a job loses its
# stdin, which descriptor 3 restores, and ignores SIGINT, which GNU's env can undo. But env would
# take a program with = in its name for a variable.
_PREPARE = (
    f': >"$HOME/{START_MARKER}"',
    f'command -v "$1" >/dev/null || {{ echo "{NOT_FOUND}" >&2; exit 127; }}',
    "exec 3<&0",
    f'case $1 in *=*) ;; *) {_UNIGNORE} true 2>/dev/null && set -- {_UNIGNORE} "$@";; esac',
)
_START = (
    '(exec "$@" <&3 >&4 3<&- 4>&- 5<&-) & agent=$!',
    'trap "kill $agent; wait $agent 2>/dev/null; exit 143" TERM',
)
_DIRECT = (*_PREPARE, "exec 4>&1", *_START, "wait $agent")
# Some CLIs exit before a pipe has taken all their output, so they write to a file that we follow.
_SPOOLED = (
    *_PREPARE,
    'set -- "$HOME/.adk-exec-stdout" "$@"; rm -f "$1"; exec 4>"$1" 5<"$1"; rm "$1"; shift',
    *_START,
    "while kill -0 $agent 2>/dev/null; do cat <&5; sleep 0.1; done",
    "cat <&5",
    "wait $agent",
)


def script(*, spool: bool) -> str:
    return "; ".join(_SPOOLED if spool else _DIRECT)
