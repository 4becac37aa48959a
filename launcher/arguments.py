"""Telling a prompt from a name among a command's arguments."""


def is_sentence(word: str) -> bool:
    """A single word in a command's place is more likely a misspelt name than a prompt."""
    return len(word.split()) > 1
