"""The only code that starts an agent."""

from .capture import Capture, Sink
from .child import Child, Command, OutputTooLarge
from .lines import LineReader, OversizeLine
from .programs import find_program
from .start_limits import one_at_a_time

__all__ = [
    "Capture",
    "Child",
    "Command",
    "LineReader",
    "OutputTooLarge",
    "OversizeLine",
    "Sink",
    "find_program",
    "one_at_a_time",
]
