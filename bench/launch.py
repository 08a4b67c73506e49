"""Runs one command in a fresh process under one allocator."""

import ctypes
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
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
    # A command that runs the program.
    wrapper: tuple[str, ...] = ()
    # Whether it is confined to one core.
    is_pinned: bool = False
    # Raises RunError if the run was not what this contender stands for.
    check: Callable[[Outcome], None] = lambda _: None


def phalloc_options() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("PHALLOC_")}


def describe_machine() -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    switch = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge_pages = re.search(r"\[(.*)\]", switch.read_text()) if switch.exists() else None
    cores = len(os.sched_getaffinity(0))
    return {
        "date": datetime.now(UTC).date().isoformat(),
        "processor": f"{processor[1] if processor else platform.machine()}, {cores} cores",
        "system": f"Linux {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}",
        "transparent huge pages": huge_pages[1] if huge_pages else "absent",
    }


def disable_huge_pages() -> None:
    """For this process and all that it starts, as some servers and container runtimes do."""
    pr_set_thp_disable = 41
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(pr_set_thp_disable, *arguments) != 0:
        sys.exit(f"bench: cannot disable huge pages: {os.strerror(ctypes.get_errno())}")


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
        self.libgc_settings = {"LD_LIBRARY_PATH": str(build / "shim" / "libgc" / ".libs")}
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
        words = [*contender.wrapper, contender.program or command[0], *command[1:]]
        pin = ["taskset", "-c", str(max(os.sched_getaffinity(0)))] if contender.is_pinned else []
        process = subprocess.run(
            [*pin, str(self.measure), str(spawns), contender.library, *words],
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
