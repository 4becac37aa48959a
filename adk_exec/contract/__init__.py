"""Schemas, the prompt, input.json and output.json, and validation."""

from .inputs import from_argument
from .ownership import is_ours
from .schema import DEFAULT_INPUT, DEFAULT_OUTPUT, Schema
from .strict_json import DocumentError, read, read_path

Unfit = DocumentError  # Its released name.

__all__ = [
    "DEFAULT_INPUT",
    "DEFAULT_OUTPUT",
    "DocumentError",
    "Schema",
    "Unfit",
    "from_argument",
    "is_ours",
    "read",
    "read_path",
]
