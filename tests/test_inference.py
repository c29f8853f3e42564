"""Inferring attributes, and training without them, as a user calls it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import chameleon as ch
from chameleon.estimators.grouping import find_groups
from chameleon.estimators.inputs import encode
from chameleon.experiments.hidden import frozen_methods
from chameleon.tasks.synthetic import Gaussians
from tests.samples import make_rows


def skewed(classes=2, dim=10, availability=10, seed=0, purity=0.95):
    train = np.where(np.eye(classes), 1000 * purity, 1000 * (1 - purity) / (classes - 1))
    tables = np.array([train, np.full(train.shape, 600 / classes**2), np.full(train.shape, 1000)]).round()
    return Gaussians(dim, availability).draw(tables.astype(int), np.random.default_rng(seed))


def worst(model, rows):
    return ch.group_report(rows.y, model.predict(rows.X), rows.a).worst_group_accuracy


def balanced(model, rows):
    return ch.group_report(rows.y, model.predict(rows.X)).mean_group_accuracy


TRAIN, HELD, TEST = skewed()
LABELS = pytest.mark.parametrize("labelled", [True, False])
WAYS = [ch.DISK(), ch.Clusters(), ch.ClassKMeans(), ch.JTT(), ch.XRM()]


def validation(rows, labelled):
    return {"X_val": rows.X, "y_val": rows.y if labelled else None}


@LABELS
@pytest.mark.parametrize("seed", range(3))
def test_disks_reaches_the_bayes_limit_on_the_toy(seed, labelled):
    train, held, test = map(ch.toy(seed + 10).rows, ("train", "validation", "test"))
    model = ch.RobustClassifier("undersample", infer="disk", random_state=seed)
    assert model.fit(train.X, train.y, **validation(held, labelled)).score(test.X, test.y) > 0.92


@LABELS
@pytest.mark.parametrize("classes", [2, 4])
def test_disk_finds_the_minority(classes, labelled):
    train, held, test = skewed(classes, dim=20)
    disk = ch.DISK(random_state=0).fit(train.X, train.y, **validation(held, labelled))
    assert np.mean(disk.attributes_ == train.a) > 0.97 and np.mean(disk.predict(test.X) == test.a) > 0.95
    rare = train.a != train.y
    chosen = disk.minority_ & disk.kept_
    assert disk.minority_scores(train.a) == (rare[chosen].mean(), chosen[rare].mean())
    assert min(disk.minority_scores(train.a)) > 0.85


@LABELS
@pytest.mark.parametrize("estimator", ["exact", "mine"])
def test_the_published_form_finds_confident_errors(estimator, labelled):
    train, held, _ = skewed(availability=40)
    disk = ch.DISK(estimator=estimator, refine=False, random_state=0).fit(
        train.X, train.y, **validation(held, labelled)
    )
    assert disk.minority_scores(train.a).precision > 0.9 and disk.minority_scores(train.a).recall > 0.3


@LABELS
def test_the_spurious_feature_need_not_be_the_easier_one(labelled):
    train, held, test = Gaussians(2, 0.6).draw(
        np.array([[[3600, 400], [400, 3600]], np.full((2, 2), 500), np.full((2, 2), 2000)]),
        np.random.default_rng(0),
    )
    model = ch.Chameleon(random_state=0).fit(train.X, train.y, **validation(held, labelled))
    assert np.mean(model.attributes_ == train.a) > 0.88 and worst(model, test) > 0.94


@LABELS
@pytest.mark.parametrize("case", ["same", "label shift", "noise", "noisy labels", "worse inputs"])
def test_disk_finds_nothing_where_no_correlation_changes(case, labelled):
    rng, signal = np.random.default_rng(0), 0 if case == "noise" else 1
    train = make_rows([[1900], [100]] if case == "label shift" else [[1000], [1000]], 40, signal=signal)
    held = make_rows([[500], [500]], 40, seed=1, signal=0.6 if case == "worse inputs" else signal)
    held = replace(held, y=held.y ^ (rng.random(1000) < 0.2 * (case == "noisy labels")))
    disk = ch.DISK(random_state=0).fit(train.X, train.y, **validation(held, labelled))
    assert not disk.sure_
    if labelled or case != "worse inputs":  # without labels, fainter classes can look like a second feature
        assert not disk.found_ and not disk.attributes_.any() and "class balancing" in disk.note_


@LABELS
def test_chameleon_wins_back_most_of_what_true_attributes_gain(labelled):
    erm, true = (
        ch.RobustClassifier("erm").fit(TRAIN.X, TRAIN.y),
        ch.Chameleon(random_state=0).fit(TRAIN.X, TRAIN.y, TRAIN.a),
    )
    model = ch.Chameleon(random_state=0).fit(TRAIN.X, TRAIN.y, **validation(HELD, labelled))
    assert worst(model, TEST) - worst(erm, TEST) > 0.85 * (worst(true, TEST) - worst(erm, TEST)) > 0.25
    assert model.advice_.descriptors["association"] > 0.8 and "DISK" in model.notes_[0]


def test_without_signal_clusters_carry_it():
    counts = np.array([[[2000, 2000], [60, 940]], [[200, 200], [6, 94]], np.full((2, 2), 1000)])
    train, held, test = Gaussians(20, 7).draw(counts, np.random.default_rng(0))
    plain = ch.RobustClassifier("class_balanced").fit(train.X, train.y)
    for given in ({}, validation(held, True)):
        model = ch.Chameleon(random_state=0).fit(train.X, train.y, **given)
        assert abs(np.mean(model.attributes_ == train.a) - 0.5) > 0.49
        assert worst(model, test) > worst(plain, test) + 0.05


@pytest.mark.parametrize("case", ["gaussian", "wrong labels", "clustered core", "wide noise"])
def test_with_no_spurious_feature_it_stays_near_class_balanced_erm(case):
    rng, n = np.random.default_rng(0), 200 if case == "wide noise" else 3000
    y = (rng.random(n + 20_000) < 0.3) * 1
    X = rng.normal(size=(len(y), 300 if case == "wide noise" else 10))
    X[:, :10] += y[:, None] * (2.5 if case == "wrong labels" else 0.6)
    if case == "clustered core":
        X[:, 0] += 10 * (y ^ (rng.random(len(y)) < 0.1))
    y ^= rng.random(len(y)) < 0.1 * (case == "wrong labels")
    models = (ch.Chameleon(random_state=0), ch.RobustClassifier("class_balanced"))
    ours, plain = (
        ch.group_report(y[n:], m.fit(X[:n], y[:n]).predict(X[n:])).mean_group_accuracy for m in models
    )
    assert ours > plain - 0.02


@pytest.mark.parametrize("way", WAYS, ids=lambda way: type(way).__name__)
def test_every_way_has_one_interface(way):
    train, held, _ = skewed(availability=60, purity=0.85)
    table, names = pd.DataFrame(train.X).add_prefix("x"), np.array(["cat", "dog"])
    state = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    fits = [
        clone(way).set_params(random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
        for X, y, X_val, y_val in (
            (train.X, train.y, held.X, held.y),
            (table, names[train.y], pd.DataFrame(held.X).add_prefix("x"), names[held.y]),
        )
    ]
    assert np.mean(fits[0].attributes_ == fits[1].attributes_) > 0.999
    assert np.mean(fits[0].attributes_ == train.a) > 0.97 or np.mean(fits[0].attributes_ != train.a) > 0.97
    assert fits[0].found_ and fits[0].confidence_.min() >= 0.5 and fits[0].kept_.shape == train.y.shape
    assert np.array_equal(state[0], np.random.get_state()[1]) and state[1].equal(torch.get_rng_state())  # noqa: NPY002


@pytest.mark.parametrize("way", WAYS, ids=lambda way: type(way).__name__)
@pytest.mark.parametrize(
    "case", ["constant", "one feature", "duplicates", "one validation row", "one validation class"]
)
def test_odd_inputs_give_a_finite_model(way, case):
    pick = {
        "constant": lambda X: 0 * X,
        "one feature": lambda X: X[:, -1:],
        "duplicates": lambda X: X[:, [0, 0, -1, -1]],
    }
    X, X_val = (pick.get(case, lambda X: X)(rows.X) for rows in (TRAIN, HELD))
    some = {"one validation row": [0], "one validation class": HELD.y == 0}.get(case, slice(None))
    for y_val in (HELD.y[some], None):
        model = ch.Chameleon(infer=way, top=1, recipe="linear", random_state=0).fit(
            X[:600], TRAIN.y[:600], X_val=X_val[some], y_val=y_val
        )
        assert np.isfinite(model.predict_proba(X)).all()


def test_scales_and_renaming_do_not_matter():
    scale = 10.0 ** np.linspace(-4, 4, TRAIN.X.shape[1])
    plain = ch.DISK(random_state=0).fit(TRAIN.X, TRAIN.y, HELD.X, HELD.y)
    other = ch.DISK(random_state=0).fit((TRAIN.X + 5) * scale, 1 - TRAIN.y, (HELD.X + 5) * scale, 1 - HELD.y)
    assert np.mean(plain.attributes_ == 1 - other.attributes_) > 0.999


def test_fallbacks_say_why():
    X = np.c_[TRAIN.y * 10.0, TRAIN.X[:, 0]]
    model = ch.Chameleon(infer="jtt", random_state=0).fit(X, TRAIN.y)
    assert "No minority was found: falling back to class balancing" in model.notes_[0]
    few = ch.Chameleon(random_state=0).fit(TRAIN.X[:20], TRAIN.y[:20], X_val=HELD.X, y_val=HELD.y)
    assert few.algorithm_ == "class_balanced" and "Too few rows" in " ".join(few.notes_)


def test_copies_of_a_subject_are_no_signal():
    train, held = make_rows([[100], [100]], 200), make_rows([[300], [300]], 200, seed=1)
    copies = np.repeat(np.arange(200), 5)
    assert (
        not ch.DISK(random_state=0)
        .fit(train.X[copies], train.y[copies], held.X, held.y, subjects=copies)
        .p_value_
        < 0.01
    )


def test_validation_attributes_teach_those_of_the_training_rows():
    names = np.array(["east", "west"])
    model = ch.Chameleon(random_state=0).fit(
        TRAIN.X, TRAIN.y, X_val=HELD.X, y_val=HELD.y, attributes_val=names[HELD.a]
    )
    assert np.mean(model.attributes_ == names[TRAIN.a]) > 0.98 and worst(model, TEST) > 0.75


@pytest.mark.parametrize(
    "model", [ch.Chameleon(infer=ch.DISK(gamma=2)), ch.RobustClassifier("lisa", infer=ch.DISK(gamma=2))]
)
def test_a_model_with_inferred_groups_is_saved_whole(model, tmp_path):
    model.fit(TRAIN.X, TRAIN.y, X_val=HELD.X).save(tmp_path / "model")
    loaded = ch.load(tmp_path / "model")
    assert (
        np.array_equal(loaded.predict_proba(TEST.X), model.predict_proba(TEST.X))
        and worst(loaded, TEST) > 0.7
    )
    assert not hasattr(loaded, "attributes_") and loaded.infer.gamma == 2


def test_in_a_pipeline_unscaled_validation_rows_are_refused():
    steps, X, X_val = (
        [("scale", StandardScaler()), ("model", ch.Chameleon(random_state=0))],
        100 * TRAIN.X,
        100 * HELD.X,
    )
    with pytest.raises(ValueError, match="transform_input"):
        Pipeline(steps).fit(X, TRAIN.y, model__X_val=X_val)


def test_disk_on_a_fine_tuned_network():
    def pictures(rows):
        X = np.zeros((len(rows), 16, 16, 3))
        X[:, :8, :, 0], X[:, 8:, :, 1] = rows.X[:, :1, None], rows.X[:, 1:, None]
        return (128 + 25 * X).clip(0, 255).astype(np.uint8)

    train, held, test = skewed(dim=1, availability=1)
    train, held, test = (
        replace(r, X=np.c_[r.X[:, 0], 0.2 * r.X[:, 1] + 3 * r.a - 1.5]) for r in (train, held, test)
    )
    recipe = ch.ConvNet(steps=60, batch_size=64, check_every=60, progress=False)
    model = ch.RobustClassifier("undersample", recipe=recipe, infer="disk", random_state=0)
    model.fit(pictures(train), train.y, X_val=pictures(held), y_val=held.y)
    assert (
        np.mean(model.attributes_ == train.a) > 0.97 and worst(model, replace(test, X=pictures(test))) > 0.65
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ch.DISK().fit(TRAIN.X, TRAIN.y), "needs X_val"),
        (lambda: ch.DISK(estimator="mien").fit(TRAIN.X, TRAIN.y, HELD.X), "exact, mine"),
        (lambda: ch.DISK(gamma=-1).fit(TRAIN.X, TRAIN.y, HELD.X), "gamma"),
        (lambda: ch.DISK().fit(TRAIN.X, TRAIN.y, HELD.X[:, 1:]), "X_val has 19 features"),
        (lambda: ch.DISK().fit(TRAIN.X, TRAIN.y, HELD.X, HELD.y[1:]), "rows"),
        (lambda: ch.Chameleon(infer="dsik").fit(TRAIN.X, TRAIN.y), "auto, clusters|auto, disk"),
        (lambda: ch.RobustClassifier(infer="jtt").fit(TRAIN.X, TRAIN.y, TRAIN.a), "not both"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_validation_groups_of_two_rows_do_not_choose_the_algorithm():
    train = 150 * np.eye(20) + 15 * np.roll(np.eye(20), 1, axis=1)
    train, held = Gaussians(40, 5).draw(
        np.array([train, np.full((20, 20), 2)], int), np.random.default_rng(0)
    )
    groups = find_groups(encode(train.X, train.y, X_val=held.X, y_val=held.y), ch.DISK(), seed=0)
    assert groups.standing == "confirmed" and not groups.can_check
    assert find_groups(encode(TRAIN.X, TRAIN.y, X_val=HELD.X, y_val=HELD.y), ch.DISK(), seed=0).can_check


def test_true_attributes_change_nothing_in_the_methods_without_them():
    data = ch.toy().take(np.arange(0, 21_000, 10))
    shuffled = np.random.default_rng(0).permutation(data.attributes)
    other = replace(data, attributes=np.where(data.splits == "test", data.attributes, shuffled))
    for name in (
        "GroupDRO",
        "Refined DISKS with y_val",
        "DISKS without y_val",
        "Chameleon without y_val",
        "XRM",
    ):
        first, second = (frozen_methods()[name].run(one, 0)["worst"] for one in (data, other))
        assert (first == second) == (name != "GroupDRO")
