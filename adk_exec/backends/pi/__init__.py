"""The Pi coding agent.

The older package, `@mariozechner/pi-coding-agent`, works too. It takes MCP servers only under
`yolo`, and takes a broken stream for a whole one if that is the turn's first reply.

**Permissions.** Under `read-only` it has only read, grep, find and ls. It loads no extensions or
MCP servers of the user's, although `extra_args` can name one with `-e`. Before version 0.79,
`read-only` is refused if `.pi/settings.json` sets `packages` or `npmCommand`, because pi would run
them. Under `edit` it also has edit and write, which an extension of ours holds inside the
directory, and no shell. No level limits reading. At every level, pi itself renames `.pi/commands`
to `.pi/prompts`, and stores sessions where a repository's `sessionDir` says. Under `none` it cannot
use a provider that an extension adds.

**Approvals.** Under `yolo` it also asks about the tools of the user's extensions. A sub-agent that
an extension starts is not covered.

**Models.** `PI_CODING_AGENT_PROVIDER` names the provider, unless the model is written
`provider/id`. With no model, pi picks one of that provider's, or one that fits the patterns in
`PI_CODING_AGENT_MODELS`. Images need a model that pi's config declares to take them, and we warn if
it does not. With `base_url` it assumes a context of 128,000 tokens. Of an MCP server it gets only
the tools, and not the resources.

**Turns.** It may finish with an empty message, which in text mode is a success. A turn that is cut
off, aborted or failed is an error, although pi exits with 0. It may ask afresh after a reply
reaches its token limit, and it compacts when the context is full. It is not pooled while it has the
user's extensions loaded, as they keep their state.
"""

from .oneshot import Pi as Pi
