"""The Pi coding agent."""

from .oneshot import Pi as Pi
