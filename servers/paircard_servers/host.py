"""How much of the host's memory and cores a new process may take.

In a container the kernel reports the whole machine's, so the limits of its control groups count too.
"""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class _Cgroup(NamedTuple):
    folder: Path
    is_version_1: bool


def free_host_gib(root: Path = Path("/")) -> float:
    """The memory that a new process may take. `root` is the folder in which proc/ and sys/ lie."""
    import psutil

    return min([psutil.virtual_memory().available, *_free_bytes_in_cgroups(root)]) / 2**30


def usable_cores(root: Path = Path("/")) -> int:
    """The number of cores that this process may use. A quota of part of a core is rounded up."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return math.ceil(min([allowed, *_quotas_in_cores(root)]))


def _cgroups(root: Path, controller: str) -> Iterator[_Cgroup]:
    """This process's control group, and each group above it."""
    memberships = root / "proc/self/cgroup"
    if not memberships.exists():
        return
    for line in memberships.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 1 has a hierarchy for each controller. Version 2 has one for all, and names none.
        is_version_1 = bool(controllers)
        if is_version_1 and controller not in controllers.split(","):
            continue
        hierarchy = root / "sys/fs/cgroup" / controller if is_version_1 else root / "sys/fs/cgroup"
        innermost = Path(path.lstrip("/"))
        for group in (innermost, *innermost.parents):
            yield _Cgroup(hierarchy / group, is_version_1)


def _free_bytes_in_cgroups(root: Path) -> Iterator[int]:
    """The kernel drops cached files when it needs the room, so they count as free."""
    for folder, is_version_1 in _cgroups(root, "memory"):
        limit_file = "memory.limit_in_bytes" if is_version_1 else "memory.max"
        held_kinds = ("total_rss", "total_shmem") if is_version_1 else ("anon", "shmem")
        with contextlib.suppress(OSError, ValueError):  # It is not mounted here, or its limit is "max".
            bytes_by_kind = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            held_bytes = sum(int(bytes_by_kind.get(kind, 0)) for kind in held_kinds)
            yield int((folder / limit_file).read_text()) - held_bytes


def _quotas_in_cores(root: Path) -> Iterator[float]:
    for folder, is_version_1 in _cgroups(root, "cpu"):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_version_1 else ("cpu.max",)
        with contextlib.suppress(OSError, ValueError):  # It is not mounted here, or its quota is "max".
            quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            if quota > 0:  # Version 1 writes -1 for no quota.
                yield quota / period
