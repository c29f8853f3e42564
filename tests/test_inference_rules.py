"""Each rule of the inference has a case that holds with it, and fails without it.

The data goes beyond additive Gaussians: heavy tails, rectified features, noisy labels and kinds within a class.
"""

from dataclasses import replace

import numpy as np
import pytest

from chameleon.attributes.clusters import infer_clusters, two_peaked
from chameleon.attributes.disk import DiskObjective
from chameleon.attributes.groups import compare_minorities, in_minority
from chameleon.attributes.refinement import refined_disk
from chameleon.attributes.sample import Sample
from chameleon.attributes.signal import validation_signal
from chameleon.attributes.suspects import suspects
from chameleon.estimators.asking import Ask
from chameleon.estimators.grouping import find_groups
from chameleon.estimators.inference import DISK, Clusters
from chameleon.estimators.inputs import encode
from chameleon.experiments.grids import celeba_features
from chameleon.experiments.image_sets import waterbirds_features
from chameleon.rows import Rows, Split

SKEWED, EVEN = [[950, 50], [50, 950]], [[200, 200], [200, 200]]


def draw(counts, core=3.0, spurious=3.0, width=10, flips=0.0, tails=np.inf, seed=0):
    """Feature 0 follows the label, but for `flips`, and feature 1 the attribute. Their means lie so far apart."""
    counts, rng = np.asarray(counts), np.random.default_rng(seed)
    y, a = np.divmod(rng.permutation(np.repeat(np.arange(counts.size), counts.ravel())), 2)
    X = rng.standard_t(min(tails, 1000), size=(len(y), width))
    X[:, 0] += core * ((y ^ (rng.random(len(y)) < flips)) - 0.5)
    X[:, 1] += spurious * (a - 0.5)
    return Rows(X, y, a, 2, 2)


def learnt(rows, width=120):
    """The rows as a network would show them: mixed into many correlated, rectified features."""
    mixing = np.random.default_rng(0).normal(size=(rows.X.shape[1], width))
    noise = np.random.default_rng(len(rows)).normal(size=(len(rows), width))
    return replace(rows, X=np.maximum(rows.X @ mixing + 0.3 * noise, 0))


def found_by(inferrer, rows, held=None, labelled=True):
    given = {"X_val": held.X, "y_val": held.y if labelled else None} if held else {}
    return find_groups(encode(rows.X, rows.y, **given), inferrer, seed=0)


def quality(groups, rows):
    """The lower of the minority's precision and recall."""
    kept = True if groups.kept is None else groups.kept
    return np.nan_to_num(compare_minorities(in_minority(groups.on(rows)) & kept, in_minority(rows))).min()


def unlabelled(train=SKEWED, held=EVEN, shown=lambda rows: rows, **world):
    rows = shown(draw(train, **world))
    return found_by(DISK(), rows, shown(draw(held, seed=1, **world)), labelled=False), rows


def by_asking(rows, wrong=()):
    def answer(positions):
        places = len(asked) + np.arange(len(positions))
        asked.extend(positions)
        return rows.a[positions] ^ np.isin(places, wrong)

    asked = []
    return found_by(Ask(answer=answer), rows)


def a_wild_cell_hides_no_groups():
    rows = draw(SKEWED, core=1, spurious=6)
    rows.X[0, 1] = 999_999
    return np.mean((Sample(rows, np.random.default_rng(0)).Z[:, 1] > 0.5) == rows.a) > 0.9


def suspects_are_rare_in_learnt_features():
    rows = learnt(draw([[285, 15], [15, 285]], core=2, spurious=6), 500)
    return in_minority(rows)[suspects(rows)[:20]].mean() > 0.7


def forty_answers_find_the_minority_in_learnt_features():
    rows = learnt(draw(SKEWED, spurious=5, width=60, tails=6))
    return quality(by_asking(rows), rows) > 0.6


def the_other_rows_sharpen_a_noisy_direction():
    rows = draw(SKEWED, spurious=7, width=200)
    return quality(by_asking(rows), rows) > 0.88


def answers_find_a_minority_that_the_margins_hide():
    rows = learnt(draw(SKEWED, core=12, spurious=3, width=30))
    return quality(by_asking(rows), rows) > 0.3


def later_rounds_learn_from_earlier_ones():
    rows = draw(SKEWED, core=7, spurious=4, width=30)
    return quality(by_asking(rows), rows) > 0.5


def a_wrong_first_answer_is_outvoted():
    rows = draw(SKEWED, core=5)
    return quality(by_asking(rows, wrong=[0]), rows) > 0.45


def a_faint_minority_has_rows_to_learn_from():
    rows = draw([[980, 20], [20, 980]], core=1, spurious=1.5, width=100)
    return by_asking(rows).on(rows).counts.min() >= 5


def an_invisible_attribute_is_only_suspected():
    return by_asking(draw([[600, 400], [400, 600]], core=2, spurious=0)).standing == "suspected"


def a_faint_shortcut_is_confirmed():
    return by_asking(draw([[880, 120], [120, 880]], core=1, spurious=2, width=100)).standing == "confirmed"


def a_plain_attribute_is_confirmed():
    return by_asking(draw([[700, 300], [300, 700]], spurious=8)).standing == "confirmed"


def a_slightly_different_camera_is_no_signal():
    rows, held = draw([[4000, 0], [4000, 0]], core=30), draw([[2000, 0], [2000, 0]], core=29.7, seed=1)
    return not validation_signal(Sample(rows, np.random.default_rng(0), held.X, held.y)).present


def classes_that_look_alike_do_not_hide_the_signal():
    rows, held = draw(SKEWED, spurious=5, seed=2), draw(EVEN, spurious=5, seed=9)
    rows = replace(rows, y=np.where(rows.y, 1 + np.arange(len(rows)) % 2, 0), n_classes=3)
    return validation_signal(Sample(rows, np.random.default_rng(0), held.X)).present


def a_validation_set_may_lack_a_class():
    rows, held = draw(SKEWED), draw([[300, 300], [0, 0]], seed=1)
    return quality(found_by(DISK(), rows, held), rows) > 0.5


def no_group_is_selected_away():
    rows = draw(SKEWED)
    return found_by(DISK(alpha=1), rows, draw(EVEN, seed=1)).of(Split(rows)).train.counts.min() >= 10


def noisier_validation_labels_are_no_groups():
    rows, held = draw([[1000, 0], [1000, 0]]), draw([[400, 0], [400, 0]], flips=0.25, seed=1)
    return not found_by(DISK(), rows, held).found


def fainter_validation_rows_are_no_groups():
    rows, held = draw(SKEWED, core=6), draw([[380, 20], [20, 380]], core=4, spurious=2.5, seed=1)
    return not found_by(DISK(), rows, held).found


def the_head_ignores_the_core_feature():
    rows, held = draw(SKEWED, core=6, spurious=4, width=3), draw(EVEN, core=6, spurious=4, width=3, seed=1)
    for part in (rows, held):  # noise that both features share
        part.X[:, :2] += np.random.default_rng(len(part)).normal(size=(len(part), 1))
    return quality(found_by(DISK(), rows, held), rows) > 0.55


def label_noise_is_not_blamed():
    groups, rows = unlabelled([[800, 200], [200, 800]], core=12, spurious=7, flips=0.25)
    return quality(groups, rows) > 0.9


def rare_label_noise_is_not_blamed():
    groups, rows = unlabelled([[800, 200], [200, 800]], core=9, spurious=9, flips=0.05)
    return not groups.found or quality(groups, rows) > 0.9


def a_clear_lead_decides():
    return quality(*unlabelled([[1950, 50], [50, 1950]], spurious=4, width=2)) > 0.8


def a_small_lead_does_not():
    groups, rows = unlabelled(core=4, spurious=1.5, flips=0.02, tails=5, shown=learnt)
    return not groups.found or quality(groups, rows) > 0.3


def a_moved_mean_decides():
    counts = [[1425, 75], [25, 475]], [[450, 450], [150, 150]]
    return quality(*unlabelled(*counts, core=5, spurious=5, flips=0.03, tails=5, shown=learnt)) > 0.5


def other_class_shares_do_not():
    groups, rows = unlabelled(SKEWED, [[450, 450], [150, 150]], core=3, spurious=3, flips=0.04, tails=5)
    return not groups.found or quality(groups, rows) > 0.3


def kinds_of_one_class_are_no_attribute():
    rows = draw([[400, 1600], [2000, 0]], core=3, spurious=8, flips=0.02)
    return not found_by(Clusters(), rows).found


def clusters_that_a_plain_model_serves_are_left():
    return not found_by(Clusters(), draw([[1300, 700], [700, 1300]], core=2, spurious=8)).found


def clusters_of_a_small_minority_are_found():
    rows = draw([[1100, 900], [50, 950]], core=2, spurious=8, tails=6)
    return quality(found_by(Clusters(), rows), rows) > 0.9


def clusters_of_a_large_minority_are_found():
    rows = draw([[650, 350], [350, 650]], core=0.3, spurious=8)
    return quality(found_by(Clusters(), rows), rows) > 0.9


def a_narrow_split_is_found():
    rows = draw([[1100, 900], [50, 950]], core=6, spurious=8, flips=0.0)
    rows.X[:, [0, *range(2, 10)]] += 1.5 * np.random.default_rng(1).normal(size=(len(rows), 1))
    sample = Sample(rows.take(rows.y == 0), np.random.default_rng(0))
    return np.abs(two_peaked(sample.Z)).argmax() == 1


def a_heavy_tail_is_no_cluster():
    return not found_by(Clusters(), draw([[2000, 0], [2000, 0]], core=4, tails=4, width=3)).found


RULES = [
    ("sample.STRAY_SHARE", 0, a_wild_cell_hides_no_groups),
    ("sample.SHRINKAGE", 1e-4, suspects_are_rare_in_learnt_features),
    ("answers.PASSES", 0, the_other_rows_sharpen_a_noisy_direction),
    ("answers.SCORE_SCALE", 0, forty_answers_find_the_minority_in_learnt_features),
    ("answers.CLASS_GAP", 0, forty_answers_find_the_minority_in_learnt_features),
    ("answers.FEATURE_SCALE", 0, answers_find_a_minority_that_the_margins_hide),
    ("answers.FILL", 0, a_faint_minority_has_rows_to_learn_from),
    ("answers.CERTAIN", 0, an_invisible_attribute_is_only_suspected),
    ("answers.CERTAIN", 1, a_plain_attribute_is_confirmed),
    ("answers.STRONG_TIE", 1, a_faint_shortcut_is_confirmed),
    ("questions.ROUNDS", 1, later_rounds_learn_from_earlier_ones),
    ("questions.RANDOM_PER_CLASS", 1, a_wrong_first_answer_is_outvoted),
    ("signal.SMALLEST_DROP", 0, a_slightly_different_camera_is_no_signal),
    ("mixture.BLINDNESS", 0, the_head_ignores_the_core_feature),
    ("mixture.DIP", 1, clusters_of_a_small_minority_are_found),
    ("clusters.gap_p_value", lambda places: 0, a_heavy_tail_is_no_cluster),
    ("clusters.LEADING_AXES", 1, a_narrow_split_is_found),
    ("signal.CONFUSED", 0, classes_that_look_alike_do_not_hide_the_signal),
    ("disk.IMAGINED_ROWS", 0, a_validation_set_may_lack_a_class),
    ("groups.FEWEST_KEPT", 0, no_group_is_selected_away),
    ("refinement.SKILL_KEPT", -np.inf, noisier_validation_labels_are_no_groups),
    ("refinement.LEFT_OVER", np.inf, fainter_validation_rows_are_no_groups),
    ("refinement.LEVEL", 0, label_noise_is_not_blamed),
    ("refinement.ALIKE", np.inf, rare_label_noise_is_not_blamed),
    ("refinement.CLEAR_LEAD", np.inf, a_clear_lead_decides),
    ("refinement.CLEAR_LEAD", 0, a_small_lead_does_not),
    ("refinement.MORE_EVEN", np.inf, a_moved_mean_decides),
    ("refinement.MORE_EVEN", -np.inf, other_class_shares_do_not),
    ("clusters.CLASS_LEVEL", 2, kinds_of_one_class_are_no_attribute),
    ("clusters.TIMES_WORSE", 0, clusters_that_a_plain_model_serves_are_left),
    ("clusters.TIMES_WORSE", np.inf, clusters_of_a_small_minority_are_found),
    ("clusters.HOPELESS", 1, clusters_of_a_large_minority_are_found),
]


@pytest.mark.parametrize(
    ("rule", "off", "case"), RULES, ids=[f"{rule}-{case.__name__}" for rule, _, case in RULES]
)
def test_the_rule_is_needed(rule, off, case, monkeypatch):
    assert case()
    monkeypatch.setattr(f"chameleon.attributes.{rule}", off)
    with np.errstate(all="ignore"):
        assert not case()


def test_groups_of_an_invisible_attribute_stay_ordinary():
    rows = draw([[1700, 300], [1900, 100]], core=2, spurious=0)
    encoded = encode(rows.X, rows.y, np.where(np.arange(len(rows)) % 10, np.nan, rows.a))
    trained = find_groups(encoded, None, seed=0).of(encoded.split).train
    assert np.abs(trained.X[(rows.y == 0) & (trained.a == 1)].mean(axis=0)[1:]).max() < 0.5


def test_choosing_among_wide_columns_is_no_signal():
    rows, held = (draw([[150, 0], [150, 0]], core=1, width=4000, seed=seed) for seed in (0, 1))
    assert validation_signal(Sample(rows, np.random.default_rng(0), held.X, held.y)).p_value > 0.01


def test_blond_hair_is_split_by_sex_and_not_by_a_blend_of_the_two(data_root):
    rows = celeba_features("blond_male", "clip").rows("train")
    for seed in (
        2,
        3,
    ):  # with these, a start ends on a split that is more tied to the label, but has a shallow gap
        agreement = np.mean(infer_clusters(rows.by_class(), seed).codes == rows.a)
        assert max(agreement, 1 - agreement) > 0.98


@pytest.mark.parametrize("backbone", ["resnet18", "clip", "dinov2"])
def test_the_backgrounds_of_waterbirds_are_found_or_left_alone(backbone, data_root):
    rows, held = map(waterbirds_features(backbone).rows, ("train", "validation"))
    assert in_minority(rows)[suspects(rows.by_class())[:20]].mean() >= 0.6
    assert quality(by_asking(rows), rows) > 0.5
    assert quality(found_by(DISK(), rows, held, labelled=False), rows) > 0.4
    assert not found_by(Clusters(), rows).found


@pytest.mark.parametrize(
    ("rows", "held", "standing"),
    [
        (
            draw(SKEWED, core=0, spurious=8),
            draw([[280, 120], [120, 280]], core=0, spurious=8, seed=1),
            "suspected",
        ),
        (draw(SKEWED, spurious=0), draw(EVEN, core=1, spurious=0, seed=1), "none"),
    ],
    ids=["the features hold only the shortcut", "the validation rows are only harder"],
)
def test_an_unexplained_guess_on_a_networks_features_stands_only_with_a_gap(rows, held, standing):
    rng = np.random.default_rng(0)
    sample = Sample(rows, rng, held.X, held.y)
    signal = validation_signal(sample)
    groups = refined_disk(sample, signal, DiskObjective(4, "exact"), None, rng, from_network=True)
    assert signal.present and groups.standing == standing
    assert not groups.found or np.mean(groups.codes == rows.a) > 0.99
