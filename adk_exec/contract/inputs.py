"""Reading what a person typed, or another agent said, as an input."""

from __future__ import annotations

import re

from ..limits import DOCUMENT_BYTES
from . import strict_json, time_limit
from .schema import Mismatch, Schema
from .strict_json import NotJson, TooLarge


def from_argument(text: str, schema: Schema, timeout: float | None = None) -> str:
    """JSON text for a command-line value, where broken JSON is a mistake to report."""
    if schema.is_default_for("input") and re.match(r'\s*\{\s*["}]', text):
        return text
    with time_limit.limited(text, timeout):
        return from_message(text, schema)


def from_message(text: str, schema: Schema) -> str:
    """JSON text for a message: itself if that fits, else the message as a string."""
    if schema.is_default_for("input"):
        try:
            is_wrapped = schema.load(text).keys() == {"input"}
        except strict_json.DocumentError:
            is_wrapped = False
        return text if is_wrapped else f'{{"input": {_as_string(text)}}}'
    as_json = strict_json.unfence(text)
    if _fits(as_json, schema):
        return as_json
    return as_string if _fits(as_string := _as_string(text), schema) else as_json


def _as_string(text: str) -> str:
    """Escapes can make it six times as long, so it is refused before more copies are made."""
    if len(as_string := strict_json.dump(text)) > DOCUMENT_BYTES:
        raise TooLarge
    return as_string


def _fits(text: str, schema: Schema) -> bool:
    try:
        schema.load(text)
    except (NotJson, Mismatch):
        return False
    return True
