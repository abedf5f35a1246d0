"""What the machine allows this process."""

import contextlib
import math
import os
from pathlib import Path

ROOT = Path("/")


def container_limit(name: str) -> list[int]:
    """The numbers in a cgroup file; none if there is no limit."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for word in (ROOT / "sys/fs/cgroup" / name).read_text().split()]
    return []


def cores() -> int:
    """The cores that this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = container_limit("cpu.max")
    return min(count, math.ceil(quota[0] / quota[1])) if quota else count
