"""The record of a footprint run, and its JSON form."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean

from ..results import BASELINE, SYSTEM, Figures, SummarizedEnum, merged_setting

BACKGROUND = "jemalloc-bg"
MIMALLOC = "mimalloc3"
TCMALLOC = "tcmalloc"
PEERS = (SYSTEM, BASELINE, BACKGROUND, MIMALLOC, TCMALLOC)


class Measure(SummarizedEnum):
    PEAK = "peak", "Peak"
    MEAN = "mean", "Mean during the work"
    ASLEEP = "asleep", "Idle, asleep"
    ASLEEP_LESS_LAZY = "asleep_less_lazy", "Idle, asleep, less LazyFree"
    LIGHT_WORK = "light_work", "Idle, after light work"
    TRIMMED = "trimmed", "After malloc_trim(0)"
    WORST_MALLOC = "worst_malloc", "Worst malloc"
    WORST_FREE = "worst_free", "Worst free"


@dataclass
class Run:
    """One workload under one allocator. A run that failed has only the reason."""

    # Bytes for each measure of memory, and seconds for the worst calls.
    figures: dict[str, float] = field(default_factory=dict)
    most_threads: int = 0
    idle_threads: int = 0
    work_seconds: float = 0
    # Seconds since the start, and PSS.
    timeline: list[tuple[float, int]] = field(default_factory=list)
    failure: str = ""


def worst_run(runs: Iterable[Run]) -> Run:
    """One that failed, or else the one with the highest peak."""
    return max(runs, key=lambda run: run.figures.get(Measure.PEAK, math.inf))


@dataclass
class Results:
    setting: dict[str, str]
    allocators: list[str]
    # How many workloads the suite has, so that a partial run is known as one.
    suite_size: int
    # By workload, then by allocator.
    runs: dict[str, dict[str, Run]] = field(default_factory=dict)

    def figures(self, measure: Measure) -> dict[str, Figures]:
        """For each workload that has this measure."""
        every = {
            workload: {n: run.figures[measure] for n, run in runs.items() if measure in run.figures}
            for workload, runs in self.runs.items()
        }
        return {workload: figures for workload, figures in every.items() if figures}

    def geometric_means(self, measure: Measure) -> Figures:
        """Over the workloads that every allocator with this measure finished."""
        rows = self.figures(measure).values()
        names = {name for row in rows for name in row}
        shared = [row for row in rows if row.keys() == names]
        return {name: geometric_mean(row[name] for row in shared) for name in names if shared}

    def failures(self) -> list[tuple[str, str, str]]:
        return [
            (workload, name, run.failure)
            for workload, runs in self.runs.items()
            for name, run in runs.items()
            if run.failure
        ]

    def merged(self, later: "Results") -> "Results":
        """Both sets of runs. Where both ran a workload under an allocator, the later one stands."""
        return Results(
            merged_setting(self.setting, later.setting),
            list(dict.fromkeys([*self.allocators, *later.allocators])),
            later.suite_size,
            {
                workload: self.runs.get(workload, {}) | later.runs.get(workload, {})
                for workload in self.runs | later.runs
            },
        )

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        fields = dict(json.loads(path.read_text()))
        fields["runs"] = {
            workload: {name: Run(**run) for name, run in runs.items()}
            for workload, runs in fields["runs"].items()
        }
        return Results(**fields)
