"""Labels, attributes and features as users bring them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from chameleon.checks import check_aligned, check_features, encode_attributes, encode_labels, encode_subjects

RNG = np.random.default_rng(0)
MEASUREMENTS = {
    "ages": RNG.integers(18, 90, 400),
    "many ages, as floats": RNG.integers(18, 90, 20_000) * 1.0,
    "a score": RNG.integers(25, 347, 442),
    "counts": RNG.negative_binomial(3, 0.2, 5000),
    "prices": RNG.integers(1, 150, 500) * 50,
    "identifiers": np.arange(300),
}
CODES = {
    "a hundred classes": RNG.integers(100, size=2000),
    "five shots": np.arange(200).repeat(5),
    "a long tail": np.arange(100).repeat(np.geomspace(500, 5, 100).astype(int)),
    "sites of all sizes": np.arange(1, 41).repeat(RNG.lognormal(3, 1.5, 40).astype(int) + 1),
    "postcodes": RNG.choice(RNG.integers(10_000, 99_999, 40), 1000),
    "thirty sites in a hundred rows": np.array([f"site {i % 30}" for i in range(100)]),
    "ages as a categorical": pd.Categorical(MEASUREMENTS["ages"]),
}


@pytest.mark.parametrize("encode", [encode_labels, encode_attributes])
def test_measurements_are_refused_and_codes_are_not(encode):
    for values in MEASUREMENTS.values():
        with pytest.raises(ValueError, match=r"continuous.*Bin"):
            encode(values)
    for values in CODES.values():
        codes, levels = encode(values)
        assert np.array_equal(levels[codes], values)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([0.5, 1.25], "regression"),
        (np.eye(3), "multi-label"),
        (sparse.eye(3).tocsr(), "multi-label"),
        ([["a"], ["a", "b"]], "multi-label"),
        (pd.Series([["a"], ["b"]]), "multi-label"),
        (pl.Series([["a"], ["b"]]), "multi-label"),
        ("income", "column itself"),
        (np.array(["a", np.nan, "b"]), "missing label.*row 1"),
        (np.ma.masked_equal([0, 9, 1], 9), "missing label.*row 1"),
    ],
)
def test_targets_that_are_not_classes_get_their_cause(y, cause):
    with pytest.raises(ValueError, match=cause):
        encode_labels(y)


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_every_library_gives_the_same_groups(table):
    columns = table({"sex": ["m", "f", None, "f", "nan"], "ward": [2, 1, 1, None, 1]})
    codes, levels = encode_attributes(columns)
    assert codes.tolist() == [1, 0, -1, -1, -1] and levels.tolist() == [("f", 1), ("m", 2)]
    assert encode_attributes(columns["ward"]).codes.tolist() == [1, 0, 0, -1, 0]


def test_long_subject_numbers_stay_apart_beside_a_missing_one():
    subjects = pd.Series([2**60, 2**60 + 1, None, 2**60], dtype="Int64")
    assert encode_subjects(subjects).tolist() == [0, 1, 2, 0]


def test_only_one_index_in_two_orders_is_refused():
    shuffled = pd.Series([1, 2, 3], index=[2, 0, 1])
    check_aligned(
        X=shuffled, y=shuffled, attributes=pd.Series([1, 2, 3], index=list("abc")), subjects=[1, 2, 3]
    )
    for other in (shuffled.sort_index(), {"sex": shuffled.sort_index()}):
        with pytest.raises(ValueError, match="different orders"):
            check_aligned(X=shuffled, attributes=other)


def test_features_lose_no_digits_and_hide_no_cells():
    assert check_features(np.int32([[1_700_000_001]])).item() == 1_700_000_001
    with pytest.raises(ValueError, match="row 0, column 1"):
        check_features(np.ma.masked_equal([[1, -9999]], -9999))
    with pytest.raises(ValueError, match="sparse"):
        check_features(sparse.eye(3))
    assert np.array_equal(check_features(sparse.eye(3), densify=True), np.eye(3))


def test_errors_do_not_echo_whole_cells():
    note = "The patient said a great many private things. " * 20
    for call in (lambda: encode_labels([note, note]), lambda: check_features([[note]])):
        with pytest.raises(ValueError) as raised:
            call()
        assert "private" not in str(raised.value)
