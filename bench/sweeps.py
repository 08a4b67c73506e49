"""Sweeps over block sizes and thread counts: their points, their steps and their tables."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from .catalog import Workload
from .launch import Launcher
from .results import MIB, SUBJECT, Figures, Results, Suite, best_peer
from .tables import Table, cells, duration

SIZES = tuple(1 << power for power in range(31))
THREADS = (1, 2, 3, 4, 8, 16, 32, 64)
# Each operation's least size. Below a page, touching adds one store, which malloc-touched shows.
SIZE_OPERATIONS = {
    "malloc": 1,
    "malloc-touched": 1,
    "pair-touched": 1,
    "calloc": 1,
    "calloc-touched": 4096,
    "realloc": 2,
    "realloc-touched": 4096,
    "aligned-64": 1,
    "aligned-4K": 1,
    "aligned-4K-touched": 4096,
}
THREAD_KINDS = ("small", "medium", "large", "shared", "shared-medium")
# From here up, touching a block takes so long that a point runs once.
LONG_SIZE = 64 * MIB

# Neighbouring points differ by up to a half through noise alone.
LEAST_STEP = 2
LEAST_LAG = 1.25
LAGS_LISTED = 25


def size_name(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power}{('', 'K', 'M', 'G')[power]}"


def all_workloads(launcher: Launcher) -> Iterator[Workload]:
    def point(operation: str, number: int, suite: Suite) -> Workload:
        return Workload(
            f"sweep/{operation}/{size_name(number)}",
            suite,
            (launcher.sweep_program, operation, str(number)),
            lambda outcome: dict(json.loads(outcome.output)),
            is_long=number >= LONG_SIZE,
        )

    for operation, least in SIZE_OPERATIONS.items():
        yield from (point(operation, size, Suite.SIZES) for size in SIZES if size >= least)
    for kind in THREAD_KINDS:
        yield from (point(f"threads-{kind}", count, Suite.THREADS) for count in THREADS)


@dataclass(frozen=True)
class Point:
    times: Figures
    peer: str

    @property
    def ours(self) -> float:
        return self.times[SUBJECT]

    @property
    def best(self) -> float:
        return self.times[self.peer]

    @property
    def lag(self) -> float:
        return self.ours / self.best


# For each operation, its points by name, in rising order.
Curves = dict[str, dict[str, Point]]


def parts(operation: str) -> dict[str, str]:
    """The curves that an operation gives, and the measure of each."""
    if operation.startswith("malloc"):
        return {operation: "obtaining", operation.replace("malloc", "free"): "freeing"}
    return {operation: "obtaining" if operation.startswith("realloc") else "seconds"}


def places(suite: Suite) -> list[str]:
    return [size_name(number) for number in (SIZES if suite is Suite.SIZES else THREADS)]


def curves(results: Results, suite: Suite) -> Curves:
    found: Curves = {}
    for row in results.suite(suite):
        _, operation, place = row.name.split("/")
        for name, measure in parts(operation).items():
            times = row.medians(measure)
            if SUBJECT in times and (peer := best_peer(times)):
                found.setdefault(name, {})[place] = Point(times, peer)
    order = places(suite)
    return {
        name: {place: points[place] for place in order if place in points}
        for name, points in found.items()
    }


def overview(results: Results, suite: Suite, title: str, heading: str, method: str) -> Table:
    found = curves(results, suite)
    lines = [
        [place, *(f"{each[place].lag:.2f}" if place in each else "-" for each in found.values())]
        for place in places(suite)
        if any(place in each for each in found.values())
    ]
    names = [name.removeprefix("threads-").replace("-touched", "+") for name in found]
    caption = f"{SUBJECT}'s time over the best peer's; lower is better. {method}"
    return Table(title, caption, [heading, *names], lines, marks_best=False)


def step_table(found: Curves) -> Table:
    lines = [
        [
            f"{name}, {start} to {end}",
            duration(low.ours),
            duration(high.ours),
            f"{high.ours / low.ours:.1f}x",
            f"{high.best / low.best:.1f}x",
            f"{high.lag:.2f}",
        ]
        for name, points in found.items()
        for (start, low), (end, high) in pairwise(points.items())
        if high.ours / low.ours >= LEAST_STEP * max(1, high.best / low.best)
    ]
    return Table(
        "Sweeps: steps",
        f"Where {SUBJECT}'s time jumps {LEAST_STEP} times as far as the best peer's, or more.",
        ["between", "from", "to", "jump", "best peer's", "then over best"],
        lines,
        marks_best=False,
    )


def lag_table(results: Results, found: Curves) -> Table:
    points = {f"{name}/{place}": each[place] for name, each in found.items() for place in each}
    behind = [name for name, point in points.items() if point.lag >= LEAST_LAG]
    lines = [
        [name, *cells(results, points[name].times, duration), f"{points[name].lag:.1f}"]
        for name in sorted(behind, key=lambda name: -points[name].lag)[:LAGS_LISTED]
    ]
    return Table(
        "Sweeps: furthest behind",
        f"The time for one block. At {len(behind)} of {len(points)} points {SUBJECT} takes"
        f" {LEAST_LAG} times as long as the best peer, or more.",
        ["point", *results.allocators, "over best"],
        lines,
    )


def tables(results: Results) -> list[Table]:
    found = curves(results, Suite.SIZES) | curves(results, Suite.THREADS)
    return [
        overview(
            results,
            Suite.SIZES,
            "Sweep of sizes",
            "bytes",
            "Batches of up to 1,024 blocks or 16 MiB, in a steady state; + writes to every page."
            " realloc doubles a block. pair, calloc and aligned include the free.",
        ),
        overview(
            results,
            Suite.THREADS,
            "Sweep of threads",
            "threads",
            "The threads divide a fixed amount of work, on their own blocks or on shared ones.",
        ),
        step_table(found),
        lag_table(results, found),
    ]
