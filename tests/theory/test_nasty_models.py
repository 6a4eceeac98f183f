"""Small hostile models against 150-digit arithmetic: the right value or a named error."""

from itertools import product

import numpy as np
import pytest
from marks import quick_only
from textbook import Textbook

import savar


def nasty_model(rng):
    """Zeros, absorbing states, rare outcomes, rare pairs, episodes and γ near 1."""
    n, actions = [(1, 2), (2, 1), (2, 2), (3, 1), (4, 1), (3, 2), (5, 1)][rng.integers(7)]
    P = rng.random((n, actions, n + 1)) * (rng.random((n, actions, n + 1)) < 0.6)
    P *= np.where(rng.random(P.shape) < 0.15, 10.0 ** -rng.integers(3, 10, P.shape), 1)
    P[:, :, n] *= rng.random() < 0.3
    for x in range(n):
        if rng.random() < 0.15:
            P[x] = 0
        P[x, P[x].sum(axis=1) == 0, x] = 1
    P /= P.sum(axis=2, keepdims=True)
    pi = 10.0 ** -(rng.random((n, actions)) * rng.choice([0, 1, 8, 30]))
    gamma = 1 - rng.choice([0.5, 0.1, 1e-2, 1e-4, 1e-7, 1e-10])
    return P, rng.normal(size=(n, actions)), gamma, pi / pi.sum()


def linearized(P, cost, gamma, pi, delta, clock):
    n, actions = cost.shape
    full = np.concatenate([P, np.tile(np.eye(n + 1)[n], (1, actions, 1))])
    mdp = savar.MDP(full, cost=np.vstack([cost, np.zeros(actions)]), gamma=gamma, terminal=[n])
    options = {"clock": clock, "sampling": savar.IID(pi.ravel())}
    rule = savar.RelativeQLearning(delta, **options) if delta else savar.QLearning(**options)
    return savar.linearize(mdp, rule)


def case(seed):
    rng = np.random.default_rng(seed)
    return *nasty_model(rng), rng.choice([0, 0, 1, 0.1]), rng.choice(["visits", "global"])


def check_against_textbook(seed):
    P, cost, gamma, pi, delta, clock = case(seed)
    lin, truth = linearized(*case(seed)), Textbook(P, cost, gamma, pi, delta, clock=clock)
    rate = float(truth.rate())
    if rate <= 0:
        assert lin.min_gain == np.inf
        return
    assert lin.min_gain == pytest.approx(0.5 / rate, rel=1e-6)
    assert lin.amse(0.49 / rate) == np.inf
    best = lin.optimal_gain()
    exact = truth.covariance(best.gain)
    assert best.amse == pytest.approx(float(exact.trace()), rel=1e-6, abs=1e-100)
    deviations = np.sqrt(np.abs(exact.diagonal().astype(float))) + 1e-40
    error = (lin.covariance(best.gain) - exact.astype(float)) / np.outer(deviations, deviations)
    assert np.abs(error).max() < 1e-6
    if best.attained:
        for neighbour in (
            best.gain * (1 + 2e-6),
            max(best.gain * (1 - 2e-6), lin.min_gain * 1.0000001),
        ):
            assert truth.covariance(neighbour).trace() > exact.trace()


@pytest.mark.parametrize("models", [30, pytest.param(120, marks=pytest.mark.slow)])
def test_right_value_or_named_error(models):
    refused = []
    for seed in range(models):
        try:
            check_against_textbook(seed)
        except savar.PrecisionError:
            refused.append(seed)
    assert len(refused) <= models // 60


@pytest.mark.parametrize("seed", range(1000, 1025))
def test_numbering_and_cost_scale_do_not_matter(seed):
    P, cost, gamma, pi, delta, clock = case(seed)
    order = np.random.default_rng(seed).permutation(len(P))
    shuffled = P[order][:, :, [*order, len(P)]], 2.0**20 * cost[order], gamma, pi[order]
    first, second = linearized(*case(seed)), linearized(*shuffled, delta, clock)
    assert second.min_gain == pytest.approx(first.min_gain, rel=1e-6)
    gain = min(3 * first.min_gain, 1e300)
    assert second.amse(gain) == pytest.approx(2.0**40 * first.amse(gain), rel=1e-6)


def check_with_ties(seed):
    """Give a nasty chain a second action, which is a copy of the first or a worse one."""
    P, cost, gamma, pi, _, clock = case(seed)
    rng, n = np.random.default_rng(seed), min(len(P), 3)
    P = np.concatenate([P[:n, :1, :n], P[:n, :1, n:].sum(axis=2, keepdims=True)], axis=2)
    P, cost = P.repeat(2, axis=1), cost[:n, :1] + np.outer(rng.random(n) < 0.3, [0, 1])
    pi = rng.choice(pi.ravel(), (n, 2)) * rng.uniform(1, 2, (n, 2))
    model = P, cost, gamma, pi / pi.sum()
    lin = linearized(*model, 0, clock)
    optimal = [np.flatnonzero(row == row[0]) + 2 * x for x, row in enumerate(cost)]
    policies = [Textbook(*model, clock=clock, tie_break=pairs) for pairs in product(*optimal)]
    assert list(lin.ties) == [x for x in range(n) if len(optimal[x]) > 1]
    assert lin.min_gain == pytest.approx(float(0.5 / min(p.rate() for p in policies)), rel=1e-6)
    gain = 3 * lin.min_gain
    limit = lin.limit(gain)
    if not lin.ties_matter:
        exact = float(policies[0].covariance(gain).trace())
        assert limit.amse == pytest.approx(exact, rel=1e-6, abs=1e-100)
        return
    # The minimum is concave, so the mean is never above that of any fixed choice, which is zero.
    assert limit.mean.max() <= 0.02 * np.sqrt(limit.amse)
    mirrored = P[::-1, ::-1][:, :, [*range(n)[::-1], n]], 4 * cost[::-1, ::-1], gamma
    other = linearized(*mirrored, model[3][::-1, ::-1], 0, clock).limit(gain)
    spread = np.hypot(16 * limit.standard_error, other.standard_error)
    assert abs(other.amse - 16 * limit.amse) <= 4 * spread + 1e-6 * other.amse
    assert limit.standard_error < 0.01 * limit.amse


@pytest.mark.parametrize("seed", quick_only([*range(2000, 2020), 2094], *range(2000, 2006)))
def test_nasty_models_with_ties(seed):
    check_with_ties(seed)
