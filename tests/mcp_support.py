"""An MCP server with one tool, `lookup`: on stdio when run as a script, or over HTTP."""

import contextlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STDIO = {"command": os.path.realpath(sys.executable), "args": ["-IS", __file__]}
SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}


def tool_name(cli, server, tool):
    """The name under which a CLI offers an MCP tool to its model."""
    names = {"gemini": f"mcp_{server}_{tool}", "opencode": f"{server}_{tool}"}
    return names.get(cli, f"mcp__{server}__{tool}")


def response(request, credential):
    params = request.get("params") or {}
    match request.get("method"):
        case _ if "id" not in request:
            return None
        case "initialize":
            about = {"serverInfo": {"name": "docs", "version": "1"}, "capabilities": {"tools": {}}}
            outcome = {"result": about | {"protocolVersion": params["protocolVersion"]}}
        case "tools/list":
            tool = {"name": "lookup", "description": "Look a word up.", "inputSchema": SCHEMA}
            outcome = {"result": {"tools": [tool]}}
        case "tools/call":
            text = f"Found {params['arguments']['word']} with {credential}."
            outcome = {"result": {"content": [{"type": "text", "text": text}]}}
        case _:
            outcome = {"error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request["id"]} | outcome


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = response(request, self.headers["Authorization"])
        self.send(200 if reply else 202, json.dumps(reply).encode() if reply else b"")

    def do_GET(self):
        self.send(405, b"")

    do_DELETE = do_GET

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def over_http():
    """Yields its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


if __name__ == "__main__":
    for line in sys.stdin:
        if reply := response(json.loads(line), os.environ.get("DOCS_TOKEN")):
            print(json.dumps(reply), flush=True)
