"""Any agent that speaks version 1 of the Agent Client Protocol on stdin and stdout.

**Choosing the agent.** `ADK_EXEC_ACP_COMMAND` or else `ADK_EXEC_ACP_AGENT` names it, and in Python
`cmd` does too. The first that is set of `ADK_EXEC_ACP_REGISTRY_JSON`, which holds the text,
`ADK_EXEC_ACP_REGISTRY_FILE` and `ADK_EXEC_ACP_REGISTRY_URL` names the registry. An option wins over
these, and each has a `HEADLESS_` twin. A registry is fetched once a run. Of an entry's `binary`,
`npx` and `uvx`, the first that can run is used, with its `args`, and with its `env` where you have
not set those variables. We download no archive. `extra_args` go at the end of the command. We take
no part in ACP's authentication.

**Permissions.** `read-only` grants the kinds `read`, `search`, `fetch` and `think`. `edit` adds
`edit`, `delete` and `move` if they name paths and all are inside the directory, with links
followed. "Always" is never chosen, as the agent might remember it, so a request that offers nothing
else is refused. Under `read-only`, `on_permission` is asked only about what would be granted. It
gets a call's title where the agent gives no name or input. A lent tool is granted at every level if
the agent names it in `name` or `_meta`. A title does not count, as the model can choose it.

**Turns.** In events, a call's name is its kind. Attached text of up to 1 MB is embedded where the
agent accepts that, and other files go as links, which it may decline to follow. Resuming and
repairs need `session/load` or `session/resume`, and replayed history gives no events. The cost is
the growth of the session's total. After a resume it is estimated from the tokens, unless the agent
restates that total. On a timeout or a cancellation the agent gets `session/cancel`, and two seconds
before its processes are ended. It has two minutes to answer `initialize`. Lines on stdout that are
not JSON become notices.

**gemini.** Under `read-only` its writing tools are withheld. If there is a `.gemini/settings.json`
the folder is not trusted, so `GEMINI.md` is not read and lent tools are refused. Otherwise lent
tools add `--skip-trust`, and a call may take ten minutes. `on_permission` gets only what your
settings do not already allow. It runs no session or tool hooks, and has no plan mode unless the
command has `--approval-mode plan`. Its `max_tokens` is about the request, so that is a
`ContextLimitError`. A cut reply can pass for an answer in the same cases as on the gemini backend.

**opencode.** It is made to ask before the shell and, under `read-only` or with `on_permission`,
before edits. `read-only` is refused in a repository with plugins. Sub-agents need `yolo` and no
`on_permission`, as their questions never reach us. Its port on loopback gets a random password.

**claude-agent-acp.** Under `read-only` it has only Read, Grep and Glob, and neither the
repository's settings nor other MCP servers. Under `edit`, its rules or yours can grant more. It
asks the model for a session's title, and the usage leaves that out.

**codex-acp.** It gets the codex backend's sandbox for each level, and needs `bwrap` on `PATH` on
Linux. It cannot ignore exec-policy rules, so `read-only` is refused if one allows a command. With
`on_permission` it asks about all but plain reads, and ends its turn at a refusal. Its usage and its
answer come from its transcript, so in a container retried text can stay in the answer.

**copilot and qwen** are held as on their own backends, but qwen is not refused in a container.
"""

from .oneshot import Acp as Acp
