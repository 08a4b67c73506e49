"""Draws the geometric means, and PSS over time."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]

from ..chart import COLUMNS, SUBJECT_COLOUR, label, save
from ..results import BASELINE, MIB, SUBJECT, SYSTEM
from .results import BACKGROUND, MIMALLOC, TCMALLOC, Measure, Results, Run

# A colour and a kind of line.
STYLES = {
    SUBJECT: (SUBJECT_COLOUR, "-"),
    SYSTEM: ("#6b737c", "-"),
    BASELINE: ("#d9962e", "-"),
    BACKGROUND: ("#e8c17f", "--"),
    MIMALLOC: ("#3d9a5f", ":"),
    TCMALLOC: ("#8a5fc0", "-."),
}
ADDED_STYLE = ("#5fb4e5", "--")
ROW_INCHES = 2.3


def draw_means(axes: Axes, results: Results, measure: Measure) -> None:
    means = results.geometric_means(measure)
    names = [name for name in results.allocators if name in means]
    colours = [STYLES.get(name, ADDED_STYLE)[0] for name in names]
    bars = axes.barh(names, [means[name] / MIB for name in names], color=colours)
    axes.bar_label(bars, fmt="%.0f", padding=3)
    label(axes, measure.summary, "MiB, geometric mean; lower is better")
    axes.set(xticks=[])
    axes.margins(x=0.15)
    axes.tick_params(length=0)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw_timeline(axes: Axes, workload: str, runs: dict[str, Run]) -> None:
    for name, run in runs.items():
        colour, line = STYLES.get(name, ADDED_STYLE)
        axes.plot(
            [seconds - run.work_seconds for seconds, _ in run.timeline],
            [pss / MIB for _, pss in run.timeline],
            label=name,
            color=colour,
            linestyle=line,
            linewidth=2 if name == SUBJECT else 1.2,
            zorder=3 if name == SUBJECT else 2,
        )
    label(axes, workload, "MiB; seconds after the work")
    axes.set_ylim(bottom=0)
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, workloads: Sequence[str], path: Path) -> None:
    """A row of means over all the results, then a panel for each of these workloads that ran."""
    shown = [name for name in workloads if name in results.runs]
    rows = 1 + -(-len(shown) // COLUMNS)
    figure = Figure(figsize=(11, ROW_INCHES * rows), layout="constrained")
    figure.get_layout_engine().set(wspace=0.05, h_pad=0.1)
    idle = Measure.LIGHT_WORK if results.figures(Measure.LIGHT_WORK) else Measure.ASLEEP
    grid = figure.add_gridspec(rows, COLUMNS)
    for position, measure in enumerate((Measure.PEAK, Measure.MEAN, idle)):
        draw_means(figure.add_subplot(grid[position]), results, measure)
    for position, workload in enumerate(shown, COLUMNS):
        draw_timeline(figure.add_subplot(grid[position]), workload, results.runs[workload])
    if shown:
        lines, names = figure.axes[-1].get_legend_handles_labels()
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0)}
        figure.legend(lines, names, ncol=len(names), frameon=False, **place)
    save(figure, path)
