"""Finds the allocators to compare through `phalloc compare`, which proves that each works."""

import json
import subprocess
import sys
from pathlib import Path

from .launch import Launcher, RunError
from .results import BASELINE, SUBJECT, SYSTEM

# From an allocator's name to what LD_PRELOAD is set to.
Libraries = dict[str, str]

# The targets are set against these, whatever else is installed.
STANDARD = (SUBJECT, SYSTEM, BASELINE, "mimalloc", "tcmalloc")
CONDA_FILES = {BASELINE: "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


def listed(launcher: Launcher, *options: str) -> list[dict[str, str]]:
    """The name, preload and file of each allocator. Raises RunError if an added one is none."""
    command = [launcher.command, "compare", "--list", "--json", *options]
    return list(json.loads(launcher.run(command).output))


def standard_libraries(launcher: Launcher) -> Libraries:
    installed = {each["name"]: each["preload"] for each in listed(launcher)}
    for name in STANDARD:
        if name not in installed:
            print(f"skipping {name}: it is not installed", file=sys.stderr)
    return {name: installed[name] for name in STANDARD if name in installed}


def named_library(argument: str) -> tuple[str, str]:
    """Reads NAME=PATH, or a PATH that is named after its file."""
    name, _, path = argument.rpartition("=")
    name = name or Path(path).name.removeprefix("lib").partition(".so")[0]
    return name, str(Path(path).absolute())


def chosen_names(only: str | None, known: list[str]) -> list[str]:
    """Reads NAME,..., or gives every known name. Exits if one is unknown."""
    names = only.split(",") if only else known
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"bench: no allocator called {unknown[0]}; there are {', '.join(known)}")
    return names


def conda_libraries(build: Path) -> Libraries:
    """Installs conda-forge's jemalloc and gperftools under the build directory, once."""
    prefix = build / "bench" / "conda"
    libraries = {f"conda-{name}": str(prefix / "lib" / file) for name, file in CONDA_FILES.items()}
    if not all(Path(library).exists() for library in libraries.values()):
        create = ["micromamba", "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge"]
        try:
            subprocess.run([*create, "jemalloc", "gperftools"], stdout=sys.stderr, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"skipping conda-forge's allocators: {error}", file=sys.stderr)
            return {}
    return libraries


def serving_file(launcher: Launcher, library: str) -> Path:
    """The file that serves malloc under this preload. Raises RunError if it is another library."""
    options = ("--with", f"added={library}") if library else ("--only", SYSTEM)
    return Path(listed(launcher, *options)[-1]["file"])


def verified(launcher: Launcher, libraries: Libraries) -> dict[str, Path]:
    """The file behind each allocator that works. The others are skipped, with a line each."""
    files = {}
    for name, library in libraries.items():
        try:
            files[name] = serving_file(launcher, library)
        except RunError as error:
            print(f"skipping {name}: {error}", file=sys.stderr)
    return files
