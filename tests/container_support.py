"""Real podman with an image made from busybox, and shell scripts that act as agents."""

import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from adk_exec.places.container import DEFAULT_IMAGE

SEALED = os.environ.get("SEALED_PODMAN")  # Each test's environment is built without it.
SETTINGS = {
    "CONTAINERS_CONF": f"{SEALED}/containers.conf",
    "CONTAINERS_STORAGE_CONF": f"{SEALED}/storage.conf",
}

needs_podman = pytest.mark.skipif(not SEALED, reason="`make test-containers` runs these")

# A codex that answers in a thread of its own.
CODEX = """
say() { printf '%s\\n' "$1"; }
begin() { say '{"type":"thread.started","thread_id":"0199a213-81c0-7800-8aa1-bbab2a035a53"}'; }
finish() {
    say '{"type":"item.completed","item":{"id":"m","type":"agent_message","text":"'"$1"'"}}'
    say '{"type":"turn.completed","usage":{"input_tokens":1,"output_tokens":1}}'
}
fail() { say '{"type":"turn.failed","error":{"message":"'"$1"'"}}'; exit 1; }
cat >/dev/null
begin
"""


def podman(*words):
    env = {"PATH": "/usr/bin:/usr/sbin:/bin:/sbin", "HOME": f"{SEALED}/home", **SETTINGS}
    done = subprocess.run(["podman", *map(str, words)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def containers():
    return podman("ps", "--all", "--quiet").split()


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    if podman("images", "--quiet", DEFAULT_IMAGE):
        return
    root = tmp_path_factory.mktemp("image") / "root"
    for folder in ("bin", "etc", "tmp", "usr/bin"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    busybox = shutil.copy(shutil.which("busybox", path="/usr/bin:/bin"), root / "bin")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    (root / "usr/bin/env").symlink_to("/bin/busybox")
    podman("import", shutil.make_archive(root, "tar", root), DEFAULT_IMAGE)


@pytest.fixture
def engine(isolated, image):
    """Point the product at the sealed podman, and see that the test leaves it no container."""
    os.environ.update(SETTINGS, ADK_EXEC_CONTAINER_ENGINE="podman")
    yield
    left = containers()
    if left:
        podman("rm", "--force", *left)
    assert left == []


def script(name, body, folder="bin"):
    path = Path(folder, name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{textwrap.dedent(body)}\n")
    path.chmod(0o755)
    return str(path)


def codex(body):
    """The options that run this fake agent in a container."""
    script("codex", CODEX + textwrap.dedent(body))
    return {"backend": "codex", "docker": True, "docker_env": {"PATH": f"{Path.cwd()}/bin:/bin"}}


def log_in(token="first", folder=".codex"):
    path = Path.home() / folder / "auth.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"tokens": {"access_token": token}}))
    return path


def homes():
    return sorted(Path.home().glob(".adk-exec/containers/runs/*"))
