"""What the footprint suite runs."""

from dataclasses import dataclass

from ..launch import Launcher

# The patterns whose calls are timed: they release much at once, or grow by much.
TIMED_PATTERNS = (
    "untouched/fiber-stacks",
    "retention/hot-medium",
    "retention/hot-large",
    "retention/batch-of-columns",
    "retention/random-order",
    "threads/busy-in-turn",
    "threads/owners-asleep",
)


@dataclass(frozen=True)
class Workload:
    name: str
    command: tuple[str, ...]
    # The start of the name of the file that makes its calls to malloc.
    caller: str
    # The driver, if the command is a server.
    client: tuple[str, ...] = ()
    can_trim: bool = True


def all_workloads(launcher: Launcher) -> list[Workload]:
    program = launcher.build / "bench" / "footprint" / "run-pattern"
    names = launcher.run([str(program), "--list"]).output.split()
    return [Workload(name, (str(program), name), program.name) for name in names]
