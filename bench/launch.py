"""Runs one command in a fresh process under one allocator."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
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
    # The lines of its standard error.
    messages: list[str]


@dataclass(frozen=True)
class Contender:
    """One way to run a workload. The default is the C library's malloc."""

    # What LD_PRELOAD is set to.
    library: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)
    # Another build of the workload's program, to run in its place.
    program: str = ""
    # Whether it is confined to one core.
    is_pinned: bool = False
    # Raises RunError if the run was not what this contender stands for.
    check: Callable[[Outcome], None] = lambda _: None


def phalloc_options() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("PHALLOC_")}


class Launcher:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.library = str(build / ".libs" / "libphalloc.so")
        self.command = str(build / "cli" / "phalloc")
        self.measure = build / "bench" / "measure"
        self.workload_program = str(build / "bench" / "run-workload")
        self.model_program = str(build / "bench" / "run-model")
        self.sweep_program = str(build / "bench" / "run-sweep")
        self.libgc_program = str(build / "bench" / "run-libgc")
        self.native_program = str(build / "bench" / "run-native")
        self.control_program = str(build / "bench" / "run-control")
        # Nothing else is inherited, so that no stray variable tunes a peer.
        self.environment = {
            "PATH": SEARCH_PATH,
            "LC_ALL": "C",
            "PYTHONMALLOC": "malloc",
            "PYTHONHASHSEED": "0",
            "PERL_HASH_SEED": "0",
            **phalloc_options(),
        }

    def is_built(self) -> bool:
        programs = (
            self.command,
            str(self.measure),
            self.workload_program,
            self.model_program,
            self.sweep_program,
            self.libgc_program,
            self.native_program,
            self.control_program,
        )
        return all(Path(program).exists() for program in programs)

    def run(
        self, command: Sequence[str], contender: Contender | None = None, spawns: int = 1
    ) -> Outcome:
        contender = contender or Contender()
        program = contender.program or command[0]
        pin = ["taskset", "-c", str(max(os.sched_getaffinity(0)))] if contender.is_pinned else []
        process = subprocess.run(
            [*pin, str(self.measure), str(spawns), contender.library, program, *command[1:]],
            env={**self.environment, **contender.settings},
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
        outcome = Outcome(process.stdout, seconds, peak_bytes, messages[:-1])
        contender.check(outcome)
        return outcome
