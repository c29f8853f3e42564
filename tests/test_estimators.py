"""What users really bring: arrays, labels and attributes of every kind."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from scipy import sparse
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import chameleon as ch
from chameleon.algorithms.registry import ALGORITHMS
from tests.samples import make_rows

TRAIN, TEST = make_rows([[220, 14], [18, 148]], 8), make_rows([[400, 400], [400, 400]], 8, seed=1)
X, y, a = TRAIN.X, TRAIN.y, TRAIN.a


@pytest.fixture(params=["RobustClassifier", "Chameleon"])
def make(request):
    return lambda: getattr(ch, request.param)(random_state=0)


WEIGHTS_ARE_NOT_COUNTS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a weight adds importance but no evidence, unlike a copy"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [ch.RobustClassifier(), ch.RobustClassifier("lda"), ch.Chameleon()],
    expected_failed_checks=lambda estimator: WEIGHTS_ARE_NOT_COUNTS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "spell",
    [
        lambda v: 2 * v - 1,
        lambda v: v == 0,
        lambda v: 1.0 - v,
        lambda v: np.array(["zebra", "ant"])[v].tolist(),
        lambda v: pd.Series(pd.Categorical.from_codes(v, ["z", "a"]), index=np.arange(len(v))[::-1]),
        lambda v: pd.array(v, dtype="Int64"),
        lambda v: torch.tensor(v),
        lambda v: v[:, None],
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_any_spelling_of_labels_and_attributes_gives_the_same_model(make, spell):
    plain, spelt = make().fit(X, y, a), make().fit(X, spell(y), spell(a))
    assert (spelt.predict(TEST.X) == np.asarray(spell(plain.predict(TEST.X))).ravel()).mean() > 0.998
    assert getattr(spelt, "algorithm_", None) == getattr(plain, "algorithm_", None)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: torch.tensor(X, requires_grad=True),
        lambda X: torch.tensor(X).bfloat16(),
        lambda X: X.astype(np.float16),
        lambda X: X.tolist(),
        sparse.csr_matrix,
        np.asfortranarray,
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
        lambda X: X * 10.0 ** np.arange(-20, 20, 5) + [0, 0, 0, 0, 1.7e9, 0, 0, 0],
        lambda X: np.hstack([X, X, np.full((len(X), 30), 0.1)]),
    ],
)
def test_any_container_or_scale_of_features_gives_the_same_predictions(make, convert):
    agree = make().fit(convert(X), y, a).predict(convert(TEST.X)) == make().fit(X, y, a).predict(TEST.X)
    assert agree.mean() > 0.98


def as_table(rows):
    table = pd.DataFrame(rows.X).add_prefix("x").mask(np.random.default_rng(0).random(rows.X.shape) < 0.03)
    return table.assign(hint=np.where(np.arange(len(rows)) % 2, np.array(["no", "yes"])[rows.y], None))


def test_a_table_with_text_and_gaps_is_used_by_column_name_and_saved_whole(make, tmp_path):
    model, test = make().fit(as_table(TRAIN), np.array(["a", "b"])[y], a), as_table(TEST)
    assert (model.predict(test) == np.array(["a", "b"])[TEST.y])[1::2].mean() > 0.95
    model.save(tmp_path / "model")
    loaded = ch.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(test[test.columns[::-1]]), model.predict_proba(test))
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict(test), model.predict(test))
    raw = (tmp_path / "model").read_bytes()
    assert "__metadata__" in json.loads(raw[8 : 8 + int.from_bytes(raw[:8], "little")])
    with pytest.raises(ValueError, match=r"lacks columns.*'x3'"):
        loaded.predict(test.drop(columns="x3"))


def test_several_attribute_columns_make_their_combinations(make):
    site = np.arange(len(y)) % 3
    both = make().fit(X, y, pd.DataFrame({"a": a, "site": np.array(["p", "q", "r"])[site]}))
    assert np.allclose(both.predict_proba(TEST.X), make().fit(X, y, 3 * a + site).predict_proba(TEST.X))


def test_attributes_known_for_a_third_of_the_rows_recover_most_of_the_gain(make):
    rows, test = (
        make_rows(counts, 8, seed, 0.5) for seed, counts in enumerate([[[900, 60], [60, 900]], TEST.counts])
    )
    some = np.where(np.arange(len(rows)) % 3 == 0, rows.a, np.nan)
    models = (
        ch.RobustClassifier("erm").fit(rows.X, rows.y),
        *(make().fit(rows.X, rows.y, v) for v in (some, rows.a)),
    )
    erm, partly, fully = (
        ch.group_report(test.y, m.predict(test.X), test.a).worst_group_accuracy for m in models
    )
    assert partly - erm > 0.6 * (fully - erm) > 0.05


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "counts", [[[30, 0], [1, 25]], [[1, 1], [1, 0]], [[9, 0, 1, 3], [0, 7, 0, 2], [1, 1, 0, 0]]]
)
@pytest.mark.parametrize("features", [1, 40])
def test_empty_groups_and_groups_of_one_train_to_finite_weights(algorithm, counts, features):
    rows = make_rows(counts, features)
    assert np.isfinite(
        ch.RobustClassifier(algorithm, random_state=0).fit(rows.X, rows.y, rows.a).predict_proba(rows.X)
    ).all()


def spoilt(values, row, value):
    values = values.astype(object if value is None else float)
    values[row] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, spoilt(y, 7, None), a), "y has a missing label.*row 7"),
        ((X, ["cat", "dog", np.nan, *["cat"] * (len(y) - 3)], a), "y has a missing label.*row 2"),
        ((spoilt(X, 5, np.inf), y, a), "X has NaN or infinity at row 5"),
        ((pd.DataFrame(spoilt(X, 5, np.inf)), y, a), "X.* infinity at row 5"),
        ((X[1:], y, a), "X has 399 rows but y has 400"),
        ((X, y, a[1:]), "attributes has 399"),
        ((X[:, 0], y, a), "shape"),
        (([[1, 2], [3]], [0, 1], None), "rectangular"),
        ((X, 0 * y, a), "only one class"),
        ((X, y, X[:, 0]), "attributes is continuous"),
        ((X, y, np.arange(len(y))), "like an identifier"),
        ((X, y, np.array(["p", "q"])[1 - y]), "equals the label"),
        ((np.ones((3000, 1)), np.arange(3000), None), "limit is 1,000"),
        ((sparse.csr_matrix((400, 10**8)), y, a), "limit"),
    ],
)
def test_bad_input_is_refused_by_name(make, arguments, message):
    for call in (make().fit, ch.recommend):
        with pytest.raises(ValueError, match=message):
            call(*arguments)


def test_the_same_seed_gives_the_same_model_and_leaves_global_state_alone(make):
    before = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    assert np.array_equal(make().fit(X, y, a).predict_proba(X), make().fit(X, y, a).predict_proba(X))
    make().set_params(random_state=None).fit(X, y, a)
    assert (np.random.get_state()[1] == before[0]).all() and torch.equal(torch.get_rng_state(), before[1])  # noqa: NPY002


def test_attributes_reach_fit_and_scorer_through_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), ch.RobustClassifier())
    with sklearn.config_context(enable_metadata_routing=True):
        grid = {"robustclassifier__algorithm": ["erm", "reweight"]}
        search = GridSearchCV(pipeline, grid, scoring=ch.worst_group_scorer, cv=3).fit(X, y, attributes=a)
    by_hand = [
        ch.group_report(y[j], ch.RobustClassifier("reweight").fit(X[i], y[i], a[i]).predict(X[j]), a[j])
        for i, j in StratifiedKFold(3).split(X, y)
    ]
    assert search.best_index_ == 1
    assert search.best_score_ == pytest.approx(np.mean([report.worst_group_accuracy for report in by_hand]))


def test_the_scorer_does_not_score_classes_when_it_gets_no_attributes():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_score(ch.RobustClassifier(), X, y, scoring=ch.worst_group_scorer, error_score="raise")


def test_a_model_of_ones_own_algorithm_loads_and_predicts(tmp_path):
    @dataclass(frozen=True)
    class Tilted(ch.Algorithm):
        tilt: float = 1.0

        def objective(self, rows, rng):
            return ch.Objective(1 + self.tilt * rows.y)

    model = ch.RobustClassifier(Tilted("tilted", 3.0)).fit(X, y)
    model.save(tmp_path / "model")
    assert ch.load(tmp_path / "model").algorithm == Tilted("tilted", 3.0)
    assert np.array_equal(ch.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_a_model_trained_on_a_cleaned_table_reads_the_raw_file_alike(tmp_path):
    lines = [
        f"{i % 7},2024-01-{i % 28 + 1:02},{(' Red', 'red', 'None', 'Blue.')[i % 4]},{i % 4 // 2}"
        for i in range(80)
    ]
    (tmp_path / "raw.csv").write_text("\n".join(["size,day,colour,y", *lines]))
    data = ch.load_table(tmp_path / "raw.csv", "y")
    model = ch.RobustClassifier().fit(data.inputs, data.labels)
    assert np.array_equal(
        model.predict_proba(pd.read_csv(tmp_path / "raw.csv")), model.predict_proba(data.inputs)
    )
