"""The allocators that the footprint suite compares."""

import sys
from collections.abc import Sequence
from pathlib import Path

from .. import allocators
from ..launch import Contender, Launcher
from ..results import BASELINE, SUBJECT, SYSTEM
from .results import BACKGROUND, MIMALLOC, PEERS

MIMALLOC_FILE = "libmimalloc.so.3"


def mimalloc_3(launcher: Launcher, installed: str) -> str:
    """The system's mimalloc if it is that version, else the one that ./dev unpacks, if any."""
    if installed and allocators.serving_file(launcher, installed).name.startswith(MIMALLOC_FILE):
        return installed
    unpacked = launcher.build / "bench" / "mimalloc3" / MIMALLOC_FILE
    if not unpacked.exists():
        print(f"skipping {MIMALLOC}: it is not installed", file=sys.stderr)
        return ""
    return str(unpacked)


def chosen(
    launcher: Launcher, only: str | None, added: Sequence[str]
) -> tuple[dict[str, Contender], dict[str, Path]]:
    """The contenders that work, and the file behind each. The others are skipped, with a line."""
    extra = dict(map(allocators.named_library, added))
    if taken := extra.keys() & {SUBJECT, *PEERS}:
        sys.exit(f"bench: there is already an allocator called {min(taken)}; use NAME=LIBRARY")
    names = allocators.chosen_names(only, [SUBJECT, *extra, *PEERS])
    libraries = allocators.standard_libraries(launcher) | extra
    if BASELINE in libraries:
        libraries[BACKGROUND] = libraries[BASELINE]
    if MIMALLOC in names and (library := mimalloc_3(launcher, libraries.get("mimalloc", ""))):
        libraries[MIMALLOC] = library
    files = allocators.verified(launcher, {n: libraries[n] for n in names if n in libraries})
    settings = {BACKGROUND: {"MALLOC_CONF": "background_thread:true"}}
    return {name: Contender(libraries[name], settings.get(name, {})) for name in files}, files


def has_trim(name: str) -> bool:
    """Under the other peers, malloc_trim is glibc's, and does not reach their heaps."""
    return name == SYSTEM or name not in PEERS
