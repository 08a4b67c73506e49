"""The project's performance targets, each judged against the results."""

from collections.abc import Iterator
from dataclasses import dataclass

from .results import (
    BASELINE,
    COLLECTOR_BASELINE,
    EARLIER,
    MIB,
    PEAK_SUITES,
    SUBJECT,
    SYSTEM,
    Figures,
    Results,
    Suite,
    best_peer,
    geometric_means,
)

# How much more time than its rival phalloc may take and still count as level.
TOLERANCE = 1.10
# How far a mean over many workloads moves between two runs of one build.
NOISE = 1.03


@dataclass(frozen=True)
class Finding:
    figure: str
    met: bool


@dataclass(frozen=True)
class Target:
    measure: str
    goal: str
    # None if the runs that it needs were not made.
    finding: Finding | None
    # Whether every workload that the target covers was run.
    complete: bool = True


def share(figures: Figures, rival: str | None) -> float | None:
    """phalloc's cost as a multiple of the rival's, if both were measured."""
    if SUBJECT in figures and rival is not None and rival in figures:
        return figures[SUBJECT] / figures[rival]
    return None


def faster(times: Figures, rival: str | None, factor: float) -> Finding | None:
    ratio = share(times, rival)
    return None if ratio is None else Finding(f"{1 / ratio:.2f}x {rival}", 1 / ratio >= factor)


def at_most(costs: Figures, rival: str | None, limit: float) -> Finding | None:
    ratio = share(costs, rival)
    return None if ratio is None else Finding(f"{ratio:.2f} of {rival}'s", ratio <= limit)


def level_everywhere(results: Results, suites: tuple[Suite, ...]) -> Finding | None:
    ratios = {}
    for row in results.suite(*suites):
        if SUBJECT in row.failures:
            return Finding(f"{row.name} failed", met=False)
        times = row.medians("seconds")
        if (ratio := share(times, best_peer(times))) is not None:
            ratios[row.name] = ratio
    if not ratios:
        return None
    worst = max(ratios, key=ratios.__getitem__)
    behind = sum(ratio > TOLERANCE for ratio in ratios.values())
    figure = f"{behind} of {len(ratios)} over; worst {worst}, {ratios[worst] - 1:+.0%}"
    return Finding(figure, behind == 0)


def share_of_heap(results: Results, workload: str, limit: float) -> Finding | None:
    copied = results.medians(workload, "bytes")
    if SUBJECT not in copied:
        return None
    fraction = copied[SUBJECT] / results.medians(workload, "heap_bytes")[SUBJECT]
    return Finding(f"{fraction:.2%}", fraction < limit)


def time_targets(results: Results) -> Iterator[Target]:
    for measure, suite, factor in (
        ("Speed suite", Suite.SPEED, 2),
        ("Speed suite", Suite.SPEED, None),
        ("Real programs, warm", Suite.PROGRAMS_WARM, 1.25),
        ("Real programs, cold", Suite.PROGRAMS_COLD, None),
    ):
        means = geometric_means(results.suite(suite), "seconds")
        yield Target(
            measure,
            f"{factor}x {BASELINE}" if factor else "ahead of every peer",
            faster(means, BASELINE if factor else best_peer(means), factor or 1),
            results.is_complete(suite),
        )
    suites = (Suite.SPEED, Suite.PROGRAMS_WARM, Suite.PROGRAMS_COLD)
    yield Target(
        "Any one workload",
        "at most 10% behind its best peer",
        level_everywhere(results, suites),
        results.is_complete(*suites),
    )


def memory_targets(results: Results) -> Iterator[Target]:
    for order in ("ordered", "random"):
        resident = results.medians(f"memory/spike-512-{order}", "bytes")
        yield Target(
            f"Resident after a spike, {order}",
            "half the best peer's",
            at_most(resident, best_peer(resident), 0.5),
        )

    copied = results.medians("memory/fork-copied", "bytes")
    of_heap = share_of_heap(results, "memory/fork-copied", 0.01)
    yield Target("Copied after fork", "under 1% of the heap", of_heap)
    yield Target("Copied after fork", "less than any peer", at_most(copied, best_peer(copied), 1))

    yield Target(
        "Peak resident",
        f"no more than {BASELINE}'s",
        at_most(geometric_means(results.peak_rows(), "peak_bytes"), BASELINE, 1),
        results.is_complete(*PEAK_SUITES),
    )


def start_up_targets(results: Results) -> Iterator[Target]:
    times = results.medians("start-up/time", "seconds")
    yield Target(
        "Trivial program, time", f"within 10% of {SYSTEM}", at_most(times, SYSTEM, TOLERANCE)
    )

    resident = results.medians("start-up/resident", "bytes")
    finding = None
    if SUBJECT in resident and SYSTEM in resident:
        extra = (resident[SUBJECT] - resident[SYSTEM]) / MIB
        finding = Finding(f"{extra:+.2f} MiB", extra <= 1)
    yield Target("Trivial program, memory", f"within 1 MiB of {SYSTEM}", finding)


def collector_targets(results: Results) -> Iterator[Target]:
    times = geometric_means(results.suite(Suite.GC_SPEED), "seconds")
    yield Target(
        "Collector, speed",
        f"2x {COLLECTOR_BASELINE}",
        faster(times, COLLECTOR_BASELINE, 2),
        results.is_complete(Suite.GC_SPEED),
    )
    for measure, suites, cost, rival, limit in (
        ("Collector, peak resident", [Suite.GC_SPEED], "peak_bytes", COLLECTOR_BASELINE, 1),
        ("Real programs, collected", [Suite.GC_PROGRAMS], "seconds", SYSTEM, 1),
        ("Real programs, finding leaks", [Suite.GC_LEAKS], "seconds", SYSTEM, 1.5),
        ("Collector off", [Suite.SPEED, Suite.PROGRAMS_WARM], "seconds", EARLIER, NOISE),
    ):
        yield Target(
            measure,
            f"at most {limit:.2f} of {rival}'s{' time' if cost == 'seconds' else ''}",
            at_most(geometric_means(results.suite(*suites), cost), rival, limit),
            results.is_complete(*suites),
        )

    peak = results.medians("gc/leak-10G", "bytes").get(SUBJECT)
    finding = None if peak is None else Finding(f"{peak / 1e6:.0f} MB", peak < 150e6)
    yield Target("Leaking 10 GB with 50 MB live", "under 150 MB resident", finding)
    of_heap = share_of_heap(results, "gc/fork-copied", 0.02)
    yield Target("Copied by a cycle after fork", "under 2% of the heap", of_heap)


def judge(results: Results) -> list[Target]:
    return [
        *time_targets(results),
        *memory_targets(results),
        *start_up_targets(results),
        *collector_targets(results),
    ]
