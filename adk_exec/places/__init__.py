"""Where a turn runs, apart from which CLI runs: here, a worktree, a container, Modal or tmux."""

from .base import Place
from .location import Location

__all__ = ["Location", "Place"]
