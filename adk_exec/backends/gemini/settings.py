"""Reading gemini's settings, which may hold comments."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

from ...errors import ConfigError
from ...files import write_atomically
from ...protocols.json_lines import Record
from ..config_files import home_of, read_text

KEY_LOGIN = "gemini-api-key"
_SYSTEM_FOLDERS = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
_HOOKS = re.compile(r'"hooks"(?!\s*:\s*\{\s*\})')
_SERVERS = re.compile(r'"mcpServers"(?!\s*:\s*\{\s*\})|"(server|discovery)Command"')
_SANDBOX = re.compile(r'"sandbox"\s*:(?!\s*false)')
_LOGIN = re.compile(r'"selectedType"\s*:\s*"([^"]*)"')
_POLICY_PATHS = re.compile(r'^(?:(?!//).)*"policyPaths"\s*:\s*\[([^\]]*)\]', re.M)
_KEY_LOGINS = {KEY_LOGIN, "vertex-ai", "gateway"}
_STRING_OR_COMMENT = r'(?s)("(?:[^"\\]|\\.)*+")|//[^\n]*|/\*.*?\*/'


def own_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home_of(env), ".gemini")


def names_a_login(env: Mapping[str, str]) -> bool:
    return bool(_LOGIN.search(read_text(own_folder(env) / "settings.json")))


def implied_login(env: Mapping[str, str]) -> str | None:
    """The way to log in that its headless mode works out from the variables."""
    if env.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return KEY_LOGIN if env.get("GEMINI_API_KEY") else None


def has_hooks(env: Mapping[str, str], run_dir: Path) -> bool:
    extensions = map(read_text, own_folder(env).glob("extensions/*/hooks/hooks.json"))
    return any(map(_HOOKS.search, [*_texts(env, run_dir), *extensions]))


def has_servers(env: Mapping[str, str], run_dir: Path) -> bool:
    """Whether it may start programs of the user's that give it tools."""
    folder = own_folder(env)
    # A linked extension's manifest is elsewhere.
    manifests = [read_text(each / "gemini-extension.json") for each in folder.glob("extensions/*/")]
    return not all(manifests) or any(map(_SERVERS.search, [*_texts(env, run_dir), *manifests]))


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


def overriding(env: Mapping[str, str], run_dir: Path) -> list[Path]:
    """The files that win over the user's."""
    files = [Path(folder, "settings.json") for folder in (run_dir / ".gemini", *_SYSTEM_FOLDERS)]
    named = env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH")
    return [*files, Path(named)] if named else files


def parsed(path: Path) -> Record:
    """Raises ConfigError for a file that gemini would refuse too."""
    text = re.sub(_STRING_OR_COMMENT, lambda found: found[1] or " ", read_text(path))
    try:
        found = json.loads(text.removeprefix("\ufeff").strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"gemini's settings in {path} are not valid JSON: {error}") from None
    if not isinstance(found, dict):
        raise ConfigError(f"gemini's settings in {path} are not a JSON object")
    return found


def literal(text: str) -> str:
    """gemini expands variables in its settings and has no escape, but it expands only once."""
    return text.replace("$", "${ADK_EXEC_NEVER_SET:-$}")


def write_if_changed(path: Path, text: str) -> None:
    """A running gemini reads its files again for each session, and must never find one empty."""
    if read_text(path) != text:
        write_atomically(path, text.encode(errors="replace"), 0o644)


def _texts(env: Mapping[str, str], run_dir: Path) -> list[str]:
    return [*map(read_text, [own_folder(env) / "settings.json", *overriding(env, run_dir)])]
