"""Google's Antigravity CLI. Written from its documentation, and tested only on fakes."""

from .oneshot import Antigravity as Antigravity
