"""The persistent heap beside LMDB and libpmemobj: `./dev bench --persistent`."""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import render
from .arguments import add_runs, file_parser, workplace
from .launch import Launcher, describe_machine
from .results import SUBJECT
from .tables import Table, duration

LMDB = "lmdb"
STORES = (SUBJECT, LMDB, "libpmemobj")
ORDINARY = "ordinary"
HEAPS = (ORDINARY, "direct", "routed")
READERS = ("overlapping", "refreshing")
SHARING = ("roll-back", "refresh", *READERS)
IN_BYTES = ("written-1000", *READERS)
GAINS_OVER_LMDB = {"update-1000": 4, "written-1000": 5, "update-1": 1, "update-1-idle": 1}

# For each workload, each contender's median.
Figures = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Workload:
    action: str
    contenders: Sequence[str]
    megabytes: int = 0

    @property
    def name(self) -> str:
        return f"{self.action}/{self.megabytes}M" if self.megabytes else self.action


WORKLOADS = (
    Workload("load", STORES, 100),
    Workload("look-up", STORES, 100),
    Workload("update-1000", STORES, 100),
    Workload("update-1", STORES, 100),
    Workload("open", STORES, 100),
    *(Workload(action, STORES[:2], 1000) for action in ("update-1000", "update-1")),
    *(
        Workload(action, STORES[:2], megabytes)
        for megabytes in (100, 1000)
        for action in ("written-1000", "update-1-idle", "roll-back", "refresh")
    ),
    *(Workload(action, STORES[:2], megabytes) for megabytes in (8, 100) for action in READERS),
    *(Workload(action, STORES[:1], 10000) for action in ("update-1", "update-1-idle")),
    Workload("open", STORES[:1], 10000),
    Workload("batches", HEAPS),
    Workload("churn", HEAPS),
    Workload("transient", STORES[:1]),
)


def run_once(launcher: Launcher, directory: Path, workload: Workload, contender: str) -> float:
    programs = launcher.build / "bench" / "persistent"
    if workload.action in ("load", *READERS) or not workload.megabytes:
        directory /= "fresh"
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
    path = directory / f"{contender}-{workload.megabytes}"
    if not workload.megabytes:
        command = [str(programs / "run-allocation"), workload.action, str(path), contender]
        return float(launcher.run(command).output)
    program, size = str(programs / f"run-{contender}"), str(workload.megabytes)
    if workload.action != "load" and not path.exists():
        launcher.run([program, "load", str(path), size])
    if workload.action in SHARING:
        program = str(programs / f"share-{contender}")
    return float(launcher.run([program, workload.action, str(path), size]).output)


def measure(launcher: Launcher, directory: Path, workload: Workload, runs: int) -> dict[str, float]:
    print(workload.name, file=sys.stderr)
    rounds = [
        {name: run_once(launcher, directory, workload, name) for name in workload.contenders}
        for _ in range(runs)
    ]
    return {name: statistics.median(each[name] for each in rounds) for name in workload.contenders}


def shown(name: str, figure: float) -> str:
    return f"{figure / 1e6:.2f} MB" if name.startswith(IN_BYTES) else duration(figure)


def timings(title: str, caption: str, figures: Figures, contenders: Sequence[str]) -> Table:
    lines = [
        [name, *(shown(name, row[each]) if each in row else "-" for each in contenders)]
        for name, row in figures.items()
        if contenders[0] in row and name != "transient"
    ]
    return Table(title, caption, ["workload", *contenders], lines, marks_best=False)


def verdicts(figures: Figures) -> Iterator[tuple[str, str, str, bool]]:
    for name, row in figures.items():
        action, _, size = name.partition("/")
        if name in ("load/100M", "look-up/100M"):
            gain = min(row[peer] for peer in STORES[1:]) / row[SUBJECT]
            yield name, "2x the better peer", f"{gain:.2f}x", gain >= 2
        elif action in GAINS_OVER_LMDB and LMDB in row:
            gain, wanted = row[LMDB] / row[SUBJECT], GAINS_OVER_LMDB[action]
            yield name, f"{wanted}x LMDB", f"{gain:.2f}x", gain >= wanted
        elif action in READERS:
            heap = int(size.removesuffix("M")) * 1e6
            share = row[SUBJECT] / (heap + max(heap, 64 << 20))
            yield name, "the heap and 64 MiB, or twice the heap", f"{share:.0%}", share <= 1
        elif action in SHARING and f"update-1/{size}" in figures:
            cost = row[SUBJECT] / figures[f"update-1/{size}"][SUBJECT]
            yield name, "no slower than a commit", f"{cost:.2f}x", cost <= 1
        elif name == "open/10000M" and "open/100M" in figures:
            cost = row[SUBJECT] / figures["open/100M"][SUBJECT]
            yield name, "the time at 100 MB, within a quarter", f"{cost:.2f}x", cost <= 1.25
        elif name == "transient":
            yield name, "under 1% written", f"{row[SUBJECT]:.2%}", row[SUBJECT] < 0.01
        elif ORDINARY in row:
            for way in HEAPS[1:]:
                cost = row[way] / row[ORDINARY]
                yield f"{name}, {way}", "within 1.2x of ordinary", f"{cost:.2f}x", cost <= 1.2


def tables(figures: Figures) -> list[Table]:
    judged = [[*cells, "met" if met else "missed"] for *cells, met in verdicts(figures)]
    every = [
        timings("Durable maps", "The time of one operation, or its bytes.", figures, STORES),
        timings("Allocation", "The time of one allocation and one free.", figures, HEAPS),
        Table("Targets", "", ["workload", "target", "measured", ""], judged, numeric=False),
    ]
    return [table for table in every if table.lines]


def main() -> int:
    names = [workload.name for workload in WORKLOADS]
    parser = file_parser("--persistent", __doc__, "15 GB", names)
    add_runs(parser)
    arguments = parser.parse_args()
    with workplace(arguments, names) as (launcher, directory):
        figures = {
            workload.name: measure(launcher, directory, workload, arguments.runs)
            for workload in WORKLOADS
            if arguments.workloads.search(workload.name)
        }

    print("\n\n".join(map(render.terminal_table, tables(figures))))
    output = launcher.build / "bench" / "persistent"
    results = {"setting": describe_machine(), "seconds": figures}
    (output / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (output / "results.md").write_text("\n\n".join(map(render.markdown_table, tables(figures))))
    print(f"Reports: {output}/results*")
    return 0


if __name__ == "__main__":
    sys.exit(main())
