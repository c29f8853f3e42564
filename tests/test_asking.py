"""Asking for attributes, filling in the rest, and the suspects, as a user calls them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from scipy import sparse

import chameleon as ch
from chameleon.attributes.suspects import suspects
from chameleon.estimators.grouping import find_groups
from chameleon.estimators.inputs import encode
from chameleon.estimators.interview import Exhibits, terminal_picture
from tests.samples import make_rows

TRAIN = make_rows([[570, 30], [30, 570]], 20, signal=0.7)
TEST = make_rows([[500, 500], [500, 500]], 20, seed=1, signal=0.7)
NAMES = np.array(["land", "water"])


class Oracle:
    """Answers from `values`, and remembers what it was asked."""

    def __init__(self, values):
        self.values, self.asked = values, []

    def __call__(self, positions):
        self.asked += positions.tolist()
        return [self.values[position] for position in positions]


def worst(model, X=TEST.X, rows=TEST):
    return ch.group_report(rows.y, model.predict(X), rows.a).worst_group_accuracy


def asked(values, X=TRAIN.X, y=TRAIN.y, **options):
    oracle = Oracle(values)
    return ch.Ask(answer=oracle, random_state=0, **options).fit(X, y), oracle.asked


@pytest.mark.parametrize(
    "model", [ch.Chameleon(recipe="linear"), ch.RobustClassifier("lda")], ids=["auto", "lda"]
)
def test_forty_answers_do_the_work_of_all_attributes(model):
    every = worst(model.set_params(random_state=0).fit(TRAIN.X, TRAIN.y, TRAIN.a))
    model.set_params(infer=ch.Ask(questions=40, answer=Oracle(NAMES[TRAIN.a]))).fit(TRAIN.X, TRAIN.y)
    assert worst(model) > every - 0.04 > worst(ch.RobustClassifier("erm").fit(TRAIN.X, TRAIN.y)) + 0.1
    assert np.mean(model.attributes_ == NAMES[TRAIN.a]) > 0.98 and "40 of 40" in model.notes_[0]


@pytest.mark.parametrize("questions", [1, 7, 40, 150])
def test_no_row_is_asked_twice_and_no_more_than_allowed(questions):
    _, positions = asked(TRAIN.a, TRAIN.X[:100], TRAIN.y[:100], questions=questions)
    assert len(set(positions)) == len(positions) == min(questions, 100)


def test_positions_are_the_users_own_although_rows_are_set_aside():
    y, weights = TRAIN.y.copy(), np.ones(len(TRAIN))
    y[3], weights[:200:2] = 7, 0
    oracle = Oracle(TRAIN.a)
    model = ch.Chameleon(infer=ch.Ask(answer=oracle), recipe="linear", top=1, random_state=0)
    model.fit(TRAIN.X, y, sample_weight=weights)
    assert weights[oracle.asked].all() and 3 not in oracle.asked and weights[model.suspects_].all()
    assert np.mean((model.attributes_ == TRAIN.a)[200:]) > 0.98
    assert np.mean((TRAIN.a != TRAIN.y)[model.suspects_[:20]]) > 0.8


def test_three_classes_and_four_values():
    rows = make_rows([[460, 20, 20, 0], [20, 460, 0, 20], [20, 20, 230, 230]], 20)
    ask, _ = asked(rows.a, rows.X, rows.y, questions=60)
    rare = rows.group_size == 20
    assert np.mean(ask.attributes_ == rows.a) > 0.93 and np.mean((ask.attributes_ == rows.a)[rare]) > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_wrong_answers_and_cannot_tell(seed):
    chance = np.random.default_rng(seed).random(len(TRAIN))
    values = np.where(chance > 0.85, None, NAMES[TRAIN.a ^ (chance < 0.07)])
    ask, positions = asked(values)
    assert None in values[positions] and set(ask.attributes_) == set(NAMES)
    assert np.mean(ask.attributes_ == NAMES[TRAIN.a]) > 0.96 and ask.minority_scores(TRAIN.a).recall > 0.6
    assert np.mean(ask.predict(TEST.X) == NAMES[TEST.a]) > 0.85


@pytest.mark.parametrize(
    "values", [[None, ""] * 600, ["land"] * 1200, TRAIN.y], ids=["none", "one", "the label"]
)
def test_answers_that_show_no_minority_are_no_all_clear(values):
    ask, _ = asked(values)
    assert not ask.found_ and "worst class; shortcuts not ruled out" in ask.note_


def test_tuples_are_values_too():
    ask, _ = asked([(name, 1) for name in NAMES[TRAIN.a]])
    assert set(ask.attributes_) == {("land", 1), ("water", 1)}


def reviews(rows):
    """Texts whose wording follows the attribute closely, and the label loosely."""
    rng = np.random.default_rng(len(rows))
    moods, places = (["bad", "dull", "cold"], ["good", "warm", "fine"]), ("by the road", "near our lake")
    return [
        f"the meal was {rng.choice(moods[y ^ (rng.random() < 0.2)])} {places[a]} item{rng.integers(300)}"
        for y, a in zip(rows.y, rows.a, strict=True)
    ]


def wide(rows):
    noise = sparse.random_array((len(rows), 20_000), density=0.001, rng=len(rows))
    return sparse.hstack([noise, sparse.csr_array(rows.X)], format="csr")


def table(rows):
    return pd.DataFrame({"size": rows.X[:, 0], "site": NAMES[rows.a]}, index=np.arange(len(rows))[::-1])


@pytest.mark.parametrize("inputs", [reviews, wide, table])
def test_texts_wide_sparse_features_and_tables(inputs):
    ask, _ = asked(TRAIN.a, inputs(TRAIN))
    assert min(ask.minority_scores(TRAIN.a)) > 0.7


@pytest.mark.parametrize("how", ["at random", "suspects first", "ten of each group", "validation rows"])
def test_attributes_of_some_rows_teach_the_rest(how):
    place = {
        "at random": np.arange(len(TRAIN)) / 10,
        "suspects first": np.argsort(suspects(TRAIN)) * (np.arange(len(TRAIN)) >= 10),
        "ten of each group": pd.Series(TRAIN.groups).groupby(TRAIN.groups).cumcount() * 3,
    }
    if how in place:
        given = {"attributes": np.where(np.asarray(place[how]) < 30, NAMES[TRAIN.a], None)}
    else:
        given = {"X_val": TEST.X[:200], "y_val": TEST.y[:200], "attributes_val": NAMES[TEST.a[:200]]}
    groups = find_groups(encode(TRAIN.X, TRAIN.y, **given), None, seed=0)
    right = groups.values[groups.codes] == NAMES[TRAIN.a]
    assert right.mean() > 0.95 and right[TRAIN.a != TRAIN.y].mean() > 0.6 and groups.standing == "given"


def test_questions_add_to_the_attributes_that_were_filled_in():
    oracle, filled = Oracle(NAMES[TRAIN.a]), np.where(np.arange(len(TRAIN)) < 100, NAMES[TRAIN.a], None)
    model = ch.RobustClassifier("lda", infer=ch.Ask(20, oracle), random_state=0).fit(TRAIN.X, TRAIN.y, filled)
    assert len(oracle.asked) == 20 and min(oracle.asked) >= 100
    assert np.mean(model.attributes_ == NAMES[TRAIN.a]) > 0.98


def test_the_file_loses_no_answer_and_serves_no_other_question(tmp_path):
    file, oracle = tmp_path / "answers.jsonl", Oracle(np.where(np.arange(1200) % 9, NAMES[TRAIN.a], None))

    def interrupted(positions):
        if oracle.asked:
            raise KeyboardInterrupt
        return oracle(positions)

    with pytest.raises(KeyboardInterrupt):
        ch.Ask(answer=interrupted, file=file).fit(TRAIN.X, TRAIN.y)
    first, later = asked(oracle.values, file=file)
    assert len(set(oracle.asked + later)) == len(oracle.asked + later) == 40
    second, again = asked(oracle.values, file=file)
    assert not again and np.array_equal(first.attributes_, second.attributes_)
    for other in ({"X": TRAIN.X + 1}, {"y": np.roll(TRAIN.y, 1)}, {"attribute": "season"}):
        assert len(asked(oracle.values, file=file, **other)[1]) == 40


def test_a_function_writes_no_file_and_a_saved_model_holds_no_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ch.RobustClassifier("lda", infer=ch.Ask(answer=Oracle(NAMES[TRAIN.a]))).fit(TRAIN.X, TRAIN.y)
    model.save("model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert b"water" not in (tmp_path / "model").read_bytes() and worst(ch.load("model")) == worst(model)


def test_a_person_is_asked_in_a_terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = iter(["?", *["{}"] * 10, "", "watr", "{}", *["{}"] * 8, "!"])
    shown = [None]

    def typed(prompt):
        lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("site: ")]
        shown[0] = lines[-1].removeprefix("site: ") if lines else shown[0]
        return next(script).format(shown[0])

    monkeypatch.setattr("builtins.input", typed)
    ask = ch.Ask(attribute="site", random_state=0).fit(table(TRAIN), TRAIN.y)
    lines = (tmp_path / "chameleon-answers.jsonl").read_text().splitlines()
    assert len(lines) == 20 and json.loads(lines[0])["value"] is None and "19 of 20" in ask.note_
    assert np.mean(ask.attributes_ == NAMES[TRAIN.a]) > 0.99


def test_every_kind_of_row_is_shown_as_plain_text(tmp_path, capsys):
    Image.new("RGB", (4, 4), (255, 0, 0)).save(path := tmp_path / "red.png")
    pd.DataFrame({"age": [7, 41]}).to_csv(tmp_path / "people.csv", index=False)
    kinds = {
        "text: a  [2J cat": ["no", "a \x1b[2J cat"],
        "age: 41": pa.table({"age": [7, 41]}),
        "age: 41\n": tmp_path / "people.csv",
        "column 1: 5.0": sparse.csr_array([[1, 0], [0, 5]]),
        "red.png": [path, path],
    }
    for expected, X in kinds.items():
        Exhibits(X).show(1)
        assert expected in capsys.readouterr().out
    assert terminal_picture(Image.open(path)).count("38;2;255;0;0m") == 8


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"questions": 0}, ValueError, "questions"),
        ({"answer": TRAIN.a}, TypeError, "function of row positions"),
        ({"answer": lambda positions: [0]}, ValueError, "one value for each"),
        ({"values": "land"}, ValueError, "at least two"),
        ({}, RuntimeError, "nobody to ask"),
        ({"file": "notes.txt"}, ValueError, "Line 1 of notes.txt"),
    ],
)
def test_what_cannot_work_is_named(options, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("my own notes")
    with pytest.raises(error, match=message):
        ch.Ask(**options).fit(TRAIN.X, TRAIN.y)


@pytest.mark.parametrize("inputs", [lambda rows: rows.X, wide])
def test_the_first_suspects_are_rare_rows(inputs):
    order = suspects(replace(TRAIN, X=inputs(TRAIN)).by_class())
    assert sorted(order) == list(range(len(TRAIN))) and np.mean((TRAIN.a != TRAIN.y)[order[:20]]) > 0.75


def test_without_groups_the_notes_give_no_all_clear():
    rows = make_rows([[200], [200]])
    for model in (ch.Chameleon(recipe="linear"), ch.RobustClassifier("erm")):
        notes = " ".join(model.fit(rows.X, rows.y).notes_)
        assert "worst class; shortcuts not ruled out" in notes and "Ask" in notes
    assert "not ruled out" not in " ".join(model.fit(TRAIN.X, TRAIN.y, TRAIN.a).notes_)
