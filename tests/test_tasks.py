import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import chameleon as ch
from chameleon.metrics.groups import group_accuracies
from chameleon.shifts import is_feasible, random_shifts

degree = st.floats(0, 1)


@given(degree, degree, degree, st.integers(0, 10**6))
def test_group_sizes_solve_the_papers_linear_system(spurious, label, covariate, n):
    system = [[1, 0, 0, 1], [0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]]
    exact = np.linalg.solve(system, [spurious, label, covariate, 1])
    if exact.min() < -1e-8:
        assert not is_feasible(spurious, label, covariate)
        with pytest.raises(ValueError, match=r"infeasible.*spurious must lie in"):
            ch.Shift(spurious, label, covariate)
    elif exact.min() >= 0:
        sizes = ch.Shift(spurious, label, covariate).group_sizes(n)
        assert sizes.sum() == n and np.abs(sizes.ravel() - n * exact).max() < 1


@pytest.mark.parametrize("value", [-0.1, 90, np.nan])
def test_a_degree_outside_the_unit_interval_is_named(value):
    with pytest.raises(ValueError, match="label is a share"):
        ch.Shift(label=value)


def test_random_shifts_match_rejection_sampling_of_the_cube():
    cube = np.random.default_rng(0).random((3, 60_000))
    ours = np.array([[s.spurious, s.label, s.covariate] for s in random_shifts(8000)])
    levels = [0.1, 0.3, 0.5, 0.9]
    assert np.allclose(
        np.quantile(ours, levels, axis=0), np.quantile(cube.T[is_feasible(*cube)], levels, axis=0), atol=0.02
    )


def test_a_linear_models_error_on_synthetic_groups_is_a_normal_cdf():
    test = ch.synthetic_tasks([80_000], [3], [5], [ch.Shift(0.9)])[0].load().test
    core, spurious = np.array([0.5, 1, 0.2]), np.array([0.3, -0.1, 0.9])
    margins = core.sum() + spurious.sum() * np.array([1, -1, -1, 1])
    expected = norm.cdf(margins / np.sqrt(5 * core @ core + spurious @ spurious))
    correct = (test.X @ np.r_[core, spurious] > 0) == test.y
    assert np.allclose(group_accuracies(correct, test.groups), expected, atol=0.01)


def test_a_task_does_not_depend_on_the_rest_of_the_grid():
    alone = ch.synthetic_tasks([200], [2], [5], [ch.Shift(0.9)])[0]
    among = ch.synthetic_tasks([100, 200], [2], [5.0], [ch.Shift(), ch.Shift(0.9)])[-1]
    reseeded = ch.synthetic_tasks([200], [2], [5], [ch.Shift(0.9)], seed=1)[0]
    assert alone.id == among.id != reseeded.id
    assert np.array_equal(alone.load().train.X, among.load().train.X)


@pytest.fixture
def pool():
    rng = np.random.default_rng(0)
    return np.arange(1200.0)[:, None], rng.choice(["a", "b", "c"], 1200), rng.choice([-1, 1], 1200)


def test_resampled_splits_are_disjoint_rows_of_the_right_groups(pool):
    X, y, a = pool
    splits = ch.resampled_tasks(X, y, a, [300], [[[8, 2], [2, 8], [5, 5]]])[0].load()
    assert splits.train.counts.tolist() == [[80, 20], [20, 80], [50, 50]] and (splits.test.counts == 25).all()
    drawn = np.concatenate([rows.X[:, 0] for rows in splits]).astype(int)
    assert len(set(drawn)) == len(drawn)
    assert (y[drawn] == np.array(["a", "b", "c"])[np.concatenate([rows.y for rows in splits])]).all()
    assert (a[drawn] == 2 * np.concatenate([rows.a for rows in splits]) - 1).all()


def test_tasks_that_a_pool_cannot_fill_are_skipped_and_counted(pool):
    with pytest.warns(UserWarning, match="skipped 1 of 2"):
        tasks = ch.resampled_tasks(*pool, [100, 1000], [np.ones((3, 2))])
    assert [task.size for task in tasks] == [100] and [task.size for task in tasks.skipped] == [1000]
    with pytest.raises(ValueError, match=r"too small.*needs \d+ training"):
        ch.resampled_tasks(*pool, [1000], [np.ones((3, 2))])
    with pytest.raises(ValueError, match="3 classes and 2 attribute values"):
        ch.resampled_tasks(*pool, [100], [ch.Shift()])


def test_a_pool_is_known_by_its_content(pool):
    X, y, a = pool
    before = ch.resampled_tasks(X, y, a, [60], [np.ones((3, 2))])[0]
    X += 1
    assert before.load().train.X.min() >= 0 and before.source.rows.X[0, 0] == 0
    assert ch.resampled_tasks(X, y, a, [60], [np.ones((3, 2))])[0].id != before.id
