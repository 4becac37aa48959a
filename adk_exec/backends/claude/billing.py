"""Who pays for claude: a subscription, or Amazon Bedrock. Login files are only ever read."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...errors import BillingError
from ...options import Options
from ...protocols.json_lines import dict_at
from ...settings import setting
from ..arguments import Arguments
from ..config_files import home_of, parse_object, read_object
from ..turn import NATIVE_ROUTE, SUBSCRIPTION_ROUTE

BEDROCK_ROUTE = "bedrock"
_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_USE_BEDROCK = "CLAUDE_CODE_USE_BEDROCK"
_CLOUDS = {
    _USE_BEDROCK: "aws",
    "CLAUDE_CODE_USE_MANTLE": "aws",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "aws",
    "CLAUDE_CODE_USE_VERTEX": "google",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "google",
    "CLAUDE_CODE_USE_FOUNDRY": "azure",
}
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_AWS_SOURCES = (
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_PROFILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
)


def routes(options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
    policy, has_bedrock = options.billing or "auto", _has_bedrock(env)
    if policy == "api":
        if not has_bedrock:
            raise BillingError(
                "claude's API billing is Amazon Bedrock, which needs AWS credentials "
                "and AWS_REGION or AWS_DEFAULT_REGION"
            )
        return (BEDROCK_ROUTE,)
    if policy == "auto" and _prefers_key(options, env):
        return (NATIVE_ROUTE,)  # Left to itself, claude puts a key before a login.
    is_subscribed, obstacle = _is_subscribed(options, env), next(_obstacles(options, env), None)
    if policy == "subscription":
        if not is_subscribed:
            raise BillingError(
                f"claude has no subscription to bill: sign in with `claude`, or set {_TOKEN}"
            )
        if obstacle:
            raise BillingError(f"claude would not use its subscription, because of {obstacle}")
        return (SUBSCRIPTION_ROUTE,)
    if obstacle:  # The user has arranged payment in a way that variables cannot undo.
        return (NATIVE_ROUTE,)
    found = (SUBSCRIPTION_ROUTE,) * is_subscribed + (BEDROCK_ROUTE,) * has_bedrock
    return found or (NATIVE_ROUTE,)


def variables(route: str, env: Mapping[str, str]) -> dict[str, str | None]:
    """The changes to claude's environment that put it on a route."""
    if route == NATIVE_ROUTE:
        return {}
    changes = without_paid_routes()
    if any(map(env.get, _KEYS)):  # The address was meant for that key, and must not get the login.
        changes["ANTHROPIC_BASE_URL"] = None
    if route == BEDROCK_ROUTE:
        changes |= {_TOKEN: None, _USE_BEDROCK: "1"}
    return changes


def without_paid_routes() -> dict[str, str | None]:
    return dict.fromkeys((*_KEYS, *_CLOUDS))


def provider(route: str, env: Mapping[str, str]) -> str:
    chosen = {**env, **variables(route, env)}
    return next((name for flag, name in _CLOUDS.items() if _is_on(chosen.get(flag))), "anthropic")


def asked_aws_keys(options: Options, env: Mapping[str, str]) -> dict[str, str]:
    """They open a whole AWS account, so they leave this machine only if Bedrock is asked for."""
    is_asked = options.billing == "api" or _is_on(env.get(_USE_BEDROCK))
    return {name: env[name] for name in _AWS_KEYS if is_asked and name in env}


def _is_on(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _prefers_key(options: Options, env: Mapping[str, str]) -> bool:
    # Not from `env`: in a container, that has none of our own variables.
    variable, choice = setting("CLAUDE_AUTH", options.environment()) or ("", "")
    if choice.lower() != "api":
        return False
    if not any(map(env.get, _KEYS)) and _is_subscribed(options, env):
        raise BillingError(
            f"{variable} asks that an API key pay, and there is none; set {_KEYS[0]}, or unset "
            f"{variable} to use the subscription"
        )
    return any(map(env.get, _KEYS))


def _has_bedrock(env: Mapping[str, str]) -> bool:
    has_keys = env.get("AWS_ACCESS_KEY_ID") and env.get("AWS_SECRET_ACCESS_KEY")
    # Whoever turns Bedrock on vouches for a source that we cannot see, such as a machine's role.
    has_identity = has_keys or any(map(env.get, _AWS_SOURCES)) or _is_on(env.get(_USE_BEDROCK))
    return bool(has_identity and (env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")))


def _is_subscribed(options: Options, env: Mapping[str, str]) -> bool:
    if env.get(_TOKEN, "").strip():
        return True
    account = read_object(Path(env.get("CLAUDE_CONFIG_DIR") or home_of(env), ".claude.json"))
    if account.get("primaryApiKey"):  # A Console login, which pays by the token.
        return False
    login = read_object(_config_folder(env) / ".credentials.json")
    if dict_at(login, "claudeAiOauth").get("accessToken"):
        return True
    # There the token is in the keychain, but the kind of account is not.
    kind = str(dict_at(account, "oauthAccount").get("billingType"))
    has_keychain = sys.platform == "darwin" and not (options.docker or options.modal)
    return has_keychain and "subscription" in kind


def _obstacles(options: Options, env: Mapping[str, str]) -> Iterator[str]:
    """What makes claude pay in another way, whatever its environment says."""
    arguments = Arguments(options.cmd or (), options.extra_args or ())
    if arguments.given("--bare") is not None:
        yield "--bare"
    run_dir = Path(options.run_dir or ".")
    paths = [_config_folder(env) / "settings.json"]
    if not options.is_read_only:  # Which leaves a repository's settings out.
        paths += [run_dir / ".claude/settings.json", run_dir / ".claude/settings.local.json"]
    sources = {str(path): read_object(path) for path in paths}
    if given := arguments.given("--settings"):
        sources["--settings"] = parse_object(given) or read_object(run_dir / given)
    for source, settings in sources.items():
        own = dict_at(settings, "env")
        paying = [*filter(own.get, _KEYS), *(flag for flag in _CLOUDS if _is_on(own.get(flag)))]
        if settings.get("apiKeyHelper"):
            paying.append("apiKeyHelper")
        yield from (f"{name} in {source}" for name in paying)


def _config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home_of(env) / ".claude")
