"""One fit against scikit-learn's logistic regression, on the same objective: python -m benchmarks.fitting

The peer is `StandardScaler` and `LogisticRegression` on the same float32 rows, group weights and penalty. It gets
the loosest tolerance at which its loss is as low as ours, to 1e-5.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import chameleon as ch
from benchmarks.timing import timed
from chameleon.rows import Rows
from chameleon.standardising import standardise
from chameleon.training.converged import Converged

SAME_LOSS = 1e-5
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


class Logistic:
    """scikit-learn on the objective of "reweight". Dense rows are standardised in the fit, sparse ones before it."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.weights = rows, 1 / rows.group_size / np.count_nonzero(rows.counts)
        features = standardise(rows.X)
        self.penalty = Converged().strength * features.varying * (self.weights @ self.weights)
        self.gain = features.raw_weight(np.ones((1, len(features.gain))))[0]
        self.X = rows.X @ sparse.diags_array(self.gain) if rows.is_sparse else rows.X
        self.model = LogisticRegression(C=1 / self.penalty / len(rows), max_iter=2000)

    def fit(self, model: Any = None) -> Any:
        scaler = "passthrough" if self.rows.is_sparse else StandardScaler()
        pipeline = Pipeline([("scaler", scaler), ("model", model or self.model)])
        return pipeline.fit(self.X, self.rows.y, model__sample_weight=self.weights * len(self.rows))

    def loss(self, probabilities: Any, weight: Any) -> float:
        fit = log_loss(self.rows.y, probabilities, sample_weight=self.weights)
        return float(fit + self.penalty * np.square(weight).sum() / 2)

    def match(self, ours: Any) -> float:
        """Take the loosest tolerance that gives a loss as low as ours, and return how much higher it is."""
        used = self.gain > 0
        goal = self.loss(ours.predict_proba(self.rows.X), ours.model_.weight[:, used] / self.gain[used])
        for tolerance in (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6):
            self.model.set_params(tol=tolerance)
            gap = self.loss(self.fit().predict_proba(self.X), self.model.coef_) - goal
            if gap < SAME_LOSS:
                break
        return gap


def compare(rows: Rows, whole: bool) -> dict[str, float]:
    repeats, peer = 5 if rows.X.size < 1e7 else 2, Logistic(rows)
    ours, model = timed(
        lambda: ch.RobustClassifier("reweight", device="cpu").fit(rows.X, rows.y, rows.a), repeats
    )
    gap = peer.match(model)
    theirs, _ = timed(peer.fit, repeats)
    result = {"ours s": ours, "sklearn s": theirs, "ratio": theirs / ours, "their loss - ours": gap}
    if whole:
        ours, _ = timed(lambda: ch.Chameleon(random_state=0, device="cpu").fit(rows.X, rows.y, rows.a), 2)
        theirs, _ = timed(lambda: peer.fit(LogisticRegressionCV()))
        result |= {"Chameleon s": ours, "LogisticRegressionCV s": theirs, "CV ratio": theirs / ours}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="add the inputs over 100 MB")
    shapes = SHAPES if parser.parse_args().large else SHAPES[:4]
    warnings.simplefilter("ignore")  # LogisticRegressionCV does not converge at its weakest penalties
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
