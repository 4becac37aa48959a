"""A small ACP agent whose turn a test writes."""

import textwrap

from support import fake, notes

# A test's code runs after this, and may replace any function or add to ABILITIES and OPENED.
_AGENT = """
ABILITIES, OPENED = {"loadSession": True}, {}

def hear():
    if not (line := sys.stdin.readline()):
        sys.exit(0)
    note("heard", message := json.loads(line))
    return message

def update(what, session="s1", **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": what, **fields}}
    say({"jsonrpc": "2.0", "method": "session/update", "params": params})

def text(words, **more):
    update("agent_message_chunk", content={"type": "text", "text": words}, **more)

def call(method, **params):
    say({"jsonrpc": "2.0", "id": "q", "method": method, "params": {"sessionId": "s1", **params}})
    return hear()

EVERY_OPTION = ("allow_always", "allow_once", "reject_always", "reject_once")

def ask(kind, *paths, offer=EVERY_OPTION, **more):
    tool = {"toolCallId": os.urandom(4).hex(), "kind": kind, "title": " ".join(paths), **more}
    tool["locations"] = [{"path": path} for path in paths]
    options = [{"optionId": "id-" + k, "kind": k, "name": "Yes"} for k in offer]
    outcome = call("session/request_permission", toolCall=tool, options=options)["result"]
    return outcome["outcome"].get("optionId", "id-cancelled")[3:]

class Error(Exception):
    pass

def initialize(params):
    return {"protocolVersion": 1, "agentCapabilities": ABILITIES}

def new(params):
    return {"sessionId": "s1", **OPENED}

def load(params):
    text("an old answer")
    update("tool_call", toolCallId="old", status="completed")
    return OPENED

def turn(params):
    text("Hello")
"""
_SERVE = """
while message := hear():
    name = message["method"].removeprefix("session/").replace("prompt", "turn")
    try:
        result = globals().get(name, lambda params: {})(message["params"])
        reply = {"result": {"stopReason": "end_turn"} if result is None else result}
    except Error as error:
        reply = {"error": error.args[0]}
    if "id" in message:
        say({"jsonrpc": "2.0", "id": message["id"], **reply})
"""


def acp_agent(code="", name="acp-agent"):
    return fake(_AGENT + textwrap.dedent(code) + _SERVE, name, reads=False)


def heard(method):
    """The parameters of each such message that the agent got."""
    return [message["params"] for message in notes("heard") if message.get("method") == method]
