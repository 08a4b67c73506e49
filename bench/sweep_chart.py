"""Draws a few of the sweeps, with a line for each allocator."""

from pathlib import Path

from matplotlib.axes import Axes  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]
from matplotlib.ticker import LogLocator  # type: ignore[import]

from .chart import COLUMNS, SUBJECT_COLOUR, label, save
from .results import SUBJECT, Results, Row, Suite
from .sweeps import places
from .tables import duration

PANELS = {
    "malloc": "malloc and free",
    "malloc-touched": "malloc, touch and free",
    "calloc-touched": "calloc, touch and free",
    "realloc-touched": "realloc to double, touch and free",
    "aligned-4K": "Page-aligned, and free",
    "threads-shared-medium": "Threads that share blocks of 1K to 64K",
}
PEER_COLOURS = ("#6b737c", "#d9962e", "#3d9a5f", "#8a5fc0", "#c9b27c", "#aab2bb")


def draw_panel(axes: Axes, allocators: list[str], rows: list[Row], title: str) -> None:
    suite = Suite(rows[0].suite)
    order = places(suite)
    times = {order.index(row.name.rpartition("/")[2]): row.medians("seconds") for row in rows}
    for index, name in enumerate(allocators):
        line = {place: times[place][name] for place in sorted(times) if name in times[place]}
        style = {"color": PEER_COLOURS[(index - 1) % len(PEER_COLOURS)], "linewidth": 1}
        if name == SUBJECT:
            style = {"color": SUBJECT_COLOUR, "linewidth": 2, "zorder": 3}
        axes.plot(list(line), list(line.values()), label=name, **style)
    stride = 5 if suite is Suite.SIZES else 1
    axes.set_xticks(range(0, len(order), stride), order[::stride])
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda seconds, _: duration(seconds))
    axes.yaxis.set_minor_formatter("")
    if suite is Suite.THREADS:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.spines[["top", "right"]].set_visible(False)
    unit = "bytes" if suite is Suite.SIZES else "threads"
    label(axes, title, f"time for one block, by {unit}; lower is better")


def draw(results: Results, path: Path) -> None:
    """Writes the chart in the format that the path's suffix names, if those sweeps ran."""
    panels = {
        title: rows
        for operation, title in PANELS.items()
        if (rows := [row for row in results.rows if row.name.startswith(f"sweep/{operation}/")])
    }
    if not panels:
        return
    lines = -(-len(panels) // COLUMNS)
    figure = Figure(figsize=(11, 2.6 * lines), layout="constrained")
    for position, (title, rows) in enumerate(panels.items(), 1):
        draw_panel(figure.add_subplot(lines, COLUMNS, position), results.allocators, rows, title)
    figure.axes[min(1, len(panels) - 1)].legend(frameon=False, fontsize=9)
    save(figure, path)
