"""The models and the modes that a session offers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..json_lines import Record, dict_at, dicts_in


@dataclass
class Choice:
    current: str | None
    offered: list[str]
    method: str
    key: str
    """The parameter of `method` that takes the value."""
    config_id: str | None = None

    @classmethod
    def of(cls, session: Record, what: Literal["model", "mode", "effort"]) -> Choice | None:
        """Agents offer it as a config option or, the older way, in a field of its own."""
        for option in dicts_in(session.get("configOptions")):
            if what in (option.get("category"), option.get("id")):
                groups = dicts_in(option.get("options"))
                flat = [
                    item for group in groups for item in dicts_in(group.get("options")) or [group]
                ]
                return cls(
                    _word(option.get("currentValue")),
                    [str(item.get("value")) for item in flat],
                    "session/set_config_option",
                    "value",
                    str(option.get("id")),
                )
        if not (field := dict_at(session, f"{what}s")):
            return None
        listed = dicts_in(field.get(f"available{what.title()}s"))
        return cls(
            _word(field.get(f"current{what.title()}Id")),
            [str(item.get("modelId") or item.get("id")) for item in listed],
            f"session/set_{what}",
            f"{what}Id",
        )

    def params(self, value: str) -> Record:
        return {self.key: value} | ({"configId": self.config_id} if self.config_id else {})


def _word(value: object) -> str | None:
    return value if isinstance(value, str) else None
