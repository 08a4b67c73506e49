"""Programs that were built for bdwgc, under it and under phalloc: `./dev bench --libgc`."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean, median

from . import render
from .arguments import add_runs, file_parser, workplace
from .collector import check_no_warning
from .launch import Contender, Launcher, Outcome, RunError
from .results import COLLECTOR_BASELINE, MIB, NO_BARRIER, SUBJECT
from .tables import Table

INPUTS = Path(__file__).resolve().parent / "clients"

# Runs a command that prepares a workload, and returns what that printed.
Prepare = Callable[..., str]


def guile(prepare: Prepare, directory: Path) -> Sequence[str]:
    source, compiled = INPUTS / "polynomials.scm", directory / "polynomials.go"
    script = f'(compile-file "{source}" #:output-file "{compiled}")'
    prepare("guile", "-c", f"(use-modules (system base compile)) {script}")
    return "guile", "-c", f'(load-compiled "{compiled}")'


def crystal(prepare: Prepare, directory: Path) -> Sequence[str]:
    program = str(directory / "documents")
    prepare("crystal", "build", "--release", str(INPUTS / "documents.cr"), "-o", program)
    return (program,)


def w3m(prepare: Prepare, directory: Path) -> Sequence[str]:
    page = directory / "page.html"
    page.write_text(prepare("awk", "-v", "parts=2000", "-f", str(INPUTS / "tables.awk")))
    return "w3m", "-dump", "-cols", "100", str(page)


def plain(command: str, source: str) -> Callable[[Prepare, Path], Sequence[str]]:
    return lambda *_: (*command.split(), str(INPUTS / source))


WORKLOADS = {
    "guile": guile,
    "ecl": plain("ecl --norc --shell", "derivatives.lisp"),
    "crystal": crystal,
    "nix": plain(
        "nix-instantiate --store dummy:// --readonly-mode --eval --strict", "packages.nix"
    ),
    "w3m": w3m,
    "asymptote": plain("asy -noV", "curves.asy"),
}


def contenders(launcher: Launcher, directory: Path) -> dict[str, Contender]:
    report = directory / "report.json"

    def check(outcome: Outcome) -> None:
        check_no_warning(outcome)
        if not report.exists() or not json.loads(report.read_text())["gc"]["cycles"]:
            raise RunError(f"{SUBJECT} ran no cycle")
        report.unlink()

    home = {"HOME": str(directory)}
    ours = {**home, **launcher.libgc_settings, "PHALLOC_STATS": str(report)}
    return {
        COLLECTOR_BASELINE: Contender(settings=home),
        SUBJECT: Contender(settings=ours, check=check),
        NO_BARRIER: Contender(settings={**ours, "PHALLOC_GC_BARRIER": NO_BARRIER}, check=check),
    }


def measure(
    launcher: Launcher, directory: Path, name: str, runs: int
) -> dict[str, tuple[float, float]]:
    """The median seconds and peak of each contender. They take turns, and must print the same."""
    ways = contenders(launcher, directory)
    command = WORKLOADS[name](
        lambda *words: launcher.run(words, ways[COLLECTOR_BASELINE]).output, directory
    )
    rounds = [{way: launcher.run(command, ways[way]) for way in ways} for _ in range(runs)]
    if len({outcome.output for each in rounds for outcome in each.values()}) != 1:
        raise RunError(f"the outputs of {name} differ")
    return {
        way: (
            median(each[way].seconds for each in rounds),
            median(each[way].peak_bytes for each in rounds),
        )
        for way in ways
    }


def table(figures: dict[str, dict[str, tuple[float, float]]]) -> Table:
    lines = [
        [name, *(f"{seconds:.2f} s, {peak / MIB:.0f} MiB" for seconds, peak in row.values())]
        for name, row in figures.items()
    ]
    ways = list(next(iter(figures.values())))

    def mean(way: str, index: int) -> float:
        rows = figures.values()
        return geometric_mean(row[way][index] / row[COLLECTOR_BASELINE][index] for row in rows)

    lines.append(["mean", *(f"{1 / mean(way, 0):.2f}, {mean(way, 1):.2f}" for way in ways)])
    caption = (
        f"Time and peak memory. {NO_BARRIER} is {SUBJECT} with one pause in each cycle. The last"
        f" line has the speed and the memory relative to {COLLECTOR_BASELINE}."
    )
    return Table("Programs built for bdwgc", caption, ["program", *ways], lines, marks_best=False)


def main() -> int:
    parser = file_parser("--libgc", __doc__, "5 MB", list(WORKLOADS))
    add_runs(parser)
    arguments = parser.parse_args()
    with workplace(arguments, list(WORKLOADS)) as (launcher, directory):
        figures = {
            name: measure(launcher, directory, name, arguments.runs)
            for name in WORKLOADS
            if arguments.workloads.search(name)
        }
    print(render.terminal_table(table(figures)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
