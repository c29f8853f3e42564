import os
import subprocess
import sys
import tempfile
from dataclasses import replace

import numba
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

import chameleon as ch
from benchmarks.plain import plain_fit
from chameleon.algorithms.base import train
from chameleon.algorithms.registry import get_algorithms
from chameleon.linalg import Ridge
from chameleon.rows import Rows, Split
from chameleon.standardising import standardise
from chameleon.training.batch import Batch
from chameleon.training.converged import Converged
from chameleon.training.kernel import compiled, evaluate, pack, work_for
from chameleon.training.objectives import Objective, Problem
from chameleon.training.paper import Paper
from tests.samples import CPU, make_rows

FIVE = get_algorithms(ch.PAPER_ALGORITHMS)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "tables",
    [
        [[[1200, 30], [70, 400]], [[20, 1], [0, 33]]],  # the kernel: two sizes in a batch, an empty group
        [[[60, 9], [7, 50], [20, 21]], [[9, 8], [7, 6], [5, 4]]],  # torch: three classes, padded
    ],
)
def test_the_batched_trainer_equals_the_plain_loop(tables, device):
    data = [make_rows(counts, features=13, seed=seed) for seed, counts in enumerate(tables)]
    for seed, models in enumerate(train(FIVE, [*map(Split, data)], Paper(), [0, 1], torch.device(device))):
        for name, model in zip(ch.PAPER_ALGORITHMS, models, strict=True):
            plain = plain_fit(data[seed], name, seed).weight.detach().numpy()
            np.testing.assert_allclose(model.weight, plain, atol=2e-5, err_msg=name)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 3), st.integers(1, 40), st.integers(1, 12))
def test_gradients_and_losses_equal_autograd_for_any_objective(seed, classes, attributes, features, columns):
    rng = np.random.default_rng(seed)
    rows = make_rows(rng.integers(1, 300, (classes, attributes)), features, seed)
    objectives = [
        Objective(
            rng.random(len(rows)) * (rng.random(len(rows)) < rng.choice([0.3, 1]))
            + (np.arange(len(rows)) == 0),
            scale=rng.random(rows.n_groups),
            offset=rng.normal(size=(rows.n_groups, classes)),
            group_step=1.0,
        )
        for _ in range(columns)
    ]
    shape = (1, columns, 1 if classes == 2 else classes, features)
    weight = torch.tensor(rng.normal(size=shape) * rng.choice([0.1, 1, 30]), requires_grad=True)
    losses = []
    for w, objective in zip(weight[0], objectives, strict=True):
        logits = torch.nn.functional.pad(torch.tensor(rows.X).double() @ w.T, (classes - len(w), 0))
        logits = logits * torch.tensor(objective.scale[rows.groups, None]) + torch.tensor(
            objective.offset[rows.groups]
        )
        each = torch.nn.functional.cross_entropy(logits, torch.tensor(rows.y), reduction="none")
        losses.append(each @ torch.tensor(objective.weights / objective.weights.sum()))
    sum(losses).backward()

    problem, expected, weight_32 = (
        Problem(rows, objectives, 0),
        torch.stack(losses).detach(),
        weight.detach().float(),
    )
    batch = Batch([problem], CPU)

    def mix(by_group):
        np.testing.assert_allclose((by_group * batch.shares).sum(2)[0], expected, rtol=2e-5)
        return batch.shares

    np.testing.assert_allclose(batch.gradient(weight_32, mix), weight.grad, atol=5e-6)
    if classes == 2:
        packed = pack(problem)
        padded = np.pad(weight_32[0, :, 0], [(0, 0), (0, packed.X.shape[1] - features)])
        evaluate(padded, packed, work := work_for(packed))
        np.testing.assert_allclose((work.losses * packed.shares).sum(1), expected, rtol=2e-5)
        np.testing.assert_allclose(
            packed.shares[:, None] @ work.gradients[..., :features], weight.grad[0], atol=5e-6
        )


def test_the_kernel_compiles_where_no_cache_can_be_written(monkeypatch):
    def refuse(*args, **options):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # how Numba tries a folder
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(lambda x: x + 1)
    assert compiled(lambda x: x + 1)(1) == 2


def test_the_kernel_is_right_on_a_cpu_without_wide_vectors(tmp_path):
    narrow = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    code = (
        "from chameleon.training.simd import LANES; assert LANES == 8\n"
        "from tests.test_training import test_gradients_and_losses_equal_autograd_for_any_objective as check\n"
        "for columns in (3, 12): check.hypothesis.inner_test(0, 2, 2, 19, columns)"
    )
    assert subprocess.run([sys.executable, "-c", code], env=narrow).returncode == 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("counts", "features"), [([[300, 20], [9, 80]], 8), ([[50, 5], [6, 40], [9, 9]], 200)]
)
def test_converged_equals_scikit_learn(counts, features, device):
    rows, recipe = make_rows(counts, features), Converged()
    objectives = [Objective(np.ones(len(rows))), Objective(1 / rows.group_size, penalty=10)]
    [models] = recipe.solve([Problem(rows, objectives, 0)], torch.device(device))
    for objective, model in zip(objectives, models, strict=True):
        weights = objective.weights / objective.weights.sum()
        penalty = recipe.strength * objective.penalty * features * (weights @ weights)
        Z = scale(rows.X.astype(float))
        peer = LogisticRegression(C=1 / penalty, tol=1e-10, max_iter=5000).fit(
            Z, rows.y, sample_weight=weights
        )
        logits = model.logits(rows.X)
        np.testing.assert_allclose(
            np.exp(logits - logsumexp(logits, 1, keepdims=True)), peer.predict_proba(Z), atol=3e-3
        )


def test_converged_groupdro_minimises_the_smooth_worst_group_loss():
    rows, recipe = make_rows([[300, 20], [9, 80]], 5), Converged()
    Z, balance = scale(rows.X.astype(float)), 1 / rows.group_size / 4
    penalty = recipe.strength * 5 * (balance @ balance)

    def objective(x):
        losses = np.logaddexp(0, (1 - 2 * rows.y) * (Z @ x[:-1] + x[-1]))
        by_group = np.bincount(rows.groups, losses) / rows.counts.ravel()
        return recipe.temperature * logsumexp(by_group / recipe.temperature) + penalty * x[:-1] @ x[:-1] / 2

    best = minimize(objective, np.zeros(6), tol=1e-10).x
    [[model]] = train(get_algorithms("groupdro"), [Split(rows)], recipe, [0], CPU)
    np.testing.assert_allclose(model.logits(rows.X)[:, 1], Z @ best[:-1] + best[-1], atol=0.02)


@pytest.mark.parametrize("recipe", [Paper(steps=200), Converged()])
def test_a_model_does_not_depend_on_its_batch(recipe):
    data = [make_rows([[90, 10], [12, 70 + seed]], seed=seed) for seed in range(3)]
    together = train(FIVE, [*map(Split, data)], recipe, [0, 1, 2], CPU)[1]
    for algorithm, model in zip(FIVE, together, strict=True):
        np.testing.assert_allclose(algorithm.fit(data[1], recipe, 1, CPU).weight, model.weight, atol=3e-3)


@pytest.mark.parametrize("weights", [np.zeros(8), -np.ones(8), np.full(8, np.nan), np.ones(7)])
def test_impossible_row_weights_are_refused(weights):
    with pytest.raises(ValueError, match="8 finite, non-negative row weights"):
        Converged().solve([Problem(make_rows([[2, 2], [2, 2]]), [Objective(weights)], 0)], CPU)


@pytest.mark.parametrize("shape", [(5003, 7), (600, 700), (700, 600)])
def test_standardising_and_leverage_on_shapes_that_are_worked_in_parts(shape):
    X = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    X[:, 0], X[:-1, 1] = 3, 1  # constant, and varying in the last row alone
    features = standardise(X)
    assert features.varying == shape[1] - 1 and np.allclose(features.Z, scale(X.astype(float)), atol=0.01)
    R = features.Z.double().numpy()
    leverage = (R * np.linalg.solve(R.T @ R + 50 * np.eye(shape[1]), R.T).T).sum(axis=1)
    ridge = Ridge(features.Z, 50)
    assert np.allclose(ridge.leverage(), leverage, atol=1e-3)
    assert ridge.degrees_of_freedom == pytest.approx(leverage.sum(), rel=1e-3)


def words_and_numbers(classes, seed=0):
    """Rows with counts of rare words, beside a timestamp, a constant, and a number that tells the label."""
    rng = np.random.default_rng(seed)
    rows = make_rows(rng.integers(20, 120, (classes, 2)), 1, seed)
    words = rng.poisson((1 + rows.y[:, None] * (np.arange(300) % 2)) / np.arange(2, 302))
    times = 1.7e9 + rng.normal(size=len(rows)) + rows.a
    return replace(rows, X=np.c_[words, times, np.full(len(rows), 7), rows.y + rng.normal(size=len(rows))])


@pytest.mark.parametrize("classes", [2, 3])
def test_sparse_features_in_other_units_give_the_model_of_dense_ones(classes):
    rows = words_and_numbers(classes)
    units = 10.0 ** np.random.default_rng(0).integers(-8, 9, rows.X.shape[1])
    thin = replace(rows, X=sparse.csr_array(rows.X * units))
    algorithms = get_algorithms(["erm", "groupdro", "logit_correction"])
    models = train(algorithms, [Split(rows), Split(thin)], Converged(), [0, 0], CPU)
    for of_dense, of_sparse in zip(*models, strict=True):
        expected = softmax(of_dense.logits(rows.X), axis=1)
        np.testing.assert_allclose(softmax(of_sparse.logits(thin.X), axis=1), expected, atol=2e-3)


def test_rare_words_do_not_drown_a_strong_number():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    words = sparse.random_array((2000, 4000), density=0.002, rng=rng)
    X = sparse.hstack([words, (3 * y + rng.normal(size=2000))[:, None]], "csr")
    [[model]] = Converged().solve(
        [Problem(Rows(X[:500], y[:500], 0 * y[:500], 2, 1), [Objective(np.ones(500))], 0)], CPU
    )
    assert log_loss(y[500:], softmax(model.logits(X[500:]), axis=1)) < 0.25  # the number alone allows 0.17


def test_a_matrix_too_large_to_be_dense_is_fitted():
    n, y = 50_000, np.arange(50_000) % 2
    X = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % 1000)), shape=(n, 100_000))
    [[model]] = Converged().solve([Problem(Rows(X, y, 0 * y, 2, 1), [Objective(np.ones(n))], 0)], CPU)
    assert (model.logits(X).argmax(axis=1) == y).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_that_is_constant_but_for_rounding_is_constant(dtype, form):
    parts = np.random.default_rng(0).random((500, 5)).astype(dtype)
    total = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(total) > 0
    assert standardise(form(np.c_[total, 1000 + parts[:, 0]])).varying == 1


@pytest.mark.parametrize("name", ["reweight", "groupdro", "ridge", "lda"])
def test_a_fold_of_wide_rows_gives_the_model_of_its_own_rows(name):
    rows, [algorithm] = make_rows([[230, 30], [25, 215]], 1000), get_algorithms(name)
    rows.X[1] = rows.X[0]  # a copy makes the Gram matrix singular
    fold, alone = rows.fold(np.ones(len(rows), bool)), rows.take(np.ones(len(rows), bool))
    assert fold.standardised.Z.shape == (500, 500)
    shared, own = (algorithm.fit(some, Converged(), 0, CPU) for some in (fold, alone))
    unseen = make_rows([[20, 20], [20, 20]], 1000, seed=1).X
    np.testing.assert_allclose(shared.logits(unseen), own.logits(unseen), atol=0.02, rtol=0.01)


def test_the_rows_left_out_of_a_wide_fold_stay_unseen():
    rng = np.random.default_rng(0)
    rows = Rows(rng.normal(size=(600, 1200)), rng.integers(2, size=600), rng.integers(2, size=600), 2, 2)
    kept = np.arange(600) % 3 > 0
    for model in train(get_algorithms(["erm", "lda"]), [Split(rows.fold(kept))], Converged(), [0], CPU)[0]:
        right = model.logits(rows.X).argmax(axis=1) == rows.y
        assert right[kept].mean() > 0.9 and abs(right[~kept].mean() - 0.5) < 0.1


@pytest.mark.parametrize("name", ["erm", "groupdro"])
def test_sparse_rows_without_a_varying_column_give_the_class_shares(name):
    rows = replace(make_rows([[15, 15], [5, 5]]), X=sparse.csr_array((40, 50)))
    model = get_algorithms(name)[0].fit(rows, Converged(), 0, CPU)
    assert softmax(model.logits(rows.X), axis=1)[0, 1] == pytest.approx(
        0.25 if name == "erm" else 0.5, abs=0.01
    )
