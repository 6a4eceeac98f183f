"""The laws that use a rule's structure, against the same A and Σ_Δ as plain matrices."""

import numpy as np
import pytest

import savar
from savar.theory.dense import PooledSystem
from savar.theory.mirrored import MirroredLaw


def episodic(time_limit=None):
    rng = np.random.default_rng(3)
    P = rng.dirichlet(np.ones(6), (6, 3))
    cost = rng.random((6, 3))
    return savar.MDP(P, cost=cost, gamma=0.95, terminal=[5], time_limit=time_limit)


def periodic():
    """Its optimal chain has the eigenvalue −1, which is slow in the difference of two tables."""
    P = np.zeros((4, 2, 4))
    rng = np.random.default_rng(4)
    P[:2, :, 2:], P[2:, :, :2] = rng.dirichlet(np.ones(2), (2, 2, 2))
    return savar.MDP(P, cost=rng.random((4, 2)), gamma=0.9)


MODELS = {
    "six-state": lambda: savar.examples.six_state(gamma=0.99),
    "garnet": lambda: savar.examples.garnet(12, 3, 3, gamma=0.9, rng=5),
    "episodic": episodic,
    "time limit": lambda: episodic(4),
}
RULES = [
    savar.DoubleQLearning(),
    savar.DoubleQLearning(clock="global"),
    savar.SARSA(0.2, n=3),
    savar.SARSA(0.2, n=2, expected=True),
]


def as_matrices(lin, error):
    measure = lin.measure(error)
    weights = measure(np.eye(measure.size)).T
    return savar.Linearization.from_matrices(lin.A, lin.noise_covariance), weights


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("error", ["full", "q", "centered", "gaps"])
def test_structure_changes_no_value(model, rule, error):
    lin = savar.linearize(MODELS[model](), rule)
    assert isinstance(lin.system, PooledSystem) or isinstance(lin._law(error)[0], MirroredLaw)
    plain, weights = as_matrices(lin, error)
    gain = 1.7 * lin.min_gain
    assert lin.min_gain == pytest.approx(plain.min_gain, rel=1e-8)
    assert lin.amse(gain, error) == pytest.approx(plain.amse(gain, weights), rel=1e-8)
    assert lin.optimal_amse(error) == pytest.approx(plain.optimal_amse(weights), rel=1e-8)
    right = plain.covariance(gain, weights)
    np.testing.assert_allclose(lin.covariance(gain, error), right, atol=1e-8 * right.max())
    best, other = lin.optimal_gain(error), plain.optimal_gain(weights)
    if other.attained:
        assert best.gain == pytest.approx(other.gain, rel=1e-4)
        assert best.amse == pytest.approx(other.amse, rel=1e-8)
    assert len(lin.eigenvalues) == len(lin.A)
    assert lin.eigenvalues.sum() == pytest.approx(np.trace(lin.A))


def test_the_mean_of_two_tables_does_not_wait_for_their_difference():
    double, single = (
        savar.linearize(periodic(), rule) for rule in (savar.DoubleQLearning(), savar.QLearning())
    )
    assert double.threshold("centered") == pytest.approx(single.threshold("centered"))
    gain = 1.2 * single.threshold("centered")
    assert gain < double.min_gain and double.amse(gain) == np.inf
    assert double.amse(gain, "centered") == pytest.approx(single.amse(gain, "centered"))


def test_even_followers_share_one_solve():
    lin = savar.linearize(savar.examples.garnet(110, 3, 3, gamma=0.9), savar.QLearning())
    F = 8 * lin.A + np.eye(330) / 2
    covariance = lin.covariance(8.0)
    residual = F @ covariance + covariance @ F.T + 64 * lin.noise_covariance
    assert np.abs(residual).max() < 1e-11 * covariance.max()


@pytest.mark.parametrize("successors", [2, 5])
def test_very_sparse_large_chains_are_factorised(successors):
    lin = savar.linearize(savar.examples.garnet(1501, 2, successors, gamma=0.9))
    assert ("sparse LU" in lin.limit(20.0).method) == (successors == 2)


@pytest.mark.parametrize("rule", [savar.TD(lam=0.5), savar.SARSA(n=3)], ids=repr)
def test_multi_step_theory_refuses_what_would_take_many_minutes(rule):
    mdp = savar.examples.garnet(4001, 1, gamma=0.9)
    with pytest.raises(savar.TooLargeError, match="limit is 4,000"):
        savar.linearize(mdp, rule)
