"""Running in a Modal sandbox, on a copy of the work directory.

Four processes take part:

- The caller (place.py) starts the supervisor.
- The supervisor (supervisor.py) is the only one that uses the SDK. It outlives the caller for long
  enough to terminate the sandbox.
- For each attempt, the guard starts a relay (relay_main.py) as if it were the agent.
- The supervisor connects the relay to remote_main.py, which runs the agent in the sandbox.
"""

from .place import ModalSandbox as ModalSandbox
