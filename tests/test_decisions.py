"""The minimax rule, the trade-off, risk, the choice of recipe, and repair."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, check_grad
from scipy.special import expit
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import chameleon as ch
from chameleon.decisions import rule
from chameleon.estimators import ranking
from chameleon.estimators.curvature import gain_from_trees
from chameleon.rows import Rows
from tests.samples import make_rows
from tests.test_advice import biased_selector
from tests.test_pairings import planted


def worst(model, X, y, a):
    return ch.group_report(y, model.predict(X), a).worst_group_accuracy


def u_shaped(n, agreement, seed):
    """The label is 1 at both ends of `dose`. `proxy` follows the attribute, and `noise` nothing."""
    rng = np.random.default_rng(seed)
    dose = rng.normal(size=n)
    y = (np.abs(dose) + 0.2 * rng.normal(size=n) > 0.9).astype(int)
    a = y ^ (rng.random(n) > agreement)
    return (
        pd.DataFrame({"noise": rng.normal(size=n), "dose": dose, "proxy": 3 * a + rng.normal(size=n)}),
        y,
        a,
    )


CURVED, CURVED_TEST = u_shaped(3000, 0.8, seed=0), u_shaped(4000, 0.5, seed=1)


@pytest.fixture(scope="module")
def curved():
    return ch.Chameleon(random_state=0).fit(*CURVED)


def test_the_rule_finds_the_threshold_of_equal_errors():
    sizes = np.array([20_000, 4000])
    y = np.repeat([0, 1], sizes)
    x = np.random.default_rng(0).normal(2 * y, 1 + y)
    equal = brentq(lambda t: norm.sf(t) - norm.cdf(t, 2, 2), 0, 2)
    offsets = rule.minimax_offsets(np.c_[0 * x, x], np.arange(2), sizes, Rows(x[:, None], y, 0 * y, 2, 1))
    assert offsets[0] - offsets[1] == pytest.approx(equal, abs=0.06)


def test_the_rules_gradient_matches_finite_differences():
    held, rng = make_rows([[30, 0, 9], [5, 20, 7], [8, 8, 8]]), np.random.default_rng(0)
    error = rule._WorstError(rng.normal(size=(len(held), 8)), np.unique(held.groups), held)
    assert check_grad(lambda x: error(x)[0], lambda x: error(x)[1], rng.normal(size=8) / 4) < 1e-4


def test_tiny_groups_hardly_move_the_rule_from_equal_shares():
    held, rng = make_rows([[200, 2], [2, 200]]), np.random.default_rng(0)
    sizes = held.counts.ravel()
    offsets = rule.minimax_offsets(np.log(sizes) + rng.normal(size=(404, 4)), np.arange(4), sizes, held)
    assert np.abs(offsets + np.log(sizes)).max() < 0.5


@pytest.mark.parametrize("recipe", ["converged", "trees"])
@pytest.mark.parametrize(
    "counts", [[[900, 80, 80], [80, 900, 80], [80, 80, 900]], np.eye(4, dtype=int) * 1000 + 30]
)
def test_minimax_serves_many_classes_and_values(counts, recipe):
    rows, test = make_rows(counts, signal=1.5), make_rows(np.full(np.shape(counts), 200), signal=1.5, seed=1)
    plain, robust = (
        worst(
            ch.RobustClassifier(name, recipe=recipe, random_state=0).fit(rows.X, rows.y, rows.a),
            test.X,
            test.y,
            test.a,
        )
        for name in ("erm", "minimax")
    )
    assert robust > plain + 0.02


def test_hundreds_of_groups_cost_no_trees_of_their_own(monkeypatch):
    grown, grow = [], ch.Trees.grow
    monkeypatch.setattr(
        ch.Trees, "grow", lambda self, problem, *rest: grown.append(problem) or grow(self, problem, *rest)
    )
    X, y, _ = CURVED
    model = ch.RobustClassifier("minimax", recipe="trees", random_state=0).fit(X, y, np.arange(len(y)) % 60)
    assert {problem.rows.n_classes for problem in grown} == {2} and model.score(*CURVED_TEST[:2]) > 0.7


def test_chameleon_takes_trees_for_a_curved_signal_and_says_why(curved):
    assert (curved.recipe_, curved.algorithm_) == ("trees", "minimax") and worst(curved, *CURVED_TEST) > 0.82
    assert "Trees were tried" in " ".join(curved.notes_)
    assert curved.importances_.index[0] == "dose" and curved.importances_["noise"] < 0.2
    assert worst(ch.Chameleon(recipe="linear", random_state=0).fit(*CURVED), *CURVED_TEST) < 0.55


def test_a_curved_signal_is_found_without_attributes_too():
    (X, y, _), (T, t, _) = u_shaped(1500, 0.5, seed=2), CURVED_TEST
    assert ch.Chameleon(random_state=0).fit(X, y).score(T, t) > 0.85


@pytest.mark.parametrize("features", [4, 400])
def test_no_trees_are_trained_where_a_line_is_right(features, monkeypatch):
    monkeypatch.setattr(ch.Trees, "solve", None)
    rows = make_rows([[900, 100], [100, 900]], features)
    assert ch.Chameleon(random_state=0).fit(rows.X, rows.y, rows.a).recipe_ == "converged"


@pytest.mark.parametrize(("form", "checked"), [(np.asarray, False), (pd.DataFrame, True)])
def test_minimax_is_checked_on_tables_but_not_on_large_matrices(form, checked, monkeypatch):
    monkeypatch.setattr(ranking, "MOST_MINIMAX_CELLS", 100)
    X, y, a = planted(400, 0.8, 0)
    model = ch.Chameleon(biased_selector("minimax", "reweight"), recipe="linear", random_state=0).fit(
        form(X), y, a
    )
    assert ("minimax" in model.checks_.index) == checked


def test_trees_get_no_credit_for_sharpening_a_penalised_line():
    gains = [gain_from_trees(make_rows([[900, 60], [70, 700]], 8), seed) for seed in range(5)]
    assert np.mean([gain.share for gain in gains]) < 0.04 and not any(gain.worthwhile for gain in gains)


def test_it_says_first_that_nothing_beats_chance(curved):
    rng = np.random.default_rng(0)
    model = ch.Chameleon(random_state=0).fit(
        rng.normal(size=(600, 5)), rng.random(600) < 0.2, rng.integers(2, size=600)
    )
    assert model.beats_chance_ is False and model.notes_[0].startswith("Nothing beats chance")
    assert curved.beats_chance_ is True


@pytest.mark.parametrize("make", [ch.Chameleon, lambda **seed: ch.RobustClassifier("minimax", **seed)])
def test_the_tradeoff_foretells_new_rows_at_each_robustness(make):
    model, (X, y, a) = make(random_state=0).fit(*planted(8000, 0.85, 0)), planted(20_000, 0.85, 1)
    for robustness in (0, 0.5, 1):
        report = ch.group_report(y, model.set_robustness(robustness).predict(X), a)
        promised = model.tradeoff_.loc[robustness]
        assert promised["accuracy"] == pytest.approx(report.accuracy, abs=0.015)
        assert promised["worst_group_accuracy"] == pytest.approx(report.worst_group_accuracy, abs=0.05)
    with pytest.raises(ValueError, match="from 0"):
        model.set_robustness(2)


@pytest.mark.parametrize("recipe", ["linear", "trees"])
@pytest.mark.parametrize("validated", [False, True])
def test_risk_is_the_true_probability_at_the_training_shares(recipe, validated):
    def draw(n, seed):
        rng = np.random.default_rng(seed)
        a, x = rng.integers(2, size=n), rng.normal(size=n)
        chance = expit(1.5 * x + 1.5 * a - 3)
        return np.c_[x, a], (rng.random(n) < chance) * 1, a, chance

    (X, y, a, _), (T, t, b, chance) = draw(6000, 0), draw(12_000, 1)
    balanced = (t == 1) | (np.arange(len(t)) % 6 == 0)
    given = {"X_val": T[balanced], "y_val": t[balanced], "attributes_val": b[balanced]} if validated else {}
    model = ch.Chameleon(recipe=recipe, random_state=0).fit(X, y, a, **given)
    risk = model.risk(T)[:, 1]
    assert np.abs(risk - chance).mean() < 0.025 and model.predict_proba(T)[:, 1].mean() > 2 * chance.mean()
    assert [risk[b == v].mean() for v in (0, 1)] == pytest.approx(
        [chance[b == v].mean() for v in (0, 1)], abs=0.02
    )


def test_a_saved_model_keeps_its_tradeoff_and_no_rows_and_needs_no_torch(curved, tmp_path):
    (X, _, _), path = CURVED_TEST, tmp_path / "model"
    moved = pickle.loads(pickle.dumps(curved)).set_robustness(0.5)
    moved.save(path)
    loaded = ch.load(path)
    assert np.array_equal(loaded.predict_proba(X), moved.predict_proba(X)) and loaded.robustness_ == 0.5
    assert np.array_equal(loaded.set_robustness(1).predict_proba(X), curved.predict_proba(X))
    assert np.array_equal(loaded.risk(X), curved.risk(X)) and loaded.tradeoff_.equals(curved.tradeoff_)
    assert loaded.importances_.equals(curved.importances_) and loaded.notes_ == curved.notes_
    assert not hasattr(loaded, "attributes_") and not hasattr(loaded, "suspects_")
    X[:50].to_csv(tmp_path / "new.csv", index=False)
    code = "import sys, chameleon as ch; print(ch.load('model').predict('new.csv').sum(), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == [str(moved.predict(X[:50]).sum()), "False"], done.stderr


def test_a_model_without_held_out_scores_says_so():
    with pytest.raises(AttributeError, match="minimax"):
        ch.RobustClassifier().fit(*planted(200, 0.8, 0)).risk(np.zeros((1, 2)))


class OnlyProbabilities:
    def __init__(self, model):
        self.predict_proba = model.predict_proba


@pytest.mark.parametrize("wrap", [lambda model: model, OnlyProbabilities])
def test_repair_lifts_a_forests_worst_group_without_touching_it(wrap):
    (X, y, a), (T, t, b), names = planted(5000, 0.9, 0), planted(6000, 0.5, 1), np.array(["well", "ill"])
    forest = RandomForestClassifier(40, min_samples_leaf=5, random_state=0).fit(X[:2500], names[y[:2500]])
    before = forest.predict_proba(T)
    fixed = ch.repair(wrap(forest), X[2500:], names[y[2500:]], a[2500:])
    assert worst(fixed, T, names[t], b) > 0.75 > 0.6 > worst(forest, T, names[t], b)
    assert np.array_equal(forest.predict_proba(T), before) and fixed.tradeoff_["accuracy"].iloc[0] > 0.9


def test_repair_follows_the_models_own_order_of_classes():
    X, y, a = planted(2000, 0.9, 0)
    model = LogisticRegression().fit(X[:1000], y[:1000])
    backwards = OnlyProbabilities(model)
    backwards.predict_proba, backwards.classes_ = (lambda X: model.predict_proba(X)[:, ::-1]), [1, 0]
    one, other = (ch.repair(m, X[1000:], y[1000:], a[1000:]).predict(X) for m in (model, backwards))
    assert (one == other).mean() > 0.995


def test_repair_refuses_what_it_cannot_mend(tmp_path):
    X, y, a = planted(600, 0.9, 0)
    forest = RandomForestClassifier(50, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="rows that it has not seen"):
        ch.repair(forest, X, y, a)
    with pytest.raises(ValueError, match="y holds 2"):
        ch.repair(forest, X, y + 1, a)
    with pytest.raises(TypeError, match="predict_proba"):
        ch.repair("forest", X, y, a)
    with pytest.raises(TypeError, match="Pickle"):
        ch.repair(forest, *planted(600, 0.9, 1)).save(tmp_path / "model")
