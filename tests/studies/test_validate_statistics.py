"""The tests inside `validate`, on samples whose law is known."""

import numpy as np
import pytest

import savar
from savar.studies.validate.comparison import compare, samples_differ
from savar.studies.validate.prediction import Prediction
from savar.studies.validate.reference import moments_after

SPECTRA = {"one mode": [1.0], "a spike": [1.0] + [0.01] * 9, "flat": [1.0] * 10}


def gaussian(variances):
    variances = np.array(variances)
    return Prediction(variances.sum(), 0.0, 0 * variances, np.diag(variances))


@pytest.mark.parametrize("variances", SPECTRA.values(), ids=SPECTRA)
def test_p_values_are_calibrated_and_false_alarms_are_rare(variances):
    rng, prediction, trials = np.random.default_rng(0), gaussian(variances), 2000
    found = [
        compare(rng.normal(0, np.sqrt(variances), (200, len(variances))), prediction)
        for _ in range(trials)
    ]
    for p_values in ([each.size.p_value for each in found], [each.shape.p_value for each in found]):
        rate = np.mean(np.less(p_values, 0.05))
        assert 0.02 < rate < 0.05 + 4 * np.sqrt(0.05 * 0.95 / trials)  # Heavy tails widen them.
    assert sum(bool(each.objection()) for each in found) <= 3


@pytest.mark.parametrize("variances", SPECTRA.values(), ids=SPECTRA)
def test_the_default_number_of_runs_detects_a_factor_of_one_and_a_half(variances):
    rng, planted = np.random.default_rng(0), gaussian(1.5 * np.array(variances))
    samples = rng.normal(0, np.sqrt(variances), (200, 500, len(variances)))
    assert sum(bool(compare(sample, planted).objection()) for sample in samples) >= 190


def test_a_bias_counts_by_its_share_and_not_by_its_significance():
    errors = np.random.default_rng(0).standard_normal((50_000, 4))
    slight, large = (compare(errors + shift, gaussian([1.0] * 4)) for shift in (0.1, 0.5))
    assert slight.bias.p_value < 1e-20
    assert slight.bias.difference == pytest.approx(0.01, rel=0.2)
    assert not slight.objection()
    assert large.bias.difference == pytest.approx(0.2, rel=0.05)
    assert large.bias.objects()


def test_two_samples_are_told_apart_whatever_their_tails():
    rng = np.random.default_rng(0)

    def draw():
        return rng.standard_t(1.5, (400, 3)) + np.array([50.0, 0, 0])

    assert not any(samples_differ(draw(), draw(), 0.0) for _ in range(100))
    assert samples_differ(draw(), draw() + np.array([0, 1.0, 0]), 0.0)
    assert samples_differ(draw(), draw() * [1, 1, 3], 0.0)


def test_a_rare_large_value_that_one_sample_misses_is_no_difference():
    rng = np.random.default_rng(0)

    def draw(runs):
        return rng.standard_normal((runs, 1)) + 100.0 * (rng.random((runs, 1)) < 0.004)

    assert not any(samples_differ(draw(100), draw(8000), 0.0) for _ in range(30))


def test_heavy_tails_do_not_pass_for_a_wrong_covariance():
    rng, prediction = np.random.default_rng(0), gaussian([1.0] * 3)
    samples = rng.standard_normal((300, 500, 3)) * 10**0.5 * (rng.random((300, 500, 1)) < 0.1)
    assert not any(compare(sample, prediction).shape.objects() for sample in samples)


@pytest.mark.parametrize(
    "schedule",
    [
        savar.Harmonic(0.55, 0.0),
        savar.Harmonic(30.0, 20.0),
        savar.Polynomial(0.1, 0.6, 1.0),
        savar.Constant(0.002),
        savar.Geometric(0.5, 0.9),
        savar.Geometric(0.1, 0.99, 0.001),
    ],
    ids=str,
)
def test_the_recursion_in_blocks_is_the_recursion_step_by_step(schedule):
    A, noise = np.eye(4, k=1) - np.eye(4), np.diag([1.0, 0, 2, 3])
    starts = np.array([[1.0, 2, 3, 4], [0, 2, -1, 5]])
    mean, covariance = starts.mean(axis=0), np.cov(starts.T, ddof=0)
    for k in range(1, 3001):
        flow = np.eye(4) + schedule.at(k) * A
        mean, covariance = flow @ mean, flow @ covariance @ flow.T + schedule.at(k) ** 2 * noise
    found = moments_after(A, noise, schedule, starts, range(1, 3001))
    assert found[0] == pytest.approx(mean, rel=2e-3, abs=1e-9)
    assert found[1] == pytest.approx(covariance, abs=2e-3 * covariance.max())


def test_the_recursion_ends_at_the_lyapunov_solution():
    A, n = np.eye(4, k=1) - np.eye(4), 10**15
    _, covariance = moments_after(A, np.eye(4), savar.Harmonic(2, 2), np.ones((1, 4)), range(1, n))
    limit = savar.Linearization.from_matrices(A, np.eye(4)).covariance(2.0)
    assert n * covariance == pytest.approx(limit, rel=2e-3)


def test_the_hardest_bug_of_a_factor_of_one_and_a_half_is_found():
    """One mode, whose noise alone has grown: nothing but the size gives it away."""
    rng = np.random.default_rng(0)
    pairs = ((rng.normal(0, 1.5**0.5, (500, 1)), rng.normal(0, 1, (4000, 1))) for _ in range(200))
    assert sum(samples_differ(*pair, 0.0) for pair in pairs) >= 190
