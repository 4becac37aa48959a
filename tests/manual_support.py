"""The code blocks of the manual's pages, run as a reader would run them."""

import contextlib
import json
import re
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

from support import eventually, survivors

DOCS = Path(__file__).parents[1] / "docs"


class Block(NamedTuple):
    language: str
    title: str
    code: str


def blocks(text):
    found = re.findall(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', text, re.M | re.S)
    return [Block(*parts) for parts in found]


def output_of(*command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(block, stdin=""):
    """A block with a title is a file to save. Any other is run, and gives its stdout."""
    if block.title:
        Path(block.title).parent.mkdir(exist_ok=True)
        Path(block.title).write_text(block.code)
        return ""
    if block.language == "console":
        commands = re.findall(r"^\$ (.*\n)", block.code, re.M)
        transcript = "".join(f"$ {each}{output_of('sh', '-c', each)}" for each in commands)
        assert transcript == block.code
        return transcript
    return output_of(block.language, "-c", block.code, stdin=stdin)


def follow_the_tutorial():
    """With whichever python and adk-exec come first on PATH, in place of its installation."""
    _, *steps, web, _ = blocks((DOCS / "tutorial.md").read_text())
    for step in steps:
        follow(step._replace(code="set -e\n" + step.code) if step[:2] == ("sh", "") else step)
    assert not [*Path.home().glob(".adk-exec/worktrees/*/")]

    script = web.code.replace("adk web", "exec adk web --port $0")
    with subprocess.Popen(["sh", "-ec", script, str(port := _free_port())]) as server:
        try:
            events = _say(f"http://127.0.0.1:{port}", "proofreader", "letter.txt")
        finally:
            server.terminate()

    parts = [part for event in events for part in event.get("content", {}).get("parts", ())]
    checks = [part["functionResponse"] for part in parts if "functionResponse" in part]
    assert [(check["name"], "error" not in check["response"]) for check in checks] == [
        ("verify", False),
        ("verify", True),
    ]
    assert json.loads(parts[-1]["text"]) == {"file": "letter.txt", "words": 5}
    assert Path("letter.txt").read_text() == "Did you receive the parcel?\n"
    eventually(lambda: not survivors())


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _say(server, app, text):
    def post(path, body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(server + path, json.dumps(body).encode(), headers)
        with contextlib.suppress(urllib.error.URLError), urllib.request.urlopen(request) as answer:
            return json.load(answer)

    session = eventually(lambda: post(f"/apps/{app}/users/user/sessions", {}))
    message = {"role": "user", "parts": [{"text": text}]}
    ids = {"appName": app, "userId": "user", "sessionId": session["id"]}
    return post("/run", ids | {"newMessage": message})
