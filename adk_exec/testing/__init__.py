"""Test agents with no account: a recording, a fake backend, or a scripted model for real CLIs."""

from .fake import FakeBackend
from .model import Script, ScriptedModel
from .recording import Recording, RecordingError

__all__ = ["FakeBackend", "Recording", "RecordingError", "Script", "ScriptedModel"]
