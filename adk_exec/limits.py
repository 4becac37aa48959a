"""The sizes past which a run is refused.

| What | Limit | What happens past it |
|---|---|---|
| A prompt or an input | 64 MB | `InputError` |
| A schema, or another file that a flag names | 64 MB | `SchemaError` or `ConfigError` |
| An answer, typed or plain | 64 MB | `LimitError` |
| One event line | 64 MB | A warning, and `LimitError` if no answer follows |
| Validating one document | 60 s, and 10 s for each MB | `InputError` or `LimitError` |
| Matching one pattern | 2 s, and 2 s for each MB | `InputError` or `LimitError` |
| A pattern, with repeats such as `a{9}` written out | 200,000 items | `SchemaError` |
| Nesting | 200 levels | `InputError` or `InvalidOutputError` |
| A backend's output on disk | 4 GB | `LimitError` |
| `Result.stdout` and `Result.stderr` | 8 MB each | The end is kept |

A device or an endless pipe is refused at the limit, or at once if it is an attached file. In a
CLI's event line, NaN and the infinities become null, and a line that is nested past 400 levels is
kept only as a notice.
"""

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
