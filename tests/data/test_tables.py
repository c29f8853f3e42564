import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chameleon as ch

CLEAN = pd.DataFrame(
    {
        "age": [31, 45, 27, 52, 38, 61],
        "income": [52630.5, 980.25, 1200.0, -15.5, 202046.0, 7.75],
        "job": ["cook", "nurse, night", "cook", "pilot", "Zoë's", "pilot"],
        "sex": ["f", "m", "m", "f", "f", "m"],
        "paid": ["yes", "no", "yes", "no", "yes", "no"],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)
SAVED = {
    "byte-order mark": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last newline": TEXT.strip(),
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "sep line": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "quoted": CLEAN.to_csv(index=False, quoting=1),
    "pandas index": CLEAN.to_csv(),
    "r row names": HEADER + "\n" + CLEAN.to_csv(header=False),
    "title": "Loans,,,,\n,,,,\n" + TEXT,
    "notes that name the label": "Target,paid\nExported,2024\n\n" + TEXT,
    "empty rows": f"{HEADER}\n\n,,,,\n  \n{BODY},,,,\n\n",
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "padded header": TEXT.replace("sex,paid", " Sex , PAID "),
    "thousands": CLEAN.assign(income=CLEAN["income"].map("{:,}".format)).to_csv(index=False),
    "currency": CLEAN.assign(income=CLEAN["income"].map("{} €".format)).to_csv(index=False),
    "one value spelt otherwise": TEXT.replace("yes", " Yes.", 1),
    "decomposed accent": TEXT.replace("ë", "e\u0308"),
}


@pytest.fixture
def load(tmp_path):
    def load(content, *roles, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ch.load_table(tmp_path / name, *(roles or ("paid", "sex")), **options)

    return load


def assert_clean(data):
    pd.testing.assert_frame_equal(data.inputs, CLEAN[["age", "income", "job"]], check_dtype=False)
    assert data.labels.tolist() == CLEAN["paid"].tolist()
    assert data.attributes.tolist() == CLEAN["sex"].tolist()


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(load, way):
    assert_clean(load(SAVED[way]))


def test_other_containers_and_encodings(load):
    assert_clean(load(gzip.compress(TEXT.encode()), name="table.csv.GZ"))
    assert_clean(load(CLEAN.set_axis([9, 3, 1, 4, 7, 0]).to_parquet(), name="table.parquet"))
    assert_clean(load(BODY, header=list(CLEAN)))
    for encoding in ("cp1252", "utf-16"):
        assert_clean(load(TEXT.encode(encoding)))
        assert_clean(load(TEXT.encode(encoding), encoding=encoding))


def empty_zip():
    zipfile.ZipFile(buffer := io.BytesIO(), "w").close()
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:-8], "data row 6 has 3 fields"),
        (TEXT.replace(",f,no", ',f,"no'), "data row 4 opens a quote"),
        (TEXT.replace("980.25", '"980,25"'), "'980,25' in data row 2"),
        (TEXT.replace("m,yes", "m,NA"), "'paid' is missing in data row 3"),
        (TEXT.replace("job", "age"), "two columns named 'age'"),
        (TEXT.replace("paid", "repaid"), "Valid names: age, income, job, sex, repaid"),
        (HEADER, "a header but no rows"),
        ("", "is empty"),
        ("<!DOCTYPE html><p>Quota exceeded", "is a web page"),
        (empty_zip(), "is an empty archive"),
        (b"PK\x03\x04 xl/workbook.xml", "a workbook that is damaged"),
        (CLEAN.to_parquet()[:-20], "cut short"),
        ("x;sex;paid\n1.234;f;no\n999;m;yes", "decimals or thousands"),
        ("x,sex,paid\n01/02/2024,f,no\n03/04/2024,m,yes", "day may be first or second"),
        ("x,sex,paid\n1,0.5,no\n2,0.7,yes", "'sex' is continuous"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_faulty_or_ambiguous_file_is_refused_with_its_cause(load, content, cause):
    with pytest.raises(ValueError, match=cause):
        load(content)


def test_a_cut_gzip_file_is_refused(load):
    with pytest.raises(ValueError, match="cut short"):
        load(gzip.compress(TEXT.encode())[:-12], name="table.csv.gz")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "?", "#DIV/0!", "NA", "2"], [1, np.nan, np.nan, np.nan, 2]),
        (["(1.5)", "2.5-", "−3", "50%", "$4"], [-1.5, -2.5, -3, 0.5, 4]),
        (["NA", "EU", "APAC"], ["NA", "EU", "APAC"]),
        (["None", "Mild", "NA"], ["None", "Mild", np.nan]),
        (["a", "A", "b"], ["a", "A", "b"]),
        (["0", "1", "2", "3+", "3+"], ["0", "1", "2", "3+", "3+"]),
        (["TRUE", "false"], [True, False]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["0x10", "0x11"], ["0x10", "0x11"]),
        (["9999-12-31"], [pd.Timestamp("9999-12-31", tz="UTC")]),
        *[
            ([day], [pd.Timestamp("2024-01-31", tz="UTC")])
            for day in (
                "2024-01-31",
                "31/01/2024",
                "1/31/2024",
                "31.01.2024",
                "31 Jan 2024",
                "January 31, 2024",
                "1/31/24",
                "31-Jan-24",
                "1/31/2024 12:00 AM",
                "2024-01-31T01:00+01:00",
            )
        ],
    ],
)
def test_cells(load, cells, expected):
    data = load(pd.DataFrame({"x": cells, "y": 1}).to_csv(index=False), "y")
    pd.testing.assert_series_equal(data.inputs["x"], pd.Series(expected, name="x"), check_dtype=False)


def test_words_among_measurements_are_kept_for_the_encoder(load):
    text = pd.DataFrame({"x": [*range(30), *["<5"] * 10], "z": 0, "y": 1}).to_csv(index=False)
    assert load(text, "y").inputs["x"][[0, 39]].tolist() == ["0", "<5"]
    assert load(text, "y", verbatim="x").inputs["x"].dtype == "category"
    assert list(load(text, "y", drop="x").inputs) == ["z"]


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from([".", ".,", ". ", ".'", ",", ",.", ",\u00a0"]),
    st.sampled_from(",;\t"),
)
def test_numbers_survive_any_locale(tmp_path_factory, cents, marks, separator):
    local = str.maketrans({".": marks[0], ",": marks[1:]})
    path = tmp_path_factory.getbasetemp() / "locale.csv"
    cells = [f"{value / 100:,.2f}".translate(local) for value in cents]
    pd.DataFrame({"x": cells, "y": 1}).to_csv(path, sep=separator, index=False)
    assert ch.load_table(path, "y").inputs["x"].tolist() == [value / 100 for value in cents]


def test_the_decimal_mark_comes_from_other_columns_or_the_caller(load):
    assert load("x;z;y\n1.234;0,5;1", "y").inputs["x"][0] == 1234
    assert load("x;z;y\n1.234;0.5;1", "y").inputs["x"][0] == 1.234
    assert load("x;y\n1.234;1", "y", decimal=",").inputs["x"][0] == 1234


def test_lines_longer_than_the_csv_modules_field_limit(load):
    table = pd.DataFrame([["word " * 400 + "end"] * 80] * 2).assign(y=[0, 1])
    assert load(table.to_csv(index=False), "y").inputs.shape == (2, 80)


def test_splits_subjects_and_several_attributes(load):
    table = CLEAN.assign(part=["Train", "0", "val", "1", "TEST", "2"], who=["007", "7", "a", "a", "b", "c"])
    data = load(table.to_csv(index=False), "paid", ["sex", "age"], split="part", subject="who")
    assert list(data.inputs) == ["income", "job"]
    assert data.splits.tolist() == ["train", "train", "validation", "validation", "test", "test"]
    assert data.subjects[:2].tolist() == ["007", "7"]
    assert data.split("test").attributes.tolist() == [["f", 38], ["m", 61]]
    with pytest.raises(ValueError, match="'cook' in data row 1"):
        load(TEXT, split="job")
    with pytest.raises(ValueError, match="cannot also be a feature"):
        load(TEXT, features=["age", "paid"])


def test_a_value_that_is_its_columns_name_does_not_become_the_header(load):
    table = pd.DataFrame({"words": np.arange(20) + 10, "links": 1, "spam": ["ham", "spam"] * 10})
    data = load(table.to_csv(), "spam")
    assert (len(data), list(data.inputs)) == (20, ["words", "links"])
    assert len(load("Target,spam,,\n" + table.to_csv(), "spam")) == 20


@pytest.mark.parametrize("labels", [["AABB", "AaBb", "aabb"], ["01", "1", "001"], ["ABC", "abc"]])
def test_common_labels_that_look_alike_stay_apart(load, labels):
    text = "x,y\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels * 20))
    assert load(text, "y").labels.tolist() == labels * 20


def test_joined_files_lose_their_second_header_and_their_full_stops(load):
    data = load("\ufeffx,y\n1,low\n2,high\n\ufeffx,y\n3,low.\n4,high.\n", "y")
    assert data.inputs["x"].tolist() == [1, 2, 3, 4]
    assert data.labels.tolist() == ["low", "high"] * 2


def test_cells_of_many_lines_and_a_file_of_one_column(load):
    letter = "Dear all,\n" + "more; and more\n" * 300 + "Yours"
    table = pd.DataFrame({"letter": letter, "y": [0, 1], "n": 2})
    assert load(table.to_csv(index=False), "y").inputs["letter"].tolist() == [letter] * 2
    assert load("note\nhot; dry\ncold\nwet\nmild\n", None).inputs["note"][0] == "hot; dry"


def test_new_rows_need_no_label_and_keep_their_codes(load):
    data = load('pay,ward\n"$1,200",01\n$300,02\n', None)
    assert data.labels is None and repr(data).startswith("table: 2 rows")
    assert data.inputs.to_dict("list") == {"pay": [1200, 300], "ward": ["01", "02"]}


def test_a_workbook_is_read_from_the_worksheet_that_names_the_columns(load):
    def workbook(**tables):
        with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
            for name, table in tables.items():
                table.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
        return buffer.getvalue()

    notes = pd.DataFrame({"note": ["Exported in 2024"]})
    assert_clean(load(workbook(notes=notes, rows=CLEAN), name="table.xlsx"))
    days = pd.to_datetime(["2024-02-01 00:00", "2024-02-03 13:05"], utc=True)
    table = pd.DataFrame(
        {"day": days.tz_localize(None), "ward": ["01", "02"], "x": [1.234, 2], "y": [True, False]}
    )
    data = load(workbook(rows=table), "y", name="table.xlsx")
    assert data.inputs.to_dict("list") == {"day": days.tolist(), "ward": ["01", "02"], "x": [1.234, 2]}
    assert data.labels.tolist() == [True, False]
    assert load(workbook(rows=table.assign(z="3,5")), "y", name="table.xlsx").inputs["x"][0] == 1.234
    with pytest.raises(ValueError, match=r"worksheets \['train', 'test'\]"):
        load(workbook(train=CLEAN, test=CLEAN), name="table.xlsx")


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("is_training_image", "1 0", ["train", "test"]),
        ("train", "TRUE FALSE", ["train", "test"]),
        ("is_test", "1 0", ["test", "train"]),
        ("is_valid", "True False", ["validation", "train"]),
        ("split", "1 0", ["validation", "train"]),
    ],
)
def test_a_flag_as_the_split_means_what_its_name_says(load, name, cells, expected):
    text = pd.DataFrame({"x": 1, "y": [0, 1], name: cells.split()}).to_csv(index=False)
    assert load(text, "y", split=name).splits.tolist() == expected


def test_a_flag_whose_name_leaves_doubt_is_refused(load):
    with pytest.raises(ValueError, match="which of its values marks training rows"):
        load("x,y,train_test\n1,a,0\n2,b,1", "y", split="train_test")


def test_adult_equals_what_pandas_reads(data_root, load):
    path = data_root / "adult/adult.csv.gz"
    table = pd.read_csv(path)
    for data in ch.load_table(path, "salary", "sex"), load(table.to_csv(sep=";"), "salary", "sex"):
        pd.testing.assert_frame_equal(data.inputs, table.drop(columns=["salary", "sex"]))
        assert data.counts()["train"].tolist() == table.groupby(["salary", "sex"]).size().tolist()
