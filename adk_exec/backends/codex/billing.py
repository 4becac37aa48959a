"""Who pays for codex: a ChatGPT login, or an API key. Login files are only ever read."""

from __future__ import annotations

import functools
import subprocess
from collections.abc import Mapping, Sequence

from ...errors import BillingError, ConfigError
from ...protocols.json_lines import dict_at
from ..config_files import read_object
from ..turn import NATIVE_ROUTE, SUBSCRIPTION_ROUTE
from .settings import OPENAI, Config, codex_home

API_ROUTE = "openai-api"
KEY_VARIABLES = ("CODEX_API_KEY", "OPENAI_API_KEY")
_TOKEN_VARIABLE = "CODEX_ACCESS_TOKEN"
_API_ONLY_MODELS = ("gpt-5.4", "gpt-5.4-2026-03-05")
_STATUS_SECONDS = 10


def routes(
    policy: str, config: Config, env: Mapping[str, str], program: Sequence[str] | None
) -> tuple[str, ...]:
    """`program` is the codex to ask about the keyring, or None where the run will have none."""
    if config.profile or config.provider != OPENAI:
        if policy == "auto":
            return (NATIVE_ROUTE,)
        custom = (
            f"profile {config.profile!r}" if config.profile else f"provider {config.provider!r}"
        )
        raise ConfigError(
            f"billing cannot be {policy!r} with codex's {custom}, "
            "which keeps its own authentication; leave billing unset"
        )
    # codex meets a login of the forbidden kind by logging the user out.
    forced = config.get("forced_login_method")
    no_api = None
    if not _api_key(env):
        no_api = "neither CODEX_API_KEY nor OPENAI_API_KEY is set"
    elif forced == "chatgpt":
        no_api = "its forced_login_method allows only a ChatGPT login"
    if policy == "api":
        if no_api:
            raise BillingError(f"codex cannot use API billing: {no_api}")
        return (API_ROUTE,)

    is_subscribed = forced != "api" and _has_chatgpt_login(config, env, program)
    if policy == "subscription":
        if forced == "api":
            raise BillingError("codex's forced_login_method does not allow a subscription")
        if not is_subscribed:
            raise BillingError("codex has no ChatGPT login to bill: sign in with `codex login`")
        return (SUBSCRIPTION_ROUTE,)
    if not is_subscribed:
        return (NATIVE_ROUTE if no_api else API_ROUTE,)
    if config.model in _API_ONLY_MODELS:
        if no_api:
            raise BillingError(f"codex needs API billing for {config.model}, but {no_api}")
        return (API_ROUTE,)
    return (SUBSCRIPTION_ROUTE,) if no_api else (SUBSCRIPTION_ROUTE, API_ROUTE)


def variables(route: str, env: Mapping[str, str]) -> dict[str, str | None]:
    """The changes to codex's environment that put it on a route."""
    if route == SUBSCRIPTION_ROUTE:
        return dict.fromkeys((*KEY_VARIABLES, "OPENAI_BASE_URL"))
    if route == API_ROUTE:  # Of the two keys, only this one wins over a stored login.
        return {"CODEX_API_KEY": _api_key(env), _TOKEN_VARIABLE: None}
    return {}


def _api_key(env: Mapping[str, str]) -> str | None:
    return next((env[name] for name in KEY_VARIABLES if env.get(name, "").strip()), None)


def _has_chatgpt_login(
    config: Config, env: Mapping[str, str], program: Sequence[str] | None
) -> bool:
    if env.get(_TOKEN_VARIABLE, "").strip():
        return True
    store = config.get("cli_auth_credentials_store") or "file"
    if program and store in ("keyring", "auto"):
        keyless = frozenset(pair for pair in env.items() if pair[0] not in KEY_VARIABLES)
        try:
            return _says_chatgpt(tuple(program), keyless, store)
        except OSError:  # The run itself will say why it cannot start.
            return False
    if store in ("file", "auto"):  # With no keyring, "auto" falls back on the file.
        login = read_object(codex_home(env) / "auth.json")
        token = dict_at(login, "tokens").get("access_token")
        return login.get("auth_mode") != "apikey" and bool(token)
    return False


@functools.lru_cache(maxsize=16)  # Asking blocks the event loop.
def _says_chatgpt(program: tuple[str, ...], env: frozenset[tuple[str, str]], store: str) -> bool:
    """Only codex can look in the keyring. A wrong guess would spend the user's money."""
    try:
        status = subprocess.run(
            [*program, "login", "status", "-c", f"cli_auth_credentials_store={store}"],
            env=dict(env),
            input=b"",
            capture_output=True,
            timeout=_STATUS_SECONDS,
        )
    except subprocess.TimeoutExpired:
        said = b""
    else:
        said = (status.stdout + status.stderr).lower()
    if b"logged in" not in said:
        raise BillingError("cannot tell how codex is signed in: see `codex login status`")
    return b"logged in using chatgpt" in said
