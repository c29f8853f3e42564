"""The pieces of attribute inference, each against an independent answer."""

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import entropy, multivariate_normal

from chameleon.attributes.disk import HIDDEN, _Autograd, conditional_kl, mine
from chameleon.attributes.mixture import RowSet, fit_mixture
from chameleon.attributes.sample import SHRINKAGE, Sample
from chameleon.attributes.signal import margin_drop
from chameleon.attributes.suspects import plain_logits
from chameleon.estimators.caution import affordable_share
from chameleon.training.lbfgs import minimise
from tests.samples import make_rows


@pytest.mark.parametrize("seed", range(5))
def test_the_exact_term_is_the_expected_kl_of_the_conditionals(seed):
    p, q = np.random.default_rng(seed).dirichlet(np.full(9, 5), 2).reshape(2, 3, 3)
    expected = p.sum(axis=1) @ entropy(p, q, axis=1)
    assert float(conditional_kl(torch.tensor(p), torch.tensor(q))) == pytest.approx(expected, abs=1e-4)


def test_mine_reaches_the_exact_term_from_below():
    p, q = torch.tensor([[0.4, 0.1], [0.1, 0.4]]), torch.full((2, 2), 0.25)
    start = torch.randn(1, 4 * HIDDEN, generator=torch.Generator().manual_seed(0)) / 3
    critic = minimise(_Autograd(lambda x: -mine(x, torch.eye(2), p, q)), start, 1e-7, 200)[0][0]
    assert 0.19 < float(mine(critic, torch.eye(2), p, q)) < entropy(p.ravel(), q.ravel()) + 1e-5


@pytest.mark.parametrize("features", [5, 80])
def test_left_out_scores_equal_refitting_without_the_row(features):
    rows, rng = make_rows([[20, 5], [5, 20]], features), np.random.default_rng(0)
    sample = Sample(rows, rng, make_rows([[3, 3], [3, 3]], features, seed=1).X)
    Z, weights = sample.Z.astype(float), rng.normal(size=(1, 62))
    for row in (0, 31, 55):
        others = np.arange(62) != row
        seen = Z[:50][others[:50]]
        covariance = seen.T @ seen / 50 + SHRINKAGE * np.eye(features)
        expected = Z[row] @ np.linalg.solve(covariance, weights[0, others] @ Z[others])
        assert sample.scores(weights).values[0, row] == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("labelled", [True, False])
def test_the_likelihood_is_that_of_gaussians_and_never_falls(labelled):
    train, held = make_rows([[200, 20], [20, 200]], 2), make_rows([[50, 50], [50, 50]], 2, seed=1)
    sets = [
        RowSet.guessed(rows.X.T.astype(float), rows.y, (rows.X[:, 0] > 0) * 1, (2, 2), known)
        for rows, known in ((train, True), (held, labelled))
    ]
    fits = [fit_mixture(sets, rounds) for rounds in (1, 2, 4, 8)]
    assert np.all(np.diff([fit.likelihood for fit in fits]) > -1e-6)
    fit = fit_mixture(sets[:1], 500)
    shares = fit.training.counts / len(train)
    densities = [
        multivariate_normal(cov=fit.noise).logpdf(train.X - fit.labels[train.y] - centre)
        + np.log(shares[train.y, a])
        for a, centre in enumerate(fit.attributes)
    ]
    assert fit.likelihood - np.log(2 * np.pi) == pytest.approx(logsumexp(densities, axis=0).mean(), abs=0.02)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("counts", [[380, 20], [100, 100, 200]])
def test_under_label_shift_alone_the_p_values_are_not_too_small(counts, labelled):
    found = []
    for seed in range(100):
        train = make_rows(np.c_[counts], 30, seed, signal=1.5)
        held = make_rows(np.full((len(counts), 1), 80), 30, 500 + seed, signal=1.5)
        sample = Sample(train, np.random.default_rng(0), held.X)
        logits = plain_logits(sample)
        cells = np.r_[train.y, held.y] if labelled else logits.argmax(axis=1)
        found.append(margin_drop(logits, train.y, cells).p_value)
    assert np.mean(np.array(found) < 0.05) <= 0.1 and min(found) > 0.001


def test_the_blend_stops_before_it_costs_two_points():
    rng = np.random.default_rng(0)
    y = np.arange(40_000) % 2
    plain, robust = (
        np.c_[0 * y, strength * (2 * y - 1) + rng.normal(size=len(y))] for strength in (1.5, 0.0)
    )
    share = affordable_share(y, plain, robust)
    accuracy = [np.mean(((1 - s) * plain + s * robust).argmax(axis=1) == y) for s in (0, share, share + 0.1)]
    assert accuracy[0] - accuracy[1] < 0.02 < accuracy[0] - accuracy[2]
    assert affordable_share(y, robust, plain) == 1


def test_caution_does_not_let_one_of_many_classes_pay_for_the_correction():
    """The full correction costs the first class 10 points, which is 1 point of the mean over ten."""
    y = np.arange(20_000) % 10
    plain, robust = np.eye(10)[y], np.eye(10)[y]
    victims = np.flatnonzero(y == 0)[:200]
    robust[victims, 1] = np.linspace(1.01, 3, 200)
    share = affordable_share(y, plain, robust)
    right = ((1 - share) * plain + share * robust).argmax(axis=1) == y
    assert share > 0 and right[y == 0].mean() > 0.96
