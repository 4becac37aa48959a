"""Running in a Modal sandbox, on a copy of the work directory.

Four processes take part. The caller (place.py) starts a keeper (keeper.py), which alone uses the
SDK, and which outlives the caller for long enough to terminate the sandbox. For each attempt the
guard starts a relay (relay_main.py), which the keeper joins to remote_main.py in the sandbox.
"""

from .place import ModalSandbox

__all__ = ["ModalSandbox"]
