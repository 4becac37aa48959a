"""Cursor's CLI. Written from its documentation, and tested only on fakes.

**Permissions.** Under `read-only` it runs in its ask mode, and under both that and `edit` in its
sandbox. Where the sandbox cannot start, the error says how to turn it off.

**Models.** The effort is a part of the model's name, so it needs `model`. If we know no name for
that effort, the model keeps its own name and there is a warning.
"""

from .oneshot import Cursor as Cursor
