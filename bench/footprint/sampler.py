"""Follows the memory of a process group from outside, through /proc."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

KIB = 1024


@dataclass(frozen=True)
class Process:
    # Its proportional share of anonymous and shared memory.
    share: int
    # The part of that share which the kernel may discard: MADV_FREE.
    lazy: int
    file_pages: int
    resident: int
    highest_resident: int
    threads: int


@dataclass(frozen=True)
class Reading:
    pss: int
    lazy: int
    threads: int


def figures(path: Path) -> dict[str, int]:
    """The numbers in a file of lines such as "Rss: 12 kB", with sizes in bytes."""
    lines = re.findall(r"^(\w+):\s+(\d+)( kB)?$", path.read_text(), re.MULTILINE)
    return {name: int(number) * (KIB if unit else 1) for name, number, unit in lines}


def read_process(pid: int) -> Process:
    maps, status = (figures(Path(f"/proc/{pid}/{file}")) for file in ("smaps_rollup", "status"))
    share = maps["Pss_Anon"] + maps["Pss_Shmem"]
    # LazyFree counts a page in full for each process that shares it. Such pages are clean.
    lazy = max(0, min(maps["LazyFree"], share - maps.get("Pss_Dirty", 0)))
    return Process(share, lazy, status["RssFile"], maps["Rss"], status["VmHWM"], status["Threads"])


def read_group(group: int) -> dict[int, Process]:
    processes = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        # A process may end at any moment, and one that has ended has no figures.
        with suppress(ProcessLookupError, FileNotFoundError, KeyError):
            if os.getpgid(pid) == group:
                processes[pid] = read_process(pid)
    return processes


def file_pages(processes: dict[int, Process]) -> int:
    """Counted once and in full, since a proportional share would depend on what else is running."""
    return max((process.file_pages for process in processes.values()), default=0)


def peak_between(before: dict[int, Process], after: dict[int, Process]) -> int:
    """What the group must have reached between two samples, if a high-water mark rose; else 0."""
    least = {pid: min(before[pid].share, after[pid].share) for pid in before.keys() & after.keys()}
    peak = 0
    for pid, own in least.items():
        old, new = before[pid], after[pid]
        if new.highest_resident > old.highest_resident:
            not_its_own = max(each.resident - each.share for each in (old, new))
            others = sum(least.values()) - own + file_pages(after)
            peak = max(peak, new.highest_resident - not_its_own + others)
    return peak


class Sampler:
    def __init__(self, group: int) -> None:
        self.group = group
        self.start = time.monotonic()
        # Seconds since the start, and PSS.
        self.timeline: list[tuple[float, int]] = []
        self.peak = 0
        self.most_threads = 0
        # The leader began with nothing, so even its first high-water mark counts.
        self.processes = {group: Process(0, 0, 0, 0, 0, 0)}

    def sample(self) -> Reading:
        before, self.processes = self.processes, read_group(self.group)
        now = self.processes.values()
        reading = Reading(
            sum(process.share for process in now) + file_pages(self.processes),
            sum(process.lazy for process in now),
            sum(process.threads for process in now),
        )
        self.timeline.append((round(time.monotonic() - self.start, 3), reading.pss))
        self.peak = max(self.peak, reading.pss, peak_between(before, self.processes))
        self.most_threads = max(self.most_threads, reading.threads)
        return reading

    def mean(self) -> float:
        """Over the time from the start to the last sample."""
        area, then, earlier = 0.0, 0.0, 0
        for now, pss in self.timeline:
            area += (now - then) * (earlier + pss) / 2
            then, earlier = now, pss
        return area / then if then else earlier
