"""A loopback server that speaks enough of Modal's private protocol, and really runs the commands.

Each sandbox has mount and pid namespaces of its own, in which the test's folders are empty: a file
is there only if it was uploaded, and is here only if it was brought back.
"""

import asyncio
import base64
import contextlib
import json
import os
import secrets
import socket
import threading
import time
from asyncio.subprocess import PIPE

from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler
from grpclib.server import Server
from modal_proto import api_pb2 as api
from modal_proto import task_command_router_pb2 as router

# The first process of a sandbox. It leaves when its stdin closes, and the kernel ends the rest.
BOOT = 'for path; do mount -t tmpfs none "$path" || exit; done; echo ready; read -r _'
NAMESPACES = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc"]


def token():
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 3600}).encode()).decode()
    return f"e30.{claims.rstrip('=')}.made-up"


class Sandbox:
    def __init__(self, definition, env, holder):
        self.definition, self.env, self.holder = definition, env, holder
        self.is_terminated = False

    def enter(self):
        spaces = f"/proc/{self.holder.pid}/ns"
        return [
            *("nsenter", "--preserve-credentials", f"--user={spaces}/user"),
            *(f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"),
        ]

    async def end(self):
        self.holder.stdin.close()
        await self.holder.wait()
        self.is_terminated = True


class FakeService:
    def __init__(self, hidden):
        self.hidden = hidden
        self.sandboxes, self.images, self.commands, self.secrets = [], [], [], {}
        self.apps, self.registry_logins = [], []
        self.path = None
        """The image's PATH, if not the test's."""
        self.creating, self.may_create = threading.Event(), threading.Event()
        self.may_create.set()
        self._by_id, self._execs = {}, {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.do(self._start())

    def do(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _start(self):
        self._server = Server([self])
        await self._server.start(sock=self._listener)

    def close(self):
        async def stop():
            for sandbox in self.sandboxes:
                await sandbox.end()
            for process in self._execs.values():
                process.stdin.close()
            self._server.close()
            await asyncio.sleep(0.05)

        self.do(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def __mapping__(self):
        def handler(method):
            answer = getattr(self, method.name)

            async def serve(stream):
                request = await stream.recv_message()
                if not method.server_streaming:
                    return await stream.send_message(reply(**await answer(request) or {}))
                async for fields in answer(request):
                    await stream.send_message(reply(**fields))
                return None

            kind = Cardinality.UNARY_STREAM if method.server_streaming else Cardinality.UNARY_UNARY
            reply = method.output_type._concrete_class
            return Handler(serve, kind, method.input_type._concrete_class, reply)

        return {
            f"/{service.full_name}/{method.name}": handler(method)
            for module in (api, router)
            for service in module.DESCRIPTOR.services_by_name.values()
            for method in service.methods
            if hasattr(self, method.name)
        }

    async def AppGetOrCreate(self, request):
        self.apps.append(request.app_name)
        return {"app_id": "ap-1"}

    async def EnvironmentGetOrCreate(self, request):
        settings = {"image_builder_version": "2025.06"}
        return {"environment_id": "en-1", "metadata": {"name": "main", "settings": settings}}

    async def AuthTokenGet(self, request):
        return {"token": token()}

    async def MountGetOrCreate(self, request):
        return {"mount_id": "mo-1", "handle_metadata": {"content_checksum_sha256_hex": "0"}}

    async def ImageGetOrCreate(self, request):
        self.registry_logins.append(request.image.image_registry_config.secret_id)
        self.images += request.image.dockerfile_commands
        built = {"status": api.GenericResult.GENERIC_STATUS_SUCCESS}
        return {"image_id": f"im-{len(self.images)}", "result": built, "metadata": {}}

    async def SecretGetOrCreate(self, request):
        if request.deployment_name not in self.secrets:
            raise GRPCError(Status.NOT_FOUND, f"Secret '{request.deployment_name}' not found")
        found = {"secret_id": f"st-{request.deployment_name}"}
        if "keys" in api.SecretMetadata.DESCRIPTOR.fields_by_name:  # Older SDKs have none.
            found["metadata"] = {"keys": list(self.secrets[request.deployment_name])}
        return found

    async def SandboxCreateV2(self, request):
        self.creating.set()
        await asyncio.to_thread(self.may_create.wait)
        env = {"PATH": self.path or os.environ["PATH"]}
        for source in request.secret_sources:
            env |= self.secrets.get(source.secret_id.removeprefix("st-"), {})
        holder = await asyncio.create_subprocess_exec(
            *NAMESPACES, "sh", "-c", BOOT, "sh", *self.hidden, stdin=PIPE, stdout=PIPE, cwd="/"
        )
        assert await holder.stdout.readline() == b"ready\n"
        name = f"01{secrets.token_hex(12).upper()}"
        self._by_id[name] = Sandbox(request.definition, env, holder)
        self.sandboxes.append(self._by_id[name])
        return {"sandbox_id": f"sb-{name}", "task_id": f"ta-{name}"}

    async def SandboxGetCommandRouterAccess(self, request):
        return {"url": self.url, "jwt": token()}

    async def SandboxTerminateV2(self, request):
        await self._by_id[request.sandbox_id[3:]].end()

    async def TaskExecStart(self, request):
        sandbox = self._living(request)
        self.commands.append(list(request.command_args))
        env = [f"PATH={sandbox.env['PATH']}"]
        self._execs[request.exec_id] = await asyncio.create_subprocess_exec(
            *sandbox.enter(),
            *("env", *env, *request.command_args),
            **dict.fromkeys(["stdin", "stdout", "stderr"], PIPE),
            env=sandbox.env | {"PATH": os.defpath},
        )

    async def TaskExecStdinWrite(self, request):
        stdin = self._execs[request.exec_id].stdin
        with contextlib.suppress(ConnectionError):
            stdin.write(request.data)
            await stdin.drain()
        if request.eof:
            stdin.close()

    async def TaskExecStdioRead(self, request):
        process = self._execs[request.exec_id]
        is_stdout = request.file_descriptor == router.TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDOUT
        while data := await (process.stdout if is_stdout else process.stderr).read(1 << 16):
            yield {"data": data}

    async def TaskExecWait(self, request):
        process = self._execs[request.exec_id]
        while process.returncode is None:  # wait() would also wait for stdin to be closed.
            await asyncio.sleep(0.005)
        self._living(request)
        return {"code": process.returncode} if process.returncode >= 0 else {"signal": 9}

    def _living(self, request):
        sandbox = self._by_id[request.task_id[3:]]
        if sandbox.holder.stdin.is_closing():
            raise GRPCError(Status.NOT_FOUND, "the sandbox has shut down")
        return sandbox
