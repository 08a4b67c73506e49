"""Finds the allocators to compare, and checks that each really serves malloc."""

import subprocess
import sys
from pathlib import Path

from .launch import Contender, Launcher, RunError
from .results import BASELINE, SUBJECT, SYSTEM

# From an allocator's name to what LD_PRELOAD is set to.
Libraries = dict[str, str]

DISTRIBUTION_PEERS = {
    SYSTEM: "",
    BASELINE: "libjemalloc.so.2",
    "mimalloc": "libmimalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
}


def standard_libraries(launcher: Launcher) -> Libraries:
    return {SUBJECT: launcher.library, **DISTRIBUTION_PEERS}


def named_library(argument: str) -> tuple[str, str]:
    """Reads NAME=PATH, or a PATH that is named after its file."""
    name, _, path = argument.rpartition("=")
    name = name or Path(path).name.removeprefix("lib").partition(".so")[0]
    return name, str(Path(path).absolute())


def conda_libraries(build: Path) -> Libraries:
    """Installs conda-forge's jemalloc and gperftools under the build directory, once."""
    prefix = build / "bench" / "conda"
    libraries = {
        f"conda-{name}": str(prefix / "lib" / DISTRIBUTION_PEERS[name])
        for name in (BASELINE, "tcmalloc")
    }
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
    command = [launcher.workload_program, "--malloc-provider"]
    provider = Path(launcher.run(command, Contender(library)).output.strip())
    if library and provider.name != Path(library).name:
        raise RunError(f"{library} is missing or does not replace malloc: {provider} serves it")
    return provider.resolve()


def verified(launcher: Launcher, libraries: Libraries) -> dict[str, Path]:
    """The file behind each allocator that works. The others are skipped, with a line each."""
    files = {}
    for name, library in libraries.items():
        try:
            files[name] = serving_file(launcher, library)
        except RunError as error:
            print(f"skipping {name}: {error}", file=sys.stderr)
    return files
