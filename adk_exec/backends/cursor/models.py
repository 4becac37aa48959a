"""Cursor has no flag for effort: that is a suffix of some models' names, or a parameter in one."""

from __future__ import annotations

import re

_USUAL = {"low": "-low", "high": "-high", "xhigh": "-xhigh"}
_SUFFIXES = {  # cursor refuses a name that it does not list, so none is guessed.
    r"gpt-5\.5": {"medium": "-medium", "high": "-high", "xhigh": "-extra-high"},
    r"gpt-5\.4(-mini|-nano)?": _USUAL | {"medium": "-medium"},
    r"gpt-5\.2|gpt-\d.*-codex(-spark-preview)?": _USUAL | {"medium": ""},
    r"gpt-5\.1": {"low": "-low", "medium": "", "high": "-high"},
}


def with_effort(model: str, effort: str) -> str | None:
    """The name of the model's variant for this effort, if one is known."""
    family, bracket, inside = model.removesuffix("]").partition("[")
    if bracket:
        others = [p for p in inside.split(",") if p and not p.startswith("effort=")]
        return f"{family}[{','.join([*others, f'effort={effort}'])}]"
    if named := re.search(r"-(low|medium|high|xhigh|extra-high)(-fast)?$", model):
        return model if named[1].replace("extra-", "x") == effort else None
    suffixes = next((s for names, s in _SUFFIXES.items() if re.fullmatch(names, model)), {})
    return model + suffixes[effort] if effort in suffixes else None
