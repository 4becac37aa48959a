"""The sizes past which a run is refused. docs/contract.md lists them for users."""

KB = 1024
MB = 1024 * KB

DOCUMENT_BYTES = 64 * MB  # A prompt, an input, an answer or one event line.
NESTING_LEVELS = 200
SPOOL_BYTES = 4096 * MB
CAPTURE_BYTES = 8 * MB
INLINE_INPUT_BYTES = 32 * KB

VALIDATION_SECONDS, VALIDATION_SECONDS_PER_MB = 60, 10
PATTERN_SECONDS = 2  # For one match, and as much again for each MB of its text.
PATTERN_SIZE = 200_000  # With its fixed repeats written out.
POOLED_PROMPT_BYTES = 8 * MB
"""A CLI keeps much of what it was sent, so a pooled process is replaced after this much."""
