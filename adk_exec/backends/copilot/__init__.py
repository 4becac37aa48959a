"""GitHub's Copilot CLI, through its ACP mode.

**Permissions.** Under `read-only` it has only its tools for reading, searching and fetching, so no
saved approval can give it more. The repository's MCP servers are not started. It runs a
repository's hooks even in a folder that it does not trust, so `read-only` is refused before launch
where the repository has hooks, plugins, extensions or language servers. Under `edit` it can change
files in the directory, and has no sub-agents. It has a shell only if `allowed_commands` or
`on_permission` could grant a command. A hook or an approval that you saved can grant a call without
our being asked. It ends its turn at the first call that we refuse, which is a
`PermissionDeniedError`.

**Turns.** It reports a provider's error as an ordinary message, so the outcome and the tokens come
from its own events, which it has had since 1.0.81. A reply that reaches the token limit is joined
with its continuation, or is a `TruncatedError`. It reports no cost.
"""

from .oneshot import Copilot as Copilot
