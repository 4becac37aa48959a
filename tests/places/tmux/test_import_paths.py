"""The released names of the tmux API work beside the plain ones."""

import subprocess
import sys

import adk_exec.places.tmux
import adk_exec.tmux
from adk_exec.places import tmux as old_path
from adk_exec.places.tmux import Sent, TmuxSession


def test_both_paths_give_the_same_objects():
    assert old_path is adk_exec.places.tmux
    assert old_path.__all__ == adk_exec.tmux.__all__
    for name in old_path.__all__:
        assert getattr(old_path, name) is getattr(adk_exec.tmux, name)
    assert Sent is adk_exec.tmux.TurnHandle
    assert TmuxSession.await_turn is TmuxSession.wait_async


def test_importing_places_does_not_import_tmux():
    code = "import sys, adk_exec.places; print([m for m in sys.modules if 'tmux' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
