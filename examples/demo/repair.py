"""The demo's agent: an ordinary program that repairs Python code by trial, with no model.

It reads a prompt on stdin and finds the tests of tests.py that the prompt names. For each one that
fails, it changes one token of the source at a time, until that test passes and no other breaks.
"""

import io
import re
import sys
import tokenize
import unittest
from collections.abc import Iterator
from pathlib import Path

TESTS = Path("tests.py")
ALIKE = [("and", "or"), ("==", "!="), ("<", "<=", ">", ">="), ("+", "-"), ("*", "//", "%")]


def replacements(token: str) -> list[str]:
    if token.isdecimal():
        return [str(int(token) + 1), str(int(token) - 1)]
    return [other for group in ALIKE if token in group for other in group if other != token]


def mutations(source: str) -> Iterator[tuple[str, str]]:
    """Each text that differs from `source` in one token, with a description of the difference."""
    lines = source.splitlines(keepends=True)
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        (row, start), (_, end) = token.start, token.end
        for new in replacements(token.string):
            line = lines[row - 1][:start] + new + lines[row - 1][end:]
            mutated = "".join([*lines[: row - 1], line, *lines[row:]])
            yield mutated, f"`{token.string}` to `{new}` on line {row}"


def sources() -> list[Path]:
    return sorted(set(Path().glob("*.py")) - {TESTS})


def passing_tests() -> set[str]:
    for path in [*sources(), TESTS]:  # So that they are read again.
        sys.modules.pop(path.stem, None)
    suites = unittest.defaultTestLoader.loadTestsFromName(TESTS.stem)
    tests = [test for suite in suites for test in suite]
    return {test.id().rpartition(".")[2] for test in tests if test.run().wasSuccessful()}


def repair(test: str) -> str | None:
    """Make the test pass and say how. There is nothing to say if it passes already."""
    if test in (passing := passing_tests()):
        return None
    tried = 0
    for path in sources():
        source = path.read_text()
        for mutated, difference in mutations(source):
            tried += 1
            path.write_text(mutated)
            if passing_tests() >= {test, *passing}:
                return f"{test} passes after I changed {difference} of {path} (mutation {tried})."
        path.write_text(source)
    return f"None of {tried} mutations makes {test} pass."


if __name__ == "__main__":
    sys.path.insert(0, "")
    sys.dont_write_bytecode = True  # Python could take a mutation for the file that it has cached.
    named = set(re.findall(r"\btest_\w+", sys.stdin.read()))
    known = re.findall(r"def (test_\w+)", TESTS.read_text())
    reports = [report for test in known if test in named and (report := repair(test))]
    print("\n".join(reports) or "I found no failing test in the prompt.")
