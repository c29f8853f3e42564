"""A new process loads a table model and predicts a file, beside one that only imports pandas and scikit-learn.

python -m benchmarks.cold_start
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import chameleon as ch
from benchmarks.timing import timed

REPEATS = 5


def seconds(code: str, folder: str) -> float:
    return timed(partial(subprocess.run, [sys.executable, "-c", code], cwd=folder, check=True), REPEATS)[0]


def main() -> None:
    rng = np.random.default_rng(0)
    table = (
        pd.DataFrame(rng.normal(size=(5000, 10)))
        .add_prefix("x")
        .assign(ward=rng.choice(list("abcdef"), 5000))
    )
    y, a = table["x0"].abs() + table["x1"] > 1, rng.integers(2, size=5000)
    with tempfile.TemporaryDirectory() as folder:
        table[:100].to_csv(Path(folder, "new.csv"), index=False)
        for recipe in ("linear", "trees"):
            ch.Chameleon(recipe=recipe, random_state=0).fit(table, y, a).save(Path(folder, recipe))
            ours = seconds(f"import chameleon as ch; ch.load('{recipe}').predict('new.csv')", folder)
            peer = seconds("import pandas, sklearn", folder)
            print(f"{recipe}: {ours:.2f} s, the imports {peer:.2f} s, ratio {peer / ours:.2f}")


if __name__ == "__main__":
    main()
