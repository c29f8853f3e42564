"""A few odd rows must not decide the model: mistyped values, copies, and weights."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import chameleon as ch
from chameleon.folds import join_copies
from chameleon.training.converged import Converged
from tests.samples import make_rows
from tests.test_pairings import planted

(X, y, a), TEST = planted(3000, 0.8, seed=0), planted(4000, 0.5, seed=1)
ESTIMATORS = pytest.mark.parametrize("kind", [ch.RobustClassifier, ch.Chameleon])


@ESTIMATORS
@settings(max_examples=5)
@given(st.lists(st.integers(0, len(y) - 1), min_size=1, max_size=15, unique=True), st.booleans())
def test_a_few_mistyped_labels_or_attributes_cost_under_two_points_and_are_named(kind, where, in_label):
    labels, values = y.astype(str).astype(object), a.astype(str).astype(object)
    clean = kind(random_state=0).fit(X, labels, values).score(TEST[0], TEST[1].astype(str))
    (labels if in_label else values)[where[: None if in_label else 8]] = "oops"
    model = kind(random_state=0).fit(X, labels, values)
    assert model.score(TEST[0], TEST[1].astype(str)) > clean - 0.02 and "'oops'" in " ".join(model.notes_)
    assert model.predict_proba(X).shape[1] == len(set(labels))
    assert "held_out_error" in getattr(model, "checks_", ["held_out_error"])


@ESTIMATORS
def test_a_rare_class_that_stands_apart_is_still_learnt(kind):
    moved, labels = X.copy(), y.copy()
    moved[:8], labels[:8] = moved[:8] + np.array([12, 0]), 2
    assert (
        kind(random_state=0).fit(moved, labels, a).predict(TEST[0][:50] + np.array([12, 0])) == 2
    ).mean() > 0.9


def test_rows_that_are_set_aside_keep_their_given_attribute():
    labels, values, weights = y.astype(str).astype(object), a.astype(str).astype(object), np.ones(len(y))
    labels[:3], values[10:13], weights[100:200] = "oops", "oops", 0
    model = ch.Chameleon(top=1, random_state=0).fit(X, labels, values, sample_weight=weights)
    assert model.attributes_.tolist() == values.tolist()

    values[1::2] = None
    found = model.fit(X, labels, values, sample_weight=weights).attributes_
    assert found[::2].tolist() == values[::2].tolist()
    assert np.flatnonzero(pd.isna(found)).tolist() == [1, *range(101, 200, 2)]


def test_dates_as_attributes_stay_dates_beside_a_row_without_one():
    dates, weights = np.array(["2024-01-01", "2025-01-01"], "datetime64[ns]")[a], np.ones(len(y))
    dates[1::2], weights[1] = np.datetime64("NaT"), 0
    found = ch.Chameleon(top=1, random_state=0).fit(X, y, dates, sample_weight=weights).attributes_
    assert found[1] is None and all(isinstance(value, np.datetime64) for value in found[2:])
    assert list(found[::2]) == list(dates[::2])


def test_an_inferrer_claims_nothing_of_a_row_that_it_set_aside():
    labels = y.astype(str).astype(object)
    labels[[0, 7, -1]] = "oops"
    inferrer = ch.ClassKMeans(random_state=0).fit(X, labels)
    aside = labels == "oops"
    assert aside.sum() == 3 and (pd.isna(inferrer.attributes_) == aside).all()
    assert not (
        inferrer.confidence_[aside].any() or inferrer.kept_[aside].any() or inferrer.minority_[aside].any()
    )


def test_copies_of_rows_do_not_make_the_checks_optimistic():
    rows, test = (
        make_rows([[50, 25], [25, 50]], 100, signal=0.3),
        make_rows([[1000] * 2] * 2, 100, 1, signal=0.3),
    )
    model = ch.Chameleon(random_state=0).fit(
        *(np.repeat(part, 5, axis=0) for part in (rows.X, rows.y, rows.a))
    )
    assert model.predict_proba(test.X).max(axis=1).mean() - model.score(test.X, test.y) < 0.1


@pytest.mark.parametrize("form", [np.asarray, np.float32, pd.DataFrame, sparse.csr_array])
def test_copies_join_subjects_and_look_alikes_do_not(form):
    rng = np.random.default_rng(0)
    rich = rng.integers(50, size=(100, 8)) * (rng.random((100, 8)) < 0.5) * 1.0
    rich[0], rich[99] = np.arange(1, 9), np.arange(1, 9)
    wide = np.c_[rich, rng.random((100, 40)) < 0.3]
    wide[99] = wide[0]
    joined = join_copies(form(wide), np.arange(100) // 2)
    assert len(set(joined)) == 49 and len(set(joined[[0, 1, 98, 99]])) == 1
    assert join_copies(form(rng.integers(2, size=(500, 3)) * 1.0)) is None


def test_sample_weights_give_scikit_learns_weighted_regression():
    weights = np.random.default_rng(0).gamma(2, size=len(y)) * (1 + 2 * y)
    model = ch.RobustClassifier("erm", recipe=Converged(strength=1e-6)).fit(X, y, a, sample_weight=weights)
    peer = LogisticRegression(C=1e6, tol=1e-8).fit(X, y, weights)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize(
    "model",
    [
        *(
            ch.RobustClassifier(name, random_state=0)
            for name in ("groupdro", "lda", "irm", "lisa", "dfr", "minimax")
        ),
        ch.RobustClassifier("reweight", recipe="trees", random_state=0),
        ch.Chameleon(random_state=0),
    ],
    ids=str,
)
@pytest.mark.parametrize("little", [0, 1e-3])
def test_rows_of_little_weight_have_little_say(model, little):
    """Most rows have their first feature reversed, and would teach the opposite."""
    trusted = np.arange(len(y)) % 10 < 4
    misleading = X * np.where(trusted[:, None], 1, [-1, 1])
    assert model.fit(misleading, y, a, sample_weight=np.where(trusted, 1, little)).score(*TEST[:2]) > 0.78


@pytest.mark.parametrize(
    ("weights", "message"),
    [(-np.ones(3000), "row 0"), (np.zeros(3000), "zero"), (np.ones(5), "has 5"), (y, "class")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        ch.RobustClassifier().fit(X, y, sample_weight=weights)


def test_one_index_in_two_orders_is_refused():
    with pytest.raises(ValueError, match="different orders"):
        ch.Chameleon().fit(pd.DataFrame(X).sample(frac=1, random_state=0), pd.Series(y))


def test_a_refit_leaves_nothing_of_the_earlier_one():
    model = ch.RobustClassifier("minimax", infer="jtt").fit(pd.DataFrame(X, columns=["p", "q"]), y)
    model.set_params(algorithm="erm", infer=None).fit(X[:100], y[:100])
    assert not any(
        hasattr(model, name) for name in ("attributes_", "note_", "tradeoff_", "feature_names_in_")
    )


def test_attributes_of_the_validation_rows_alone_are_used():
    rows, held = planted(3000, 0.95, 2), planted(600, 0.5, 3)
    model = ch.RobustClassifier("reweight").fit(
        *rows[:2], X_val=held[0], y_val=held[1], attributes_val=held[2]
    )
    assert ch.group_report(TEST[1], model.predict(TEST[0]), TEST[2]).worst_group_accuracy > 0.65


@pytest.mark.parametrize("kind", ["later dates", "one outlier", "heavy tails"])
def test_validation_rows_that_were_prepared_alike_are_accepted(kind):
    rng = np.random.default_rng(0)
    Z = np.exp(2 * rng.normal(size=(3000, 3))) if kind == "heavy tails" else X.copy()
    Z = np.c_[Z[:, 0], np.arange(3000), 7 * np.arange(3000)] if kind == "later dates" else Z
    Z[-1, 0] = 999
    assert (
        ch.RobustClassifier("erm").fit(Z[:2950], y[:2950], X_val=Z[2950:], y_val=y[2950:]).n_features_in_
        == Z.shape[1]
    )
