"""Kept processes on which new conversations start.

- The CLI must show that the conversation is new before it gets the prompt. If it does not, or if it
  cannot be kept warm with the given options, the item runs in a process of its own. So does an item
  in a worktree, in a container or on Modal.
- A process is not used again after an item that may have left a command running, which is any item
  that called a tool while it had a shell. Nor is it used after a prompt that may have been a
  `/command`.
- codex under `none`, opencode up to `read-only` and gemini up to `edit` hold several conversations
  in one process at once, unless those have a shell, attachments, lent tools, `mcp_servers` or
  `on_permission`. The conversations then share the MCP servers of the user's own config. Otherwise
  a process holds one conversation after another.
- A process grows with use, so it is replaced after at most 100 conversations or 8 MB of prompts.
- If a shared process dies or hangs, each of its items starts again in a process of its own, with
  its whole timeout. Only an item that fails there too has failed.

With `keep_warm`, an ExecAgent's parallel workers use its pool, and so does each turn under
`remember=False`. A new ADK session joins a shared process. On a CLI that cannot share, it takes
over the process that has been idle longest, once the agent has `max_warm` of them.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

from .._idle import IdleSet
from ..backends import Backend
from ..options import Options
from .resources import SessionResources, shaping_options
from .shared_process import SharedProcess


class ProcessPool:
    """Its idle processes end after `idle_seconds`, with `aclose` or with their event loop."""

    def __init__(self, idle_seconds: float | None = None, max_idle: int | None = None) -> None:
        self.idle_seconds, self.max_idle = idle_seconds, max_idle
        self._idle: IdleSet[SessionResources | SharedProcess] = IdleSet(lambda idle: idle.aclose())
        self._in_use: dict[SharedProcess, asyncio.AbstractEventLoop] = {}
        self._has_worked: dict[object, bool] = {}
        """By program. One that has only ever failed in the pool is run on its own."""

    @contextlib.asynccontextmanager
    async def resources(
        self, options: Options, *, is_session: bool = False
    ) -> AsyncIterator[SessionResources]:
        """Those of an earlier conversation with the same options, if its process can be reused."""
        key = (shaping_options(options), options.environment())
        fitting = (
            e
            for e in reversed(self._idle.members())
            if isinstance(e, SessionResources) and e.key == key
        )
        resources = next(filter(self._idle.claim, fitting), None) or SessionResources(pool=self)
        resources.key, resources.keeps_process = key, is_session
        is_kept = False
        try:
            yield resources
            is_kept = await resources.end_conversation()
        finally:
            await (self._keep(resources) if is_kept else resources.aclose())

    def join(self, key: object, backend: type[Backend]) -> SharedProcess:
        loop = asyncio.get_running_loop()
        known = [
            *(each for each in self._in_use if self._in_use[each] is loop),
            *self._idle.members(),
        ]
        usable = (
            e for e in known if isinstance(e, SharedProcess) and e.key == key and not e.is_retired
        )
        shared = next((e for e in usable if e.users or self._idle.claim(e)), None) or SharedProcess(
            key
        )
        self._in_use[shared] = loop
        shared.users += 1
        shared.conversations += 1
        shared.is_retired |= shared.conversations >= backend.most_conversations
        return shared

    async def leave(self, shared: SharedProcess, *, keeps_process: bool) -> None:
        shared.users -= 1
        if not shared.users:
            del self._in_use[shared]
            await (
                self._keep(shared) if keeps_process and not shared.is_retired else shared.aclose()
            )

    def can_serve(self, program: object) -> bool:
        return self._has_worked.get(program, True)

    def note(self, program: object, *, has_worked: bool) -> None:
        self._has_worked[program] = has_worked or self._has_worked.get(program, False)

    async def _keep(self, idle: SessionResources | SharedProcess) -> None:
        await self._idle.add(idle, self.idle_seconds)
        if self.max_idle:
            await self._idle.close(self._idle.members()[: -self.max_idle])

    async def aclose(self) -> None:
        """End the idle processes."""
        await self._idle.close(self._idle.members())
