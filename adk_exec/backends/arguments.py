"""Building a command line in which the user's own flags win."""

from __future__ import annotations

from collections.abc import Sequence


class Arguments:
    """The program, its subcommand, our flags and then the user's."""

    def __init__(self, program: Sequence[str], extra: Sequence[str], subcommand: str | None = None):
        self._program, self._extra = list(program), list(extra)
        self._ours: list[str] = []
        if subcommand and subcommand not in self._program[1:]:
            self._program.append(subcommand)
        if self._extra[:1] == [subcommand]:
            del self._extra[0]

    def given(self, *names: str) -> str | None:
        """The value that the user gave one of these flags; empty if it has none."""
        theirs = [*self._program[1:], *self._extra]
        for word, following in reversed(list(zip(theirs, [*theirs[1:], ""], strict=False))):
            name, equals, value = word.partition("=")
            if name in names:
                return value if equals else following
        return None

    def switch(self, *names: str) -> None:
        """Add the first name, unless the user gave any of them."""
        if self.given(*names) is None:
            self._ours.append(names[0])

    def value(self, value: object, *names: str) -> str:
        """Add the first name with a value, unless that is None or the user gave any of them.

        Returns the value that the CLI gets, which is empty if there is none.
        """
        if value is not None and self.given(*names) is None:
            self._ours += [names[0], str(value)]
        return self.given(*names) or ("" if value is None else str(value))

    def add(self, *words: str) -> None:
        """Add a flag that the CLI lets repeat."""
        self._ours += words

    def withdraw(self, name: str, *, has_value: bool) -> None:
        """Take out one of the user's flags."""
        for words in (self._program, self._extra):
            for index in reversed(range(len(words))):
                flag, equals, _ = words[index].partition("=")
                if flag == name:
                    del words[index : index + (2 if has_value and not equals else 1)]

    def ending_with(self, *last: str) -> list[str]:
        return [*self._program, *self._ours, *self._extra, *last]
