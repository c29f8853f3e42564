import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import chameleon as ch


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4), st.integers(1, 60))
def test_the_report_equals_a_groupby_and_scipys_intervals(seed, classes, attributes, n):
    rng = np.random.default_rng(seed)
    y, guess, a = (
        rng.integers(classes, size=n),
        rng.integers(classes + 1, size=n),
        rng.integers(attributes, size=n),
    )
    report, groups = ch.group_report(y, guess, a), pd.Series(y == guess).groupby([y, a])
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
