"""The paper's five algorithms as one would first write them: `nn.Linear`, Adam and autograd.

This is the peer of the meta-dataset benchmark, and the independent answer in the trainer's tests. It shares only
the random draws with the library: the starting weights, and the order of the rows within each group.
"""

import numpy as np
import torch
from torch.nn import functional

from chameleon.rows import Rows, rank_within
from chameleon.training.paper import initial_weight


def resample(rows: Rows, algorithm: str, seed: int) -> Rows:
    """Cycle through each group's shuffled rows until it has the target size."""
    order, sizes = (
        np.argsort(rank_within(rows.groups, np.random.default_rng(seed))),
        rows.counts[rows.counts > 0],
    )
    target = sizes.max() if algorithm == "oversample" else sizes.min()
    return rows.take(
        np.concatenate([np.resize(order[rows.groups[order] == g], target) for g in np.unique(rows.groups)])
    )


def plain_fit(rows: Rows, algorithm: str, seed: int, steps: int = 1000) -> torch.nn.Linear:
    if algorithm in ("oversample", "undersample"):
        rows = resample(rows, algorithm, seed)
    binary = rows.n_classes == 2
    X, y = (
        torch.tensor(rows.X, dtype=torch.float32),
        torch.tensor(rows.y, dtype=torch.float32 if binary else None),
    )
    _, groups, sizes = torch.tensor(rows.groups).unique(return_inverse=True, return_counts=True)
    group_mean, scale = functional.one_hot(groups).T / sizes[:, None], (sizes / sizes.max())[groups, None]
    q = torch.ones(len(sizes)) / len(sizes)

    model = torch.nn.Linear(X.shape[1], 1 if binary else rows.n_classes, bias=False)
    model.weight.data = torch.tensor(initial_weight(model.out_features, model.in_features, seed))
    adam = torch.optim.Adam(model.parameters(), weight_decay=1e-4)
    for _ in range(steps):
        logits = model(X) * scale if algorithm == "logit_correction" else model(X)
        if binary:
            losses = functional.binary_cross_entropy_with_logits(logits.squeeze(1), y, reduction="none")
        else:
            losses = functional.cross_entropy(logits, y, reduction="none")
        if algorithm == "groupdro":
            losses = group_mean @ losses
            q = q * torch.exp(1e-3 * losses.detach())
            q = q / q.sum()
            loss = q @ losses
        else:
            loss = (group_mean @ losses).mean() if algorithm == "logit_correction" else losses.mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
    return model
