"""Runs workloads under each allocator in turn, in rotating order, and shows the progress."""

import itertools
import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from .catalog import Preparation, Workload
from .launch import Contender, Launcher, RunError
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
        is_memory = workload.suite in (Suite.MEMORY, Suite.GC_MEMORY)
        return self.memory if is_memory or workload.is_long else self.warm


def take_sample(launcher: Launcher, workload: Workload, contender: Contender) -> Sample:
    if workload.preparation is Preparation.WARM:
        launcher.run(workload.command, contender)
    elif workload.preparation is Preparation.COLD:
        time.sleep(COLD_IDLE_SECONDS)
    return workload.read(launcher.run(workload.command, contender, workload.spawns))


def show(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def run_workloads(
    launcher: Launcher, entries: list[tuple[Workload, dict[str, Contender]]], counts: RunCounts
) -> Iterator[Row]:
    """Yields each workload's row when it is finished, having shown a dot for each run."""
    # The rotation carries on from one workload to the next, so no allocator is first more often.
    rounds = itertools.count()
    for number, (workload, contenders) in enumerate(entries, 1):
        show(f"[{number:2}/{len(entries)}] {workload.name:30}")
        start = time.monotonic()
        row = Row(workload.name, workload.suite)
        for _ in range(counts.of(workload)):
            order = deque(contenders)
            order.rotate(-next(rounds))
            for name in [name for name in order if name not in row.failures]:
                try:
                    sample = take_sample(launcher, workload, contenders[name])
                except RunError as error:
                    row.failures[name] = str(error)
                    row.samples.pop(name, None)
                    show("F")
                else:
                    row.samples.setdefault(name, []).append(sample)
                    show(".")
        show(f" {time.monotonic() - start:.0f} s\n")
        row.samples = {name: row.samples[name] for name in contenders if name in row.samples}
        yield row
