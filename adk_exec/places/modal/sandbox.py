"""Everything that is asked of Modal's SDK. Only the keeper imports it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterable, Iterator
from pathlib import Path
from typing import IO, Any

import modal
from modal.container_process import ContainerProcess

from ...backends import get_backend
from ...errors import ConfigError, CrashError, ExecError, LimitError, shorten
from ...limits import MB
from . import remote_main

APP = "adk-exec"
_SOURCE = Path(remote_main.__file__).read_text()
_CLIS = ("codex", "claude", "gemini", "opencode", "pi")
_NEEDS = "the image needs python3, version 3.8 or later, on its PATH"


def _image(name: str | None) -> modal.Image:
    if name:
        return modal.Image.from_registry(name).entrypoint([])
    return (
        modal.Image.from_registry("node:22-bookworm-slim", add_python="3.12")
        .apt_install("ca-certificates", "curl", "git", "procps", "ripgrep")
        .run_commands(*(get_backend(cli).installation.install_command for cli in _CLIS))
        .entrypoint([])
    )


def words(error: BaseException) -> str:
    return shorten(str(error).strip(), 1000) or type(error).__name__


@contextlib.contextmanager
def _explained(kind: type[ExecError], failure: str) -> Iterator[None]:
    try:
        yield
    except ExecError:
        raise
    except modal.exception.AuthError as error:
        advice = "run `modal token new`, or set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET"
        raise ConfigError(f"Modal needs a valid token: {advice}. It said: {words(error)}") from None
    except Exception as error:  # The SDK lets those of its transport through.
        raise kind(f"{failure}: {words(error)}") from None


class Sandbox:
    def __init__(self) -> None:
        self._creation: asyncio.Future[modal.Sandbox] | None = None

    async def create(
        self, image: str | None, secrets: list[str], lifetime: int, **resources: Any
    ) -> str:
        with _explained(ConfigError, "Modal cannot make the sandbox"):
            app = await modal.App.lookup.aio(APP, create_if_missing=True)
            built = await _image(image).build.aio(app)  # Slow, and safe to cancel.
            self._creation = asyncio.ensure_future(
                modal.Sandbox.create.aio(
                    "sleep",
                    str(lifetime),
                    app=app,
                    image=built,
                    secrets=[modal.Secret.from_name(name) for name in secrets],
                    timeout=lifetime,
                    **resources,
                )
            )
            # A cancelled request could still make a sandbox, whose id we would never learn.
            return (await asyncio.shield(self._creation)).object_id

    def adopt(self, sandbox_id: str) -> None:
        self._creation = asyncio.get_running_loop().create_future()
        self._creation.set_result(modal.Sandbox.from_id(sandbox_id))

    async def terminate(self) -> None:
        if self._creation:
            await asyncio.wait([self._creation])
            if not self._creation.exception():
                await self._creation.result().terminate.aio()

    async def start(self, verb: str) -> ContainerProcess[bytes]:
        assert self._creation
        sandbox = self._creation.result()
        return await sandbox.exec.aio("python3", "-I", "-c", _SOURCE, verb, text=False)

    async def call(self, verb: str, orders: IO[bytes], reply: IO[bytes], most: int) -> None:
        """Run a verb of remote_main.py to its end, taking at most `most` bytes from it."""
        complaint = b""

        async def receive(stream: AsyncIterable[bytes]) -> None:
            async for piece in stream:
                if reply.tell() + len(piece) > most:
                    raise LimitError(f"the sandbox sent more than the {most / MB:.1f} MB allowed")
                reply.write(piece)

        async def overhear(stream: AsyncIterable[bytes]) -> None:
            nonlocal complaint
            async for piece in stream:
                complaint = (complaint + piece)[-1000:]

        with _explained(CrashError, "lost the Modal sandbox"):
            process = await self.start(verb)
            unsent = None
            try:
                for piece in remote_main.pieces(orders):
                    await send(process, piece)
                await send(process, b"")
            except Exception as error:  # If the program has failed, its own words say more.
                unsent = error
                with contextlib.suppress(Exception):
                    await send(process, b"")
            await asyncio.gather(receive(process.stdout), overhear(process.stderr))
            code, said = await process.wait.aio(), complaint.decode(errors="replace").strip()
            if code in (126, 127):
                raise ConfigError(f"{_NEEDS}: {said}")
            if code:
                raise CrashError(f"moving files failed in the sandbox: {said or f'code {code}'}")
            if unsent:
                raise unsent
        reply.seek(0)


async def send(process: ContainerProcess[bytes], data: bytes) -> None:
    """No data ends the input."""
    if data:
        process.stdin.write(data)
    else:
        process.stdin.write_eof()
    await process.stdin.drain.aio()
