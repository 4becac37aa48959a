"""Qwen Code, through its ACP mode.

**Permissions.** Under `read-only` it has only its tools for reading, searching and fetching, so no
rule of yours can give it more. Your own hooks and MCP servers stay. If the repository has a
`.qwen`, `.env`, `.mcp.json` or `.lsp.json`, the folder is not trusted: then none of them is loaded,
nor is `QWEN.md` or `AGENTS.md`, and lent tools and `mcp_servers` are refused before launch. Under
`edit` it can change files in the directory, and has no sub-agents. It has a shell only if
`allowed_commands` or `on_permission` could grant a command. It asks about each edit and command,
whatever your rules allow. It ends its turn at the first call that we refuse, which is a
`PermissionDeniedError`.

**Turns.** It reports a reply that was cut off or filtered as a whole one, so the outcome, the
answer and the tokens come from its log of the provider's responses. That log cannot be had from a
container or from Modal, so both are refused. If qwen runs in its own sandbox, behind a wrapper that
hides the log or with an `--openai-logging-dir` of yours, such a reply can pass for an answer. Its
automatic memory and its suggestions are turned off, as they ask the model again after the turn. It
reports no cost.
"""

from .oneshot import Qwen as Qwen
