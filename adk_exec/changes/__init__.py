"""What runs did to the files of a git repository."""

from .value import Changes as Changes
from .value import CloseResult as CloseResult
