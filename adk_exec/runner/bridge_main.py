"""What a CLI starts as its MCP server: joins stdin and stdout to the calling program's socket."""

import os
import socket
import sys
import threading


def _pass_requests(host: socket.socket) -> None:
    while chunk := os.read(0, 65536):
        host.sendall(chunk)
    host.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        threading.Thread(target=_pass_requests, args=[connection], daemon=True).start()
        while reply := connection.recv(65536):
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()
