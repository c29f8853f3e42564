"""Texts as hashed terms and as embeddings."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import chameleon as ch
from chameleon.encoders.inputs import encoder_from_state, fit_encoder

RNG = np.random.default_rng(0)
TEXTS = [" ".join(f"w{word}" for word in RNG.zipf(1.2, RNG.integers(3, 15)) % 400) for _ in range(400)]


def test_the_weights_are_those_of_scikit_learn():
    encoder, _ = fit_encoder(TEXTS[:300])
    peer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(TEXTS[:300])
    ours, theirs = encoder.transform(TEXTS[300:]), peer.transform(TEXTS[300:])
    assert ours.shape == theirs.shape and ours.format == "csr"
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-6)


@pytest.mark.parametrize(
    "column", [tuple, np.array, pd.Series, pl.Series, pa.array, lambda x: pd.DataFrame({"note": x})]
)
def test_any_column_of_strings_is_text(column):
    encoder, features = fit_encoder(TEXTS)
    assert encoder.kind == "text"
    assert (fit_encoder(column(TEXTS))[1] != features).nnz == 0
    assert (encoder_from_state(*encoder.state()).transform(column(TEXTS)) != features).nnz == 0


def test_text_stands_beside_numbers_and_comes_from_a_file(tmp_path):
    table = pd.DataFrame({"stars": np.arange(400) % 5, "review": [None, *TEXTS[1:]]})
    encoder, features = fit_encoder(table)
    assert encoder.fates()["kind"].tolist() == ["number", "text"]
    assert features[[0], 1:].nnz == 0
    table.to_csv(tmp_path / "new.csv")
    assert (encoder.transform(tmp_path / "new.csv") != features).nnz == 0
    alone, expected = fit_encoder(TEXTS)
    pd.Series(TEXTS, name="review").to_csv(tmp_path / "new.csv", index=False)
    assert (alone.transform(tmp_path / "new.csv") != expected).nnz == 0


def test_case_punctuation_and_scripts_without_spaces():
    encoder, _ = fit_encoder(["good food", "good soup", "很好吃", "不好吃", "bad"])
    features = encoder.transform(["GOOD,", "good", "好吃吗", "nothing known", ""])
    assert features[0].tolist() == features[1].tolist()
    assert (features != 0).sum(axis=1).tolist() == [1, 1, 3, 0, 0]
    with pytest.raises(ValueError, match="list of strings"):
        encoder.transform("good food")


@pytest.mark.parametrize(
    "pattern",
    ["gone/{}.jpg", "{}.PNG", "my scans/{}.png", "scans/{}", "C:\\scans\\{}", "ISIC_{}", "img-{0}-{1}.nii"],
)
def test_names_of_missing_images_never_become_text(pattern):
    with pytest.raises((FileNotFoundError, ValueError), match=r"is missing|name images"):
        fit_encoder([pattern.format(i, i % 2) for i in range(30)])


def test_a_word_is_kept_if_all_subjects_use_it_but_not_if_only_one_does():
    texts = ["good soup", "bad soup", "Zanzibar good", "Zanzibar bad", "good", "bad"]
    encoder, _ = fit_encoder(texts, subjects=[0, 0, 1, 1, 2, 2])
    assert encoder.transform(["good", "bad", "Zanzibar soup"]).tolist() == [[1, 0], [0, 1], [0, 0]]


def test_a_text_that_mentions_an_image_is_text():
    assert fit_encoder(["look at cat.jpg", *TEXTS])[0].kind == "text"


def test_embeddings_equal_the_models_own_and_come_from_the_cache(data_root, monkeypatch):
    from sentence_transformers import SentenceTransformer

    texts = ["The soup was cold, and so was the waiter.", "Lovely!", "", "Lovely!", "word " * 600]
    peer = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", model_kwargs={"use_kernels": False})
    embeddings = ch.embed(texts, "minilm")
    assert (embeddings * peer.encode(texts)).sum(axis=1).min() > 0.999
    monkeypatch.setattr("chameleon.backbones.sentences._load", None)
    encoder, features = fit_encoder(texts, backbone="minilm")
    np.testing.assert_allclose(features[:, -384:].toarray(), embeddings)
    assert (encoder_from_state(*encoder.state()).transform(texts) != features).nnz == 0
