"""What a workload is, and the allocator's: what to run, and how to read its result."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any

from .launch import SEARCH_PATH, Contender, Launcher, Outcome, RunError
from .results import Sample, Suite

INPUTS = Path(__file__).resolve().parent / "inputs"

PROGRAMS = {
    "python": ("python3", f"{INPUTS}/orders.py"),
    "perl": ("perl", f"{INPUTS}/concordance.pl"),
    "ruby": ("ruby", f"{INPUTS}/logs.rb"),
    "lua": ("lua5.4", f"{INPUTS}/expressions.lua"),
    "sqlite": ("sqlite3", "-bail", ":memory:", f".read '{INPUTS}/ledger.sql'"),
    "jq": ("jq", "-n", "-c", "-f", f"{INPUTS}/events.jq"),
    "gcc": ("g++", "-O2", "-S", "-o", "-", f"{INPUTS}/routes.cpp"),
}

# A spawn takes about a millisecond, too little to time alone.
START_UP_SPAWNS = 200


class Preparation(Enum):
    """What comes directly before a timed run. It decides what fresh memory costs."""

    NONE = auto()
    WARM = auto()  # an untimed run under the same allocator
    COLD = auto()  # a pause, in which a virtual machine returns free memory to its host


@dataclass(frozen=True)
class Workload:
    name: str
    suite: Suite
    command: tuple[str, ...]
    read: Callable[[Outcome], Sample]
    preparation: Preparation = Preparation.NONE
    spawns: int = 1
    # What it compares, if that is not the allocators.
    contenders: dict[str, Contender] | None = None
    # Whether one run takes many seconds.
    is_long: bool = False
    # A program that the command starts.
    needs: str = ""


def counters(outcome: Outcome) -> Any:
    return json.loads(outcome.output)["benchmarks"][0]


def read_counters(outcome: Outcome) -> Sample:
    report = counters(outcome)
    sizes = {name: value for name, value in report.items() if name.endswith("bytes")}
    return {"seconds": report["real_time"] / 1000, **sizes}


def read_counters_and_peak(outcome: Outcome) -> Sample:
    return {**read_counters(outcome), "peak_bytes": outcome.peak_bytes}


def read_process(outcome: Outcome) -> Sample:
    return {"seconds": outcome.seconds, "peak_bytes": outcome.peak_bytes}


def read_resident(outcome: Outcome) -> Sample:
    return {"bytes": int(outcome.output.partition("Rss:")[2].split()[0]) * 1024}


def cold(workload: Workload, suite: Suite) -> Workload:
    return replace(
        workload, name=f"{workload.name}/cold", suite=suite, preparation=Preparation.COLD
    )


def compiled(launcher: Launcher, program: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The name of each workload in one of our programs, and the command that runs it."""
    for full_name in launcher.run([program, "--benchmark_list_tests"]).output.split():
        command = (program, f"--benchmark_filter=^{full_name}$", "--benchmark_format=json")
        yield full_name.partition("/iterations:")[0], command


def compiled_workloads(launcher: Launcher) -> Iterator[Workload]:
    for name, command in compiled(launcher, launcher.workload_program):
        if name.startswith("gc/"):
            continue
        workload = Workload(name, Suite.SPEED, command, read_counters_and_peak)
        if name.startswith("memory/"):
            read = read_counters_and_peak if name == "memory/peak" else read_counters
            workload = replace(workload, suite=Suite.MEMORY, read=read)
        elif name.startswith("growth/"):
            workload = replace(workload, preparation=Preparation.WARM)
        yield workload
        if name == "growth/1":
            yield replace(cold(workload, Suite.SPEED), read=read_counters)


def same_as_glibc(
    launcher: Launcher, command: tuple[str, ...], answer: Callable[[Outcome], object]
) -> Callable[[Outcome], Outcome]:
    """A function that passes an outcome on, or raises RunError if its answer is wrong."""

    @cache
    def expected() -> object:
        return answer(launcher.run(command))

    def checked(outcome: Outcome) -> Outcome:
        if answer(outcome) != expected():
            raise RunError("the output differs from the output under glibc")
        return outcome

    return checked


def real_program(launcher: Launcher, name: str, command: tuple[str, ...]) -> Workload:
    checked = same_as_glibc(launcher, command, lambda outcome: outcome.output)

    def read(outcome: Outcome) -> Sample:
        return read_process(checked(outcome))

    return Workload(f"program/{name}", Suite.PROGRAMS_WARM, command, read, Preparation.WARM)


def all_workloads(launcher: Launcher) -> list[Workload]:
    programs = [real_program(launcher, name, command) for name, command in PROGRAMS.items()]
    # `true` would be more trivial still, but it never calls malloc.
    start_up = [
        Workload(
            "start-up/time",
            Suite.START_UP,
            ("ls", "/"),
            lambda outcome: {"seconds": outcome.seconds},
            spawns=START_UP_SPAWNS,
        ),
        Workload(
            "start-up/resident", Suite.START_UP, ("cat", "/proc/self/smaps_rollup"), read_resident
        ),
    ]
    return [
        *compiled_workloads(launcher),
        *(
            Workload(name, Suite.MODELS, command, read_counters_and_peak)
            for name, command in compiled(launcher, launcher.model_program)
        ),
        *start_up,
        *programs,
        *(cold(program, Suite.PROGRAMS_COLD) for program in programs),
    ]


def select(workloads: list[Workload], patterns: list[re.Pattern[str]]) -> list[Workload]:
    """The installed workloads whose name or suite matches any pattern; with no pattern, all."""
    selected = []
    for workload in workloads:
        if patterns and not any(
            pattern.search(workload.name) or pattern.fullmatch(workload.suite)
            for pattern in patterns
        ):
            continue
        program = workload.needs or workload.command[0]
        if shutil.which(program, path=SEARCH_PATH):
            selected.append(workload)
        else:
            print(f"skipping {workload.name}: {program} is not installed", file=sys.stderr)
    return selected
