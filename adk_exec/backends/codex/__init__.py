"""OpenAI's Codex CLI.

**Permissions.** Under `read-only` it has a shell in a sandbox with no writes and no network.
Exec-policy rules are ignored, and a repository's `.codex/` is not loaded, nor then is its
`AGENTS.md`. Under `edit` the sandbox can write in the directory, `/tmp` and `$TMPDIR`. No level
limits reading, and the MCP servers in the user's config stay available. Under `none` it still sends
the user's global `AGENTS.md`, and does not store the conversation of a pooled typed item.

On Linux the sandbox needs user namespaces. Where they are denied, every level but `yolo` is refused
before the model is asked. When codex is ended during a sandboxed command, we remove the empty
`.git`, `.codex`, `.agents` and `.aws` folders that its sandbox made, unless another codex is using
them. Denied calls come from its transcript, and have no events.

**Approvals.** Plain `edit` runs any command in the sandbox, so `allowed_commands` narrows what it
may do. Nobody is asked about plain reads such as `cat` and `ls`. An approved command stays in the
sandbox. A request to leave it has `input["outside_sandbox"]`, and only `on_permission` can grant
that. We tell such a request by its stated reason or by the transcript, so one can go unmarked on
Modal or in a script that disguises it.

**Models.** A profile is the file `$CODEX_HOME/NAME.config.toml`, and a missing one is an error. A
session that began without `fast` cannot turn it on, which is a warning. A conversation cannot move
to another `base_url`. MCP tools and lent tools are sent in a form that few other servers know.

**Billing.** The paid route needs `CODEX_API_KEY` or `OPENAI_API_KEY`, and `gpt-5.4` and
`gpt-5.4-2026-03-05` go straight to it. A custom profile or provider keeps its own authentication,
and refuses an explicit policy.

**Turns.** A prompt may have 1,048,576 characters. When the context is full, a long prompt is taken
back, and codex compacts at its next turn. It drops a model's refusal, so that is a `NoAnswerError`.
It gives a hook's reason only on a warm process. It gives text in whole messages, reports no cost,
and may leave out its sub-agents' usage. It is not kept warm with a profile, or under `read-only`
with exec-policy rules. While it is kept, no other process can resume its thread.
"""

from .oneshot import Codex as Codex
