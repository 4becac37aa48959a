"""Every call to Modal's SDK. Only the supervisor imports this module."""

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
_NEEDS_PYTHON = "the image needs python3, version 3.8 or later, on its PATH"


def _image(name: str | None, secret: str | None) -> modal.Image:
    if name:
        login = modal.Secret.from_name(secret) if secret else None
        return modal.Image.from_registry(name, secret=login).entrypoint([])
    return (
        modal.Image.from_registry("node:22-bookworm-slim", add_python="3.12")
        .apt_install("ca-certificates", "curl", "git", "procps", "ripgrep")
        .run_commands(*(get_backend(cli).installation.install_command for cli in _CLIS))
        .entrypoint([])
    )


def error_text(error: BaseException) -> str:
    return shorten(str(error).strip(), 1000) or type(error).__name__


@contextlib.contextmanager
def _translating_errors(kind: type[ExecError], failure: str) -> Iterator[None]:
    try:
        yield
    except ExecError:
        raise
    except modal.exception.AuthError as error:
        advice = "run `modal token new`, or set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET"
        raise ConfigError(
            f"Modal needs a valid token: {advice}. It said: {error_text(error)}"
        ) from None
    except Exception as error:  # The SDK does not wrap its transport's errors.
        raise kind(f"{failure}: {error_text(error)}") from None


class Sandbox:
    def __init__(self) -> None:
        self._creation: asyncio.Future[modal.Sandbox] | None = None

    async def create(
        self,
        image: str | None,
        image_secret: str | None,
        app_name: str | None,
        secrets: list[str],
        lifetime: int,
        **resources: Any,
    ) -> str:
        with _translating_errors(ConfigError, "Modal cannot make the sandbox"):
            app = await modal.App.lookup.aio(app_name or APP, create_if_missing=True)
            built = await _image(image, image_secret).build.aio(app)  # Slow, and safe to cancel.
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

    async def start(self, action: str) -> ContainerProcess[bytes]:
        assert self._creation
        sandbox = self._creation.result()
        return await sandbox.exec.aio("python3", "-I", "-c", _SOURCE, action, text=False)

    async def call(self, action: str, request: IO[bytes], reply: IO[bytes], max_bytes: int) -> None:
        """Run an action of remote_main.py to its end, taking at most `max_bytes` from it."""
        stderr_tail = b""

        async def receive_stdout(stream: AsyncIterable[bytes]) -> None:
            async for chunk in stream:
                if reply.tell() + len(chunk) > max_bytes:
                    raise LimitError(
                        f"the sandbox sent more than the {max_bytes / MB:.1f} MB allowed"
                    )
                reply.write(chunk)

        async def receive_stderr(stream: AsyncIterable[bytes]) -> None:
            nonlocal stderr_tail
            async for chunk in stream:
                stderr_tail = (stderr_tail + chunk)[-1000:]

        with _translating_errors(CrashError, "lost the Modal sandbox"):
            process = await self.start(action)
            send_error = None
            try:
                for chunk in remote_main.chunks(request):
                    await send(process, chunk)
                await send(process, b"")
            except Exception as error:  # If the program has failed, its stderr says more.
                send_error = error
                with contextlib.suppress(Exception):
                    await send(process, b"")
            await asyncio.gather(receive_stdout(process.stdout), receive_stderr(process.stderr))
            code, message = await process.wait.aio(), stderr_tail.decode(errors="replace").strip()
            if code in (126, 127):
                raise ConfigError(f"{_NEEDS_PYTHON}: {message}")
            if code:
                raise CrashError(f"moving files failed in the sandbox: {message or f'code {code}'}")
            if send_error:
                raise send_error
        reply.seek(0)


async def send(process: ContainerProcess[bytes], data: bytes) -> None:
    """Write to the process's stdin. Empty data closes it."""
    if data:
        process.stdin.write(data)
    else:
        process.stdin.write_eof()
    await process.stdin.drain.aio()
