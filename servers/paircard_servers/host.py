"""How much of the host's memory and cores a new process may take.

In a container the kernel reports the whole machine's, so the limits of its control groups count too.
"""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path


def free_host_gib(root: Path = Path("/")) -> float:
    import psutil

    return min([psutil.virtual_memory().available, *_room_in_cgroups(root)]) / 2**30


def usable_cores(root: Path = Path("/")) -> int:
    """A quota of part of a core is rounded up."""
    import psutil

    allowed = len(psutil.Process().cpu_affinity()) if psutil.LINUX else psutil.cpu_count() or 1
    return math.ceil(min([allowed, *_quotas_in_cores(root)]))


def _cgroups(root: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """The folder of this process's group and of each one above it, and whether it is of cgroup version 1."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            yield root / "sys/fs/cgroup" / (controller if controllers else "") / group, bool(controllers)


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """Cached files make way, so they count as free."""
    for folder, version_1 in _cgroups(root, "memory"):
        limit = "memory.limit_in_bytes" if version_1 else "memory.max"
        held = ("total_rss", "total_shmem") if version_1 else ("anon", "shmem")
        with contextlib.suppress(OSError, ValueError):  # Not mounted here, or "max".
            used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            yield int((folder / limit).read_text()) - sum(int(used.get(name, 0)) for name in held)


def _quotas_in_cores(root: Path) -> Iterator[float]:
    for folder, version_1 in _cgroups(root, "cpu"):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version_1 else ("cpu.max",)
        with contextlib.suppress(OSError, ValueError):  # Not mounted here, or "max".
            quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            if quota > 0:  # Version 1 writes -1 for no quota.
                yield quota / period
