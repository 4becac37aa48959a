r"""Google's Gemini CLI.

**Permissions.** Under `read-only` it has no edits, shell or plan mode, and nor have its sub-agents.
The repository's settings are not loaded, and its `.env` gives only Google keys and the project. The
MCP servers in the user's config stay available. Under `edit` it has its file tools in the
directory, and no shell or plan mode. Under `none` it still sends the user's global `GEMINI.md` and
runs the user's hooks.

**Approvals.** It has no sub-agents while approvals are on, because it would not pass on their
questions.

**Models.** It renames some of its own model names, such as `flash`, so those are refused with
`base_url`. On Modal it takes no MCP servers. With `base_url`, `append_system_prompt` or MCP
servers, it names a temporary folder of ours before the input, which can defeat a provider's cache.
So can the order of its skills, which varies. We set `GEMINI_CLI_NO_RELAUNCH`, which saves a second
start. Set it to an empty value if a very long conversation needs the larger heap of that second
process.

**Turns.** A prompt may have 8 MB, and `@path` in a plain prompt attaches the file. In a typed run's
instructions it gets `\@`, with a note that the backslash is not part of the text. When the context
is full it drops the prompt. It retries a provider's error for about three minutes. Its stream has
no reasoning, no cost and no content for a file that it read, and it gives no reason for a hook's
`continue: false`.

**Kept processes.** A session keeps it alive in its ACP mode, and either mode can resume the other's
conversations. There it runs no slash commands, and has a few more tools, such as `write_todos`. It
starts afresh for each turn with `extra_args` or a `cmd` with arguments, in a container or on Modal,
if any of its settings or extensions has hooks, if your settings name no way to log in, and under
`read-only` where the directory has a `.gemini/settings.json`.

**Replies that are not whole.** gemini shows a token limit or a filter only in a recording of the
provider's responses, which we turn on when it uses a key or Vertex AI. It stays off with a Google
login, where it would disable an administrator's controls, and in a container, on Modal, in gemini's
own sandbox and behind a wrapper. There, such a reply can pass for an answer. On Modal it also keeps
the text of a retried stream.
"""

from .oneshot import Gemini as Gemini
