"""Starting an agent under a guard process that ends its whole tree, and reading its output.

A bare program name is looked up on `PATH`. A relative path is looked up in the run directory, and
then in the caller's. No shell is involved.

The guard sends SIGTERM first, and SIGKILL 2 s later. On Linux it adopts orphans, so daemons end
too. On macOS, or on a Python without `ctypes`, it signals the agent's group and traces the rest by
session, parent and an environment variable. There it misses a daemon that hides its environment,
starts a session and loses its parent within about half a second. It can never reach the processes
of another user, those that a service such as Docker starts for the agent, or daemons after the
guard itself gets SIGKILL.

The sinks in `stdout` and `stderr` receive everything as it comes, as text for a text file and
otherwise as bytes. They are written on the event loop, so a blocked sink holds up the run and its
timeout. An exception from a sink ends the run and is raised as it is.

`use_tty` gives a literal command a pseudo-terminal of 50 rows and 200 columns. The prompt arrives
byte for byte, without echo, and is followed by end of file. The program's stderr is merged into its
stdout. A program that wants raw mode must switch before it reads the first line.
"""

from .capture import Capture as Capture
from .capture import Sink as Sink
from .child import Child as Child
from .child import Command as Command
from .lines import LineReader as LineReader
from .lines import OversizeLine as OversizeLine
from .programs import find_program as find_program
from .start_limits import one_at_a_time as one_at_a_time
from .streams import OutputTooLarge as OutputTooLarge
