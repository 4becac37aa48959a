"""The OpenCode CLI."""

from .oneshot import OpenCode as OpenCode
