"""Small made-up data for tests."""

import numpy as np
import torch

from chameleon.rows import Rows

CPU = torch.device("cpu")


def make_rows(counts, features=6, seed=0, signal=1.0):
    """Gaussian rows whose mean adds a label part and an attribute part; `counts` is (classes, attributes)."""
    counts, rng = np.asarray(counts), np.random.default_rng(seed)
    y, a = np.divmod(rng.permutation(np.repeat(np.arange(counts.size), counts.ravel())), counts.shape[1])
    world = np.random.default_rng(1000 + features)  # the same centres for every seed
    by_label, by_attribute = (
        world.normal(size=(size, features)) * 2 / features**0.5 for size in counts.shape
    )
    X = signal * by_label[y] + 1.5 * by_attribute[a] + rng.normal(size=(len(y), features))
    return Rows(X.astype(np.float32), y, a, *counts.shape)
