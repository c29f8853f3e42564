"""One fit against scikit-learn's logistic regression, on the same objective: python -m benchmarks.fitting

The peer is `StandardScaler` and `LogisticRegression` on the same float32 rows, group weights and penalty. It gets
the loosest tolerance at which its loss is as low as ours, to 1e-5.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import chameleon as ch
from benchmarks.timing import timed
from chameleon.rows import Rows
from chameleon.training.converged import Converged

SHAPES = [
    (200, 10, 2),
    (10_000, 512, 2),
    (10_000, 512, 10),
    (100_000, 64, 2),
    (1_000_000, 64, 2),
    (5_000, 20_000, 2),
]


def correlated_rows(n: int, d: int, classes: int, seed: int = 0) -> Rows:
    """Skewed rows whose features are correlated as a network's are: 64 factors of falling strength, and noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    a = np.where(rng.random(n) < 0.9, y % 2, 1 - y % 2)
    factors = (
        rng.normal(size=(n, 64)) + 0.3 * rng.normal(size=(classes, 64))[y] + 0.4 * rng.normal(size=(2, 64))[a]
    )
    mixing = rng.normal(size=(64, d)) / np.sqrt(np.arange(1, 65))[:, None]
    X = rng.standard_normal((n, d), dtype=np.float32)
    X += factors.astype(np.float32) @ mixing.astype(np.float32)
    return Rows(X, y, a, classes, 2)


def compare(rows: Rows, whole: bool) -> dict[str, float]:
    weights = 1 / rows.group_size / np.count_nonzero(rows.counts)
    penalty, repeats = (
        Converged().strength * rows.X.shape[1] * (weights @ weights),
        5 if rows.X.size < 1e7 else 2,
    )
    spread = StandardScaler().fit(rows.X).scale_

    def loss(model: Any, weight: Any) -> float:
        return (
            log_loss(rows.y, model.predict_proba(rows.X), sample_weight=weights)
            + penalty * (weight**2).sum() / 2
        )

    def peer(model: Any) -> Any:
        pipeline = make_pipeline(StandardScaler(), model)
        return pipeline.fit(rows.X, rows.y, **{f"{pipeline.steps[1][0]}__sample_weight": weights * len(rows)})

    ours, model = timed(
        lambda: ch.RobustClassifier("reweight", device="cpu").fit(rows.X, rows.y, rows.a), repeats
    )
    for tolerance in (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5):
        logistic = LogisticRegression(C=1 / penalty / len(rows), tol=tolerance, max_iter=2000)
        gap = loss(peer(logistic), logistic.coef_) - loss(model, model.model_.weight * spread)
        if gap < 1e-5:
            break
    theirs, _ = timed(lambda: peer(logistic), repeats)
    result = {"ours s": ours, "sklearn s": theirs, "ratio": theirs / ours, "their loss - ours": gap}
    if whole:
        ours, _ = timed(lambda: ch.Chameleon(random_state=0, device="cpu").fit(rows.X, rows.y, rows.a), 2)
        theirs, _ = timed(lambda: peer(LogisticRegressionCV()))
        result |= {"Chameleon s": ours, "LogisticRegressionCV s": theirs, "CV ratio": theirs / ours}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="skip the inputs over 100 MB")
    shapes = SHAPES[:4] if parser.parse_args().small else SHAPES
    warnings.simplefilter(
        "ignore"
    )  # LogisticRegressionCV's defaults do not converge at its weakest penalties
    results = {
        (n, d, k): compare(correlated_rows(n, d, k), whole=n * d < 6e6 and k == 2) for n, d, k in shapes
    }
    print(
        pd.DataFrame(results)
        .T.rename_axis(["rows", "features", "classes"])
        .to_string(float_format="{:.3g}".format)
    )


if __name__ == "__main__":
    main()
