"""What PHALLOC_CHECKS=strict costs the speed suite."""

from collections.abc import Iterator
from dataclasses import replace

from .catalog import Preparation, Workload, compiled_workloads
from .collector import check_no_warning
from .launch import Contender, Launcher
from .results import BASIC_CHECKS, SUBJECT, Suite


def all_workloads(launcher: Launcher) -> Iterator[Workload]:
    contenders = {
        SUBJECT: Contender(launcher.library, {"PHALLOC_CHECKS": "strict"}, check=check_no_warning),
        BASIC_CHECKS: Contender(launcher.library, {"PHALLOC_CHECKS": "basic"}),
    }
    for workload in compiled_workloads(launcher):
        if workload.suite is Suite.SPEED and workload.preparation is not Preparation.COLD:
            name = f"strict/{workload.name}"
            yield replace(workload, name=name, suite=Suite.STRICT, contenders=contenders)
