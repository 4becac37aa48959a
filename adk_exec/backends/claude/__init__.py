"""Anthropic's Claude Code.

**Permissions.** Under `read-only` it has only Read, Grep and Glob, with no MCP servers of the
user's and none of the repository's settings. Under `edit` it has its file tools in the directory,
and of the shell only what it accepts unasked, such as `cat` or `echo >`. It refuses `yolo` to root.

**Approvals.** It still runs unasked what `edit` lets it, such as `rm x` inside the directory,
unless the line also has an allowed command or `on_permission` is given. It also asks about web
fetches, and about reads outside its directories.

**Billing.** The paid route is Amazon Bedrock, with an AWS region and credentials. An Anthropic key
is not a backup. On Bedrock the default model may differ, and a named model is kept. Where a route
sets an Anthropic key aside, it also drops `ANTHROPIC_BASE_URL`, so that the key's gateway never
receives the login. With `fast`, claude may change its default model to one that has that tier.

`ADK_EXEC_CLAUDE_AUTH=api` makes an Anthropic key pay under `auto`, even if there is a login.

**Models.** A name such as `opus-4.6` becomes `claude-opus-4-6`, except with `base_url`.

**Turns.** A prompt may have 10 MB, and `@path` in a plain prompt attaches the file. A reply that
reaches its token limit is joined with its continuation, if there is one. When the context is full
claude compacts, and in a session a prompt of over 10,000 characters is taken back. It retries a
provider's error for about three minutes. It is not kept warm with `max_cost`.
"""

from .oneshot import Claude as Claude
