"""Reading gemini's settings. They may hold comments, so they are searched and not parsed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ..config_files import home_of, read_text

_SYSTEM_FOLDERS = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
_HOOKS = re.compile(r'"hooks"(?!\s*:\s*\{\s*\})')
_SANDBOX = re.compile(r'"sandbox"\s*:(?!\s*false)')
_LOGIN = re.compile(r'"selectedType"\s*:\s*"([^"]*)"')
_POLICY_PATHS = re.compile(r'^(?:(?!//).)*"policyPaths"\s*:\s*\[([^\]]*)\]', re.M)
_KEY_LOGINS = {"gemini-api-key", "vertex-ai", "gateway"}


def own_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home_of(env), ".gemini")


def names_a_login(env: Mapping[str, str]) -> bool:
    return bool(_LOGIN.search(read_text(own_folder(env) / "settings.json")))


def has_hooks(env: Mapping[str, str], run_dir: Path) -> bool:
    extensions = map(read_text, own_folder(env).glob("extensions/*/hooks/hooks.json"))
    return any(map(_HOOKS.search, [*_texts(env, run_dir), *extensions]))


def has_sandbox(env: Mapping[str, str], run_dir: Path) -> bool:
    is_set = env.get("GEMINI_SANDBOX", "").lower() not in ("", "0", "false")
    return is_set or any(map(_SANDBOX.search, _texts(env, run_dir)))


def uses_a_key(env: Mapping[str, str], run_dir: Path) -> bool:
    """Whether it surely calls the Gemini API or Vertex AI, and not Code Assist."""
    if logins := {name for text in _texts(env, run_dir) for name in _LOGIN.findall(text)}:
        return logins <= _KEY_LOGINS
    has_key = env.get("GEMINI_API_KEY") or env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true"
    return bool(has_key) and env.get("GOOGLE_GENAI_USE_GCA") != "true"


def own_policies(env: Mapping[str, str]) -> list[str]:
    """Where it finds the user's policies when it is given no `--policy`."""
    folder = own_folder(env)
    listed = "".join(_POLICY_PATHS.findall(read_text(folder / "settings.json")))
    return re.findall(r'"([^"]+)"', listed) or [str(path) for path in folder.glob("policies")]


def _texts(env: Mapping[str, str], run_dir: Path) -> list[str]:
    folders = (own_folder(env), run_dir / ".gemini", *_SYSTEM_FOLDERS)
    files = [Path(folder, "settings.json") for folder in folders]
    named = env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH")
    return [read_text(path) for path in ([*files, Path(named)] if named else files)]
