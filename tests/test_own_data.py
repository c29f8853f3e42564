import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

import chameleon as ch
from chameleon.experiments.own_data import is_identifier, load_own, study, with_test_rows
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


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("customer_id", np.arange(500) % 200 * 3, True),
        ("email", [f"{i}@x" for i in range(500)], True),
        ("n", np.random.default_rng(0).permutation(500), True),
        ("ward_id", np.arange(500) % 4, False),
        ("body mass index", np.linspace(15, 40, 500), False),
        ("paid", np.random.default_rng(0).integers(10**6, size=500), False),
    ],
)
def test_identifiers(name, values, expected):
    assert is_identifier(pd.Series(values, name=name)) is expected


def test_a_study_uses_no_special_column_and_no_test_row(tmp_path):
    write_patients(tmp_path / "patients.csv")
    data, columns = load_own(tmp_path / "patients.csv", "ill", ["site"], None, "patient", [])
    assert (
        columns.query("used")["column"].tolist()
        == list(data.inputs)
        == ["pulse", "weight", "acid", "ward_id"]
    )
    data = with_test_rows(data, seed=0)
    assert set(data.split("test").subjects).isdisjoint(data.split("train").subjects)
    first = study(data)
    assert first.scores.groupby("model")["count"].sum().tolist() == [len(data.split("test"))] * 4
    data.inputs.loc[data.splits == "test", "pulse"] *= -9
    data.labels[data.splits == "test"] = data.labels[data.splits == "test"][::-1]
    assert np.array_equal(
        study(data).model.predict_proba(data.inputs), first.model.predict_proba(data.inputs)
    )


def test_a_split_that_separates_a_subject_is_refused():
    data = ch.Dataset(
        np.eye(4), [0, 1, 0, 1], splits=["train", "train", "test", "test"], subjects=list("abca")
    )
    with pytest.raises(ValueError, match="Subject 'a' has both test and train rows"):
        with_test_rows(data, seed=0)
