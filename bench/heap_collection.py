"""The slow collector of persistent heaps: `./dev bench --heap-gc`."""

import errno
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import render
from .arguments import file_parser, workplace
from .launch import Launcher, RunError
from .results import MIB
from .tables import Table

SMALL, LARGE = 400, 4000
# The budget that leaves room, within 128 MB, for the sweep and for the command itself.
MEMORY = "100M"
# Longer than the interval between two saves, and no multiple of it.
SECONDS_TO_KILL = 7.5


@dataclass(frozen=True)
class Collection:
    seconds: float
    plain_seconds: float
    peak_bytes: float
    readings: float


def forget(path: Path) -> None:
    """Takes the file out of the page cache."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_once(path: Path) -> float:
    """The seconds that it takes to read all but the file's holes from the disk."""
    forget(path)
    buffer = bytearray(1 << 20)
    start, offset = time.perf_counter(), 0
    with path.open("rb", buffering=0) as file:
        try:
            while True:
                offset = os.lseek(file.fileno(), offset, os.SEEK_DATA)
                end = os.lseek(file.fileno(), offset, os.SEEK_HOLE)
                while offset < end:
                    offset += os.preadv(file.fileno(), [buffer], offset)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
    return time.perf_counter() - start


class Bench:
    def __init__(self, launcher: Launcher, path: Path) -> None:
        self.launcher, self.path = launcher, path
        self.program = str(launcher.build / "bench" / "persistent" / "run-collected")
        command = str(launcher.build / "cli" / "phalloc")
        # The garbage is scattered, so most of it lies just before a live block.
        exact = ["--no-past-end", "--no-snapshot"]
        self.gc = [command, "heap", "gc", "--json", *exact, "--memory", MEMORY, str(path)]
        self.garbage = 0.0

    def make(self, shape: str, megabytes: int) -> None:
        self.path.unlink(missing_ok=True)
        command = [self.program, shape, str(self.path), str(megabytes)]
        self.garbage = float(self.launcher.run(command).output)

    def collect(self, plain_seconds: float = 0) -> Collection:
        outcome = self.launcher.run(self.gc)
        report = json.loads(outcome.output)
        if abs(report["freed"]["bytes"] / self.garbage - 1) > 0.01:
            raise RunError(f"freed {report['freed']['bytes']} bytes of {self.garbage:.0f}")
        readings = report["walk"]["read_bytes"] / report["walk"]["used"]["bytes"]
        return Collection(outcome.seconds, plain_seconds, outcome.peak_bytes, readings)

    def collect_cold(self, shape: str, megabytes: int) -> Collection:
        self.make(shape, megabytes)
        plain_seconds = read_once(self.path)
        forget(self.path)
        return self.collect(plain_seconds)

    def collect_with_kill(self, shape: str, megabytes: int) -> float:
        self.make(shape, megabytes)
        forget(self.path)
        with subprocess.Popen(self.gc, stdout=subprocess.DEVNULL) as process:
            time.sleep(SECONDS_TO_KILL)
            if process.poll() is not None:
                raise RunError("the collection ended before it could be killed")
            process.kill()
        return SECONDS_TO_KILL + self.collect().seconds

    def commit_rate(self, way: str, megabytes: int) -> float:
        self.make("local", megabytes)
        return float(self.launcher.run([self.program, way, str(self.path)]).output)


def verdicts(runs: dict[str, Collection]) -> Iterator[tuple[str, str, str, bool]]:
    for shape in ("local", "random"):
        small, large = runs.get(f"{shape}/{SMALL}M"), runs.get(f"{shape}/{LARGE}M")
        if large:
            peak = large.peak_bytes / 1e6
            yield f"{shape}, memory", "128 MB for 4 GB", f"{peak:.0f} MB", peak <= 128
        if large and small:
            growth = large.seconds / small.seconds
            yield f"{shape}, growth", "10x, within a quarter", f"{growth:.1f}x", growth <= 12.5
        if large and shape == "local":
            cost = large.seconds / large.plain_seconds
            yield "local, time", "3x reading it once", f"{cost:.1f}x", cost <= 3


def measure(bench: Bench, is_chosen: Callable[[str], object]) -> list[Table]:
    runs = {
        f"{shape}/{size}M": bench.collect_cold(shape, size)
        for shape in ("local", "random")
        for size in (SMALL, LARGE)
        if is_chosen(f"{shape}/{size}M")
    }
    judged = list(verdicts(runs))
    if is_chosen("kill"):
        whole = runs.get(f"random/{LARGE}M") or bench.collect_cold("random", LARGE)
        lost = bench.collect_with_kill("random", LARGE) - whole.seconds
        judged.append(("a kill", "loses 5 s at most", f"{lost:.1f} s", lost <= 5))
    if is_chosen("beside"):
        share = bench.commit_rate("beside", SMALL) / bench.commit_rate("alone", SMALL)
        judged.append(("a program beside it", "80% of its speed", f"{share:.0%}", share >= 0.8))
    lines = [
        [
            name,
            f"{run.seconds:.2f} s",
            f"{run.plain_seconds:.2f} s",
            f"{run.readings:.1f}",
            f"{run.peak_bytes / MIB:.0f}",
        ]
        for name, run in runs.items()
    ]
    columns = ["heap", "collection", "one plain read", "times read", "peak MiB"]
    targets = [[*cells, "met" if met else "missed"] for *cells, met in judged]
    every = [
        Table("Collections", "From a cold page cache.", columns, lines, marks_best=False),
        Table("Targets", "", ["measure", "target", "measured", ""], targets, numeric=False),
    ]
    return [table for table in every if table.lines]


def main() -> int:
    heaps = [f"{shape}/{size}M" for shape in ("local", "random") for size in (SMALL, LARGE)]
    names = [*heaps, "kill", "beside"]
    arguments = file_parser("--heap-gc", __doc__, "5 GB", names).parse_args()
    with workplace(arguments, names) as (launcher, directory):
        tables = measure(Bench(launcher, directory / "heap"), arguments.workloads.search)
    print("\n\n".join(map(render.terminal_table, tables)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
