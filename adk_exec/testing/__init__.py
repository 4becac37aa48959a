"""Test agents with no account: a fake backend, or a scripted model for the real CLIs."""

from .fake import FakeBackend
from .model import Script, ScriptedModel

__all__ = ["FakeBackend", "Script", "ScriptedModel"]
