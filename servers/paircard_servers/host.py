"""How much of the host's memory a new process may take."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


def free_host_gib(root: Path = Path("/")) -> float:
    """In a container the kernel reports the whole machine's, so the container's limit counts too."""
    import psutil

    return min([psutil.virtual_memory().available, *_room_in_cgroups(root)]) / 2**30


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """Of this process's group and each one above it. Cached files make way, so they count as free."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, held = (
            ("memory.limit_in_bytes", "total_rss total_shmem")
            if controllers
            else ("memory.max", "anon shmem")
        )
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / group
            with contextlib.suppress(OSError, ValueError):  # Not mounted here, or "max".
                used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit).read_text()) - sum(int(used.get(name, 0)) for name in held.split())
