"""Time and memory as the rows grow tenfold: python -m benchmarks.scaling

Memory is the peak above what the process held before the fit, as a multiple of the input. It needs Linux.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import chameleon as ch
from benchmarks.fitting import correlated_rows
from benchmarks.timing import timed
from chameleon.rows import Rows

FITS: dict[str, Callable[[Rows], Any]] = {
    "groupdro": lambda rows: ch.RobustClassifier().fit(rows.X, rows.y, rows.a),
    "lda": lambda rows: ch.RobustClassifier("lda").fit(rows.X, rows.y, rows.a),
    "Chameleon": lambda rows: ch.Chameleon(random_state=0).fit(rows.X, rows.y, rows.a),
    "Chameleon, no attributes": lambda rows: ch.Chameleon(random_state=0).fit(rows.X, rows.y),
}


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def measure(fit: Callable[[Rows], Any], rows: Rows) -> dict[str, float]:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds = resident("VmRSS"), timed(lambda: fit(rows))[0]
    memory = (resident("VmHWM") - before) / rows.X.nbytes
    return {
        "seconds": min(seconds, timed(lambda: fit(rows))[0]) if seconds < 2 else seconds,
        "memory": memory,
    }


def main() -> None:
    FITS["Chameleon, no attributes"](correlated_rows(200, 10, 2))
    results: dict[tuple[str, str], dict[str, float]] = {}
    for n, d in [(300_000, 64), (3_000_000, 64), (10_000, 512), (100_000, 512), (5_000, 20_000)]:
        rows = correlated_rows(n, d, 2, seed=2)
        results |= {
            (name, f"{n:,} × {d:,}"): measure(fit, rows)
            for name, fit in FITS.items()
            if d < 1000 or "," not in name
        }
    print(pd.DataFrame(results).T.sort_index(level=0, sort_remaining=False).round(2).to_string())


if __name__ == "__main__":
    main()
