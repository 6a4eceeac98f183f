"""The limit law under ties, against closed forms, a plain Euler scheme and Q-learning itself."""

import math

import gymnasium
import numpy as np
import pytest
from scipy import integrate, linalg, stats
from tied_models import ALGORITHMS, corridor, grid, plateau, system_of

import savar
from savar.problem.measures import Measure
from savar.theory.gaussian import GaussianLaw
from savar.theory.ties import TiedLaw, sampling
from savar.theory.ties.diffusion import Diffusion
from savar.theory.ties.graded import GradedSampler, _by_policy_iteration
from savar.theory.ties.stepping import SteppingSampler


def full(system):
    return Measure("full", system.size)


def twins(gamma):
    """One state with two actions of the same noisy cost."""
    return savar.MDP(np.ones((1, 2, 1)), cost=np.zeros((1, 2)), cost_std=1.0, gamma=gamma)


def lake(name="4x4"):
    return savar.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1", map_name=name), gamma=0.99)


def abs_covariance(rho):
    """Cov(|X|, |Y|) for standard normals with correlation rho."""
    return 2 / math.pi * (math.sqrt(1 - rho**2) + rho * math.asin(rho) - 1)


def twins_moments(gamma, g, growth=0.5):
    """The mean and AMSE. Half the difference is Gaussian, and its modulus drives the average."""
    fast, slow, noise = g - growth, g * (1 - gamma) - growth, 2 * g**2
    half_difference = noise / (4 * fast)
    mean = -g * gamma * math.sqrt(2 * half_difference / math.pi) / slow
    memory, _ = integrate.quad(
        lambda s: abs_covariance(math.exp(-s)) * math.exp(-s * slow / fast), 0, 40
    )
    driven = (g * gamma) ** 2 * half_difference * memory / (fast * slow)
    return mean, 2 * (mean**2 + driven + noise / (4 * slow) + half_difference)


def sampled(sampler_type, system, gain, measure):
    diffusion = Diffusion(system, gain, 0.5, TiedLaw(system).decay(True), GaussianLaw(system))
    return sampling.race([sampler_type.of(diffusion, measure)], diffusion, sampling.FINAL)


@pytest.mark.parametrize("sampler_type", [GradedSampler, SteppingSampler])
@pytest.mark.parametrize(("gamma", "excess"), [(0.5, 1), (0.9, 1e-4), (0.9, 20), (1 - 1e-10, 1)])
def test_one_state_with_two_tied_actions(sampler_type, gamma, excess):
    system, gain = system_of(twins(gamma)), (1 + excess) / (2 * (1 - gamma))
    mean, amse = twins_moments(gamma, gain)
    result = sampled(sampler_type, system, gain, full(system))
    assert result.standard_error < 0.004 * amse
    assert abs(result.amse - amse) < 4 * result.standard_error
    assert result.mean == pytest.approx([mean, mean], rel=0.006)
    draws = result.sampler.sample(result.batches, 3000, np.random.default_rng(0))
    assert draws.var(axis=0) == pytest.approx(np.full(2, amse / 2 - mean**2), rel=0.12)
    assert np.var(draws[:, 0] - draws[:, 1]) == pytest.approx(2 * gain**2 / (gain - 0.5), rel=0.12)


def test_steps_that_fall_slower_than_one_over_n():
    system = system_of(twins(0.8))
    law = TiedLaw(system, exponent=0.7)
    mean, (amse, standard_error) = law.mean(3.0, full(system)), law.amse(3.0, full(system))
    exact_mean, exact = twins_moments(0.8, 3.0, growth=0.0)
    assert abs(amse - exact) < 4 * standard_error
    assert mean == pytest.approx([exact_mean] * 2, rel=0.005)


@pytest.mark.parametrize("gamma", [0.3, 0.9, 0.9999])
def test_the_optimal_gain_loses_nothing(gamma):
    system = system_of(twins(gamma))
    law = TiedLaw(system)
    gain, on_boundary = law.best_gain(full(system))
    amse, _ = law.amse(gain, full(system))
    gains = (1 + np.geomspace(0.3, 6, 200)) / (2 * (1 - gamma))
    exact = [twins_moments(gamma, each)[1] for each in gains]
    assert not on_boundary
    assert gain == pytest.approx(gains[np.argmin(exact)], rel=0.03)
    assert amse == pytest.approx(min(exact), rel=0.005)


def test_an_unexcited_slow_mode_puts_the_optimum_on_the_threshold():
    P = np.zeros((3, 2, 3))
    P[0, :, 1] = P[1, :, 2] = P[2, :, 2] = 1
    std = np.array([[0, 0], [1, 1], [0, 0]])
    mdp = savar.MDP(P, cost=np.zeros((3, 2)), cost_std=std, gamma=0.99)
    system = system_of(mdp, savar.QLearning(sampling=savar.IID()))
    gain, on_boundary = TiedLaw(system).best_gain(full(system))
    assert on_boundary
    assert gain == pytest.approx(100)


def test_two_states_with_identical_actions():
    mdp = savar.MDP(np.full((2, 2, 2), 0.5), cost=[[0, 0], [1, 1]], gamma=0.8)
    limit = savar.linearize(mdp).limit(5.0)
    assert limit.mean == pytest.approx(np.full(4, -6.02), rel=0.005)
    assert limit.amse == pytest.approx(168.2, rel=0.005)


def test_frozen_lake_matches_its_closed_form():
    """The tied actions are copies, so their difference D is Gaussian, and u = −|D|/2."""
    system, g = system_of(lake()), 30.0
    law = TiedLaw(system)
    assert 0.5 / law.decay(False) == pytest.approx(14.697052, rel=1e-6)
    F, noise = g * system.A + np.eye(44) / 2, g**2 * system.noise
    state = np.argmax(np.diff(system.S.indptr))
    B = g * system.gamma * system.P.toarray()[:, state]
    spread = noise[system.S[[state]].indices].sum() / (8 * (g - 0.5))  # Var(D/2)
    L = linalg.solve_continuous_lyapunov(F.T, -np.eye(44))
    mean = np.linalg.solve(F, B) * math.sqrt(2 * spread / math.pi)
    driven, _ = integrate.quad(
        lambda s: abs_covariance(math.exp(-(g - 0.5) * s)) * B @ L @ linalg.expm(F * s) @ B, 0, 0.5
    )
    exact = L.diagonal() @ noise + mean @ mean + 2 * spread * driven
    amse, standard_error = law.amse(g, full(system))
    assert exact == pytest.approx(10_616.2, abs=0.1)
    assert abs(amse - exact) < 4 * standard_error < 0.002 * exact


@pytest.mark.slow
def test_the_large_lake_has_an_optimal_gain_under_the_global_clock():
    system = system_of(lake("8x8"), savar.QLearning(clock="global"))
    law, measure = TiedLaw(system), full(system)
    gain, _ = law.best_gain(measure)
    amse, standard_error = law.amse(gain, measure)
    assert standard_error < 0.003 * amse
    assert GaussianLaw(system).amse(gain, measure)[0] < amse < law.amse(1.1 * gain, measure)[0]


def euler(system, gain, slowest):
    """Snapshots [time, entry, path] of the diffusion, written out as it is defined."""
    rng, P, pull = np.random.default_rng(5), system.P.toarray(), gain * system.rates[:, None]
    step = 0.02 / pull.max()
    kick = gain * np.sqrt(step * system.noise)[:, None]
    Z, snapshots = np.zeros((system.size, 400)), []
    for _ in range(17):
        for _ in range(round(1 / (slowest * step))):
            least = np.minimum.reduceat(Z[system.S.indices], system.S.indptr[:-1])
            drift = pull * (system.gamma * P @ least - Z - system.delta * system.mu @ Z) + Z / 2
            Z = Z + step * drift + kick * rng.standard_normal(Z.shape)
        snapshots.append(Z)
    return np.array(snapshots[7:])


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=str)
def test_both_samplers_agree_with_each_other_and_with_euler(algorithm):
    system = system_of(plateau(2, ending=0.4), algorithm)
    gain = 2 / TiedLaw(system).decay(False)
    graded = sampled(GradedSampler, system, gain, full(system))
    stepping = sampled(SteppingSampler, system, gain, full(system))
    doubt = math.hypot(graded.standard_error, stepping.standard_error)
    assert abs(graded.amse - stepping.amse) < 4 * doubt < 0.02 * graded.amse
    assert graded.second_moment == pytest.approx(stepping.second_moment, abs=0.01 * graded.amse)
    paths = euler(system, gain, slowest=1.5)
    squares = np.sum(paths**2, axis=1).mean(axis=0)
    assert abs(graded.amse - squares.mean()) < 4 * stats.sem(squares) + 0.01 * graded.amse
    means = paths.mean(axis=0)
    assert (np.abs(graded.mean - means.mean(axis=1)) < 4 * stats.sem(means, axis=1)).all()
    draws = graded.sampler.sample(graded.batches, 2000, np.random.default_rng(0))
    for entry in range(system.size):
        assert stats.ks_2samp(draws[:, entry], paths[::3, entry].ravel()).pvalue > 1e-4


@pytest.mark.parametrize("algorithm", ALGORITHMS[::3], ids=str)
def test_q_learning_itself_follows_the_law(algorithm):
    mdp, steps = plateau(2), 20_000
    lin = savar.linearize(mdp, algorithm)
    gain = 4 * lin.min_gain
    limit = lin.limit(gain)
    runs = savar.simulate(mdp, algorithm, gain, steps=steps, runs=1200, theta0=lin.theta_star)
    errors = math.sqrt(steps) * (runs.theta[:, -1] - lin.theta_star)
    squares = np.sum(errors**2, axis=1)
    assert abs(squares.mean() - limit.amse) < 4 * stats.sem(squares)
    assert (np.abs(errors.mean(axis=0) - limit.mean) < 4 * stats.sem(errors)).all()
    assert (np.abs(limit.mean) > 8 * stats.sem(errors)).any()


def test_policy_iteration_solves_ties_that_feed_back_strongly():
    system, rng = system_of(corridor(5)), np.random.default_rng(0)
    diffusion = Diffusion(system, 100.0, 0.5, 0.01, GaussianLaw(system))
    deviations, response = rng.standard_normal((15, 40)), 0.999 * rng.dirichlet(np.ones(5), 15)
    u = _by_policy_iteration(deviations, response, diffusion)
    assert u == pytest.approx((deviations + response @ u).reshape(5, 3, 40).min(axis=1), rel=1e-6)


@pytest.mark.slow
def test_many_ties():
    system = system_of(grid(8))
    law = TiedLaw(system)
    amse, standard_error = law.amse(8.0, full(system))
    squares = np.sum(law.sample(8.0, full(system), 1500, np.random.default_rng(0)) ** 2, axis=1)
    assert standard_error < 0.004 * amse
    assert abs(squares.mean() - amse) < 4 * stats.sem(squares)


@pytest.mark.parametrize("mdp", [plateau(1), grid(6)], ids=["few ties", "many ties"])
def test_every_method_gives_the_same_numbers(mdp):
    system = system_of(mdp)
    law, other, measure = TiedLaw(system), TiedLaw(system), full(system)
    second_moment, mean = other.covariance(9.0, measure), other.mean(9.0, measure)
    amse, standard_error = law.amse(9.0, measure)
    assert other.amse(9.0, measure) == (amse, standard_error)
    assert law.variances(9.0) == pytest.approx(second_moment.diagonal(), rel=1e-9)
    assert np.trace(second_moment) == pytest.approx(amse, rel=1e-6)
    assert np.linalg.eigvalsh(second_moment - np.outer(mean, mean))[0] > -1e-12 * amse


def test_renumbering_and_scaling():
    def amse(**options):
        system = system_of(plateau(4, ending=0.3, **options), savar.QLearning(clock="global"))
        return TiedLaw(system).amse(60.0, full(system))

    value, error = amse()
    renumbered, other_error = amse(order=(2, 3, 0, 1))
    assert abs(renumbered - value) < 4 * math.hypot(error, other_error)
    for scale in (1e-60, 1e60):
        assert amse(scale=scale)[0] == pytest.approx(scale**2 * value, rel=1e-6, abs=0)


def test_a_measure_that_ignores_the_level_is_finite_below_the_threshold():
    watkins = system_of(plateau(0, gamma=0.99))
    relative = system_of(plateau(0, gamma=0.99), savar.RelativeQLearning(delta=3.0))
    centered = Measure.centered(watkins.size)
    for gain in (4.0, 50.0):
        assert TiedLaw(watkins).amse(gain, full(watkins)) == (math.inf, 0.0)
    with pytest.raises(savar.InfiniteVarianceError):
        TiedLaw(watkins).covariance(4.0, full(watkins))
    amse, _ = TiedLaw(watkins).amse(4.0, centered)
    second_moment = TiedLaw(relative).covariance(4.0, full(relative))
    assert amse == pytest.approx(np.trace(centered.of_covariance(second_moment)), rel=0.015)


@pytest.mark.parametrize("deviation", [0, 1e-6, 1])
def test_rounding_does_not_pass_for_noise_between_tied_actions(deviation):
    """The level mode magnifies the tie's bias 1e10 times. That bias has a closed form."""
    P, gamma = np.array([[0.2, 0.8, 0], [0, 0.5, 0.5], [1, 0, 0]])[:, None].repeat(2, 1), 1 - 1e-10
    cost_std = [[0, 0], [0, 0], [deviation, deviation]]
    mdp = savar.MDP(P, cost=[[0, 1], [0.5, 1.5], [0, 0]], cost_std=cost_std, gamma=gamma)
    lin, g = savar.linearize(mdp, savar.QLearning(sampling=savar.IID())), 1.5e10
    shortfall = g * deviation * math.sqrt(6 / (2 * g - 1) / math.pi)
    mean = np.linalg.solve(g * lin.A + np.eye(6) / 2, g * gamma * P[:, :, 2].ravel() * shortfall)
    assert lin.ties_matter == (deviation > 0)
    assert lin.amse(g) == pytest.approx(lin.frozen().amse(g) + mean @ mean, rel=0.005)
