"""Jobs for numpy: `then-objects` or `workers`."""

import multiprocessing
import sys
from multiprocessing.connection import Connection

import numpy

from .commands import DONE, obey_commands, obey_here


def compute(rounds: int, length: int) -> None:
    for _ in range(rounds):
        signal = numpy.arange(length, dtype=float)
        squares = signal * signal
        (squares - signal).mean()
        del signal, squares


def then_objects() -> None:
    """Python maps the memory for small objects by itself, so they cannot reuse the arrays'."""
    compute(5, 24_000_000)
    names = {number: (f"item {number}", number / 3) for number in range(2_000_000)}
    obey_commands()
    del names


def work_then_obey(parent: Connection) -> None:
    compute(3, 20_000_000)
    while True:
        parent.send_bytes(DONE)
        obey_here(parent.recv_bytes())


def workers() -> None:
    context = multiprocessing.get_context("fork")
    connections = []
    for _ in range(4):
        ours, theirs = context.Pipe()
        context.Process(target=work_then_obey, args=(theirs,), daemon=True).start()
        theirs.close()
        ours.recv_bytes()
        connections.append(ours)

    def obey_everywhere(command: bytes) -> None:
        for connection in connections:
            connection.send_bytes(command)
            connection.recv_bytes()
        obey_here(command)

    obey_commands(obey_everywhere)


if __name__ == "__main__":
    {"then-objects": then_objects, "workers": workers}[sys.argv[1]]()
