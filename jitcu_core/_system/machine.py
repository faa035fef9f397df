"""The CPU's features, and the cores and memory that this process may use, in a container too."""

import contextlib
import functools
import math
import os
import platform
import re
import sys
from collections.abc import Iterator
from typing import Any

_GROUPS = "/sys/fs/cgroup"
_MEMBERSHIP = "/proc/self/cgroup"
_MEMORY_INFO = "/proc/meminfo"


def cores() -> int:
    counts = [len(os.sched_getaffinity(0))]
    for folder in _groups("cpu"):
        text = _read(f"{folder}/cpu.max") or " ".join(
            _read(f"{folder}/cpu.cfs_{name}_us") for name in ("quota", "period")
        )
        if quota := re.fullmatch(r"([1-9]\d*) ([1-9]\d*)", text):
            counts.append(math.ceil(int(quota[1]) / int(quota[2])))
    return min(counts)


def free_bytes() -> int:
    """The memory that is available. The page cache counts, since the kernel frees it on demand."""
    available = _number_after(_read(_MEMORY_INFO), "MemAvailable:")
    sizes = [available << 10 or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for folder in _groups("memory"):
        limit = _read(f"{folder}/memory.max") or _read(f"{folder}/memory.limit_in_bytes")
        if limit.isdecimal() and int(limit) < 1 << 62:
            used = _read(f"{folder}/memory.stat")
            # Version 1 of cgroups has other names for the totals.
            held = ("total_rss", "total_shmem") if "total_rss" in used else ("anon", "shmem")
            sizes.append(int(limit) - sum(_number_after(used, name) for name in held))
    return max(0, min(sizes))


def _groups(controller: str) -> Iterator[str]:
    """The folders of our control group and of those above it, in either version's layout."""
    for names, path in re.findall(r"^\d+:(.*?):(/.*)$", _read(_MEMBERSHIP), re.MULTILINE):
        if not names or controller in names.split(","):
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts) + 1):
                yield os.path.join(_GROUPS, controller if names else "", *parts[:depth])


def _number_after(text: str, name: str) -> int:
    return int(found[1]) if (found := re.search(rf"^{name}\s+(\d+)", text, re.MULTILINE)) else 0


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.readall()).strip()
    return ""


@functools.cache
def host_features() -> tuple[str, ...]:
    with open("/proc/cpuinfo") as file:
        for line in file:
            if re.match(r"(flags|Features|features|isa)\s*:", line):
                return tuple(sorted(line.partition(":")[2].split()))
    return (platform.processor(),)


def torch_and_python(torch: Any) -> str:
    """Names the releases that a library is tied to if it was built against torch's headers."""
    return f"torch {torch.__version__} for {sys.implementation.cache_tag}{sys.abiflags}"
