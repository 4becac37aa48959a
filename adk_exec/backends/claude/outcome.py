"""The model's last reply, which claude may have asked it to continue or to give again."""

from __future__ import annotations

import re

from ...errors import RefusalError, TruncatedError
from ..turn import Failure

# How claude's own notes to the model begin.
_CUT = r"Output token limit hit|Your response (above )?was cut off"
_RESUME = rf"({_CUT})[^.]*\. Resume directly"
_RESTART = rf"({_CUT}).*(only your next message is delivered|an answer in pieces)"
_FILTERED = "Your response above was stopped by a safety classifier"
_CUT_SHORT = Failure(TruncatedError, "its reply was cut off, and the rest could not be had")


class Reply:
    """What the model has said since its last prompt or tool result."""

    def __init__(self) -> None:
        self.latest = ""
        """The text of its latest message."""
        self.is_cut = False
        """That message reached the token limit."""
        self.fault: Failure | None = None
        """Why the reply is no answer, whatever the model goes on to say."""
        self._earlier = ""

    def take_note(self, note: str) -> None:
        """claude has written to the model, so another message follows."""
        if re.match(_RESUME, note):
            self._earlier += self.latest
        elif re.match(_RESTART, note):
            self._earlier = ""
        elif note.startswith(_FILTERED):  # The next message only tells of that.
            self.fault = Failure(RefusalError, "a safety classifier stopped its reply")
        elif self.latest and (self.is_cut or re.match(_CUT, note)):
            self.fault = _CUT_SHORT
        elif self.latest:  # A finished reply, which the next replaces.
            self._earlier = ""
        self.latest, self.is_cut = "", False

    def whole(self, last: str) -> str | Failure:
        """The reply whose last message has this text."""
        if self.is_cut or (self._earlier and not last):
            return self.fault or _CUT_SHORT
        return self.fault or self._earlier + last
