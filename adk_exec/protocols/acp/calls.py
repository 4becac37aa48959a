"""Tool calls, which an agent describes a piece at a time."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from ..json_lines import Record, dict_at, dicts_in


@dataclass
class Call:
    id: str
    fields: Record = field(default_factory=dict)
    paths: set[str] = field(default_factory=set)
    """Every path that it was ever said to touch."""
    is_announced: bool = False
    is_denied: bool = False
    is_granted: bool = False

    @property
    def name(self) -> str:
        return str(self.fields.get("name") or "")

    @property
    def input(self) -> Record:
        """Or else what little is known of it."""
        if "rawInput" in self.fields and (self.name or self.fields["rawInput"]):
            return dict_at(self.fields, "rawInput")
        return {"title": self.title} if self.title else {}

    @property
    def kind(self) -> str:
        return str(self.fields.get("kind") or "other")

    @property
    def title(self) -> str:
        return str(self.fields.get("title") or "")

    def update(self, news: Record) -> None:
        # An agent may ask to read outside the directory as "other", having announced a "read".
        vague = [("kind", "other")]
        if self.kind in ("edit", "delete", "move", "execute"):
            # Or it may ask to reach a path or an address as a read, though the call does more.
            vague += [("kind", "read"), ("kind", "fetch")]
        self.fields |= {k: v for k, v in news.items() if v is not None and (k, v) not in vague}
        places = [*dicts_in(news.get("locations")), *dicts_in(news.get("content"))]
        self.paths |= {str(place["path"]) for place in places if "path" in place}

    @property
    def output(self) -> str:
        blocks = (dict_at(item, "content") for item in dicts_in(self.fields.get("content")))
        if text := "\n".join(str(block["text"]) for block in blocks if "text" in block):
            return text
        raw = self.fields.get("rawOutput", "")
        return raw if isinstance(raw, str) else json.dumps(raw)


def updated(calls: dict[str, Call], news: Record, *, is_asking: bool = False) -> Call:
    """The open call that this is news of. One with no id shares nothing with another."""
    call = Call(str(news.get("toolCallId") or ""))
    if call.id:
        call = calls.setdefault(call.id, call)
    if is_asking:  # An agent may ask with an input of its own making, or an empty one.
        given = dict_at(call.fields, "rawInput") | dict_at(news, "rawInput")
        news = news | {"rawInput": given or None}
    call.update(news)
    return call
