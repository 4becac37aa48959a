"""Turning the values of a flag that repeats into its option's value."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence


def split_arguments(values: Sequence[str]) -> list[str]:
    """Only a comma before a dash separates, so that `--tools=a,b` stays whole."""
    return [word for value in values for word in re.split(r",(?=-)", value)]


def assignments(values: Sequence[str]) -> dict[str, str]:
    """NAME=value, or NAME alone for the value that it has here."""
    variables = {}
    for entry in values:
        name, equals, value = entry.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("takes NAME or NAME=value, where NAME is a variable's name")
        if not equals and name not in os.environ:
            raise ValueError(f"names {name}, which is not set")
        variables[name] = value if equals else os.environ[name]
    return variables
