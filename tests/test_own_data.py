import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

import chameleon as ch
from tests.samples import make_rows


def write_patients(path):
    rows, rng = make_rows([[300, 40], [40, 220]], 3), np.random.default_rng(0)
    table = pd.DataFrame(rows.X, columns=["pulse", "weight", "acid"]).assign(
        ill=np.array(["no", "yes"])[rows.y],
        site=np.array(["$north$", "<b>south"])[rows.a],
        patient=[f"p{i}" for i in rng.integers(250, size=len(rows))],
        ward_id=rng.integers(4, size=len(rows)),
    )
    table.sort_values("ill").assign(visitID=np.arange(600) * 7, row=np.arange(600)).to_csv(path, index=False)
    return table


def test_probability_measures_equal_scikit_learns():
    rng = np.random.default_rng(0)
    y, a = rng.integers(3, size=900), rng.integers(2, size=900)
    chances = np.array([rng.dirichlet(1 + 2 * np.eye(3)[k]) for k in y]).round(2) + 1e-6
    chances /= chances.sum(axis=1, keepdims=True)
    for row in ch.probability_report(y, chances, [0, 1, 2], a).to_dict("records"):
        truth, chance = (
            (y == row["label"])[a == row["attribute"]],
            chances[a == row["attribute"], row["label"]],
        )
        observed, predicted = calibration_curve(truth, chance, n_bins=10)
        counts = np.histogram(chance, np.linspace(0, 1, 11))[0]
        assert row["auroc low"] < row["auroc"] == pytest.approx(roc_auc_score(truth, chance))
        assert row["calibration as is"] == pytest.approx(
            np.average(abs(observed - predicted), weights=counts[counts > 0])
        )
