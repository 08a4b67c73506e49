"""Runs workloads under each allocator in turn, in rotating order, and shows the progress."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from .allocators import Libraries
from .catalog import Preparation, Workload
from .launch import Launcher, RunError
from .results import Row, Sample, Suite

COLD_IDLE_SECONDS = 6


@dataclass(frozen=True)
class RunCounts:
    warm: int
    cold: int
    memory: int

    def of(self, workload: Workload) -> int:
        if workload.preparation is Preparation.COLD:
            return self.cold
        return self.memory if workload.suite is Suite.MEMORY else self.warm


def take_sample(launcher: Launcher, workload: Workload, library: str) -> Sample:
    if workload.preparation is Preparation.WARM:
        launcher.run(workload.command, library)
    elif workload.preparation is Preparation.COLD:
        time.sleep(COLD_IDLE_SECONDS)
    return workload.read(launcher.run(workload.command, library, workload.spawns))


def show(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def run_workloads(
    launcher: Launcher, workloads: list[Workload], libraries: Libraries, counts: RunCounts
) -> Iterator[Row]:
    """Yields each workload's row when it is finished, having shown a dot for each run."""
    # The rotation carries on from one workload to the next, so no allocator is first more often.
    order = deque(libraries)
    for number, workload in enumerate(workloads, 1):
        show(f"[{number:2}/{len(workloads)}] {workload.name:26}")
        start = time.monotonic()
        row = Row(workload.name, workload.suite)
        for _ in range(counts.of(workload)):
            for name in [name for name in order if name not in row.failures]:
                try:
                    sample = take_sample(launcher, workload, libraries[name])
                except RunError as error:
                    row.failures[name] = str(error)
                    row.samples.pop(name, None)
                    show("F")
                else:
                    row.samples.setdefault(name, []).append(sample)
                    show(".")
            order.rotate(-1)
        show(f" {time.monotonic() - start:.0f} s\n")
        yield row
