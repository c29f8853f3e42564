from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

import chameleon as ch
from chameleon.algorithms.closed_form import BalancedRidge, DebiasedLDA
from chameleon.algorithms.paper import Undersample
from chameleon.algorithms.registry import from_settings, get_algorithm, settings_of
from chameleon.training.converged import Converged
from tests.samples import CPU, make_rows


def fit(algorithm, rows):
    return get_algorithm(algorithm).fit(rows, Converged(), 0, CPU)


def test_resampling_gives_every_group_the_largest_or_smallest_size():
    rows, rng = make_rows([[50, 7, 0], [11, 23, 9]]), np.random.default_rng(0)
    over = get_algorithm("oversample").objective(rows, rng).weights
    first, second = (objective.weights for objective in Undersample(draws=2).objective(rows, rng))
    assert np.bincount(rows.groups, over).tolist() == [50, 50, 0, 50, 50, 50]
    assert np.bincount(rows.groups, first).tolist() == [7, 7, 0, 7, 7, 7] and (first != second).any()


@pytest.mark.parametrize("features", [5, 300])
def test_ridge_predicts_as_scikit_learns(features):
    rows = make_rows([[60, 6], [8, 50], [20, 20]], features)
    weights = 1 / rows.group_size / 6
    penalty = BalancedRidge().penalty * features * weights @ weights
    peer = (
        Ridge(penalty)
        .fit(scale(rows.X.astype(float)), np.eye(3)[rows.y], weights)
        .predict(scale(rows.X.astype(float)))
    )
    ratio = fit("ridge", rows).logits(rows.X) / peer
    assert (
        np.quantile(ratio, 0.9) == pytest.approx(np.quantile(ratio, 0.1), rel=1e-3) and np.median(ratio) > 0
    )


@pytest.mark.parametrize("features", [8, 300])
def test_lda_equals_the_two_by_two_formulas(features):
    rows = make_rows([[90, 6], [9, 60]], features, seed=1)
    Z, w, n = scale(rows.X.astype(float)), rows.group_size**-0.5, rows.counts.ravel()
    design = np.column_stack([np.ones(len(rows)), rows.y - 0.5, rows.a - 0.5])
    estimator = np.linalg.solve(design.T * w @ design, design.T * w)
    B, R = estimator @ Z, Z - np.array([Z[rows.groups == g].mean(axis=0) for g in rows.groups])
    S = R.T @ R / (len(rows) - 4)
    P = np.linalg.inv(S + DebiasedLDA().penalty * S.trace() / (16 / (1 / n).sum()) * np.eye(features))
    own = (np.bincount(rows.groups, (R @ P * R).sum(axis=1)) + 3 * np.trace(P @ S)) / (n - 1 + 3)
    raw = B @ P @ B.T
    G = raw - estimator * np.where(n > 64, np.trace(P @ S), own)[rows.groups] @ estimator.T
    beta = np.clip(G[1, 2] / max(G[2, 2], 0.6 * raw[2, 2]), -3, 3)
    direction, distance = P @ (B[1] - beta * B[2]), G[1, 1] - beta * G[1, 2]
    squares = (R @ direction) ** 2
    spread = np.sqrt((np.bincount(rows.y, squares) + 20 * squares.mean()) / (np.bincount(rows.y) + 20))
    expected = Z @ direction - (G[0, 1] - beta * G[0, 2] + distance * (spread[0] / spread.sum() - 0.5))
    found = fit("lda", rows).logits(rows.X)[:, 1]
    np.testing.assert_allclose(found / found.std(), expected / expected.std(), atol=1e-3)


@pytest.mark.parametrize("name", ["reweight", "logit_adjustment", "lda"])
def test_probabilities_are_calibrated_for_balanced_groups(name):
    model = fit(name, make_rows([[6000, 600], [300, 1500], [500, 500]], features=10))
    test = make_rows(np.full((3, 2), 3000), features=10, seed=1)
    chances = softmax(model.logits(test.X), axis=1)
    assert chances.max(axis=1).mean() == pytest.approx((chances.argmax(axis=1) == test.y).mean(), abs=0.03)
    assert np.allclose(chances.mean(axis=0), 1 / 3, atol=0.03)


@pytest.mark.parametrize(
    "name", ["lda", "ridge", "groupdro", "oversample", "undersample", "logit_adjustment"]
)
def test_renaming_values_renames_the_predictions(name):
    rows = make_rows([[60, 6, 9], [8, 50, 0], [20, 1, 30]], 12)
    order = np.array([2, 0, 1])
    renamed = fit(name, replace(rows, y=order[rows.y], a=order[::-1][rows.a])).logits(rows.X)[:, order]
    np.testing.assert_allclose(
        softmax(renamed, axis=1), softmax(fit(name, rows).logits(rows.X), axis=1), atol=5e-3
    )


def test_settings_of_an_unknown_class_are_refused():
    assert from_settings(settings_of(Undersample("mine", draws=3))) == Undersample("mine", draws=3)
    with pytest.raises(ValueError, match="register_algorithm"):
        from_settings('{"class": "os.system", "name": "x"}')
    with pytest.raises(TypeError, match="instance"):
        ch.register_algorithm(Undersample)
