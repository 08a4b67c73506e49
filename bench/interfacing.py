"""The same workloads through each of phalloc's interfaces, and their table."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from .catalog import Preparation, Workload, read_process
from .collector import check_no_warning
from .launch import Contender, Launcher, Outcome, RunError
from .results import COLLECTOR_BASELINE, SYSTEM, Results, Suite
from .tables import Table, figures_by_workload

WORKLOADS = ("trees", "queue", "table")
LIVE_MEBIBYTES = (1, 10, 100)


def proof(is_ours: bool, collects: bool) -> Callable[[Outcome], None]:
    def check(outcome: Outcome) -> None:
        check_no_warning(outcome)
        report = json.loads(outcome.output)
        if bool(report["is_ours"]) != is_ours:
            raise RunError("another library served it")
        if collects and not report["cycles"]:
            raise RunError("it ran no cycle")

    return check


def configurations(launcher: Launcher) -> dict[str, Contender]:
    def way(program: str, is_ours: bool = True) -> Contender:
        return Contender(
            program=str(launcher.build / "bench" / "interfaces" / f"run-{program}"),
            check=proof(is_ours, collects=program in ("native", "libgc")),
        )

    return {
        "preload": replace(way("plain"), library=launcher.library),
        "command": replace(way("plain"), wrapper=(launcher.command, "run", "--")),
        "dynamic": way("dynamic"),
        "static": way("static"),
        "operators": replace(way("operators"), library=launcher.library),
        SYSTEM: way("plain", is_ours=False),
        "phalloc.h": way("native"),
        "libgc": replace(way("libgc"), settings=launcher.libgc_settings),
        COLLECTOR_BASELINE: way("libgc", is_ours=False),
    }


def all_workloads(launcher: Launcher) -> Iterator[Workload]:
    contenders = configurations(launcher)
    for name in WORKLOADS:
        for live in LIVE_MEBIBYTES:
            yield Workload(
                f"interface/{name}/{live}M",
                Suite.INTERFACES,
                (contenders[SYSTEM].program, name, str(live)),
                read_process,
                Preparation.WARM if live == max(LIVE_MEBIBYTES) else Preparation.NONE,
                contenders=contenders,
            )


def table(results: Results) -> Table:
    rows = results.suite(Suite.INTERFACES)
    names = list(dict.fromkeys(name for row in rows for name in row.samples))
    lines = [
        [label, *(f"{times[name] * 1000:.1f}" if name in times else "-" for name in names)]
        for label, times in figures_by_workload(rows, "seconds").items()
    ]
    return Table(
        "Interfaces",
        "Milliseconds for a process that allocates 400 MiB, with the live size named. command is"
        " `phalloc run`, and operators are preloaded. Through phalloc.h, libgc and"
        f" {COLLECTOR_BASELINE} a collector does the freeing.",
        ["workload", *names],
        lines,
        marks_best=False,
    )
