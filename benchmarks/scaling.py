"""Time and memory as the rows grow tenfold: python -m benchmarks.scaling

Memory is the peak above what the process held before the fit, as a multiple of the input. It needs Linux.
"""

import argparse
from collections.abc import Callable
from typing import Any

import pandas as pd

import chameleon as ch
from benchmarks.fitting import correlated_rows
from benchmarks.timing import added_memory, timed
from chameleon.rows import Rows

FITS: dict[str, Callable[[Rows], Any]] = {
    "groupdro": lambda rows: ch.RobustClassifier().fit(rows.X, rows.y, rows.a),
    "lda": lambda rows: ch.RobustClassifier("lda").fit(rows.X, rows.y, rows.a),
    "Chameleon": lambda rows: ch.Chameleon(random_state=0).fit(rows.X, rows.y, rows.a),
    "Chameleon, no attributes": lambda rows: ch.Chameleon(random_state=0).fit(rows.X, rows.y),
}
SHAPES = [(30_000, 64), (300_000, 64), (3_000, 512), (30_000, 512), (2_000, 8_000)]
LARGE_SHAPES = [(3_000_000, 64), (100_000, 512), (5_000, 20_000)]


def measure(fit: Callable[[Rows], Any], rows: Rows) -> dict[str, float]:
    seconds, memory = timed(lambda: added_memory(lambda: fit(rows)))
    if seconds < 2:
        seconds = min(seconds, timed(lambda: fit(rows))[0])
    return {"seconds": seconds, "memory": memory / rows.X.nbytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="add the inputs over 100 MB")
    shapes = SHAPES + LARGE_SHAPES if parser.parse_args().large else SHAPES
    for fit in FITS.values():  # so that no import is counted
        fit(correlated_rows(2000, 10, 2))
    results: dict[Any, Any] = {}
    for n, d in shapes:
        rows = correlated_rows(n, d, 2, seed=2)
        results |= {(name, f"{n:,} × {d:,}"): measure(fit, rows) for name, fit in FITS.items()}
    print(pd.DataFrame(results).T.sort_index(level=0, sort_remaining=False).round(2).to_string())


if __name__ == "__main__":
    main()
