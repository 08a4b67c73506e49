"""Real programs that nothing was tuned on: a compiler, a solver, and servers with their clients."""

import json
from collections.abc import Iterator
from dataclasses import replace

from . import serve
from .catalog import INPUTS, Preparation, Workload, real_program, same_as_glibc
from .launch import Launcher, Outcome
from .results import Sample, Suite

# Unlike GCC, which keeps most of its data in pages of its own, Clang gets its memory from malloc.
TOOLS = {
    "clang": ("clang++", "-std=c++20", "-O2", "-g", "-S", "-o", "-", f"{INPUTS}/routes.cpp"),
    "z3": ("z3", f"{INPUTS}/circuits.smt2"),
}


def server(launcher: Launcher, name: str) -> Workload:
    command = ("python3", serve.__file__, name)
    checked = same_as_glibc(launcher, command, lambda run: json.loads(run.output)["answer"])

    def read(outcome: Outcome) -> Sample:
        report = json.loads(checked(outcome).output)
        return {measure: report[measure] for measure in ("seconds", "peak_bytes")}

    needs = serve.SERVICES[name].server[0]
    return Workload(f"application/{name}", Suite.APPLICATIONS, command, read, needs=needs)


def all_workloads(launcher: Launcher) -> Iterator[Workload]:
    for name, command in TOOLS.items():
        yield replace(
            real_program(launcher, name, command),
            name=f"application/{name}",
            suite=Suite.APPLICATIONS,
            preparation=Preparation.NONE,
        )
    yield from (server(launcher, name) for name in serve.SERVICES)
