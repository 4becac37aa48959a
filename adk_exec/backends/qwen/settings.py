"""Our settings for one qwen process. They go in a copy of the system's, which win over all."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from ...errors import ConfigError
from ...files import write_atomically
from ...protocols.json_lines import Record, dict_at
from ..config_files import parse_commented, read_text
from ..turn import Turn

_FOLDER = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
_SETTINGS, _DEFAULTS = "QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"


class Settings:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        system = turn.run_dir / (turn.env.get(_SETTINGS) or f"{_FOLDER}/settings.json")
        text = read_text(system)
        self._values = parse_commented(text)
        if not self._values and '"' in text:  # An administrator's rules must not be lost.
            raise ConfigError(f"qwen's system settings in {system} are not a JSON object")
        # It would look for the defaults beside our copy.
        defaults = turn.env.get(_DEFAULTS) or str(system.with_name("system-defaults.json"))
        self._env = {_DEFAULTS: defaults}

    def update(self, section: str, **values: object) -> None:
        self._values[section] = dict_at(self._values, section) | values

    def extend(self, section: str, key: str, items: list[str]) -> None:
        present = dict_at(self._values, section).get(key)
        self.update(section, **{key: [*(present if isinstance(present, list) else ()), *items]})

    def distrust_folder(self) -> None:
        self.update("security", folderTrust={"enabled": True})
        levels = {str(self._turn.run_dir): "DO_NOT_TRUST"}
        self._env["QWEN_CODE_TRUSTED_FOLDERS_PATH"] = str(self._saved("trust", levels))

    def variables(self) -> dict[str, str]:
        """Save them, and give what points qwen there."""
        return {_SETTINGS: str(self._saved("settings", self._values)), **self._env}

    def _saved(self, name: str, value: Record) -> Path:
        path = self._turn.scratch / f"qwen-{name}.json"
        write_atomically(path, json.dumps(value).encode())
        return path
