"""Stands in for ssh between network namespaces, over plain TCP.

link.py listen ADDRESS COMMAND...     runs the command on each connection, one at a time
link.py connect ADDRESS [BYTES CMD]   relays its input and output; runs CMD after that much input
"""

import os
import select
import socket
import subprocess
import sys

PORT = 7000


def listen(address: str, command: list[str]) -> None:
    with socket.create_server((address, PORT)) as server:
        print("listening", flush=True)
        while True:
            with server.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                subprocess.run(
                    command, stdin=connection, stdout=connection, check=False
                )


def connect(address: str, left: int, command: str) -> None:
    with socket.create_connection((address, PORT)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sources = [0, connection.fileno()]
        while True:
            source = select.select(sources, [], [])[0][0]
            data = os.read(source, 65536)
            if source and not data:
                return
            if source:
                sys.stdout.buffer.write(data)
                sys.stdout.flush()
            elif data:
                left -= len(data)
                if left < 0 and command:
                    subprocess.run(command, shell=True, check=True)
                    command = ""
                connection.sendall(data)
            else:
                connection.shutdown(socket.SHUT_WR)
                sources.remove(0)


if __name__ == "__main__":
    mode, where, *rest = sys.argv[1:]
    if mode == "listen":
        listen(where, rest)
    else:
        connect(where, int(rest[0]) if rest else 0, rest[1] if rest else "")
