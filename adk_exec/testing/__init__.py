"""Test real agent CLIs with no account: a scripted model on loopback stands in for the provider."""

from .model import Script, ScriptedModel

__all__ = ["Script", "ScriptedModel"]
