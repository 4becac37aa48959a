"""Where a turn runs, apart from which CLI runs: here, a worktree, a container, Modal or tmux."""

from .base import Place
from .site import Site

__all__ = ["Place", "Site"]
