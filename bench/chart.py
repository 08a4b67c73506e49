"""Draws the headline results as a grid of bar charts, for the README."""

from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib  # type: ignore[import]
from matplotlib.axes import Axes  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]

from .results import COLLECTOR_BASELINE, MIB, SUBJECT, Figures, Results, Suite, geometric_means
from .tables import TITLES

SUBJECT_COLOUR = "#1f6fb5"
PEER_COLOUR = "#aab2bb"
COLUMNS = 3


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    values: Figures
    label_format: str


def ratio_panels(results: Results, *suites: Suite) -> list[Panel]:
    reference = results.reference()
    panels = []
    for suite in suites:
        times = geometric_means(results.suite(suite), "seconds")
        if reference in times:
            speeds = {name: times[reference] / time for name, time in times.items()}
            unit = f"speed relative to {reference}; higher is better"
            panels.append(Panel(TITLES[suite], unit, speeds, "{:.2f}x"))
    return panels


def memory_panels(results: Results) -> list[Panel]:
    sizes = {
        "Peak resident, mean of workloads": geometric_means(results.peak_rows(), "peak_bytes"),
        "Resident after freeing 95% of 500 MB": results.medians("memory/spike-512-random", "bytes"),
        "Copied when a forked child frees": results.medians("memory/fork-copied", "bytes"),
    }
    return [
        Panel(
            title, "MiB; lower is better", {name: figures[name] / MIB for name in figures}, "{:.1f}"
        )
        for title, figures in sizes.items()
        if figures
    ]


def label(axes: Axes, title: str, unit: str) -> None:
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_xlabel(unit, loc="left", fontsize=9, color="#555555")


def save(figure: Figure, path: Path) -> None:
    # With a fixed salt and no date, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": SUBJECT}):
        figure.savefig(path, bbox_inches="tight", metadata={"Date": None, "Creator": None})


def draw(results: Results, path: Path) -> None:
    """Writes the chart in the format that the path's suffix names."""
    panels = ratio_panels(results, Suite.SPEED, Suite.PROGRAMS_WARM, Suite.PROGRAMS_COLD)
    panels += ratio_panels(results, Suite.MODELS, Suite.APPLICATIONS)
    panels += [
        replace(panel, title=f"{panel.title}, no huge pages")
        for panel in ratio_panels(results.without_huge_pages(), Suite.SPEED)
    ]
    panels += memory_panels(results)
    for suite in (Suite.GC_SPEED, Suite.GC_PROGRAMS, Suite.GC_LEAKS):
        panels += ratio_panels(results.among_contenders(suite), suite)
    rows = max(1, -(-len(panels) // COLUMNS))
    most_bars = max((len(panel.values) for panel in panels), default=0)
    height = rows * (0.9 + 0.26 * most_bars)
    figure = Figure(figsize=(11, height), layout="constrained")
    figure.get_layout_engine().set(hspace=0.1, wspace=0.05)
    for position, panel in enumerate(panels, 1):
        names = [name for name in (*results.allocators, COLLECTOR_BASELINE) if name in panel.values]
        values = [panel.values[name] for name in names]
        axes = figure.add_subplot(rows, COLUMNS, position)
        colours = [SUBJECT_COLOUR if name == SUBJECT else PEER_COLOUR for name in names]
        bars = axes.barh(names, values, color=colours, height=0.7 * len(names) / most_bars)
        axes.bar_label(bars, [panel.label_format.format(value) for value in values], padding=3)
        label(axes, panel.title, panel.unit)
        axes.set(xticks=[], xlim=(0, max(values) * 1.2), ylim=(-0.5, len(names) - 0.5))
        axes.tick_params(length=0)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    save(figure, path)
