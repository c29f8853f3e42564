import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn.dummy import DummyClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_validate

import chameleon as ch


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4), st.integers(1, 60))
def test_the_report_equals_a_groupby_and_scipys_intervals(seed, classes, attributes, n):
    rng = np.random.default_rng(seed)
    y, guess, a = (
        rng.integers(classes, size=n),
        rng.integers(classes + 1, size=n),
        rng.integers(attributes, size=n),
    )
    report, groups = ch.group_report(y, guess, a, classes=range(5)), pd.Series(y == guess).groupby([y, a])
    assert report.table[["label", "attribute"]].to_numpy().tolist() == [list(key) for key in groups.groups]
    assert report.worst_group_accuracy == pytest.approx(groups.mean().min())
    assert report.mean_group_accuracy == pytest.approx(groups.mean().mean())
    assert report.accuracy == pytest.approx((y == guess).mean())
    wilson = [binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson") for _, hits in groups]
    assert np.allclose(report.table[["low", "high"]], wilson, atol=1e-6)


def test_rows_without_an_attribute_are_counted_but_not_scored():
    report = ch.group_report([0, 0, 1, 1], [0, 1, 1, 0], ["x", None, "y", np.nan])
    assert (report.accuracy, report.unscored, len(report.table)) == (1, 2, 2)
    assert "2 more have no attribute" in repr(report) and "nan" not in repr(report)


def test_copies_of_a_subjects_row_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    y, guess, a = rng.integers(2, size=(3, 80))
    copied = ch.group_report(y.repeat(5), guess.repeat(5), a.repeat(5), subjects=np.arange(80).repeat(5))
    assert np.allclose(copied.table[["low", "high"]], ch.group_report(y, guess, a).table[["low", "high"]])


def test_labels_match_by_value_and_a_mix_of_text_and_numbers_is_refused():
    assert ch.group_report([True, False], [1.0, 0.0]).accuracy == 1
    with pytest.raises(ValueError, match="labels like 'cat' but y_pred like 0"):
        ch.group_report(["cat", "dog"], [0, 1])
    with pytest.raises(ValueError, match="y_true has 2 rows but attributes has 3"):
        ch.group_report([0, 1], [0, 1], [0, 1, 1])


def test_users_text_stays_text_in_html():
    page = ch.group_report(["<b>", "x"], ["<b>", "x"], ["<script>", "y"])._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page


@pytest.mark.parametrize(
    ("true", "predicted"),
    [([-1, 1], [0, 1]), ([-1, 1], [0, 0]), ([1, 2, 3], [0, 1, 2]), (["Yes", "No"], ["yes", "no"])],
)
def test_labels_coded_in_two_ways_are_refused(true, predicted):
    with pytest.raises(ValueError, match="use the same ones"):
        ch.group_report(true, predicted)


def test_a_class_that_one_side_lacks_is_scored():
    assert ch.group_report(["a", "b", "new"], ["a", "b", "b"]).table["accuracy"].tolist() == [1, 1, 0]
    assert ch.group_report([1, 1], [0, 0]).accuracy == 0
    assert ch.group_report(["a", "b"], ["a", "c"], classes=["a", "b", "c"]).accuracy == 0.5


def test_a_report_takes_many_small_sites_but_not_ages():
    y = np.arange(100) % 2
    for sites in (np.arange(100) % 30 + 101, np.arange(100) % 60, [f"site {i % 30}" for i in range(100)]):
        assert ch.group_report(y, y, sites).accuracy == 1
    with pytest.raises(ValueError, match="Bin it"):
        ch.group_report(y, y, np.arange(100) % 70 + 18)


def test_a_report_reads_as_text_and_claims_no_groups_without_attributes():
    bins = pd.qcut([1, 2, 3, 4], 2)
    report = ch.group_report(bins, np.asarray(bins), {"sex": list("fmfm"), "old": [True] * 4})
    assert report.accuracy == 1 and "f, True" in repr(report) and "('f'" not in report._repr_html_()
    plain = repr(ch.group_report(bins, bins))
    assert "worst class; shortcuts not ruled out" in plain and "group" not in plain


def test_auroc_intervals_cover_the_truth_on_few_rows():
    four = ch.probability_report([0, 0, 1, 1], [[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0.4, 0.6]], [0, 1])
    assert four["auroc"].min() == 1 and four["auroc low"].max() < 0.5
    rng, y, sample = np.random.default_rng(0), np.arange(600) % 2, np.arange(600) // 12
    chance = norm.cdf(rng.normal(2 * y - 1))
    table = ch.probability_report(y, np.c_[1 - chance, chance], [0, 1], sample).query("label == 1")
    assert table["auroc"].iloc[0] == pytest.approx(roc_auc_score(y[:12], chance[:12]))
    truth = norm.cdf(2 / np.sqrt(2))
    assert ((table["auroc low"] <= truth) & (truth <= table["auroc high"])).mean() >= 0.9


def test_a_search_without_attributes_stops():
    X, y = np.zeros((20, 1)), np.arange(20) % 2
    search = GridSearchCV(
        DummyClassifier(), {"strategy": ["prior", "uniform"]}, scoring=ch.worst_group_scorer
    )
    for call in (
        lambda: search.fit(X, y),
        lambda: cross_validate(DummyClassifier(), X, y, scoring={"worst": ch.worst_group_scorer}),
        lambda: ch.worst_group_scorer(DummyClassifier().fit(X, y), X, y),
    ):
        with pytest.raises(ValueError, match="enable_metadata_routing"):
            call()
