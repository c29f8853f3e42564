"""Every algorithm on every recipe either corrects a planted skew, or is refused by name."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import chameleon as ch
from chameleon.algorithms.paper import GroupDRO
from chameleon.algorithms.registry import ALGORITHMS
from chameleon.training.models import blend
from chameleon.training.paper import Paper

BUILT_IN = list(ALGORITHMS)
BLIND = {"erm", "class_balanced"}  # they read no attribute, and are what the others must beat
CLOSED_FORMS = {"ridge", "lda", "lda_weak", "lda_strong"}
ADJUSTMENTS = {name for name in BUILT_IN if name.startswith("logit_adjustment")}
BEYOND_WEIGHTS = CLOSED_FORMS | ADJUSTMENTS | {"logit_correction", "irm"}


class Halves(torch.nn.Module):
    """The mean brightness of the top and of the bottom row of a 2 × 2 image."""

    def forward(self, images):
        return 2 * images.mean(dim=(1, 3))


NETWORK = {"backbone": Halves(), "size": 2, "steps": 50, "batch_size": None, "optimizer": "adam"}
RECIPES = {
    "converged": ("converged", set()),
    "paper": (Paper(steps=150, learning_rate=0.03), set()),
    "trees": ("trees", BEYOND_WEIGHTS - ADJUSTMENTS),
    "LogisticRegression": (LogisticRegression(), BEYOND_WEIGHTS),
    "KNeighborsClassifier": (KNeighborsClassifier(25), BEYOND_WEIGHTS),
    "finetune": (ch.FineTune(**NETWORK, learning_rate=0.1, hold_out=0, precision="float32"), CLOSED_FORMS),
}


def planted(n, agreement, seed):
    """The label moves the first feature, and an attribute that mostly agrees with it moves the second, further."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    a = y ^ (rng.random(n) > agreement)
    return np.c_[2 * y - 1, 4 * a - 2] + rng.normal(size=(n, 2)), y, a


def as_images(X):
    return np.repeat((116 + 20 * X).clip(0, 255).astype(np.uint8)[:, :, None], 2, axis=2)


TRAIN, TEST = planted(1200, 0.9, seed=0), planted(2000, 0.5, seed=1)


def worst_group(algorithm, recipe, form=np.asarray):
    model = ch.RobustClassifier(algorithm, recipe=recipe, random_state=0).fit(form(TRAIN[0]), *TRAIN[1:])
    return ch.group_report(TEST[1], model.predict(form(TEST[0])), TEST[2]).worst_group_accuracy


def margin_gain(recipe, form):
    """Logit correction only asks for wider margins in the rare groups, so its skew is planted in separable rows."""
    X, y, a = TRAIN
    X, ratios = form(np.c_[2 * y - 1 + 0.1 * X[:, 0], X[:, 1]]), []
    for algorithm in ("erm", "logit_correction"):
        margins = (
            ch.RobustClassifier(algorithm, recipe=recipe, random_state=0).fit(X, y, a).decision_function(X)
        )
        margins *= 2 * y - 1
        ratios.append(margins[a != y].mean() / margins[a == y].mean())
    return ratios[1] - ratios[0]


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_a_pairing_corrects_the_skew_or_is_refused(algorithm, name):
    """Ignoring the attribute would score Φ(1) = 84 % in each group, and the plain Bayes rule 52 % in the worst."""
    (recipe, refused), form = RECIPES[name], as_images if name == "finetune" else np.asarray
    if name == "finetune" and algorithm in ("irm", "logit_correction"):
        recipe = replace(recipe, steps=400)  # both act only once the plain loss is low
    if algorithm in refused:
        with pytest.raises(ValueError, match=f"'{algorithm}' cannot run under the recipe '{name}'"):
            worst_group(algorithm, recipe, form)
    elif algorithm == "logit_correction":
        assert margin_gain(recipe, form) > 0.1
    elif algorithm in BLIND:
        assert 0.3 < worst_group(algorithm, recipe, form) < 0.6
    else:
        assert worst_group(algorithm, recipe, form) > 0.65


@pytest.mark.parametrize(
    "classifier",
    [make_pipeline(StandardScaler(), LinearSVC()), HistGradientBoostingClassifier(max_iter=20, max_depth=2)],
    ids=["a pipeline without probabilities", "boosting"],
)
@pytest.mark.parametrize("algorithm", ["reweight", "minimax"])
def test_other_classifiers_serve_and_are_left_unfitted(algorithm, classifier):
    assert worst_group(algorithm, classifier) > 0.7 and not hasattr(classifier, "classes_")


def test_an_offset_of_ones_own_is_never_dropped():
    @dataclass(frozen=True)
    class Shifted(ch.Algorithm):
        def objective(self, rows, rng):
            return ch.Objective(np.ones(len(rows)), offset=np.array([0.0, 3.0]))

    with pytest.raises(ValueError, match=r"'shifted'.*'LogisticRegression'.*offsets"):
        worst_group(Shifted("shifted"), LogisticRegression())
    for recipe in ("converged", "trees"):
        model = ch.RobustClassifier(Shifted("shifted"), recipe=recipe, random_state=0).fit(*TRAIN)
        assert model.decision_function(TRAIN[0]).mean() == pytest.approx(-3, abs=0.6)


@pytest.mark.parametrize(("recipe", "message"), [(LinearRegression(), "classifier"), (LinearSVC, "instance")])
def test_what_is_no_classifier_is_no_recipe(recipe, message):
    with pytest.raises(TypeError, match=message):
        worst_group("erm", recipe)


@pytest.mark.parametrize("recipe", ["converged", LogisticRegression()], ids=str)
def test_a_larger_step_of_groupdro_favours_the_harder_class_more(recipe):
    y = np.arange(3000) % 2
    X = (np.random.default_rng(0).normal(size=3000) * (1 + 3 * y) + 3 * y)[:, None]
    small, usual = (
        ch.RobustClassifier(GroupDRO(step=step), recipe=recipe, random_state=0).fit(X, y)
        for step in (1e-5, 1e-3)
    )
    assert usual.score(X[y == 1], y[y == 1]) > small.score(X[y == 1], y[y == 1]) + 0.01


@pytest.mark.parametrize("name", ["converged", "trees", "LogisticRegression", "finetune"])
def test_any_model_can_be_scaled_averaged_and_offset(name):
    X = as_images(TRAIN[0]) if name == "finetune" else TRAIN[0]
    first, second = (
        ch.RobustClassifier(algorithm, recipe=RECIPES[name][0], random_state=0).fit(X, *TRAIN[1:]).model_
        for algorithm in ("erm", "reweight")
    )
    expected = 2 * first.logits(X) - 0.5 * second.logits(X) + [1, 4]
    found = blend([first, second], [2, -0.5], np.array([1.0, 4.0])).logits(X)
    np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=1e-4)


@pytest.mark.parametrize("algorithm", ["reweight", "undersample_averaged", "minimax"])
@pytest.mark.parametrize("name", ["converged", "trees", "finetune"])
def test_a_saved_model_predicts_alike(name, algorithm, tmp_path):
    X = as_images(TRAIN[0]) if name == "finetune" else TRAIN[0]
    model = ch.RobustClassifier(algorithm, recipe=RECIPES[name][0], random_state=0).fit(X, *TRAIN[1:])
    model.save(tmp_path / "model")
    loaded = ch.load(tmp_path / "model", backbone=Halves() if name == "finetune" else None)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_model_around_ones_own_classifier_says_how_to_keep_it(tmp_path):
    with pytest.raises(TypeError, match=r"LogisticRegression.*Pickle"):
        ch.RobustClassifier("minimax", recipe=LogisticRegression()).fit(*TRAIN).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
