"""A client of examples/server.cc.

client.py SOCKET REQUEST...   prints the answers
client.py SOCKET --kill PID   moves units from b to a in four threads, kills the server among
                              them, and prints how many moves it had acknowledged
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import repeat

MOVES_BEFORE_KILL = 60


def ask(path: str, requests: Iterable[str]) -> Iterator[str]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        answers = connection.makefile()
        for request in requests:
            connection.sendall(f"{request}\n".encode())
            answer = answers.readline()
            if not answer:
                return
            yield answer.rstrip("\n")


def move_until_killed(path: str, server: int) -> int:
    answers: list[str] = []

    def move() -> None:
        with suppress(ConnectionError, ProcessLookupError):
            for answer in ask(path, repeat("ADD a 1 b -1")):
                answers.append(answer)
                if len(answers) >= MOVES_BEFORE_KILL:
                    os.kill(server, signal.SIGKILL)

    threads = [threading.Thread(target=move) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return answers.count("OK")


if sys.argv[2] == "--kill":
    print(move_until_killed(sys.argv[1], int(sys.argv[3])))
else:
    print(*ask(sys.argv[1], sys.argv[2:]), sep=", ")
