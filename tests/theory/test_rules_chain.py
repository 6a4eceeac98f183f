"""A user's own f(θ, w) on a finite chain."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import savar
from savar.theory.derived.chain import linearize_chain

COIN = np.full((2, 2), 0.5)


@pytest.mark.parametrize("as_matrix", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("up", "down"), [(0.1, 0.3), (0.9, 0.8), (1.0, 1.0), (1e-6, 2e-6)])
def test_the_mean_of_a_two_state_chain(as_matrix, up, down):
    P = as_matrix(np.array([[1 - up, up], [down, 1 - down]]))
    theta_star, system = linearize_chain(lambda theta, w: w - theta, P, 5.0)
    p = up / (up + down)
    assert_allclose(theta_star, [p])
    assert_allclose(system.A, [[-1]])
    variance = p * (1 - p) * (2 - up - down) / (up + down)
    assert_allclose(system.noise_covariance, [[variance]], rtol=1e-8, atol=1e-15)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e6])
def test_a_nonlinear_field_in_any_units(unit):
    def f(theta, w):
        x, y = theta / unit
        return [1 + 2 * w - np.exp(x), x - y**3]

    theta_star, system = linearize_chain(f, COIN, [unit, unit])
    y = np.log(2) ** (1 / 3)
    assert_allclose(theta_star / unit, [np.log(2), y])
    assert_allclose(system.A * unit, [[-2, 0], [1, -3 * y**2]], rtol=1e-6)
    assert_allclose(system.noise_covariance, [[1, 0], [0, 0]], atol=1e-12)


def test_transient_states_play_no_part():
    P = [[0, 0.5, 0.5]] * 3
    theta_star, system = linearize_chain(lambda theta, w: [np.nan, 1, 3][w] - theta, P, 0)
    assert_allclose([theta_star[0], system.noise_covariance[0, 0]], [2, 1])


@pytest.mark.parametrize(("start", "root"), [(0.3, 1), (1e-4, 1), (-0.01, -1), (40, 1)])
def test_the_root_is_the_one_that_the_flow_reaches(start, root):
    lin = savar.Linearization.from_chain(lambda t, w: w - 0.5 + t - t**3, COIN, start)
    assert_allclose([lin.theta_star[0], lin.A[0, 0], lin.min_gain], [root, -2, 0.25])


def test_a_root_that_repels_is_a_finding():
    lin = savar.Linearization.from_chain(lambda t, w: w + t, COIN, 1.0)
    assert lin.findings[0].name == "unstable" and lin.amse(1.0) == np.inf


def test_f_may_raise_outside_its_domain():
    lin = savar.Linearization.from_chain(lambda t, w: w - 6 - math.log(t[0]), COIN, 5.0)
    assert_allclose([lin.theta_star[0], lin.A[0, 0]], [math.exp(-5.5), -math.exp(5.5)], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [0.9, 0.9999, 1 - 1e-6, 1 - 1e-8, 1 - 1e-10])
def test_soft_q_learning_has_six_digits_or_none(gamma):
    """Against its Jacobian in closed form, at values that are kept relative to their level."""
    model = savar.examples.garnet(3, 2, 2, rng=1).dynamics
    pair, ahead, reward = model.outcome_pair, model.next_state, -model.cost
    chain = (ahead[:, None] == model.pair_state[pair]) * model.probability / 2

    def f(theta, w):
        target = reward[w] + gamma * special.logsumexp(theta.reshape(3, 2)[ahead[w]])
        return np.eye(6)[pair[w]] * (target - theta[pair[w]])

    try:
        found = savar.Linearization.from_chain(f, chain, np.zeros(6))
    except savar.PrecisionError:
        assert gamma > 1 - 1e-7
        return
    h = np.zeros((3, 2))
    for _ in range(300):
        target = reward + gamma * special.logsumexp(h, axis=1)[ahead]
        h = (model.expectation(target) - h[0, 0] + h.ravel()).reshape(3, 2) / 2
    pi = np.bincount(pair, np.linalg.matrix_power(chain, 1000)[0])
    A = gamma * model.transitions @ model.selector(special.softmax(h, axis=1).ravel()) - np.eye(6)
    noise = pi * model.expectation((target - model.expectation(target)[pair]) ** 2)
    right = savar.Linearization.from_matrices(pi[:, None] * A, noise)
    assert_allclose(found.min_gain, right.min_gain, rtol=1e-6)
    assert_allclose(found.amse(2 * right.min_gain), right.amse(2 * right.min_gain), rtol=1e-6)


def test_a_kink_beside_the_root_is_harmless():
    _, system = linearize_chain(lambda t, w: w - 0.5 - t + np.maximum(t - 1e-3, 0) / 2, COIN, 1.0)
    assert_allclose(system.A, [[-1]])


@pytest.mark.parametrize(
    ("f", "theta0", "message"),
    [
        (lambda t, w: w - 0.5 - t + np.abs(t) / 2, [1.0], "kink"),
        (lambda t, w: w - 0.5 - t + np.median([*t, 0]) / 2, [1.0, 2.0], "kink"),
        (lambda t, w: w + 1 + t**2, [1.0], "no root"),
        (lambda t, w: np.exp(t), [1.0], "no root"),
        (lambda t, w: w - 0.5 + np.exp(-t), [0.3], "no root .* fades away"),
        (lambda t, w: w - 0.5 - np.sign(t), [1.0], "no root .* jump"),
        (lambda t, w: (w - t[0] + t[1]) * np.array([1, -1]), [0.3, 0], "not isolated"),
    ],
)
def test_no_smooth_root_is_no_theory(f, theta0, message):
    with pytest.raises(savar.NoTheoryError, match=message):
        linearize_chain(f, COIN, theta0)


@pytest.mark.parametrize(
    ("f", "P", "message"),
    [
        (lambda t, w: w - t, np.eye(2), "2 recurrent classes"),
        (lambda t, w: w - t, [[0.5, 0.5], [0.5, 0.4]], "Row 1"),
        (lambda t, w: w - t, [[0.5, 0.5]], "square"),
        (lambda t, w: [w, w], COIN, "shape of theta0"),
        (lambda t, w: np.log(t - 1), COIN, "not finite"),
        (None, COIN, "function"),
    ],
)
def test_bad_input_is_named(f, P, message):
    with pytest.raises(savar.SavarError, match=message):
        linearize_chain(f, P, [0.0])
