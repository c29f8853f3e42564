import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.neighbors import KNeighborsRegressor

import chameleon as ch
from chameleon.selectors.evaluation import evaluate, paired_difference, split_tasks
from chameleon.selectors.kinds import KINDS, PPL
from chameleon.selectors.selector import error_table, task_table

NAMES = ["u", "v"]


def made_up_meta(tasks=400, seed=0):
    """ "erm" is best where u v > 0, "groupdro" elsewhere, and "oversample" is always 0.08 behind."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-1, 1, (2, tasks))
    base = rng.uniform(0.1, 0.4, tasks)
    errors = {
        "erm": base + 0.2 * (u * v < 0),
        "groupdro": base + 0.2 * (u * v > 0),
        "oversample": base + 0.08,
    }
    table = pd.DataFrame(
        {"task_id": [f"t{i}" for i in range(tasks)], "u": u, "v": v, "shift": np.arange(tasks) % 20}
    )
    return table.assign(**errors).melt(list(table), var_name="algorithm", value_name="worst_group_error")


@pytest.mark.parametrize("kind", ["regression", "mlc", "ppl", "regret", "knn"])
def test_learned_selectors_find_a_rule_that_no_fixed_choice_can(kind):
    selector = ch.train_selector(made_up_meta(), kind, descriptors=NAMES)
    scores = evaluate(made_up_meta(seed=1), {"learned": selector, "fixed": "oversample"})
    assert scores.query("method == 'learned'")["accuracy"].mean() > 0.9
    assert paired_difference(scores, "learned", "fixed")[2] < -0.04


@pytest.mark.parametrize("kind", KINDS)
def test_a_selector_is_seeded_and_survives_saving(kind, tmp_path):
    meta, state = made_up_meta(40), torch.get_rng_state()
    first, second = (ch.train_selector(meta, kind, descriptors=NAMES, seed=3) for _ in range(2))
    second.save(tmp_path / "selector")
    pd.testing.assert_frame_equal(first.scores(meta), ch.load(tmp_path / "selector").scores(meta))
    assert torch.equal(state, torch.get_rng_state())


def test_baselines_equal_their_definitions():
    meta = made_up_meta()
    errors = meta.pivot(index="task_id", columns="algorithm", values="worst_group_error")
    meta["validation_error"] = meta["algorithm"] == "oversample"
    methods = {name: name for name in ("oracle", "random", "validation")}
    scores = evaluate(meta, methods | {"fixed": ch.train_selector(meta, "best_fixed", descriptors=NAMES)})
    means = scores.groupby("method")[["accuracy", "error", "regret"]].mean()
    assert means.loc["oracle"].tolist() == pytest.approx([1, errors.min(axis=1).mean(), 0])
    assert means.loc["random"].tolist() == pytest.approx([1 / 3, errors.mean(axis=None), 0.28 / 3])
    assert means.loc["validation", "regret"] == pytest.approx(0.1)
    assert means.loc["fixed"].tolist() == pytest.approx([0, errors.mean().min(), 0.08])


def test_knn_votes_as_scikit_learns():
    meta, new = made_up_meta(), task_table(made_up_meta(50, seed=1))
    selector, errors = ch.train_selector(meta, "knn", descriptors=NAMES), error_table(meta)
    peer = KNeighborsRegressor().fit(
        selector.standardise(task_table(meta)), errors.eq(errors.min(axis=1), axis=0) * 1
    )
    assert np.allclose(selector.scores(new), peer.predict(selector.standardise(new)), atol=0.003)


def test_copeland_votes_outrank_probabilities_which_only_break_ties():
    def ranking(*chances):  # (lose, tie, win) for the pairs 0-1, 0-2, 1-2
        network = {"weight0": np.zeros((3, 1, 3)), "bias0": np.log(chances)[:, None]}
        return np.argsort(-PPL().scores(network, np.zeros((1, 1)), 3)[0]).tolist()

    assert ranking([0.33, 0.33, 0.34], [0.33, 0.33, 0.34], [0.01, 0.01, 0.98]) == [0, 1, 2]
    assert ranking([0.4, 0.5, 0.1], [0.4, 0.5, 0.1], [0.3, 0.5, 0.2]) == [2, 1, 0]


def test_expected_regret_matches_the_regret_on_new_tasks():
    selector, new = ch.train_selector(made_up_meta(), "regret", descriptors=NAMES), made_up_meta(seed=1)
    expected = selector.scores(task_table(new)).apply(selector.expected_regret, axis=1)
    errors = error_table(new)
    assert (expected - errors.sub(errors.min(axis=1), axis=0)).abs().mean(axis=None) < 0.02


@pytest.mark.parametrize("by", ["task_id", "shift"])
def test_a_split_shares_nothing(by):
    seen, unseen = split_tasks(made_up_meta(), by)
    assert len(seen) == 4 * len(unseen) and set(seen[by]).isdisjoint(unseen[by])


def test_the_paired_interval_is_near_the_normal_one():
    gaps = np.random.default_rng(0).normal(0.1, 1, 400)
    shared = np.random.default_rng(1).normal(0, 50, 400)
    both = {"a": pd.DataFrame({"regret": shared + gaps}), "b": pd.DataFrame({"regret": shared})}
    found = paired_difference(pd.concat(both, names=["method", "shift"]).reset_index(), "a", "b")
    assert found == pytest.approx(gaps.mean() + 1.96 * gaps.std() / 20 * np.array([0, -1, 1]), abs=0.01)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda meta: meta[1:], "no row for"),
        (lambda meta: pd.concat([meta, meta]), "two rows"),
        (lambda meta: meta.assign(recipe=meta["u"] > 0), "mixes recipes"),
        (lambda meta: meta.query("algorithm == 'erm'"), "two or more"),
        (lambda meta: meta.drop(columns="v"), "descriptor 'v'"),
        (lambda meta: meta.drop(columns="task_id"), "not a meta-dataset"),
    ],
)
def test_a_faulty_meta_dataset_is_refused(damage, message):
    with pytest.raises(ValueError, match=message):
        ch.train_selector(damage(made_up_meta(20)), descriptors=NAMES)


def test_a_selector_refuses_another_recipe():
    selector = ch.train_selector(made_up_meta(20).assign(recipe="one"), "knn", descriptors=NAMES)
    with pytest.raises(ValueError, match="recipe"):
        evaluate(made_up_meta(20).assign(recipe="another"), {"knn": selector})
