"""The cores and memory that we may use. A container sees its whole host, but may get less."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_bytes: int


def this_machine() -> Machine:
    # Two threads on one physical core share its arithmetic units, so the second gains nothing.
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    # Total memory, not free memory: otherwise `auto` would pick different models on different days.
    return within_cgroups(Machine(cores, psutil.virtual_memory().total), Path("/"))


def within_cgroups(machine: Machine, root: Path) -> Machine:
    """Lower `machine` to the tightest limits of cgroups v1 or v2."""
    cores, memory = machine.cores, machine.memory_bytes
    for group in _groups(root):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota_us, period_us]:
                cores = min(cores, math.ceil(quota_us / period_us))
        memory = min([memory, *_numbers(group, "memory.max", "memory.limit_in_bytes")])
    return Machine(cores, memory)


def _groups(root: Path) -> Iterator[Path]:
    """Our cgroups and their ancestors, since a limit on any of them applies to us."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            yield root / "sys/fs/cgroup" / controllers / group


def _numbers(group: Path, *files: str) -> list[int]:
    """The kernel writes "no limit" as `max` or -1, so those are left out."""
    return [int(word) for file in files for word in _read(group / file).split() if word.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
