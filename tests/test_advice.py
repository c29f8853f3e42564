from dataclasses import dataclass, replace
from importlib import resources

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chameleon as ch
from chameleon.algorithms.base import Algorithm
from chameleon.algorithms.registry import ALGORITHMS, settings_of
from chameleon.descriptors.registry import DESCRIPTORS
from chameleon.estimators.checking import worst_group_estimate
from chameleon.folds import assign_folds
from chameleon.training.converged import Converged
from tests.samples import make_rows
from tests.test_selectors import NAMES, made_up_meta

ROWS = make_rows([[900, 60], [70, 700]], 8)


def biased_selector(*names):
    """A selector that expects one more point of regret from each name in turn."""
    rows = [
        {"task_id": "t", "size": 100, "algorithm": name, "worst_group_error": rank / 100}
        | {"settings": settings_of(ALGORITHMS[name]), "recipe": settings_of(Converged())}
        for rank, name in enumerate(names)
    ]
    return ch.train_selector(pd.DataFrame(rows), "best_fixed", descriptors=["size"])


def test_the_shipped_selector_is_small_and_trains_nothing_to_advise(monkeypatch):
    monkeypatch.setattr(Converged, "solve", None)
    advice = ch.recommend(ROWS.X, ROWS.y, ROWS.a)
    assert len((resources.files("chameleon") / "selectors/shipped.safetensors").read_bytes()) < 10**6
    assert sorted(advice.ranking + advice.unranked) == sorted(ALGORITHMS) and not advice.outside
    assert list(advice.expected_regret.values()) == sorted(advice.expected_regret.values())
    assert advice.expected_regret["erm"] > advice.expected_regret[advice.best] + 0.1


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        (
            [[90, 10], [10, 90]],
            "Strong spurious correlation (Cramér's V 0.80). The smallest group has 10 of 200",
        ),
        ([[90, 90], [10, 10]], "Strong class imbalance (9.0 to 1)."),
        ([[60, 30], [60, 30]], "Mild attribute imbalance (2.0 to 1)."),
        ([[6, 4], [4, 6]], "No marked skew."),
        ([[50, 0], [20, 30]], "1 of 4 groups have none"),
    ],
)
def test_the_shift_is_named(counts, words):
    rows = make_rows(counts)
    assert words in ch.recommend(rows.X, rows.y, rows.a).shift


def test_data_beyond_the_selectors_experience_is_flagged():
    rows = make_rows(np.full((30, 2), 10))
    advice = ch.recommend(rows.X, rows.y, rows.a)
    assert advice.outside["classes"] == (2, 10) and "classes is 30" in repr(advice)


def test_ones_own_candidate_and_descriptor_work_from_build_to_model(monkeypatch, tmp_path):
    @dataclass(frozen=True)
    class Rooted(Algorithm):
        def objective(self, rows, rng):
            return ch.Objective(rows.group_size**-0.9)

    def skewness(rows):
        return rows.counts.std()

    monkeypatch.setitem(ALGORITHMS, "rooted", None)
    monkeypatch.setitem(DESCRIPTORS, "skewness", None)
    ch.register_algorithm(Rooted("rooted"))
    ch.descriptor(skewness)
    assert "rooted" in ch.recommend(ROWS.X, ROWS.y, ROWS.a).unranked
    tasks = ch.synthetic_tasks([300], [4], [5, 10], [ch.Shift(0.8), ch.Shift(0.9)])
    selector = ch.train_selector(ch.build_meta_dataset(tasks, ["erm", "rooted"], "converged"))
    model = ch.Chameleon(selector, random_state=0).fit(ROWS.X, ROWS.y, ROWS.a)
    assert model.algorithm_ == "rooted" and model.advice_.descriptors["skewness"] == ROWS.counts.std()
    model.save(tmp_path / "model")
    loaded = ch.load(tmp_path / "model")
    assert loaded.selector.descriptors == selector.descriptors
    pd.testing.assert_frame_equal(loaded.checks_, model.checks_)
    del DESCRIPTORS["skewness"]
    with pytest.raises(ValueError, match="Unknown descriptor 'skewness'"):
        ch.recommend(ROWS.X, ROWS.y, ROWS.a, selector=selector)


def test_held_out_rows_overrule_a_selector_that_is_wrong():
    selector, held = biased_selector("erm", "reweight"), make_rows([[200, 200], [200, 200]], 8, seed=1)
    assert ch.Chameleon(selector, top=1).fit(ROWS.X, ROWS.y, ROWS.a).algorithm_ == "erm"
    assert ch.Chameleon(selector, random_state=0).fit(ROWS.X, ROWS.y, ROWS.a).algorithm_ == "reweight"
    model = ch.Chameleon(selector).fit(
        ROWS.X, ROWS.y, ROWS.a, X_val=held.X, y_val=held.y, attributes_val=held.a
    )
    error = 1 - ch.group_report(held.y, model.predict(held.X), held.a).worst_group_accuracy
    assert model.checks_.loc["reweight", "held_out_error"] == pytest.approx(error, abs=0.02)
    assert model.algorithm_ == "reweight" and "by validation" in " ".join(model.notes_)


def test_with_too_few_rows_it_says_that_it_did_not_check():
    rows = make_rows([[8, 2], [2, 8]])
    model = ch.Chameleon().fit(rows.X, rows.y, rows.a)
    assert model.algorithm_ == model.advice_.best and "Too few rows" in " ".join(model.notes_)


def test_probabilities_are_calibrated_for_equal_groups_even_under_a_strong_penalty():
    rows, test = (
        make_rows([[1500, 200], [150, 400]], 300),
        make_rows([[2000, 2000], [2000, 2000]], 300, seed=1),
    )
    model = ch.Chameleon(biased_selector("groupdro_strong", "erm"), random_state=0).fit(
        rows.X, rows.y, rows.a
    )
    chances = model.predict_proba(test.X)
    assert chances.max(axis=1).mean() == pytest.approx((chances.argmax(axis=1) == test.y).mean(), abs=0.03)


@given(st.integers(0, 999), st.booleans())
def test_folds_keep_subjects_whole_and_every_group_in_training(seed, by_subject):
    rng = np.random.default_rng(seed)
    rows = make_rows(rng.choice([1, 2, 7, 50], (2, 3)), seed=seed)
    rows = replace(rows, subjects=rng.integers(len(rows) // 2, size=len(rows))) if by_subject else rows
    fold = assign_folds(rows, 5, rng)
    assert all(rows.take(fold != k).counts.all() for k in range(5))
    if by_subject:
        assert (pd.Series(fold).groupby(rows.subjects).nunique() == 1).all()
    else:
        assert (np.ptp([rows.take(fold == k).counts for k in range(5)], axis=0) <= 1).all()


def test_the_estimates_spread_matches_that_of_repeated_samples():
    samples = [make_rows([[400, 60], [400, 400]], 1, seed, signal=0) for seed in range(200)]
    noise = np.random.default_rng(0)
    estimates = [
        worst_group_estimate(
            rows,
            np.outer((2 * rows.y - 1) * (2 - 1.5 * (rows.groups == 1)) + noise.normal(size=1260), [0, 1])[
                None
            ],
        )
        for rows in samples
    ]
    errors, variances = np.array([[error[0], variance[0, 0]] for error, variance in estimates]).T
    assert errors.mean() == pytest.approx(0.31, abs=0.03)  # Φ(−0.5)
    assert np.sqrt(variances.mean()) == pytest.approx(errors.std(), rel=0.15)


def test_the_rules_recover_a_planted_threshold():
    meta = made_up_meta().query("v > 0")
    rules = ch.selector_rules(ch.train_selector(meta, "knn", descriptors=NAMES), leaves=2)
    condition, low, _, high = rules.text.splitlines()
    assert condition.startswith("if u <=") and abs(float(condition.split()[-1][:-1])) < 0.1
    assert (low.split()[0], high.split()[0]) == ("groupdro", "erm")
