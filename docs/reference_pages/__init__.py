"""One module for each page of the reference, and the Markdown that they share."""

from collections.abc import Iterable


def table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = [*head]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def codes(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def one_line(text: str) -> str:
    return " ".join(text.split())
