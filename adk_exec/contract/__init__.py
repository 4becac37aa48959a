"""Schemas, the prompt, input.json and output.json, and validation."""

from .inputs import from_argument
from .ownership import is_ours
from .schema import DEFAULT_INPUT, DEFAULT_OUTPUT, Schema
from .strict_json import Unfit, read, read_path

__all__ = [
    "DEFAULT_INPUT",
    "DEFAULT_OUTPUT",
    "Schema",
    "Unfit",
    "from_argument",
    "is_ours",
    "read",
    "read_path",
]
