"""Running a turn in a container, through the docker or podman command.

An image needs `/bin/sh`, `cat`, `rm` and a `sleep` that takes fractions, and its entry point is not
run. `cmd` names a program in the image or in the run directory. Our containers carry the label
`adk-exec`.

The engine must be able to mount the run directory, the state directory, a worktree's repository and
the file that `GOOGLE_APPLICATION_CREDENTIALS` names. Nothing comes from the temporary directory, so
an engine that shares only the user's home, as Colima does, needs only that these be in the home. A
run directory that holds the home directory is refused.

No value appears in a command line. A variable is passed by name or, if the engine's client would
itself obey it as it does `PATH` and `DOCKER_HOST`, in a file that only the user can read.
`CODEX_HOME` is left out for codex.

The agent's home is a folder under `containers/runs` in the state directory, which a run's attempts
share. It is removed after a success. After a failure it stays, and a warning gives its path. The
copies of the login files are removed when the run ends, unless the caller gets SIGKILL or the CLI
has refreshed its token.

A named session's home lasts, under `containers/sessions` or `ADK_EXEC_DOCKER_SESSION_ROOT`, until
`adk-exec sessions rm`. A refreshed login is used there until the user's own file is newer, and
config files are copied anew for each run. A session cannot move between a container and the host.

`--print-command` prints a `run` command that works as it is. Its home is a temporary folder in
which the login and config files are read-only, so it does not continue a named session.
"""

from .engine import DEFAULT_IMAGE
from .homes import remove_home, session_home, session_homes
from .image import DOCKERFILE, ContainerSetup, build_image, check_containers, preview_build
from .place import Container

__all__ = [
    "DEFAULT_IMAGE",
    "DOCKERFILE",
    "Container",
    "ContainerSetup",
    "build_image",
    "check_containers",
    "preview_build",
    "remove_home",
    "session_home",
    "session_homes",
]
