"""The string formats that JSON Schema defines.

jsonschema's own checks depend on which other packages are installed, and pass what they cannot
check. These give the same verdict everywhere, in linear time.
"""

from __future__ import annotations

import datetime
import ipaddress
from collections.abc import Callable, Iterator
from typing import Any

import regex  # In some Pythons that we support, `re` gets possessive repeats wrong.
from jsonschema.exceptions import ValidationError

from . import patterns

_TIME = r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d++)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)"
_DURATION = r"P(\d++W|(?!\Z)(\d++Y)?(\d++M)?(\d++D)?(T(?!\Z)(\d++H)?(\d++M)?(\d++S)?)?)"
_LABEL = r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)"
_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]++"
_LOCAL_PART = rf'{_ATOM}(\.{_ATOM})*+|"([ !#-\[\]-~]|\\[ -~])*+"'
_ESCAPE = r"%[0-9A-Fa-f]{2}"
_PLAIN = rf"[\w.~!$&'()*+,;=-]|{_ESCAPE}"
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*+:"
_AUTHORITY = rf"//(({_PLAIN}|:)*+@)?(\[[\w:.]++\]|({_PLAIN})*+)(:\d*+)?(?=[/?#]|\Z)"
_AFTER_SCHEME = rf"({_AUTHORITY}|(?!//))({_PLAIN}|[:@/?])*+(#({_PLAIN}|[:@/?])*+)?"
_URI = _SCHEME + _AFTER_SCHEME
_URI_REFERENCE = rf"({_SCHEME}|(?![^/?#:]*+:)){_AFTER_SCHEME}"
_VARIABLE = rf"([\w.]|{_ESCAPE})++(:[1-9]\d{{0,3}}|\*)?"
_TEMPLATE = rf"([^\x00-\x20\"%<>\\^`{{|}}]|{_ESCAPE}|\{{[+#./;?&]?{_VARIABLE}(,{_VARIABLE})*+\}})*+"
_POINTER = r"(/([^/~]|~[01])*+)*+"

Test = Callable[[str], object]
"""It gives a false value, or raises ValueError, for a string that does not fit."""


def _matching(pattern: str) -> Test:
    return lambda text: regex.fullmatch(pattern, text, regex.ASCII)


def _international(test: Test) -> Test:
    """The same, with any character beyond ASCII where a letter can be."""
    return lambda text: test(regex.sub(r"[^\x00-\xa0]", "x", text))


def _date(text: str) -> object:
    return regex.fullmatch(r"\d{4}-\d\d-\d\d", text, regex.ASCII) and datetime.date.fromisoformat(
        text
    )


def _date_time(text: str) -> object:
    return _date(text[:10]) and regex.fullmatch(f"[Tt]{_TIME}", text[10:], regex.ASCII)


def _hostname(text: str) -> object:
    return len(text) <= 253 and regex.fullmatch(rf"{_LABEL}(\.{_LABEL})*+", text)


def _ipv6(text: str) -> object:
    return "%" not in text and ipaddress.IPv6Address(text)


def _email(text: str) -> object:
    local, _, domain = text.rpartition("@")
    if not regex.fullmatch(_LOCAL_PART, local, regex.ASCII):
        return False
    if address := regex.fullmatch(r"\[(IPv6:)?(.*)\]", domain):
        return _ipv6(address[2]) if address[1] else ipaddress.IPv4Address(address[2])
    return _hostname(domain)


_TESTS: dict[str, Test] = {
    "date": _date,
    "time": _matching(_TIME),
    "date-time": _date_time,
    "duration": _matching(_DURATION),
    "email": _email,
    "idn-email": _international(_email),
    "hostname": _hostname,
    "idn-hostname": _international(_hostname),
    "ipv4": ipaddress.IPv4Address,
    "ipv6": _ipv6,
    "uri": _matching(_URI),
    "uri-reference": _matching(_URI_REFERENCE),
    "iri": _international(_matching(_URI)),
    "iri-reference": _international(_matching(_URI_REFERENCE)),
    "uri-template": _matching(_TEMPLATE),
    "uuid": _matching(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    "json-pointer": _matching(_POINTER),
    "relative-json-pointer": _matching(rf"(0|[1-9]\d*+)(#|{_POINTER})"),
    "regex": patterns.compiled.__wrapped__,  # Uncached, as an answer may hold thousands.
}


def check(validator: Any, name: str, value: Any, _: Any) -> Iterator[ValidationError]:
    """The keyword `format`."""
    if name in _TESTS and isinstance(value, str):
        try:
            fits = _TESTS[name](value)
        except ValueError:
            fits = False
        if not fits:
            yield ValidationError(f"{value!r} is not a valid {name}")
