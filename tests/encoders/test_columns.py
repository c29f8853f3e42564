"""What each kind of column becomes, and that later tables are read with the training schema."""

import datetime
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import chameleon as ch
from chameleon.encoders.inputs import encoder_from_state, fit_encoder, upgraded_header

RNG = np.random.default_rng(0)
VALUES = pd.Series(RNG.normal(50, 10, 200).round(2))
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(pd.Series(RNG.integers(900, size=200)), unit="D")
SECONDS = np.array([day.timestamp() for day in DAYS])
PEOPLE = pd.DataFrame(
    {"age": VALUES, "job": RNG.choice(["cook", "nurse", "pilot"], 200), "seen": DAYS, "smokes": VALUES > 55}
)


def features_of(column, later=None):
    encoder, features = fit_encoder(pd.DataFrame({"x": column}))
    return features if later is None else encoder.transform(pd.DataFrame({"x": later}))


def fate_of(table, column, **options):
    return fit_encoder(table, **options)[0].fates().set_index("column").loc[column]


@pytest.mark.parametrize(
    "written",
    [
        VALUES.astype(str),
        VALUES.astype(object),
        VALUES.astype("Float64"),
        VALUES.map(lambda value: Decimal(str(value))),
        VALUES.map(" ${:.2f} ".format),
        VALUES.map(lambda value: f"{value:.2f}".replace(".", ",")),
    ],
)
def test_numbers_in_any_form_are_those_numbers(written):
    np.testing.assert_allclose(features_of(written)[:, 0], VALUES)
    np.testing.assert_allclose(features_of(VALUES, written)[:, 0], VALUES)


@pytest.mark.parametrize("stray", ["?", "", " ", "about 40", "#DIV/0!", None])
def test_a_stray_among_numbers_is_an_empty_cell(stray):
    column = VALUES.astype(object).mask(VALUES.index == 3, stray)
    features = features_of(column)
    assert features[3].tolist() == [VALUES.drop(3).median(), 1]
    assert features[4].tolist() == [VALUES[4], 0]
    assert features_of(VALUES, column)[3] == VALUES.median()


@pytest.mark.parametrize(
    "written",
    [
        DAYS,
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DAYS.astype(str),
        *[
            DAYS.dt.strftime(form)
            for form in ("%m/%d/%y", "%d/%m/%Y %H:%M", "%d-%b-%y", "%d.%m.%Y", "%B %d, %Y")
        ],
    ],
)
def test_dates_in_any_form_are_seconds(written):
    assert features_of(written)[:, 0].tolist() == SECONDS.tolist()
    assert features_of(DAYS, written)[:, 0].tolist() == SECONDS.tolist()


@pytest.mark.parametrize("length", ["M", "Q", "W", "h"])
def test_a_period_is_its_start(length):
    periods = DAYS.dt.to_period(length)
    assert (features_of(periods) == features_of(periods.dt.start_time)).all()


def test_durations_are_seconds_also_as_text():
    waits = DAYS - DAYS[0]
    for written in (waits, waits.map(str)):
        assert features_of(written)[:, 0].tolist() == (SECONDS - SECONDS[0]).tolist()


def test_later_dates_are_left_alone_and_the_year_9999_is_drawn_in():
    assert features_of(DAYS, ["2090-01-01"])[0, 0] == pd.Timestamp("2090-01-01").timestamp()
    features = features_of([*DAYS.astype(str), "9999-12-31"])[:, 0]
    assert features[:-1].tolist() == SECONDS.tolist()
    assert SECONDS.max() < features[-1] < pd.Timestamp("2025").timestamp()


@pytest.mark.parametrize(
    ("trained", "later", "message"),
    [
        (VALUES, ["tall"], "'x' holds 'tall' in data row 1, but it held numbers"),
        (VALUES, ["tall", "short", "1"], "held numbers"),
        (SECONDS, DAYS, "held numbers"),
        (DAYS, SECONDS, "held dates"),
        (DAYS, ["01/02/2024"], "day may be first or second"),
        (DAYS, ["13/02/2024", "02/13/2024", "14/02/2024"], "written in another way"),
        (VALUES, [1, np.inf], "infinity at row 1, column 'x'"),
        (VALUES, [[1, 2]], "'x' holds lists"),
        (VALUES, [[1, 2], "a"], "'x' holds lists"),
    ],
)
def test_a_column_that_changed_its_kind_is_refused(trained, later, message):
    with pytest.raises(ValueError, match=message):
        features_of(trained, later)


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["yes", "no"], [True, False]),
        ([True, False], ["Yes", "no"]),
        (["01", "02", "A1"], [1, 2, "a1"]),
        ([1, 2], ["01", "02"]),
        (["None", "Mild", "Severe"], [np.nan, " mild", "SEVERE."]),
        ([None, "None", "x"], ["N/A", "None", "x"]),
        (["AABB", "AaBb", "aabb"], ["AABB", "AaBb", "aabb"]),
        (pd.cut([1, 5, 9], 3).tolist(), pd.cut([1, 5, 9], 3).astype(str)),
    ],
)
def test_a_value_is_found_however_another_program_wrote_it(trained, later):
    expected = features_of(trained * 10)[: len(trained)]
    assert len(np.unique(expected, axis=0)) == len(trained)
    assert features_of(trained * 10, later).tolist() == expected.tolist()


def test_an_unknown_category_is_no_known_one():
    assert features_of(["a", "b", "c"] * 2, ["z"]).tolist() == [[0, 0, 0]]
    assert features_of(["a", "b"] * 2, ["z"]).tolist() == [[0.5]]


def test_five_hundred_categories_are_all_kept_and_sparse():
    codes = np.arange(5000) % 500
    encoder, features = fit_encoder({"zip": [f"z{code}" for code in codes], "pay": 1e5 + 7.0 * codes})
    assert features.format == "csr" and features.indices.dtype == np.int32
    assert (features[:, 1:].toarray() == np.eye(500)[codes]).all()
    pay = features[:, [0]].toarray()
    np.testing.assert_allclose([pay.mean(), pay.std()], [0, 1], atol=1e-5)
    assert encoder.sources.tolist() == [1] + [0] * 500


def test_diagnosis_codes_are_categories_and_a_scale_is_too():
    codes = [*map(str, np.arange(990) % 50 + 400), *["V57"] * 10]
    assert fate_of({"x": codes}, "x").tolist() == ["category", "used: 51 values"]
    assert fate_of({"x": ["0", "1", "2", "3+"] * 9}, "x").kind == "category"
    assert fate_of({"x": pd.Categorical(np.arange(90) % 30)}, "x").kind == "category"
    assert fate_of({"x": [f"{7 * i:04}" for i in range(90)]}, "x").kind == "number"


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table[list(table)[::-1]].assign(extra="ignored"),
        pl.from_pandas,
        lambda table: pl.from_pandas(table).with_columns(pl.col("job").cast(pl.Categorical)),
        lambda table: pa.Table.from_pandas(table[list(table)[::-1]]),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype({"job": "category", "smokes": int}),
        lambda table: table.astype(str),
        lambda table: table.to_dict("list"),
        lambda table: table.to_dict("records"),
        lambda table: table.to_numpy(),
        lambda table: table.to_numpy().tolist(),
    ],
)
def test_every_kind_of_table_gives_the_same_features(convert):
    encoder, features = fit_encoder(PEOPLE)
    assert (encoder.transform(convert(PEOPLE)) == features).all()
    other, again = fit_encoder(convert(PEOPLE))
    assert sorted(again.sum(axis=0)) == sorted(features.sum(axis=0))
    assert other.names is None or set(other.names) >= set(PEOPLE)


def test_one_row_is_read_by_name():
    encoder, features = fit_encoder(PEOPLE)
    row = PEOPLE.iloc[7]
    for given in (row[::-1], row[::-1].to_dict(), row.tolist(), row.to_numpy()):
        assert encoder.transform(given).tolist() == [features[7].tolist()]
    with pytest.raises(ValueError, match=r"X_val lacks columns that it had in training: \['job'\]"):
        encoder.transform(row.drop("job"), name="X_val")
    with pytest.raises(ValueError, match="two columns named 'age'"):
        encoder.transform(pd.concat([PEOPLE, PEOPLE["age"]], axis=1))


def test_a_new_file_is_read_with_the_conventions_of_the_training_file(tmp_path):
    rows = "1.234,5;31/01/2024;01;a\n2,5;15/02/2024;A1;b\n7;16/02/2024;02;b\n"
    (tmp_path / "old.csv").write_text("pay;day;ward;y\n" + 2 * rows)
    (tmp_path / "new.csv").write_text("Ward;Day;Pay\n1;01/02/2024;1.200\n")
    encoder, _ = fit_encoder(ch.load_table(tmp_path / "old.csv", "y").take(np.arange(6)).inputs)
    expected = [[pd.Timestamp("2024-02-01").timestamp(), 1200, 1, 0, 0]]
    assert encoder_from_state(*encoder.state()).transform(tmp_path / "new.csv").tolist() == expected
    (tmp_path / "commas.csv").write_text("ward,day,pay\n1,2024-02-01,1.200\n")
    assert encoder.transform(tmp_path / "commas.csv")[0, 1] == 1.2


def test_unusable_inputs_are_refused_or_listed():
    table = PEOPLE.assign(ticket=[f"T-{i}" for i in range(200)], country="Peru")
    fates = fit_encoder(table)[0].fates()
    assert fates["kind"].tolist() == ["number", "category", "date", "flag", "identifier", "constant"]
    assert fates["fate"].str.startswith("used").tolist() == [True] * 4 + [False] * 2
    for X, options, message in [
        (table[["ticket"]], {}, "no usable column: 'ticket'"),
        (PEOPLE.assign(scan=[f"scans/{i}.PNG" for i in range(200)]), {}, "'scan' names image files"),
        (PEOPLE, {"backbone": "clip"}, "holds a table, not images"),
        (PEOPLE, {"backbone": "minilm"}, "no such column"),
        (np.eye(3), {"backbone": "minilm"}, "embeds text"),
        (PEOPLE[:0], {}, "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_encoder(X, **options)


def test_the_stored_form_holds_no_value_word_or_extreme_of_the_rows():
    names = [f"Person {chr(65 + i // 8)}ndersen" for i in range(200)]
    table = PEOPLE.assign(
        name=names,
        number=np.arange(200) // 8 + 700,
        note=[f"she has a rare case of {name.lower()} syndrome" for name in names],
        pay=np.r_[VALUES[1:], 987654.0],
    )
    assert fate_of(table, "number", subjects=table["number"]).kind == "subject"
    assert fate_of(table, "name", subjects=table["number"]).kind == "identifier"
    encoder, features = fit_encoder(table, subjects=table["name"])
    arrays, header = encoder.state()
    stored = json.dumps(header, allow_nan=False).encode() + b"".join(
        array.tobytes() for array in arrays.values()
    )
    for secret in ("ndersen", "nurse", "syndrome", "98765", str(VALUES.max()), str(VALUES.min())):
        assert secret.encode() not in stored
    assert (encoder_from_state(arrays, json.loads(json.dumps(header))).transform(table) == features).all()


def test_a_schema_of_format_1_gives_the_features_it_gave():
    columns = {
        "age": {"fill": 40.0, "marked": True, "dates": False},
        "id": {"levels": []},
        "pain": {"levels": ["Mild", "None", "mild", "1"]},
        "sex": {"levels": ["f", "m"]},
        "seen": {"fill": 5.0, "marked": False, "dates": True},
    }
    header = upgraded_header({"width": 5, "columns": columns, "backbone": None, "keep_images": False})
    table = {
        "age": [None, 999999, 3, 4],
        "pain": [None, "mild", "MILD.", "01"],
        "sex": ["m", "f", "x", "f"],
        "seen": [datetime.datetime(1970, 1, 2), None, None, None],
    }
    encoder = encoder_from_state({}, header)
    for each in (encoder, encoder_from_state(*encoder.state())):
        assert each.transform(table).tolist() == [
            [40, 1, 0, 1, 0, 0, 0, 1, 86400],
            [999999, 0, 0, 0, 1, 0, 1, 0, 5],
            [3, 0, 1, 0, 0, 0, 0, 0, 5],
            [4, 0, 0, 0, 0, 0, 1, 0, 5],
        ]


def test_your_own_backbone_is_stored_and_opens_from_format_1():
    import torch

    def network():
        return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten(), torch.nn.Linear(12, 3))

    pixels = RNG.integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    encoder, features = fit_encoder(pixels, backbone=network())
    arrays, header = encoder.state()
    old = {"width": 3, "columns": None, "backbone": {"name": None, "size": 224}, "keep_images": False}
    for stored in (header, upgraded_header(old)):
        np.testing.assert_allclose(encoder_from_state(arrays, stored, network()).transform(pixels), features)


def test_a_stored_schema_needs_neither_torch_nor_pillow():
    script = f"""
import sys
from chameleon.encoders.inputs import encoder_from_state, fit_encoder
encoder_from_state(*{fit_encoder({"x": [1, 2]})[0].state()}).transform({{"x": "3"}})
assert "PIL" not in sys.modules
fit_encoder({{"note": ["a b c d e", "a b c d e f", "g h i j k"]}})
assert not {{"torch", "timm", "numba", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_raw_diabetes_is_encoded_from_its_file(data_root):
    path = data_root / "tables/diabetes130.csv.gz"
    data = ch.load_table(path, "readmitted", "race", subject="patient_nbr")
    encoder, features = fit_encoder(data.inputs, subjects=data.subjects)
    kinds = encoder.fates().set_index("column")["kind"]
    assert set(kinds[["diag_1", "diag_2", "diag_3", "weight", "age"]]) == {"category"}
    assert sparse.issparse(features) and (encoder.transform(path) != features).nnz == 0
    assert (encoder.transform(pd.read_csv(path, nrows=20)) != features[:20]).nnz == 0
