"""Runs one command in a fresh process under one allocator."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# The distribution's programs, not a version manager's wrappers around them.
SEARCH_PATH = "/usr/bin:/bin"


class RunError(Exception):
    """A command failed, or gave the wrong output."""


@dataclass(frozen=True)
class Outcome:
    output: str
    seconds: float
    peak_bytes: float


def phalloc_options() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("PHALLOC_")}


class Launcher:
    def __init__(self, build: Path) -> None:
        self.measure = build / "bench" / "measure"
        self.workload_program = str(build / "bench" / "run-workload")
        # Nothing else is inherited, so that no stray variable tunes a peer.
        self.environment = {
            "PATH": SEARCH_PATH,
            "LC_ALL": "C",
            "PYTHONMALLOC": "malloc",
            "PYTHONHASHSEED": "0",
            "PERL_HASH_SEED": "0",
            **phalloc_options(),
        }

    def run(self, command: Sequence[str], library: str = "", spawns: int = 1) -> Outcome:
        """Runs the command with the library preloaded, or on the C library's malloc."""
        process = subprocess.run(
            [str(self.measure), str(spawns), library, *command],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        messages = process.stderr.strip().splitlines()
        if process.returncode != 0:
            raise RunError("; ".join(messages[-3:]))
        seconds, peak_bytes = map(float, messages[-1].split())
        return Outcome(process.stdout, seconds, peak_bytes)
