"""Seeded scores of the first release, through the public names alone. A refactor must not move them.

`released/scores.json` holds what `measure` gave at 8350440. Change a value only with the change of method
that explains it.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chameleon as ch

RELEASED = Path(__file__).parent / "released"
# Rounding differs between CPUs. It flips a row or two of a linear model, and sends a network down another path.
LINEAR_TOLERANCE = 0.005
NETWORK_TOLERANCE = 0.04
# The estimators that choose or infer may improve, so their pins are floors.
FLOOR_TOLERANCE = 0.02


def sample(counts, seed):
    """Eight features. Half give the label away faintly, and half give the attribute away plainly."""
    rng = np.random.default_rng(seed)
    y, a = np.divmod(rng.permutation(np.repeat(np.arange(4), counts)), 2)
    X = np.hstack([np.outer(y, [1.3] * 4), np.outer(a, [2.5] * 4)]) + rng.normal(size=(len(y), 8))
    return X * np.geomspace(0.5, 2, 8) - 1, y, a


def as_table(X):
    table = pd.DataFrame(X[:, 1:], columns=list("bcdefgh"))
    return table.assign(level=np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [-1, -0.4])])


def as_images(X):
    """Each feature is the brightness of one stripe."""
    stripes = np.clip(128 + 40 * (X + 1) / np.geomspace(0.5, 2, 8) - 40, 0, 255).astype(np.uint8)
    return np.tile(stripes[:, :, None, None], (1, 1, 8, 3))


def scores_of(model, given=("attributes",), form=np.asarray):
    """Fit on skewed rows, with the arguments named in `given`, and score on balanced ones."""
    X, y, a = sample([560, 40, 30, 370], seed=0)
    X_val, y_val, a_val = sample([100] * 4, seed=1)
    X_test, y_test, a_test = sample([500] * 4, seed=2)
    offered = {"attributes": a, "X_val": form(X_val), "y_val": y_val, "attributes_val": a_val}
    model.set_params(random_state=0).fit(form(X), y, **{name: offered[name] for name in given})
    report = ch.group_report(y_test, model.predict(form(X_test)), a_test)
    chance_of_truth = model.predict_proba(form(X_test))[np.arange(len(y_test)), y_test]
    return {
        "worst": report.worst_group_accuracy,
        "accuracy": report.accuracy,
        "confidence": chance_of_truth.mean(),
    }


def trained(algorithm, recipe="converged", **options):
    return lambda: scores_of(ch.RobustClassifier(algorithm, recipe=recipe), **options)


def inferring(inferrer, *given):
    return lambda: scores_of(ch.RobustClassifier("undersample", infer=getattr(ch, inferrer)()), given)


@cache
def small_grid():
    shifts = [ch.Shift(spurious=0.95), ch.Shift(label=0.1), ch.Shift(0.8, 0.7, 0.6)]
    tasks = ch.synthetic_tasks([400], [5, 20], [1, 20], shifts)
    return ch.build_meta_dataset(tasks, workers=1, progress=False)


def grid_means(column, by):
    return lambda: small_grid().groupby(by)[column].mean().rename(str).to_dict()


FAMILIES = (*ch.PAPER_ALGORITHMS, "class_balanced", "reweight", "logit_adjustment")
FAMILIES += ("ridge", "lda", "irm", "lisa", "dfr", "undersample_averaged")
VALIDATED = ("attributes", "X_val", "y_val", "attributes_val")
LINEAR = {
    **{f"{name}, converged": trained(name) for name in FAMILIES},
    **{f"{name}, paper": trained(name, "paper") for name in ch.PAPER_ALGORITHMS},
    "dfr_validation, converged": trained("dfr_validation", given=VALIDATED),
    "reweight on a table": trained("reweight", form=as_table),
    "meta-dataset, test errors": grid_means("worst_group_error", "algorithm"),
    "meta-dataset, validation errors": grid_means("validation_error", "algorithm"),
}
NETWORKS = {
    f"{name}, convnet": trained(
        name, ch.ConvNet(steps=40, batch_size=32, check_every=40, progress=False), form=as_images
    )
    for name in ("erm", "groupdro")
}
FLOORS = {
    "Chameleon with attributes": lambda: scores_of(ch.Chameleon()),
    "Chameleon on a table": lambda: scores_of(ch.Chameleon(), form=as_table),
    "Chameleon with y_val": lambda: scores_of(ch.Chameleon(), ("X_val", "y_val")),
    "Chameleon with X_val": lambda: scores_of(ch.Chameleon(), ("X_val",)),
    "DISK with y_val": inferring("DISK", "X_val", "y_val"),
    "DISK with X_val": inferring("DISK", "X_val"),
    **{name: inferring(name) for name in ("Clusters", "ClassKMeans", "JTT", "XRM")},
}
CASES = LINEAR | NETWORKS | FLOORS


def measure():
    return {
        name: {key: round(float(value), 4) for key, value in run().items()} for name, run in CASES.items()
    }


def pinned(name):
    return json.loads((RELEASED / "scores.json").read_text())[name]


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_model_scores_as_released(name):
    assert CASES[name]() == pytest.approx(pinned(name), abs=LINEAR_TOLERANCE)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_scores_as_released(name):
    assert CASES[name]() == pytest.approx(pinned(name), abs=NETWORK_TOLERANCE)


@pytest.mark.parametrize("name", FLOORS)
def test_choosing_and_inferring_are_no_worse_than_released(name):
    assert CASES[name]()["worst"] >= pinned(name)["worst"] - FLOOR_TOLERANCE
