"""Adding messages to a turn of `opencode acp`.

A second ACP prompt that came just too late would start a turn of its own. A message that is only
stored starts nothing, is read before the turn's next request, and can be taken back.
"""

from __future__ import annotations

import asyncio

from ...protocols.json_lines import dict_at
from ..turn import Steer
from .server import Server
from .transcript import Transcript, new_id


class Steering:
    """An instance serves one turn."""

    def __init__(self, server: Server, transcript: Transcript, session: str) -> None:
        self._server, self._transcript, self._session = server, transcript, session
        self._path = f"/session/{session}/message"
        self._steers: dict[str, Steer] = {}
        self._storing: list[asyncio.Task[object]] = []

    async def add(self, steer: Steer, known_ids: set[str]) -> None:
        if not (prompt := self._transcript.last_prompt(self._session)):
            return  # Without its records, we could not tell whether the model got it.
        known_ids.add(key := new_id("msg"))
        self._steers[key], model = steer, dict_at(prompt, "model")
        body = {
            "messageID": key,
            "noReply": True,
            "parts": [{"type": "text", "text": steer.text}],
            "agent": prompt.get("agent"),
            "model": {name: model.get(name) for name in ("providerID", "modelID")},
        } | ({"variant": model["variant"]} if "variant" in model else {})
        self._storing.append(asyncio.create_task(self._server.ask(self._path, body)))
        await asyncio.wait(self._storing)  # A cancellation leaves it for `settle`.

    async def settle(self) -> None:
        """Once the turn is over, mark those that the model got, and take the others back."""
        await asyncio.gather(*self._storing)
        transcript = self._transcript
        answered, messages = transcript.answered(self._session), transcript.messages(self._session)
        summaries = [info["time"]["created"] for info, step in messages if step.is_summary]
        replied_at = None
        for key, steer in reversed(self._steers.items()):
            if (made := dict_at(transcript.message(key), "time").get("created")) is None:
                continue
            replied_at = made if key in answered else replied_at
            # A reply names only the last prompt. It saw those before, unless they were compacted.
            if replied_at and not any(made < at < replied_at for at in summaries):
                steer.is_delivered = True
            else:
                await self._server.delete(f"{self._path}/{key}")
