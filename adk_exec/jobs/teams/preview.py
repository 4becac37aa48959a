"""What a message to a node would start, without sending it."""

from __future__ import annotations

from ... import tmux
from ..._sync import threaded
from ...options import Options
from ...runner import ExecRunner
from .. import stored
from ..database import database
from ..submission import Submission
from . import transactions
from .api import check_message
from .membership import tmux_name
from .turns import in_its_session


def preview_message(run: str, node: str, prompt: str) -> str:
    """A shell command that gives the node's CLI this prompt, outside the run's record.

    It leaves out a lead's access to its team, which lasts only for a real turn. For a tmux node
    that has no session yet, it is the command that opens one.
    """
    check_message(prompt)
    row = database().run(lambda connection: transactions.lock_existing(connection, run, node))
    stored.values_here(row.job, node)  # Its error for a missing variable does not blame a worker.
    options = Options().updated(**stored.restore(row.job, Submission()))
    if row.coordination != "tmux":
        return ExecRunner(**in_its_session(options, row).given()).preview(prompt).shell
    launch = tmux.Launch(**options.updated(session=tmux_name(run, node)).given())
    for session in tmux.list_sessions():
        if session.name == launch.name and session.state != "exited":
            return session.preview_send(prompt)
    return launch.preview()


apreview_message = threaded(preview_message)
