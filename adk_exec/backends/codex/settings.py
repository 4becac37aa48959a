"""Codex's own configuration."""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import ConfigError, unknown
from ...options import Options
from ...protocols.json_lines import dict_at
from ..arguments import Arguments
from ..config_files import home_of, read_bytes
from ..turn import Turn

OPENAI = "openai"
ENDPOINT = "adk_exec_endpoint"
"""The provider that we define for `base_url`."""
_PROFILE = ".config.toml"
SHARED_FLAGS = ("-c", "--config", "--enable", "--disable")
"""Those that every subcommand takes."""
_SYSTEM_CONFIG = Path("/etc/codex/config.toml")


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(home_of(env), ".codex"))


def check_profile(env: Mapping[str, str], name: str) -> None:
    """Codex would run without a missing profile, and say nothing."""
    home = codex_home(env)
    known = [path.name.removesuffix(_PROFILE) for path in home.glob(f"*{_PROFILE}")]
    if name not in known:
        problem = unknown("profile", name, known) if known else f"unknown profile {name!r}"
        raise ConfigError(f"{problem} (codex would read {home / (name + _PROFILE)})")


def overrides(turn: Turn) -> Iterator[str]:
    """Our `-c` settings, in every mode."""
    yield "approval_policy=never"
    # Or an unreachable provider is retried for ever.
    yield "features.unbounded_connection_retries=false"
    if turn.options.is_read_only or turn.options.distrust_repository:
        yield from _distrust(turn)
    if turn.options.reasoning_effort:
        yield f"model_reasoning_effort={turn.options.reasoning_effort}"
    if turn.options.fast:
        yield "service_tier=fast"
    elif turn.options.fast is False:
        yield "service_tier=default"
        yield "features.fast_mode=false"  # A thread keeps the tier that it began with.


def _distrust(turn: Turn) -> Iterator[str]:
    """The setting that keeps out the config, and so the MCP servers, of a trusted repository."""
    # It costs the model AGENTS.md too, so it is given only where there is config to keep out.
    if turn.allow == "none" or repository_folders(turn):
        folders = (turn.run_dir, *turn.run_dir.parents)  # Each can be trusted on its own.
        yield "projects=" + toml({str(folder): {"trust_level": "untrusted"} for folder in folders})


def repository_folders(turn: Turn) -> list[Path]:
    """The `.codex` folders that codex reads, if the user trusts them."""
    own = codex_home(turn.env).resolve()
    paths = (folder / ".codex" for folder in (turn.run_dir, *turn.run_dir.parents))
    return [path for path in paths if path.is_dir() and path != own]


def toml(value: object) -> str:
    """A value as `-c` takes it."""
    if isinstance(value, Mapping):
        keys = (key if key.isascii() and key.isidentifier() else toml(key) for key in value)
        return "{" + ",".join(map("{}={}".format, keys, map(toml, value.values()))) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


class Config:
    """The top-level settings that codex will use, as far as its flags and files tell."""

    def __init__(self, options: Options, env: Mapping[str, str]) -> None:
        self._words = words = [*(options.cmd or ())[1:], *(options.extra_args or ())]
        self._home = codex_home(env)
        self._given = Arguments(["codex"], words).given
        self._model, self._has_endpoint = options.model, bool(options.base_url)
        self.profile = self._given("--profile", "-p") or options.profile
        files = [self._home / (self.profile + _PROFILE)] if self.profile else []
        if self._given("--ignore-user-config") is None:
            files.append(self._home / "config.toml")
        self.files = [*files, _SYSTEM_CONFIG]

    @functools.cached_property
    def _stored(self) -> list[dict[str, Any]]:
        return [*map(_parse, filter(None, map(read_bytes, self.files)))]

    @property
    def _layers(self) -> list[dict[str, Any]]:
        return [_overrides(self._words), *self._stored]

    def get(self, key: str) -> str | None:
        return next((str(layer[key]) for layer in self._layers if key in layer), None)

    def values(self, *keys: str) -> list[Any]:
        """Each value of a nested setting, with the one that wins first."""
        given = [_parse_flag(value) for value in self.flag_values("-c", "--config")]
        found: list[Any] = [*reversed(given), *self._stored]
        for key in keys:
            found = [table[key] for table in found if isinstance(table, dict) and key in table]
        return found

    def server_keys(self) -> dict[str, set[str]]:
        """The MCP servers of all files but a repository's, and which settings each has."""
        found: dict[str, set[str]] = {}
        managed = _SYSTEM_CONFIG.with_name("managed_config.toml")
        for path in dict.fromkeys([*self.files, self._home / "config.toml", managed]):
            if b"mcp_servers" not in (text := read_bytes(path)):
                continue
            if not (parsed := _parse(text)) and re.search(rb"(?m)^\s*[^#\s]", text):
                # Codex takes a later version of TOML than Python does.
                raise ConfigError(f"cannot turn off the MCP servers of {path}: it is not TOML 1.0")
            for name, table in dict_at(parsed, "mcp_servers").items():
                found.setdefault(name, set()).update(dict_at(table))
        return found

    def flag_values(self, *names: str) -> list[str]:
        return [value for _, value in _flags(self._words, *names)]

    def has_flag_for(self, key: str) -> bool:
        return any(name.partition(".")[0] == key for name in self._layers[0])

    @property
    def shared_flags(self) -> list[str]:
        return [word for pair in _flags(self._words, *SHARED_FLAGS) for word in pair]

    @property
    def configured_roots(self) -> list[str]:
        """The `writable_roots` that win. A relative one in a file starts at that file's folder."""
        roots: Any = next(iter(self.values("sandbox_workspace_write", "writable_roots")), [])
        is_flag = any("writable_roots" in word for word in self._words)
        return [r if is_flag or r[:1] == "~" else str(self._home / r) for r in map(str, roots)]

    @property
    def writable_roots(self) -> list[str]:
        """The folders that the user has added to those that `edit` can write in."""
        roots = self.flag_values("--add-dir", "--cd", "-C")
        for more in self.values("sandbox_workspace_write", "writable_roots"):
            roots += map(str, more) if isinstance(more, list) else ()
        return roots

    @property
    def model(self) -> str | None:
        return self._given("--model", "-m") or self._model or self.get("model")

    @property
    def provider(self) -> str:
        if self._has_endpoint:
            return ENDPOINT
        if self._given("--oss") is not None:
            return self._given("--local-provider") or self.get("oss_provider") or "oss"
        return self.get("model_provider") or OPENAI


@functools.lru_cache(maxsize=16)
def _parse(text: str | bytes) -> dict[str, Any]:
    import tomllib  # Only now, as there may be nothing to parse.

    try:
        return tomllib.loads(text if isinstance(text, str) else text.decode())
    except ValueError:  # codex will say what is wrong with it.
        return {}


def _parse_flag(setting: str) -> dict[str, Any]:
    """Codex takes a value that is not TOML as a string."""
    key, _, value = setting.partition("=")
    return _parse(setting) or _parse(f"{key}={toml(value.strip())}")


def _flags(words: Sequence[str], *names: str) -> Iterator[tuple[str, str]]:
    """Each use of these flags, with its value, whether that is attached or follows."""
    for previous, word in itertools.pairwise(["", *words]):
        attached = re.fullmatch(r"(--[\w-]+(?==)|-\w)=?(.+)", word, re.S)
        if previous in names:
            yield previous, word
        elif attached and attached[1] in names:
            yield attached[1], attached[2]


def _overrides(words: Sequence[str]) -> dict[str, Any]:
    settings = (setting.partition("=") for _, setting in _flags(words, "-c", "--config"))
    return {key.strip(): value.strip().strip("\"'") for key, _, value in settings}
