"""The report's numbers and words, without any training."""

import numpy as np
import pytest
from scipy.stats import ttest_rel
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_score, recall_score

from chameleon.reports.statistics import Shares, against_chance, calibration, compare, detection, worst_gain
from chameleon.reports.wording import Vocabulary, conclude, precautions, verdict

WORDS = Vocabulary("ill", ["no", "yes"], ["site"], [["north"], ["south"]])


def compared(before, after, sizes=(400, 400, 400, 400), visits=1):
    """Two models with exactly these accuracies in four groups; each subject has `visits` equal rows."""
    group = np.repeat(np.arange(4), sizes)
    place = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
    answers = [(group // 2) ^ (place > np.array(right)[group]) for right in (before, after)]
    columns = group // 2, group % 2, np.arange(len(group)), *answers
    return compare(*(np.repeat(column, visits) for column in columns))


def test_one_groups_interval_is_the_paired_t_interval_of_its_subjects():
    rng, subjects = np.random.default_rng(0), np.arange(3000) // 5
    ease = rng.random(600)[subjects] + 0.3 * rng.random(3000)
    before, after = ease < 0.7, ease + 0.2 * rng.random(3000) < 0.9
    expected = ttest_rel(*(hit.reshape(600, 5).mean(axis=1) for hit in (after, before))).confidence_interval()
    gain = worst_gain(Shares(after, 0 * subjects, subjects), Shares(before, 0 * subjects, subjects))
    assert (gain.low, gain.high) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    ("before", "after"), [([0.5] + [0.9] * 11, [0.75] * 12), ([0.75] * 12, [0.75] + [0.95] * 11)]
)
def test_the_gain_is_covered_when_many_groups_tie_for_worst(before, after):
    rng, groups, subjects = np.random.default_rng(0), np.arange(1440) // 120, np.arange(1440) // 2
    covered = []
    for _ in range(200):
        luck = rng.random(720)[subjects]
        shares = (Shares(luck < np.array(right)[groups], groups, subjects) for right in (after, before))
        gain = worst_gain(*shares)
        covered.append(gain.low <= min(after) - min(before) <= gain.high)
    assert np.mean(covered) >= 0.93


def test_guessing_is_seldom_taken_for_skill_though_subjects_repeat():
    rng, subjects = np.random.default_rng(0), np.arange(1000) // 10
    draws = (rng.random((400, 2, 100)) < [[0.2], [0.4]]).astype(int)[:, :, subjects]
    assert np.mean([against_chance(y, guess, subjects).beaten for y, guess in draws]) < 0.05


def test_rare_class_measures_equal_scikit_learns():
    rng = np.random.default_rng(0)
    risk, people = rng.beta(1, 4, 2000), np.arange(2000)
    member, alarm = rng.random(2000) < risk, risk > 0.3
    weights = np.where(member, 0.3, 1.0)
    found = detection(member, alarm, weights, people)
    assert found.precision.value == pytest.approx(precision_score(member, alarm, sample_weight=weights))
    assert found.recall.value == pytest.approx(recall_score(member, alarm))
    bins = calibration(member, risk, np.ones(2000), people)[["observed", "predicted"]]
    assert np.allclose(bins.T, calibration_curve(member, risk, n_bins=8, strategy="quantile"))


def test_the_verdict_gives_the_group_its_rows_the_gain_and_the_cost():
    worst, gain, cost = verdict(compared([1, 0.5, 0.9, 1], [0.8, 0.85, 0.75, 0.8]), WORDS)
    assert "ill “yes” and site “north”: it is right on 75.0% of those 400 test rows" in worst
    assert (
        "25.0 points better than a plain model, which gets 50.0%" in gain and "“no” and site “south”" in gain
    )
    assert "a cost of 5.0 points" in cost


@pytest.mark.parametrize("visits", [1, 40])
def test_two_people_never_make_the_headline(visits):
    result = compared([0.9, 0, 0.6, 0.9], [0.8, 0, 0.75, 0.8], sizes=(400, 2, 400, 400), visits=visits)
    first, *_, last = verdict(result, WORDS)
    assert "75.0%" in first and "75.0%" in conclude(result, WORDS).headline
    assert last.startswith("Too small to judge") and f"ill “no” and site “south” ({2 * visits} test" in last


def test_a_small_group_that_clearly_fails_is_pointed_out():
    result = compared([0.9, 0, 0.6, 0.9], [0.8, 0, 0.75, 0.8], sizes=(400, 12, 400, 400))
    assert "wrong more often than right for ill “no” and site “south”" in precautions(result, WORDS)[0]


@pytest.mark.parametrize(
    ("after", "sizes", "tone", "first_words"),
    [
        ([0.8] * 4, [400] * 4, "good", "This model does worst"),
        ([0.9, 0.62, 0.9, 0.9], [50] * 4, "open", "This model does worst"),
        ([0.9, 0.4, 0.9, 0.9], [400] * 4, "bad", "This model does worst"),
        ([0.9] * 4, [20] * 4, "open", "No group has"),
        ([1, 1, 0, 0], [900, 900, 50, 50], "bad", "This model does not clearly beat chance"),
    ],
)
def test_the_tone_follows_the_evidence(after, sizes, tone, first_words):
    result = compared([0.9, 0.6, 0.9, 0.9], after, sizes)
    assert conclude(result, WORDS).tone == tone
    assert verdict(result, WORDS)[0].startswith(first_words)


def test_a_gain_that_leaves_a_group_mostly_wrong_is_no_good_news():
    conclusion = conclude(compared([0.9, 0.1, 0.9, 0.9], [0.8, 0.4, 0.8, 0.8]), WORDS)
    assert conclusion.tone == "open" and "only 40.0%" in conclusion.headline


def test_a_plain_model_is_not_recommended_for_failing_where_nobody_can_judge():
    result = compared([0.95, 0.2, 0.2, 0.95], [0.8] * 4, sizes=(400, 20, 20, 400))
    assert "together this model is right on 80.0%, and a plain model on 20.0%" in verdict(result, WORDS)[-1]
    assert conclude(result, WORDS).step.startswith("Prefer this model")


def test_a_flawless_model_raises_the_question_of_a_leak():
    assert "gives “ill” away" in precautions(compared([1] * 4, [1] * 4), WORDS)[0]
