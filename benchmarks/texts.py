"""Texts as features, beside scikit-learn and sentence-transformers: python -m benchmarks.texts"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.timing import timed
from chameleon.backbones.embedding import embed
from chameleon.backbones.sentences import SENTENCE_MODELS
from chameleon.data.files import data_root
from chameleon.encoders.inputs import fit_encoder

EMBEDDED_TEXTS = 600


def best_auroc(train: Any, y: Any, held: Any, y_held: Any) -> float:
    """Of logistic regression, at the best of three penalties."""
    models = [LogisticRegression(C=C, max_iter=500).fit(train, y) for C in (1, 3, 10)]
    return max(float(roc_auc_score(y_held, model.decision_function(held))) for model in models)


def terms(posts: pd.DataFrame) -> None:
    train, held = np.split(np.random.default_rng(0).permutation(len(posts)), [int(0.6 * len(posts))])
    texts, y = posts["comment"].to_numpy(object), (posts["label"] != "normal").to_numpy()
    seconds, (encoder, features) = timed(partial(fit_encoder, texts[train]), 3)
    score = best_auroc(features, y[train], encoder.transform(texts[held]), y[held])
    print(f"Hashed terms: {seconds:.2f} s, {features.shape[1]:,} features, AUROC {score:.4f}")
    peers = {
        "defaults": TfidfVectorizer(),
        "with word pairs": TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
    }
    for name, peer in peers.items():
        peer_seconds, features = timed(partial(peer.fit_transform, texts[train]), 3)
        score = best_auroc(features, y[train], peer.transform(texts[held]), y[held])
        print(
            f"TfidfVectorizer, {name}: {peer_seconds:.2f} s, AUROC {score:.4f}: {peer_seconds / seconds:.1f}x"
        )


def embeddings(name: str, column: pd.Series) -> None:
    from sentence_transformers import SentenceTransformer

    texts = column.drop_duplicates().dropna().sample(EMBEDDED_TEXTS, random_state=0).tolist()
    peer = SentenceTransformer(SENTENCE_MODELS["minilm"], model_kwargs={"use_kernels": False})
    ours = partial(embed, backbone="minilm", cache=False, progress=False)
    for warm_up in (ours, peer.encode):
        warm_up(texts[:32])
    seconds, features = timed(partial(ours, texts))
    peer_seconds, exact = timed(partial(peer.encode, texts))
    print(
        f"MiniLM on {name}: {len(texts) / seconds:.0f} texts a second, against {len(texts) / peer_seconds:.0f} in "
        f"float32: {peer_seconds / seconds:.1f}x; lowest cosine {(features * np.asarray(exact)).sum(axis=1).min():.4f}"
    )


def main() -> None:
    folder = data_root() / "text"
    if not folder.is_dir():
        print(f"Texts: not run, since {folder} is missing.")
        return
    posts = pd.read_csv(folder / "hatexplain.csv.gz")
    terms(posts)
    embeddings("HateXplain", posts["comment"])
    embeddings("CEBaB", pd.read_csv(folder / "cebab.csv.gz")["description"])


if __name__ == "__main__":
    main()
