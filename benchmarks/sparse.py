"""One fit on sparse rows against scikit-learn's logistic regression: python -m benchmarks.sparse

The rows are TF-IDF of made-up texts, whose words follow Zipf's law. The peer gets our scaling for free, the same group
weights and penalty, and the loosest tolerance at which its loss is as low as ours. Memory is the peak above what the
process held before the fit, as a multiple of the input. It needs Linux.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import chameleon as ch
from benchmarks.fitting import Logistic
from benchmarks.timing import added_memory, timed
from chameleon.rows import Rows

SHAPES = [(2_000, 10_000, 2), (20_000, 100_000, 2), (20_000, 100_000, 5), (100_000, 100_000, 2)]
WORDS = 60  # in a text


def text_rows(n: int, d: int, classes: int, seed: int = 0) -> Rows:
    """Skewed texts. A tenth of the words are tied to the label, and a tenth to the attribute."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    a = np.where(rng.random(n) < 0.9, y % 2, 1 - y % 2)
    frequency = 1 / (np.arange(d - classes) + 10)
    words = rng.choice(len(frequency), (n, WORDS), p=frequency / frequency.sum()).astype(np.int32)
    words[:, : WORDS // 10] += y[:, None] - words[:, : WORDS // 10] % classes
    words[:, -WORDS // 10 :] += a[:, None] - words[:, -WORDS // 10 :] % 2
    places = np.repeat(np.arange(n, dtype=np.int32), WORDS)
    counts = sparse.csr_array((np.ones(words.size), (places, words.ravel())), shape=(n, d))
    return Rows(sparse.csr_array(TfidfTransformer().fit_transform(counts)), y, a, classes, 2)


def compare(rows: Rows) -> dict[str, float]:
    def fit() -> ch.RobustClassifier:
        return ch.RobustClassifier("reweight", device="cpu").fit(rows.X, rows.y, rows.a)

    size = rows.X.data.nbytes + rows.X.indices.nbytes + rows.X.indptr.nbytes
    memory = added_memory(fit)
    ours, model = timed(fit, 3)
    peer = Logistic(rows)
    gap = peer.match(model)
    theirs, _ = timed(peer.fit, 2)
    times = {"ours s": ours, "sklearn s": theirs, "ratio": theirs / ours, "their loss - ours": gap}
    return times | {"input MB": size / 1e6, "memory": memory / size}


def main() -> None:
    compare(text_rows(1000, 5000, 2))  # so that no import is counted
    table = pd.DataFrame({shape: compare(text_rows(*shape)) for shape in SHAPES}).T
    print(table.rename_axis(["rows", "features", "classes"]).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
