"""Google's Antigravity CLI. Written from its documentation, and tested only on fakes.

**Permissions.** `edit` is its accept-edits mode. `read-only` is refused, and with it the explorer
and reviewer roles, because its plan mode and its sandbox both let the shell write.

**Turns.** It starts afresh when it does not know a conversation, so we report that as an error with
`session_lost`.
"""

from .oneshot import Antigravity as Antigravity
