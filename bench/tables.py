"""Arranges results as tables of text, in no particular output format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .results import MIB, SUBJECT, Figures, Results, Row, Suite, best_peer, geometric_means
from .targets import judge, share

BEST_MARK = "*"
MEAN_LABEL = "geometric mean"

TIMED_TITLES = {
    Suite.SPEED: "Speed suite",
    Suite.PROGRAMS_WARM: "Real programs, warm",
    Suite.PROGRAMS_COLD: "Real programs, cold",
    Suite.START_UP: "Start-up",
}
COLLECTOR_TITLES = {
    Suite.GC_SPEED: "Collector, through gc.h",
    Suite.GC_NATIVE: "Collector, through phalloc.h",
    Suite.GC_PROGRAMS: "Real programs, collected",
    Suite.GC_LEAKS: "Real programs, finding leaks by caller",
    Suite.GC_LEAKS_DEEP: "Real programs, finding leaks by 16 frames",
}
TITLES = TIMED_TITLES | COLLECTOR_TITLES
PEAK_CAPTION = "MiB for the whole process; lower is better."


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: list[str]
    lines: list[list[str]]
    # Whether the columns after the first hold numbers.
    numeric: bool = True


def cells(results: Results, costs: Figures, describe: Callable[[float], str]) -> list[str]:
    """One cell for each allocator, the best peer's marked."""
    best = best_peer(costs)
    return [
        (BEST_MARK if name == best else "") + describe(costs[name]) if name in costs else "-"
        for name in results.allocators
    ]


def figures_by_workload(rows: list[Row], measure: str) -> dict[str, Figures]:
    figures = {row.name: medians for row in rows if (medians := row.medians(measure))}
    if len(figures) > 1 and measure != "bytes":
        figures[MEAN_LABEL] = geometric_means(rows, measure)
    return figures


def speed_line(results: Results, label: str, times: Figures) -> list[str]:
    reference = times.get(results.reference())
    against_best = share(times, best_peer(times))
    return [
        label,
        f"{reference * 1000:.{1 if reference > 0.01 else 2}f}" if reference else "-",
        *cells(results, times, lambda time: f"{reference / time:.2f}" if reference else "-"),
        f"{against_best - 1:+.0%}" if against_best else "-",
    ]


def speed_table(results: Results, suite: Suite) -> Table:
    reference = results.reference()
    times = figures_by_workload(results.suite(suite), "seconds")
    return Table(
        TITLES[suite],
        f"Speed relative to {reference}, from median times; higher is better. "
        f"The last column is {SUBJECT}'s time against the best peer's.",
        ["workload", f"{reference} ms", *results.allocators, "time vs best"],
        [speed_line(results, label, figures) for label, figures in times.items()],
    )


def figure_table(
    results: Results, title: str, caption: str, figures: dict[str, Figures], unit: int = MIB
) -> Table:
    def describe(cost: float) -> str:
        return f"{cost / unit:.{1 if cost >= 10 * unit else 2}f}"

    lines = [[label, *cells(results, costs, describe)] for label, costs in figures.items()]
    return Table(title, caption, ["workload", *results.allocators], lines)


def memory_tables(results: Results) -> list[Table]:
    rows = results.suite(Suite.MEMORY, Suite.START_UP)
    against_survivors = {
        row.name: {name: size / floors[name] for name, size in row.medians("bytes").items()}
        for row in rows
        if (floors := row.medians("survivor_page_bytes"))
    }
    return [
        figure_table(
            results,
            "Memory",
            "MiB resident, or for fork-copied, MiB copied; lower is better.",
            figures_by_workload(rows, "bytes"),
        ),
        figure_table(
            results,
            "Resident after a spike",
            "As a multiple of the pages that hold a surviving block; 1 is the least possible.",
            against_survivors,
            unit=1,
        ),
        figure_table(
            results,
            "Peak resident",
            PEAK_CAPTION,
            figures_by_workload(results.peak_rows(), "peak_bytes"),
        ),
    ]


def collector_tables(results: Results) -> Iterator[Table]:
    for suite, title in COLLECTOR_TITLES.items():
        part = results.among_contenders(suite)
        yield speed_table(part, suite)
        peaks = figures_by_workload(part.rows, "peak_bytes")
        yield figure_table(part, f"{title}: peak resident", PEAK_CAPTION, peaks)
    part = results.among_contenders(Suite.GC_MEMORY)
    yield figure_table(
        part,
        "Collector, memory",
        "Peak MiB resident, or for fork-copied, MiB copied; lower is better.",
        figures_by_workload(part.rows, "bytes"),
    )


def target_table(results: Results) -> Table:
    lines = [
        [
            target.measure,
            target.goal,
            target.finding.figure,
            ("met" if target.finding.met else "missed") + ("" if target.complete else " (partial)"),
        ]
        for target in judge(results)
        if target.finding is not None
    ]
    caption = "Suites and peaks are geometric means. Partial: some of the workloads were not run."
    return Table("Targets", caption, ["measure", "target", "measured", "result"], lines, False)


def failure_table(results: Results) -> Table:
    lines = [
        [row.name, allocator, reason]
        for row in results.rows
        for allocator, reason in row.failures.items()
    ]
    caption = "An allocator that failed a workload has no mean for that suite."
    return Table("Failures", caption, ["workload", "allocator", "reason"], lines, False)


def setting_table(results: Results) -> Table:
    lines = [list(item) for item in results.setting.items()]
    return Table(
        "Setting", "Where and how these figures were taken.", ["item", "value"], lines, False
    )


def result_tables(results: Results) -> list[Table]:
    """Every table that has something to show."""
    tables = [
        *(speed_table(results, suite) for suite in TIMED_TITLES),
        *memory_tables(results),
        *collector_tables(results),
        target_table(results),
        failure_table(results),
    ]
    return [table for table in tables if table.lines]
