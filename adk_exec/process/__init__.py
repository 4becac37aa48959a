"""The only code that starts an agent."""

from .capture import Capture, Sink
from .child import Child, Command, OutputTooLarge
from .lines import LineReader, OversizeLine
from .pacing import one_at_a_time
from .programs import find_program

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
