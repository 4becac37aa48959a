"""From an agent's name in the ACP registry to the command that starts it."""

from __future__ import annotations

import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from ..._sync import in_daemon_thread
from ...contract import DocumentError, read, read_path, strict_json
from ...errors import ConfigError, ProgramNotFoundError, unknown
from ...options import Options
from ...options.declared import check_option
from ...process import Command
from ...protocols.json_lines import Record, dict_at, dicts_in
from ...settings import setting
from ..turn import Turn
from .settings import INLINE_REGISTRY

DEFAULT_URL = "https://cdn.agentclientprotocol.com/registry/v1/latest/registry.json"

_RUNNERS = {"npx": (("npx", "--yes"), "Node.js"), "uvx": (("uvx",), "uv")}
_PROCESSORS = {"arm64": "aarch64", "amd64": "x86_64"}
_DOWNLOAD_SECONDS = 20


class Registry:
    def __init__(self, options: Options, turn: Turn) -> None:
        self._env, self._file = turn.env, options.acp_registry_file
        is_named = options.acp_registry or self._file
        self._inline = None if is_named else setting(INLINE_REGISTRY, turn.env)
        self._url = options.acp_registry or DEFAULT_URL
        self._copy, self._downloaded = turn.scratch / "acp-registry.json", ""
        source = self._inline[0] if self._inline else _without_secrets(self._url)
        self._place = self._file or source

    async def fetch(self) -> None:
        """Do now what would block in `command`."""
        if not (self._file or self._inline or self._copy.exists()):
            self._downloaded = await in_daemon_thread(_download, self._url)

    def keep(self) -> None:
        """Let one download serve the whole run, so that a repair meets the same agent."""
        if self._downloaded:
            self._copy.write_text(self._downloaded, "utf-8")

    def command(self, name: str) -> Command:
        agent = self._find(name)
        try:
            return _launch(agent, self._env)
        except ConfigError as error:
            raise ConfigError(f"{name} in the ACP registry {self._place}: {error}") from None

    def _text(self) -> str:
        if self._inline:
            return self._inline[1].removeprefix("\ufeff")
        if self._file or self._copy.exists():
            return read_path(self._file or self._copy)
        self._downloaded = self._downloaded or _download(self._url)
        return self._downloaded

    def _find(self, name: str) -> Record:
        try:
            document = dict_at(strict_json.parse(self._text()))
        except DocumentError as problem:
            raise ConfigError(f"the ACP registry {self._place} {problem}") from None
        agents = [a for a in dicts_in(document.get("agents")) if isinstance(a.get("id"), str)]
        if not agents:
            raise ConfigError(f'the ACP registry {self._place} has no list of "agents" with ids')
        for key in ("id", "name"):
            for agent in agents:
                if str(agent.get(key, "")).casefold() == name.casefold():
                    return agent
        raise ConfigError(unknown("ACP agent", name, [agent["id"] for agent in agents]))


def _launch(agent: Record, env: Mapping[str, str]) -> Command:
    """The first of its distributions that can run here. We download none of them ourselves."""
    target = f"{sys.platform}-{_PROCESSORS.get(platform.machine(), platform.machine())}"
    ways: list[tuple[Command, str]] = []
    if binary := dict_at(agent, "distribution", "binary", target):
        program = Path(_word(binary, "cmd")).name
        advice = f"put {program} on PATH from {binary.get('archive') or 'its maker'}"
        ways.append((_command([program], binary), advice))
    for kind, (runner, maker) in _RUNNERS.items():
        if entry := dict_at(agent, "distribution", kind):
            command = _command([*runner, _word(entry, "package")], entry)
            ways.append((command, f"install {maker} for its {kind}"))
    if not ways:
        raise ConfigError(f"it has no distribution for {target}")
    for command, _ in ways:
        if shutil.which(command.argv[0], path=env.get("PATH", os.defpath)):
            return command
    remedies = ", or ".join(advice for _, advice in ways)
    raise ProgramNotFoundError(f"the ACP agent {agent['id']} is not installed: {remedies}")


def _word(entry: Record, key: str) -> str:
    word = entry.get(key)
    if not isinstance(word, str) or not word or word.startswith("-"):
        raise ConfigError(f'its "{key}" must be a name')
    return word


def _command(start: list[str], entry: Record) -> Command:
    arguments = entry.get("args") or []
    if not isinstance(arguments, list) or not all(isinstance(word, str) for word in arguments):
        raise ConfigError('its "args" must be a list of strings')
    argv = check_option("cmd", [*start, *arguments])
    return Command(argv, check_option("env", entry.get("env")) or {})


def _without_secrets(url: str) -> str:
    """Without the password or the query, where a secret may be."""
    return re.sub(r"(?<=//)[^/]*@", "", url.partition("?")[0])


def _download(url: str) -> str:
    import http.client  # These two are slow, and few runs need them.
    import urllib.request

    subject = f"the ACP registry {_without_secrets(url)}"
    if not re.match(r"https?://[^/@]+(/|$)", url, re.I):
        raise ConfigError(
            f"{subject} must be an http or https address with no password in it; "
            "--acp-registry-file takes a path"
        )
    try:
        request = urllib.request.Request(url, headers={"User-Agent": "adk-exec"})
        with urllib.request.urlopen(request, timeout=_DOWNLOAD_SECONDS) as response:
            return read(response)
    except DocumentError as problem:
        raise ConfigError(f"{subject} {problem}") from None
    except (ValueError, http.client.InvalidURL):  # Their messages repeat the address.
        raise ConfigError(f"{subject} is not a valid address") from None
    except (OSError, http.client.HTTPException) as error:
        raise ConfigError(
            f"{subject} cannot be fetched: {error}; --acp-command needs no registry"
        ) from None
