"""The targets for memory, each judged against the results."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..results import BASELINE, MIB, SUBJECT, SYSTEM, Figures
from ..targets import Finding, Target
from .catalog import TIMED_PATTERNS
from .results import PEERS, Measure, Results

RIVALS = (SYSTEM, BASELINE)
FACTOR, SLACK, THREAD_SLACK = 1.25, 16 * MIB, 128 * 1024
IDLE_MEASURES = (Measure.ASLEEP, Measure.ASLEEP_LESS_LAZY, Measure.LIGHT_WORK)
BOUND_GOAL = "1.25x the better of glibc and jemalloc + 16 MiB + 128 KiB a thread"
GOALS = {
    **dict.fromkeys((Measure.PEAK, *IDLE_MEASURES), BOUND_GOAL),
    Measure.TRIMMED: "glibc's + 16 MiB",
}


@dataclass(frozen=True)
class Comparison:
    measured: float
    limit: float

    @property
    def met(self) -> bool:
        return self.measured <= self.limit


def limit(results: Results, workload: str, measure: Measure, figures: Figures) -> float | None:
    """None if there is no target, or a run that it needs is missing."""
    if measure is Measure.TRIMMED:
        return figures[SYSTEM] + SLACK if SYSTEM in figures else None
    if measure not in GOALS or not all(rival in figures for rival in RIVALS):
        return None
    # The threads are counted under glibc, which starts none of its own.
    run = results.runs[workload][SYSTEM]
    threads = run.most_threads if measure is Measure.PEAK else run.idle_threads
    return FACTOR * min(figures[rival] for rival in RIVALS) + SLACK + THREAD_SLACK * threads


def comparisons(results: Results, measure: Measure) -> dict[str, Comparison]:
    return {
        workload: Comparison(figures[SUBJECT], most)
        for workload, figures in results.figures(measure).items()
        if SUBJECT in figures and (most := limit(results, workload, measure, figures)) is not None
    }


def call_comparisons(results: Results) -> dict[str, Comparison]:
    frees = results.figures(Measure.WORST_FREE)
    return {
        workload: Comparison(*(max(mallocs[n], frees[workload][n]) for n in (SUBJECT, BASELINE)))
        for workload, mallocs in results.figures(Measure.WORST_MALLOC).items()
        if SUBJECT in mallocs and BASELINE in mallocs
    }


def count_met(compared: dict[str, Comparison]) -> Finding | None:
    met = sum(each.met for each in compared.values())
    return Finding(f"{met} of {len(compared)} within", met == len(compared)) if compared else None


def mean_targets(results: Results, measure: Measure) -> Iterator[Target]:
    means = results.geometric_means(measure)
    peers = [name for name in PEERS if name in means]
    if SUBJECT not in means or not peers:
        return
    title = f"{measure.summary}: geometric mean"
    is_whole = results.suite_size == sum(
        row.keys() == means.keys() for row in results.figures(measure).values()
    )
    if BASELINE in means:
        share = means[SUBJECT] / means[BASELINE]
        yield Target(title, "half of jemalloc's", Finding(f"{share:.2f}x", share <= 0.5), is_whole)
    best = min(peers, key=means.__getitem__)
    share = means[SUBJECT] / means[best]
    finding = Finding(f"{share:.2f}x {best}'s", share < 1)
    yield Target(title, "less than every peer's", finding, is_whole and len(peers) == len(PEERS))


def judge(results: Results) -> Iterator[Target]:
    for measure, goal in GOALS.items():
        compared = comparisons(results, measure)
        # Not every workload can trim, so that target is as complete as the one for peaks.
        judged = comparisons(results, Measure.PEAK) if measure is Measure.TRIMMED else compared
        yield Target(measure.summary, goal, count_met(compared), len(judged) == results.suite_size)
    for measure in IDLE_MEASURES:
        yield from mean_targets(results, measure)
    calls = call_comparisons(results)
    yield Target(
        "Worst malloc or free", "jemalloc's", count_met(calls), len(calls) == len(TIMED_PATTERNS)
    )
