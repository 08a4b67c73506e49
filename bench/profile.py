"""What a heap profile costs the real programs."""

from collections.abc import Iterator
from dataclasses import replace

from .catalog import PROGRAMS, Preparation, Workload, real_program
from .collector import check_no_warning
from .launch import Contender, Launcher, Outcome, RunError
from .results import SUBJECT, UNPROFILED, Suite


def all_workloads(launcher: Launcher) -> Iterator[Workload]:
    profile = launcher.build / "bench" / "heap.pb.gz"

    def check(outcome: Outcome) -> None:
        check_no_warning(outcome)
        if not profile.exists():
            raise RunError("it wrote no profile")
        profile.unlink()

    contenders = {
        SUBJECT: Contender(launcher.library, {"PHALLOC_PROFILE": str(profile)}, check=check),
        UNPROFILED: Contender(launcher.library),
    }
    for name, command in PROGRAMS.items():
        yield replace(
            real_program(launcher, name, command),
            name=f"profile/{name}",
            suite=Suite.PROFILE,
            preparation=Preparation.NONE,
            contenders=contenders,
        )
