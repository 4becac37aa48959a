"""Cursor's CLI. Written from its documentation, and tested only on fakes."""

from .oneshot import Cursor as Cursor
