"""The sizes past which a run is refused. docs/contract.md lists them for users."""

KB = 1024
MB = 1024 * KB

DOCUMENT_BYTES = 64 * MB  # A prompt, an input, an answer or one event line.
NESTING_LEVELS = 200
SPOOL_BYTES = 4096 * MB
CAPTURE_BYTES = 8 * MB
INLINE_INPUT_BYTES = 32 * KB
