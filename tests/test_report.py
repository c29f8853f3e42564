"""`ch.report`, as users call it."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import chameleon as ch
from chameleon.reports import answers
from chameleon.reports.sources import Roles, read_source
from chameleon.reports.splitting import split_rows

NORTH, SOUTH = "$10k_$20k", "<script>south</script>"


def patients(n=1600, seed=0):
    """The scanner gives away the site, which goes with the label for five rows in six."""
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.5
    south = ill ^ (rng.random(n) < 1 / 6)
    return pd.DataFrame(
        {
            "pulse": ill + rng.normal(0, 0.6, n),
            "scanner": south + rng.normal(0, 0.2, n),
            "ward": rng.choice(["secret-a", "secret-b", "secret-c"], n),
            "site": np.where(south, SOUTH, NORTH),
            "ill": np.where(ill, "yes", "no"),
        }
    )


class Page(HTMLParser):
    """The tags, addresses and text of a saved report."""

    def __init__(self, report, folder):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        report.save(folder / "report.html")
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def result():
    return ch.report(patients(), label="ill", attribute="site")


def accuracy_by_group(table, predicted):
    return (table["ill"] == predicted).groupby([table["ill"], table["site"]]).mean().to_numpy()


def test_the_figures_are_those_of_its_model_on_its_test_rows(result):
    table = patients()
    test, train = table.iloc[result.test_rows], table.drop(index=result.test_rows)
    ours = accuracy_by_group(test, result.model.predict(test))
    plain = LogisticRegression().fit(train.iloc[:, :2], train["ill"]).predict(test.iloc[:, :2])
    assert np.allclose(result.groups["after"], ours) and f"right on {ours.min():.1%}" in result.verdict
    assert np.allclose(result.groups["before"], accuracy_by_group(test, plain), atol=0.07)
    assert ours.min() > result.groups["before"].min() + 0.15


@pytest.mark.parametrize("form", ["file", "polars", "arrow", "dataset"])
def test_every_form_of_a_table_gives_the_same_verdict(form, result, tmp_path):
    table = patients()
    table.to_csv(tmp_path / "patients.csv")
    forms = {
        "file": tmp_path / "patients.csv",
        "polars": pl.from_pandas(table),
        "arrow": pa.table(table),
        "dataset": ch.load_table(table, "ill", "site"),
    }
    assert ch.report(forms[form], label="ill", attribute="site").verdict == result.verdict


def test_test_rows_do_not_reach_the_model(result):
    table = patients().assign(part="train")
    table.loc[result.test_rows, "part"] = "test"
    table.loc[result.test_rows, "pulse"] *= -9
    other = ch.report(table, label="ill", attribute="site", split="part")
    assert np.array_equal(other.model.predict_proba(table), result.model.predict_proba(table))


def test_the_page_stands_alone_and_keeps_text_as_text(result, tmp_path):
    page = Page(result, tmp_path)
    assert SOUTH in page.text and NORTH in page.text and "secret" not in page.text
    assert page.tags.isdisjoint({"script", "link", "iframe"})
    assert page.addresses and all(address.startswith("data:image/") for address in page.addresses)
    assert re.match(r'\s*<div class="[^"]*tex2jax_ignore mathjax_ignore', result._repr_html_())


@pytest.mark.parametrize("show_rows", [None, True])
def test_without_attributes_nothing_is_cleared_and_rows_show_on_request(show_rows, tmp_path):
    table = patients(400).drop(columns="site")
    table.loc[:19, ["pulse", "scanner"]] = (
        np.where(table["ill"][:20] == "yes", -2, 3)[:, None] + table.iloc[:20, :2]
    )
    result = ch.report(table, label="ill", show_rows=show_rows)
    assert "worst class; shortcuts not ruled out" in result.verdict
    assert result.suspects[:8].max() < 20 and not np.isin(result.suspects, result.test_rows).any()
    assert ("secret" in Page(result, tmp_path).text) == bool(show_rows)


def test_a_rare_class_and_a_class_of_one_row(tmp_path):
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.1).astype(int)
    X = 2 * y[:, None] + rng.normal(size=(2000, 1))
    y[0] = 2
    result = ch.report(ch.Dataset(X, y, rng.integers(2, size=2000)))
    predicted, truth = result.model.predict(X[result.test_rows]), y[result.test_rows]
    precision = re.search(r"\(precision\).*?\)([\d.]+)%", Page(result, tmp_path).text)[1]
    assert float(precision) == pytest.approx(100 * truth[predicted == 1].mean(), abs=0.3)
    assert (predicted == truth).mean() > 0.75


def coin_flips(visits=5):
    """People who are easy to recognise, with labels that nothing predicts."""
    rng, person = np.random.default_rng(0), np.repeat(np.arange(120), visits)
    X = rng.normal(size=(120, 60))[person]
    return pd.DataFrame(X).add_prefix("f").assign(y=rng.integers(2, size=120)[person]), person


@pytest.mark.parametrize("leak", ["patient_id", "copies"])
def test_coin_flips_are_not_learnt_from_a_leak(leak):
    table, person = coin_flips()
    if leak != "copies":
        table = table.assign(patient_id=person, f0=np.random.default_rng(1).normal(size=600))
    result = ch.report(table, label="y")
    assert set(person[result.test_rows]).isdisjoint(np.delete(person, result.test_rows))
    assert result.verdict.startswith("This model does not clearly beat chance")


RNG = np.random.default_rng(0)
HALVES = np.repeat([0, 1], 300)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("patient_no", np.sort(RNG.choice(10**8, 600, replace=False)), "identifier"),
        ("patientid", 1000 + 3 * np.arange(600), "identifier"),
        ("Kundennummer", np.sort(RNG.choice(2000, 600, replace=False)), "identifier"),
        ("n", 1000 * np.arange(600), "identifier"),
        ("customerID", RNG.integers(200, size=600), "subject"),
        ("patient", [f"Ann Lee{i}" for i in RNG.integers(12, size=600)], "subject"),
        ("original_id", np.where(RNG.random(600) < 0.1, np.nan, np.arange(600) // 3), "subject"),
        ("income", np.sort(RNG.integers(10_000, 200_000, 600)), None),
        ("glycemic_index", RNG.integers(10, 60, 600) + 50 * HALVES, None),
        ("NO2", RNG.integers(300, size=600), None),
        ("ward_id", RNG.integers(12, size=600), None),
        ("paid", RNG.integers(10**6, size=600), None),
        ("subject", [f"Re: about your order number {i // 2}" for i in RNG.permutation(600)], None),
    ],
)
def test_identifiers_are_told_from_measurements(name, values, role):
    source = read_source(pd.DataFrame({name: values, "x": RNG.random(600), "y": HALVES}), Roles("y"))
    assert source.set_aside.get(name) == role and (name in source.data.inputs) == (role is None)


def test_the_user_is_asked_about_a_nameless_identifier_and_can_answer():
    table, person = coin_flips()
    table = table.assign(chart=[f"c{i}" for i in person], f0=np.arange(600) / 7)
    with pytest.raises(ValueError, match=r"subject='chart'.*keep='chart'"):
        read_source(table, Roles("y"))
    assert "chart" in read_source(table, Roles("y", keep=["chart"])).data.inputs
    assert "chart" not in read_source(table, Roles("y", subject="chart")).data.inputs


def test_of_several_identifiers_the_widest_is_kept_together_even_if_dropped():
    rows = np.arange(600)
    table = pd.DataFrame({"visit_id": rows // 2, "patient_id": rows // 6, "x": rows / 7, "y": HALVES})
    assert read_source(table, Roles("y", drop=["patient_id"])).roles.subject == "patient_id"
    with pytest.raises(ValueError, match="Pass subject="):
        read_source(table.assign(doctor_id=rows % 150), Roles("y"))


@pytest.mark.parametrize("other", ["validation", "test"])
def test_a_subject_in_two_splits_is_refused_without_its_name(other):
    table = patients(100).assign(who=[f"Ann{i // 5}" for i in range(100)], part=["train"] * 78 + [other] * 22)
    with pytest.raises(ValueError, match=f"data row 76 is for train, and row 79, .* for {other}") as error:
        ch.report(table, label="ill", split="part", subject="who")
    assert "Ann" not in str(error.value)


def test_a_test_row_that_copies_a_training_image_is_not_scored(tmp_path):
    for i in range(8):
        Image.new("L", (4, 4), i % 7).save(tmp_path / f"{i}.png")
    data = ch.Dataset(sorted(map(str, tmp_path.iterdir())), [0, 1] * 4, splits=["train"] * 4 + ["test"] * 4)
    assert split_rows(data, seed=0).test.tolist() == [4, 5, 6]


def test_unlabelled_test_images_are_never_a_class(tmp_path):
    data = ch.Dataset(np.eye(4), ["cat", "dog", "images", "images"], splits=["train"] * 2 + ["test"] * 2)
    with pytest.raises(ValueError, match="unlabelled"):
        ch.report(data)


def test_image_ids_without_an_extension_are_the_inputs(tmp_path):
    ids = [f"{i:04d}" for i in range(40)]
    for name in ids:
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.jpg")
    pd.DataFrame({"image_id": ids, "ill": np.arange(40) % 2, "age": 30}).to_csv(
        tmp_path / "t.csv", index=False
    )
    source = read_source(tmp_path / "t.csv", Roles("ill"))
    assert source.data.inputs.tolist() == [str(tmp_path / f"{name}.jpg") for name in ids]
    assert source.set_aside["age"] == "beside images"


@pytest.fixture(scope="module")
def theirs():
    table = patients(seed=1)
    columns = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression()).fit(table[["ward", "scanner", "pulse"]], table["ill"])


@pytest.mark.parametrize("given", ["model", "p_no", "score", "guess"])
def test_an_audit_scores_the_users_model_as_it_is(given, theirs, tmp_path):
    table = patients()
    inputs = table[theirs.feature_names_in_]
    chances, guess = theirs.predict_proba(inputs), theirs.predict(inputs)
    columns = {"model": guess, "p_no": chances[:, 0], "score": chances[:, 1], "guess": guess}
    table.assign(**{given: columns[given]}).to_csv(tmp_path / "t.csv", index=False)
    options = {"model": theirs} if given == "model" else {"predictions": given}
    result = ch.report(tmp_path / "t.csv", label="ill", attribute="site", **options)
    assert np.allclose(result.groups["before"], accuracy_by_group(table, guess))
    assert result.verdict.startswith("Your model does worst")
    assert given == "guess" or result.groups["after"].min() > result.groups["before"].min() + 0.15


def test_no_repair_answers_a_row_that_it_learnt_from(theirs, monkeypatch):
    table, asked = patients(600), []
    table = table.assign(patient_id=np.arange(600) // 3)

    def watched(model, X, *arguments, **options):
        fixed = ch.repair(model, X, *arguments, **options)
        predict = fixed.predict_proba

        def predict_proba(rows):
            assert set(rows.index // 3).isdisjoint(X.index // 3)
            asked.extend(rows.index)
            return predict(rows)

        fixed.predict_proba = predict_proba
        return fixed

    monkeypatch.setattr(answers, "repair", watched)
    ch.report(table, label="ill", attribute="site", model=theirs)
    assert sorted(asked) == list(range(600))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "label="),
        ({"label": "il"}, "Did you mean 'ill'"),
        ({"label": "ill", "attribute": "ill"}, "both as label= and as attribute="),
        ({"label": "ill", "atribute": "site"}, "Unknown option"),
        ({"label": "ill", "levels": "label"}, "Unknown option"),
        ({"label": "ill", "predictions": "pulse"}, "from 0 to 1"),
        ({"label": "ill", "predictions": "ward"}, "not a label"),
        ({"label": "ill", "predictions": "chance"}, "whose probability"),
        ({"label": "ill", "predictions": "chance", "infer": "disk"}, "no effect"),
        ({"label": "ill", "drop": ["pulse", "scanner", "ward", "site", "chance"]}, "No column"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, message):
    table = patients(200)
    with pytest.raises(ValueError, match=message):
        ch.report(table.assign(chance=np.where(table["ill"] == "no", 0.8, 0.3)), **options)


def test_raw_hospital_stays_go_from_file_to_report(data_root, tmp_path):
    raw = pd.read_csv(data_root / "tables/diabetes130.csv.gz", nrows=6000, keep_default_na=False, dtype=str)
    raw.to_csv(tmp_path / "stays.csv", index=False)
    result = ch.report(tmp_path / "stays.csv", label="readmitted", attribute="race")
    columns, patient = result.columns.set_index("column"), raw["patient_nbr"]
    assert list(columns.index) == list(raw)
    assert not columns["used"][["encounter_id", "patient_nbr", "race"]].any()
    assert columns["used"][["diag_1", "admission_type_id", "number_inpatient"]].all()
    assert set(patient[result.test_rows]).isdisjoint(patient.drop(result.test_rows))


def test_answers_are_asked_by_position_in_the_users_table(tmp_path):
    table, asked = patients(), []

    def answer(positions):
        asked.extend(positions)
        return table["site"].iloc[positions]

    result = ch.report(table.drop(columns="site"), label="ill", infer=ch.Ask(questions=40, answer=answer))
    fresh = patients(seed=2)
    assert len(asked) == 40 and not np.isin(asked, result.test_rows).any()
    assert accuracy_by_group(fresh, result.model.predict(fresh)).min() > 0.65
    assert "corrected for, but not yet tested" in Page(result, tmp_path).text


def test_suspected_groups_show_the_model_with_and_without_the_correction(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = np.c_[y + rng.normal(0, 0.6, 2000), 8 * (y ^ (rng.random(2000) < 0.1)) + rng.normal(size=2000)]
    result = ch.report(ch.Dataset(X, y))
    X, y = X[result.test_rows], y[result.test_rows]
    without, applied = np.mean(result.model.uncorrected(X) == y), result.model.score(X, y)
    assert result.model.standing_ == "suspected"
    assert f"all test rows{without:.1%}{applied:.1%}" in Page(result, tmp_path).text
