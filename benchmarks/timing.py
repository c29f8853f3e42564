"""What every benchmark shares."""

import time
from collections.abc import Callable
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
