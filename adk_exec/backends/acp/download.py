"""Fetching a registry."""

from __future__ import annotations

import re

from ...contract import DocumentError, read
from ...errors import ConfigError

_SECONDS = 20


def shown(url: str) -> str:
    """Without the password or the query, where a secret may be."""
    return re.sub(r"(?<=//)[^/]*@", "", url.partition("?")[0])


def download(url: str) -> str:
    import http.client  # These two are slow, and few runs need them.
    import urllib.request

    subject = f"the ACP registry {shown(url)}"
    if not re.match(r"https?://[^/@]+(/|$)", url, re.I):
        raise ConfigError(
            f"{subject} must be an http or https address with no password in it; "
            "--acp-registry-file takes a path"
        )
    try:
        request = urllib.request.Request(url, headers={"User-Agent": "adk-exec"})
        with urllib.request.urlopen(request, timeout=_SECONDS) as response:
            return read(response)
    except DocumentError as problem:
        raise ConfigError(f"{subject} {problem}") from None
    except (ValueError, http.client.InvalidURL):  # Their messages repeat the address.
        raise ConfigError(f"{subject} is not a valid address") from None
    except (OSError, http.client.HTTPException) as error:
        raise ConfigError(
            f"{subject} cannot be fetched: {error}; --acp-command needs no registry"
        ) from None
