"""Giving pi an endpoint, more instructions and images."""

from __future__ import annotations

from ...errors import ConfigError
from ..arguments import Arguments
from ..equipment import KEY_VARIABLE, Endpoint
from ..turn import Turn
from .extensions import add_extension

NO_IMAGES = "pi leaves out the attached images, as its model is not declared to take images"

_PROVIDER = "adk-exec-endpoint"
"""A name of our own, for which the user has no login and no headers."""
# OpenAI's library makes headers of these, whatever the address.
_HEADER_VARIABLES = ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS")

_ENDPOINT = """
export default (pi) => {
  // A key given as it is could be run as a command. The older pi takes this whole word for the
  // name of a variable, and the newer one what follows the $.
  const apiKey = `$${config.variable}`;
  process.env[apiKey] = process.env[config.variable];
  pi.registerProvider(config.providerName, { ...config.provider, apiKey });
  // Not for a summary, which has another system prompt.
  pi.on("before_provider_request", ({ payload }) => {
    if (config.format && payload.messages[0].content.includes?.(config.systemPrompt))
      return { ...payload, response_format: config.format };
  });
};
"""

# --append-system-prompt would displace the user's APPEND_SYSTEM.md, and read a text that is a path.
_INSTRUCTIONS = r"""
export default (pi) =>
  pi.on("before_agent_start", ({ systemPrompt, systemPromptOptions: options }) => {
    const added = (before) => (before ? `${before}\n\n${config.text}` : config.text);
    // A whole new prompt would hide the sections that later extensions add.
    if (options?.sections && options.forceSystemPrompt === undefined)
      options.appendSystemPrompt = added(options.appendSystemPrompt);
    else return { systemPrompt: added(systemPrompt) };
  });
"""

# Print mode shows no notifications, so this writes the record that RPC mode would.
_WARN_OF_IMAGES = r"""
export default (pi) =>
  pi.on("session_start", (_, { model }) => {
    if (model?.input.includes("image")) return;
    const notice = { method: "notify", message: config.warning, notifyType: "warning" };
    writeSync(1, `${JSON.stringify({ type: "extension_ui_request", ...notice })}\n`);
  });
"""


def use_endpoint(arguments: Arguments, turn: Turn, endpoint: Endpoint) -> None:
    for flag in ("--provider", "--model", "--api-key"):
        if arguments.given(flag) is not None:
            raise ConfigError(f"pi's own {flag} would override base_url's settings; leave it out")
    model = {
        "id": turn.options.model,
        "name": turn.options.model,
        "reasoning": bool(turn.options.reasoning_effort or arguments.given("--thinking")),
        "input": ["text", "image"],
        "cost": dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0),
        # What pi assumes of a model in models.json.
        "contextWindow": 128_000,
        "maxTokens": 16_384,
        "compat": {"supportsDeveloperRole": False, "supportsStore": False},
    }
    provider = {"baseUrl": endpoint.versioned, "api": "openai-completions", "models": [model]}
    config = {"provider": provider, "variable": KEY_VARIABLE, "providerName": _PROVIDER}
    if turn.schema:
        config |= {"format": turn.response_format, "systemPrompt": turn.system_prompt[:80]}
    add_extension(arguments, turn, "endpoint", _ENDPOINT, **config)
    arguments.add("--provider", _PROVIDER, "--model", f"{_PROVIDER}/{turn.options.model}")


def unset_variables(turn: Turn) -> dict[str, str | None]:
    return dict.fromkeys(_HEADER_VARIABLES if turn.endpoint else ())


def add_instructions(arguments: Arguments, turn: Turn) -> None:
    folders = "".join(f"\n- {folder}" for folder in turn.extra_dirs)
    parts = [folders and f"Other working directories:{folders}", turn.options.append_system_prompt]
    if text := "\n\n".join(filter(None, parts)):
        add_extension(arguments, turn, "instructions", _INSTRUCTIONS, text=text)


def warn_of_unseen_images(arguments: Arguments, turn: Turn) -> None:
    add_extension(arguments, turn, "images", _WARN_OF_IMAGES, warning=NO_IMAGES)
