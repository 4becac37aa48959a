"""Where a turn runs, whichever CLI runs it: on this machine, in a container or on Modal."""

from .base import Place as Place
from .location import Location as Location
