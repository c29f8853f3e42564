"""What every benchmark shares."""

import ctypes
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def timed(job: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The shortest wall time of `job` in seconds, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def added_memory(job: Callable[[], object]) -> int:
    """The most bytes that the process holds during `job`, above what it held before. It needs Linux and glibc."""
    ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse freed memory, unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _resident("VmRSS")
    job()
    return _resident("VmHWM") - before
