import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import chameleon as ch


def numbered(n=400, **columns):
    """Rows whose only feature is their number."""
    rng = np.random.default_rng(0)
    return ch.Dataset(
        np.arange(n, dtype=float)[:, None], rng.integers(2, size=n), rng.integers(2, size=n), **columns
    )


def test_tasks_never_separate_a_subjects_rows():
    (task,) = numbered(subjects=np.arange(400) // 2).tasks(sizes=[80], shifts=[ch.Shift()])
    subjects = np.concatenate([rows.X[:, 0] // 2 for rows in task.load()])
    assert len(subjects) == len(set(subjects)) > 120


def test_a_split_that_lacks_a_class_keeps_the_codes():
    table = pd.DataFrame({"x": [1.0, 3.0, None]}, index=[7, 2, 5])
    data = ch.Dataset(table, ["a", "b", "b"], ["u", "u", "v"], ["train", "train", "test"])
    rows = data.rows("test")
    assert rows.counts.tolist() == [[0, 0], [0, 1]]
    assert rows.X.tolist() == [[2.0]], "the empty cell takes the training median"


def test_texts_sparse_features_and_other_libraries_tables_are_inputs():
    texts = ["good soup", "bad soup", "good", "bad"]
    for inputs, width in [(texts, 3), (sparse.eye(4), 4), (pl.DataFrame({"x": [1, 2, 3, 5]}), 1)]:
        data = ch.Dataset(inputs, [1, 0, 1, 0])
        assert not data.holds_images and data.embedded() is data
        assert len(data.take(np.arange(3))) == 3
        assert data.rows().X.shape == (4, width)


def test_a_missing_attribute_is_counted_apart_and_never_coded():
    data = ch.Dataset(np.eye(3), [0, 1, 1], ["u", np.nan, "v"])
    assert data.counts()["train"].to_dict()["1", "(unknown)"] == 1
    with pytest.raises(ValueError, match="no attribute at row 1"):
        data.rows()


def test_errors_name_the_cause(tmp_path):
    with pytest.raises(ValueError, match="Valid names: train"):
        numbered().split("test")
    with pytest.raises(ValueError, match="Unknown split 'val'"):
        numbered(1, splits=["val"])
    with pytest.raises(ValueError, match="inputs has 3 rows but labels has 400"):
        numbered().with_features(np.eye(3))
    np.save(tmp_path / "pickled.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match=r"not a \.npy file of numbers"):
        numbered().with_features(tmp_path / "pickled.npy")


def test_the_gallery_has_a_row_for_each_group_and_draws_names_as_text():
    import matplotlib.pyplot as plt

    pixels = np.arange(3, dtype=np.uint8)[:, None, None] * np.ones((3, 4, 4), np.uint8)
    figure = ch.gallery(ch.Dataset(pixels, ["b", r"$\oops$", "b"], ["u", "u", "v"]), examples=2)
    figure.canvas.draw()
    rows = [(ax.get_ylabel(), ax.images[0].get_array().max()) for ax in figure.axes if ax.images]
    plt.close(figure)
    assert rows == [("$\\oops$\nu\nn = 1", 1), ("b\nu\nn = 1", 0), ("b\nv\nn = 1", 2)]
