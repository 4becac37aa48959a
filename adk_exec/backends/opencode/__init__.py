"""The OpenCode CLI.

**Permissions.** Under `read-only` it has no edits, shell or sub-agents, and the repository's config
and `AGENTS.md` are not loaded. A repository with plugins is refused, because opencode would run
them. The MCP servers in the user's config stay available. Under `edit` it has its file tools in the
directory, and no shell. Under `none` the user's own plugins still run, and it may send the user's
global instructions until it has installed its plugin package.

**Models.** The effort is the model's variant of that name. Images need a model that the config
declares to take them, and we warn if it does not, except in a cold run. In a container or on Modal
it takes no MCP servers. It chooses at random between skills that have the same name, which can
defeat a provider's cache.

**Turns.** After a broken stream, the retried reply counts only if it begins with the same words. It
compacts when the context is full, and its `steps` limit ends in an ordinary reply. Over ACP in a
container we cannot read its transcript, so a summary or a cut reply can pass for the answer. It
retries a provider's error for about a minute. A cold run gives text in whole messages. Its usage
may leave out sub-agents, and after an interrupt the request whose tool was running.

**Kept processes.** A session keeps it alive in its ACP mode, which gives text as it is written, and
either mode can resume the other's conversations. It starts afresh for each turn with `extra_args`
or a `cmd` with arguments, in a container and on Modal.
"""

from .oneshot import OpenCode as OpenCode
