"""Many independent tasks, each in a new conversation."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from ..errors import ConfigError, ExecError, shorten
from ..options import Options
from ..places import piped
from ..results import Result
from .invocation import Invocation


def check_for_map(inputs: object, options: Options, concurrency: object) -> None:
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
        raise ConfigError(f"map needs a list of inputs, not {shorten(repr(inputs), 80)}")
    if type(concurrency) is not int or concurrency < 1:
        raise ConfigError(f"concurrency must be a whole number, 1 or more, not {concurrency!r}")
    if (options.session or options.resume) and not options.fork:
        raise ConfigError("each item has a new conversation; to start them all from one, add fork")
    for source in filter(piped.is_piped, options.files or ()):
        raise ConfigError(f"map cannot attach {piped.label(source)}, which can be read only once")


async def run_all(
    run: Callable[[Invocation | str], Awaitable[Result]], inputs: Iterable[Any], concurrency: int
) -> list[Result | ExecError]:
    outcomes: dict[int, Result | ExecError] = {}
    waiting = enumerate(inputs)

    async def work() -> None:
        for position, given in waiting:
            try:
                is_task = isinstance(given, str | Invocation)
                # None would otherwise stand for the directory's input.json.
                value = Invocation(input_json="null") if given is None else Invocation(input=given)
                outcomes[position] = await run(given if is_task else value)
            except ExecError as error:
                outcomes[position] = error.with_traceback(None)  # Its frames hold the whole run.

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            if not worker.cancelling():
                worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return [outcomes[position] for position in range(len(outcomes))]
