"""The driver's side of the exchange that bench/footprint/session.py describes."""

import ctypes
import os
from collections.abc import Callable

DONE, LIGHT_WORK, TRIM = b".", b"l", b"t"


def heartbeat() -> None:
    """Python takes blocks of more than 512 bytes from malloc."""
    b"".join([bytes(600 * size) for size in range(1, 6)])


def malloc_trim() -> None:
    ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def obey_here(command: bytes) -> None:
    {LIGHT_WORK: heartbeat, TRIM: malloc_trim}[command]()


def obey_commands(obey: Callable[[bytes], object] = obey_here) -> None:
    """Reports that the work is done, then obeys each command until the input ends."""
    os.write(1, DONE)
    while command := os.read(0, 1):
        obey(command)
        os.write(1, DONE)
