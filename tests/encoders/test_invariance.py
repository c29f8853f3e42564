"""What must leave a model's predictions alone, on seeded random tables."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import chameleon as ch

TRAIN, TEST = slice(0, 800), slice(800, None)


@cache
def sample(seed, n=2400):
    """A table with every kind of column, its labels and its attributes."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    a = np.where(rng.random(n) < 0.8, y, 1 - y)
    table = pd.DataFrame(
        {
            "dose": (2 * y + rng.normal(size=n)).round(3),
            "pulse": (70 + 8 * a + 4 * rng.normal(size=n)).astype(int),
            "pay": np.exp(7 + 2 * (y + rng.normal(size=n))).round(2),
            "weight": np.where(rng.random(n) < 0.1, np.nan, rng.normal(70 + 3 * y, 9).round(1)),
            "ward": np.array(["01", "02", "A1", "B2"])[(y + rng.integers(3, size=n)) % 4],
            "smokes": rng.random(n) < 0.3 + 0.3 * y,
            "seen": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(700, size=n) + 99 * y, unit="D"),
        }
    )
    return table, y, a


def fitted(seed, X, recipe):
    _, y, a = sample(seed)
    return ch.RobustClassifier("reweight", recipe=recipe, random_state=0).fit(X, y[TRAIN], a[TRAIN])


@cache
def reference(seed, recipe):
    return fitted(seed, sample(seed)[0][TRAIN], recipe)


def through_csv(table, folder, **options):
    table.to_csv(folder / "rows.csv", **options)
    return folder / "rows.csv"


CHANGES = {
    "renamed values": lambda table, _: table.assign(
        ward=table["ward"].map({"01": "zeta", "02": "alpha", "A1": "mu", "B2": "beta"}),
        smokes=table["smokes"].map({True: "daily", False: "never"}),
    ),
    "reordered columns": lambda table, _: table[list(table)[::-1]],
    "other dtypes": lambda table, _: table.astype({"pulse": float, "ward": "category", "smokes": "Int8"}),
    "strings": lambda table, _: table.astype(str),
    "polars": lambda table, _: pl.from_pandas(table),
    "arrow": lambda table, _: pa.Table.from_pandas(table),
    "csv": through_csv,
    "european csv": lambda table, folder: through_csv(
        table, folder, sep=";", decimal=",", date_format="%d/%m/%y"
    ),
    "load_table": lambda table, folder: ch.load_table(through_csv(table, folder)).inputs,
    "read_csv": lambda table, folder: pd.read_csv(through_csv(table, folder, index=False)),
}


@pytest.mark.parametrize(("seed", "recipe"), [(0, "converged"), (1, "converged"), (2, "trees")])
@pytest.mark.parametrize("change", CHANGES)
def test_the_form_of_a_table_leaves_predictions_alone(change, seed, recipe, tmp_path):
    table = sample(seed)[0]
    expected = reference(seed, recipe).predict_proba(table[TEST])
    model = fitted(seed, CHANGES[change](table[TRAIN], tmp_path), recipe)
    later = CHANGES[change](table[TEST], tmp_path)
    np.testing.assert_allclose(model.predict_proba(later), expected, atol=1e-3)
    if change != "renamed values":
        np.testing.assert_allclose(reference(seed, recipe).predict_proba(later), expected, atol=1e-9)
    model.save(tmp_path / "model")
    assert (ch.load(tmp_path / "model").predict_proba(later) == model.predict_proba(later)).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_few_extreme_cells_cost_under_two_points(seed):
    table, y, _ = sample(seed)
    rng, spoilt = np.random.default_rng(seed), table[TRAIN].copy()
    for column in ("dose", "pulse", "pay", "weight"):
        spoilt.loc[rng.choice(800, 3), column] = rng.choice([999999, -9999, 10**12], 3)
    clean = reference(seed, "converged").score(table[TEST], y[TEST])
    assert fitted(seed, spoilt, "converged").score(table[TEST], y[TEST]) > clean - 0.02
