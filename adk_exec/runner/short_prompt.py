"""Which set-ups have refused our short system prompt. That is known for as long as this program.

Under `allow="none"`, a provider may refuse our short prompt, or a new version of the CLI may refuse
our settings. The run then goes on with the CLI's own prompt, and still cannot act. There is one
warning, and the program's later runs start that way.

`none` refuses `tools`, `mcp_servers`, `add_dirs`, `answer_by="file"`, tmux and any flag in
`extra_args` that would give tools back.
"""

from __future__ import annotations

from ..options import Options

_refused: set[object] = set()


def _setup(options: Options) -> object:
    return (
        options.backend,
        options.cmd,
        options.model,
        options.base_url,
        options.billing,
        options.environment().get("HOME"),
    )


def is_usable(options: Options) -> bool:
    return options.allow == "none" and _setup(options) not in _refused


def note_refusal(options: Options) -> bool:
    """Call it once the CLI's own prompt has worked in its place. True the first time."""
    is_news = is_usable(options)
    _refused.add(_setup(options))
    return is_news
