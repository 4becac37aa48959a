"""Reading what a person typed, or another agent said, as an input."""

from __future__ import annotations

import re

from . import strict_json
from .schema import Mismatch, Schema
from .strict_json import NotJson


def from_argument(text: str, schema: Schema) -> str:
    """JSON text for a command-line value, where broken JSON is a mistake to report."""
    if schema.is_text_in("input") and re.match(r'\s*\{\s*["}]', text):
        return text
    return from_message(text, schema)


def from_message(text: str, schema: Schema) -> str:
    """JSON text for a message: itself if that fits, else the message as a string."""
    as_string = strict_json.dump(text)
    if schema.is_text_in("input"):
        try:
            is_wrapped = schema.load(text).keys() == {"input"}
        except strict_json.Unfit:
            is_wrapped = False
        return text if is_wrapped else f'{{"input": {as_string}}}'
    as_json = strict_json.unfence(text)
    for candidate in (as_json, as_string):
        try:
            schema.load(candidate)
        except (NotJson, Mismatch):
            continue
        return candidate
    return as_json
