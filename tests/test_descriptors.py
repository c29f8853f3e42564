from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats.contingency import association
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import scale

from chameleon.descriptors.registry import DESCRIPTORS, PORTABLE_DESCRIPTORS, describe, get_descriptors
from chameleon.rows import Rows
from tests.samples import make_rows

PORTABLE = get_descriptors(PORTABLE_DESCRIPTORS)


def test_the_papers_descriptors_on_a_case_worked_by_hand():
    rows = Rows(
        np.array([[0.0], [4], [2], [6], [6]]), np.array([0, 0, 1, 1, 1]), np.array([0, 1, 0, 1, 1]), 2, 2
    )
    found = describe(rows, DESCRIPTORS)
    assert [found[name] for name in ("spurious", "label", "covariate", "size")] == pytest.approx(
        [0.6, 0.6, 0.6, 5]
    )
    assert found["availability"] == pytest.approx((2 + 16 / 9) / (1 + 8 / 9))


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 4), st.sampled_from([1, 5, 400]))
def test_portable_descriptors_ignore_names_and_scales(seed, classes, attributes, features):
    rng = np.random.default_rng(seed)
    counts = rng.choice([0, 1, 7, 150], (classes, attributes))
    counts[:, 0] += 1
    rows = make_rows(counts, features, seed)
    X = np.hstack([rows.X * 10.0 ** rng.integers(-6, 7, features) + 0.5, np.ones((len(rows), 2))])
    other = replace(rows, X=X, y=rng.permutation(classes)[rows.y], a=rng.permutation(attributes)[rows.a])
    found = describe(rows, PORTABLE)
    assert np.isfinite(list(found.values())).all()
    assert describe(other, PORTABLE) == pytest.approx(found, rel=2e-3, abs=2e-3)


def test_association_is_cramers_v_and_zero_for_rare_independent_values():
    rows = make_rows([[50, 5, 9], [4, 60, 9]])
    assert describe(rows, PORTABLE)["association"] == pytest.approx(association(rows.counts))
    assert describe(make_rows(np.outer([95, 5], [9, 1])), PORTABLE)["association"] == 0


@pytest.mark.parametrize("features", [6, 90])
def test_separability_is_the_leave_one_out_score_of_scikit_learns_ridge(features):
    rows = make_rows([[30, 6], [8, 20]], features)
    Z, weights, found = scale(rows.X.astype(float)), 1 / rows.group_size / 4, describe(rows, PORTABLE)
    for name, target in (("label", rows.y), ("attribute", rows.a), ("interaction", rows.y ^ rows.a)):
        ridge, out = Ridge(features * weights @ weights), np.eye(len(rows), dtype=bool)
        guesses = [ridge.fit(Z[~row], target[~row], weights[~row]).predict(Z[row])[0] for row in out]
        assert found[f"{name}_separability"] == pytest.approx(
            r2_score(target, guesses, sample_weight=weights), abs=1e-3
        )


def test_sparse_rows_are_described_as_their_dense_form():
    rows = make_rows([[200, 30], [20, 150]], 600)
    rows.X[np.random.default_rng(0).random(rows.X.shape) > 1 / np.arange(1, 601)] = 0
    rows.X[:, 5] = 3
    thin = replace(rows, X=sparse.csr_array(rows.X))
    assert describe(thin, DESCRIPTORS) == pytest.approx(describe(rows, DESCRIPTORS), rel=1e-3, abs=1e-3)
