"""Ordinary arrays pass through untouched, and faulty columns are mended."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

from chameleon.encoders.inputs import encoder_from_state, fit_encoder

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(2000, 4))
ORDINARY = {
    "gaussian": NORMAL,
    "float32": NORMAL.astype(np.float32),
    "ten rows": NORMAL[:10],
    "a distant cluster": NORMAL + 40 * (np.arange(2000) % 30 == 0)[:, None],
    "counts and flags": np.c_[RNG.poisson(0.5, 2000), RNG.random(2000) < 0.005, np.ones(2000)],
    "pixels": load_digits().data,
    "rectified features": np.maximum(RNG.normal(-1.5, 1, (2000, 128)), 0) ** 3,
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_an_ordinary_array_is_not_even_copied(kind):
    X = ORDINARY[kind]
    encoder, features = fit_encoder(X)
    assert features is X and encoder.transform(X) is X
    assert np.array_equal(fit_encoder(pd.DataFrame(X))[1], X[:, np.ptp(X, axis=0) > 0])


@pytest.mark.parametrize("width", [4, 200])
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_extreme_cells_are_drawn_in_and_keep_their_order(width, wrap):
    X = np.random.default_rng(1).normal(size=(500, width))
    X[:3, 1] = 999999, 999, -1e9
    encoder, features = fit_encoder(wrap(X))
    assert X[0, 1] == 999999, "the user's array is left alone"
    assert np.abs(features[:, 1]).max() < 6
    assert (features[:, 1].argsort() == X[:, 1].argsort()).all()
    assert (features[3:] == X[3:]).mean() > 0.999
    assert "extreme cells drawn in" in encoder.fates()["fate"][1]
    assert (encoder_from_state(*encoder.state()).transform(wrap(X)) == features).all()


def test_an_extreme_cell_in_later_rows_or_in_a_rare_flag_is_drawn_in():
    assert fit_encoder(NORMAL)[0].transform([[999999, 9, 0, 0]])[0, :2] == pytest.approx([22, 9], abs=1)
    flag = np.r_[999999, np.ones(60), np.zeros(2000)][:, None]
    assert fit_encoder(flag)[1][:, 0].max() < 2


@pytest.mark.parametrize("shape", [np.exp, lambda x: 100 - np.exp(x), lambda x: np.exp(x) * (x > -1)])
def test_a_long_tail_is_straightened(shape):
    features = fit_encoder(shape(2 * NORMAL[:, :1]))[1]
    assert abs(np.corrcoef(features[:, 0], NORMAL[:, 0])[0, 1]) > 0.9


@pytest.mark.parametrize("width", [3, 100])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_is_constant_but_for_rounding_is_constant(width, dtype):
    shares = np.random.default_rng(2).random((500, width)).astype(dtype)
    total = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(total) > 0
    X = np.c_[shares, total]
    assert np.ptp(fit_encoder(X)[1][:, -1]) == 0
    assert np.array_equal(fit_encoder(pd.DataFrame(X.astype(float)))[1], shares)


def test_timestamps_keep_their_digits_even_in_float32():
    stamps = (1.7e9 + 10 * NORMAL).astype(np.int32)
    features = fit_encoder(stamps)[1].astype(np.float32)
    assert (features - features[0] == stamps - stamps[0]).all()


def test_masked_cells_are_empty():
    X = np.ma.masked_values([[1.0, 5], [-9999, 6], [3, 7], [8, 8]], -9999)
    encoder, features = fit_encoder(X)
    assert features[:2].tolist() == [[1, 0, 5], [3, 1, 6]]
    assert encoder.names is None and encoder.transform(np.array([[2.0, 4]])).tolist() == [[2, 0, 4]]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dok", "lil"])
def test_sparse_input_stays_sparse(layout):
    X = sparse.random(20, 50_000, density=1e-4, format=layout, random_state=np.random.default_rng(0))
    encoder, features = fit_encoder(X)
    assert features.format == "csr" and (features != X.tocsr()).nnz == 0
    with pytest.raises(ValueError, match="X_val has 3 features"):
        encoder.transform(sparse.eye(3), name="X_val")
