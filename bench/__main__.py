"""The command line: chooses what to run, runs it, and writes the reports."""

import argparse
import os
import platform
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

from . import (
    allocators,
    catalog,
    chart,
    collector,
    profile,
    render,
    stall_chart,
    stalls,
    sweep_chart,
    sweeps,
)
from .launch import Contender, Launcher, phalloc_options
from .results import EARLIER, Results, Suite
from .schedule import COLD_IDLE_SECONDS, RunCounts, run_workloads


def run_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Compare phalloc with glibc, jemalloc, mimalloc, tcmalloc and other allocators,"
        " and its collector with bdwgc.",
        epilog="Examples: ./dev bench -w '^batches/1' -a phalloc,mimalloc -r 5; for the collector"
        " alone, ./dev bench -w gc/ -w stalls -w generations",
    )
    add = parser.add_argument
    add(
        "libraries",
        nargs="*",
        metavar="[NAME=]LIBRARY",
        help=f"another allocator to compare; call an earlier build of phalloc {EARLIER}",
    )
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="the build directory")
    add(
        "-w",
        "--workloads",
        type=pattern,
        action="append",
        default=[],
        metavar="REGEX",
        help=f"only matching workloads, or one suite of: {', '.join(Suite)}; may be repeated",
    )
    add("-a", "--allocators", metavar="NAME,...", help="only these allocators or collectors")
    add(
        "-r",
        "--runs",
        type=run_count,
        default=3,
        metavar="N",
        help="runs of a workload (%(default)s)",
    )
    add("--cold-runs", type=run_count, default=2, metavar="N", help="runs when cold (%(default)s)")
    add(
        "--memory-runs",
        type=run_count,
        default=1,
        metavar="N",
        help="runs in the memory suites, whose figures barely vary, and of the long workloads:"
        " stalls, generations, those with 1 GiB live, and sweeps from 64 MiB up (%(default)s)",
    )
    add("--no-cold", action="store_true", help=f"skip runs that need {COLD_IDLE_SECONDS} s of idle")
    add(
        "--conda",
        action="store_true",
        help="add conda-forge's jemalloc and tcmalloc; needs micromamba",
    )
    add("-l", "--list", action="store_true", help="name the selected workloads and run nothing")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="where results.json, results.md and the charts go (bench/ in the build directory)",
    )
    add("--render", type=Path, metavar="JSON", help="report earlier results and run nothing")
    return parser.parse_intermixed_args()


def describe_machine() -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    switch = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge_pages = re.search(r"\[(.*)\]", switch.read_text()) if switch.exists() else None
    cores = len(os.sched_getaffinity(0))
    return {
        "date": datetime.now(UTC).date().isoformat(),
        "processor": f"{processor[1] if processor else platform.machine()}, {cores} cores",
        "system": f"Linux {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}",
        "transparent huge pages": huge_pages[1] if huge_pages else "absent",
    }


def chosen_libraries(arguments: argparse.Namespace, launcher: Launcher) -> allocators.Libraries:
    libraries = allocators.standard_libraries(launcher)
    if arguments.conda:
        libraries |= allocators.conda_libraries(launcher.build)
    for name, path in map(allocators.named_library, arguments.libraries):
        if name in libraries:
            sys.exit(f"bench: there is already an allocator called {name}; use NAME={path}")
        libraries[name] = path
    known = list(libraries | stalls.configurations(launcher))
    names = arguments.allocators.split(",") if arguments.allocators else known
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"bench: no allocator called {unknown[0]}; there are {', '.join(known)}")
    return {name: libraries[name] for name in names if name in libraries}


def chosen_contenders(
    arguments: argparse.Namespace, workload: catalog.Workload, libraries: allocators.Libraries
) -> dict[str, Contender]:
    if workload.contenders is None:
        return {name: Contender(library) for name, library in libraries.items()}
    names = arguments.allocators.split(",") if arguments.allocators else workload.contenders
    return {name: each for name, each in workload.contenders.items() if name in names}


def measure(arguments: argparse.Namespace) -> Results:
    build = arguments.build.resolve()
    launcher = Launcher(build)
    if not launcher.is_built():
        sys.exit(f"bench: the workloads are not built; run `make -C {build} bench-programs`")

    everything = [
        *catalog.all_workloads(launcher),
        *sweeps.all_workloads(launcher),
        *collector.all_workloads(launcher),
        *profile.all_workloads(launcher),
        *stalls.all_workloads(launcher),
    ]
    workloads = [
        workload
        for workload in catalog.select(everything, arguments.workloads)
        if not (arguments.no_cold and workload.preparation is catalog.Preparation.COLD)
    ]
    if not workloads:
        sys.exit("bench: no workload matches; --list alone names them all")
    if arguments.list:
        print("\n".join(workload.name for workload in workloads))
        sys.exit()

    libraries = chosen_libraries(arguments, launcher)
    files = allocators.verified(launcher, libraries)
    libraries = {name: libraries[name] for name in files}
    entries = [
        (workload, contenders)
        for workload in workloads
        if (contenders := chosen_contenders(arguments, workload, libraries))
    ]
    if not entries:
        sys.exit("bench: no allocator to measure")
    counts = RunCounts(arguments.runs, arguments.cold_runs, arguments.memory_runs)
    results = Results(
        setting={
            **describe_machine(),
            "runs": f"{counts.warm} warm, {counts.cold} cold, {counts.memory} for memory or if long",
            **{name: file.name for name, file in files.items()},
            **phalloc_options(),
        },
        allocators=list(files),
        suite_sizes={suite: sum(each.suite is suite for each in everything) for suite in Suite},
    )
    try:
        for row in run_workloads(launcher, entries, counts):
            results.rows.append(row)
    except KeyboardInterrupt:
        print("\ninterrupted: reporting the workloads that finished", file=sys.stderr)
    return results


def main() -> int:
    arguments = parse_arguments()
    if arguments.render:
        try:
            results = Results.load(arguments.render)
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"bench: cannot read results from {arguments.render}: {error}")
        output = arguments.output or arguments.render.parent
    else:
        results = measure(arguments)
        output = arguments.output or arguments.build / "bench"

    print(f"\n{render.terminal(results)}")
    output.mkdir(parents=True, exist_ok=True)
    if not arguments.render:
        results.save(output / "results.json")
    (output / "results.md").write_text(render.markdown(results))
    chart.draw(results, output / "results.svg")
    stall_chart.draw(results, output / "results-stalls.svg")
    sweep_chart.draw(results, output / "results-sweeps.svg")
    print(f"Reports: {output}/results*")
    return int(any(row.failures for row in results.rows))


if __name__ == "__main__":
    sys.exit(main())
