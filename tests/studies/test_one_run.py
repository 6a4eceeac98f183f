import numpy as np
import pytest
from scipy import stats

import savar


def running_averages(draws, checkpoints):
    """[..., k, 1] from [..., n]."""
    n = draws.shape[-1]
    averages = draws.cumsum(axis=-1) / np.arange(1, n + 1)
    return averages[..., n // checkpoints - 1 :: n // checkpoints, None]


@pytest.mark.parametrize(("level", "critical"), [(0.8, 3.875), (0.9, 5.323), (0.95, 6.747)])
def test_random_scaling_has_the_published_critical_values(level, critical):
    averages = running_averages(np.random.default_rng(0).normal(size=1000), 1000)[:, 0]
    V = np.mean((np.arange(1, 1001) / 1000 * (averages - averages[-1])) ** 2)
    low, high = savar.confidence_interval(averages, level=level)
    assert (low + high) / 2 == pytest.approx(averages[-1])
    assert (high - low) / 2 / np.sqrt(V) == pytest.approx(critical, abs=1e-3)


@pytest.mark.parametrize("level", [0.05, 0.5, 0.95, 0.9999])
def test_with_two_checkpoints_both_methods_are_students_interval(level):
    expected = stats.t.interval(level, 1, loc=2, scale=stats.sem([1, 3]))
    for method in ("random-scaling", "batch-means"):
        found = savar.confidence_interval([1, 2], method, level=level)
        assert found == pytest.approx(expected, rel=1e-5)


def test_batch_means_is_students_interval_on_the_batches():
    draws = np.random.default_rng(1).normal(size=600)
    means = draws.reshape(6, -1).mean(axis=1)
    expected = stats.t.interval(0.95, 5, loc=means.mean(), scale=stats.sem(means))
    found = savar.confidence_interval(running_averages(draws, 60), "batch-means", batches=6)
    assert np.ravel(found) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["random-scaling", "batch-means"])
@pytest.mark.parametrize("checkpoints", [3, 13])
def test_the_level_is_exact_for_gaussian_increments(method, checkpoints):
    draws = np.random.default_rng(2).normal(size=(40_000, checkpoints))
    low, high = savar.confidence_interval(running_averages(draws, checkpoints), method, level=0.9)
    assert low.shape == (40_000, 1)
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.9, abs=4 * 0.3 / 200)


@pytest.mark.slow
def test_it_covers_q_from_savars_own_runs():
    mdp, step = savar.examples.six_state(0.5), savar.Polynomial(1.0, 0.6)
    rule, steps = savar.Averaged(savar.QLearning()), range(2000, 100_001, 2000)
    runs = savar.simulate(mdp, rule, step, steps=steps, runs=300)
    low, high = savar.confidence_interval(runs)
    truth = mdp.solve().q[tuple(mdp.pairs.T)]
    assert 0.92 < np.mean((low < truth) & (truth < high)) < 0.98
    assert np.array_equal(savar.confidence_interval(runs.theta[0]).low, low[0])

    uneven = savar.simulate(mdp, rule, step, steps=[10, 100, 1000], runs=2)
    with pytest.raises(savar.ArgumentError, match="evenly spaced"):
        savar.confidence_interval(uneven)
    plain = savar.simulate(mdp, savar.QLearning(), step, steps=[10, 20], runs=2)
    with pytest.raises(savar.ArgumentError, match="no running averages"):
        savar.confidence_interval(plain)


@pytest.mark.parametrize(
    ("averages", "options"),
    [
        (1.0, {}),
        ([[1.0, 2.0]], {}),
        ([1, np.nan], {}),
        ("abc", {}),
        ([1, 2], {"method": "bootstrap"}),
        ([1, 2], {"level": 95}),
        ([1, 2], {"batches": 2}),
        ([1, 2], {"method": "batch-means", "batches": 3}),
    ],
)
def test_wrong_arguments_are_refused(averages, options):
    with pytest.raises(savar.ArgumentError):
        savar.confidence_interval(averages, **options)
