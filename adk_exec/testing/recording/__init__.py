"""Recording real runs into a file, and replaying them with no CLI."""

from .api import Recording as Recording
from .problems import RecordingError as RecordingError
