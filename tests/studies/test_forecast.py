"""Forecasts against exact recursions, the limit, and independent runs."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from finite_models import (
    greedy,
    gym,
    long_episodes,
    measured,
    rare_payoff,
    rooms,
    twins,
)
from marks import quick_only
from scipy.special import ndtr, ndtri

import savar
from savar import (
    IID,
    SARSA,
    TD,
    Averaged,
    Constant,
    DoubleQLearning,
    Geometric,
    Harmonic,
    Polynomial,
    QLearning,
    RelativeQLearning,
    Softmax,
    Trajectory,
    examples,
)

SIX = examples.six_state(gamma=0.8)
GARNET = examples.garnet(5, 3, 3, gamma=0.8)
COIN = savar.MDP.from_outcomes([(0, 0, 0.5, 0, 1), (0, 0, 0.5, 0, -1)], gamma=0.9)
# Two arms that cost 0 and 0.1, with unit Gaussian noise. With the step 1/k, each holds its mean.
ARMS = savar.MDP.from_outcomes([(0, a, 1, 0, 0.1 * a, False, 1.0) for a in (0, 1)], gamma=0)
SOON = {"effort": 0.02}  # Leaps take over from 20,000 steps.


def is_near(ahead, mse, error=0.0):
    return abs(ahead.mse[-1] - mse) < 4 * math.hypot(ahead.mse_standard_error[-1], error)


@pytest.mark.parametrize(
    "schedule",
    [Harmonic(8, 8), Harmonic(2, 2), Polynomial(1, 0.7, 1), Geometric(0.1, 0.9999, floor=0.001)],
    ids=repr,
)
def test_leaps_follow_the_exact_recursion_of_one_state(schedule):
    n, mean, variance = 500_000, 5.0, 0.0
    for alpha in schedule.at(np.arange(1, n + 1)).tolist():
        mean, variance = (1 - 0.1 * alpha) * mean, (1 - 0.1 * alpha) ** 2 * variance + alpha**2
    ahead = savar.forecast(COIN, QLearning(), schedule, steps=[n], theta0=5, runs=2000, **SOON)
    assert "leaps" in ahead.method
    assert is_near(ahead, mean**2 + variance)
    assert abs(ahead.bias[0] - mean**2) < 4 * ahead.bias_standard_error[0]
    assert abs(ahead.variance[0] - variance) < 4 * ahead.variance_standard_error[0]


LEAPT = {
    "double": (GARNET, DoubleQLearning(), 6.0),
    "SARSA": (GARNET, SARSA(0.3), 6.0),
    "ε-greedy": (GARNET, greedy(0.2), 6.0),
    "softmax": (GARNET, QLearning(sampling=Trajectory(Softmax(0.3))), 6.0),
    "relative, episodic": (examples.gridworld(3, gamma=0.6), RelativeQLearning(), 2.0),
    "ties": (twins(), QLearning(), 5.0),
    "averaged": (GARNET, Averaged(QLearning(), burn_in=0.2), Polynomial(1, 0.7)),
    "linear, with traces": (GARNET, TD(lam=0.5), 5.0),
    "global clock": (GARNET, QLearning(clock="global"), 150.0),
}


@pytest.mark.parametrize("case", quick_only(LEAPT, "ties"))
def test_leaps_give_what_longer_runs_do(case):
    ahead = savar.forecast(*LEAPT[case], steps=[200_000], runs=600, **SOON)
    mse, error, p_optimal = measured(*LEAPT[case], runs=600, steps=200_000)
    assert "leaps" in ahead.method
    assert is_near(ahead, mse, error)
    assert not abs(ahead.p_optimal[0] - p_optimal) > 6 * ahead.p_optimal_standard_error[0]


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["visits", "episodes"])
def test_a_length_in_episodes(clock):
    case = examples.gridworld(3, gamma=0.9), greedy(Geometric(1, 0.99, 0.5), clock=clock), 8.0
    ahead = savar.forecast(*case, episodes=[10_000], runs=300, **SOON)
    assert "leaps" in ahead.method and ahead.unit == "episodes"
    assert is_near(ahead, *measured(*case, runs=300, episodes=10_000)[:2])


@pytest.mark.parametrize(
    ("algorithm", "schedule", "error"),
    [
        (QLearning(), 5.0, "full"),
        (RelativeQLearning(), 2.0, "q"),
        (QLearning(), Polynomial(1, 0.6), "gaps"),
        pytest.param(savar.Zap(QLearning()), None, "centered", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("n", quick_only([10**12, 10**60], 10**12))
def test_the_forecast_meets_the_limit(algorithm, schedule, error, n):
    ahead = savar.forecast(SIX, algorithm, schedule, steps=[n], error=error, runs=256, effort=0.2)
    assert is_near(ahead, savar.linearize(SIX, algorithm).mse(schedule, steps=n, error=error))


def test_a_near_tie_acts_as_a_tie_until_the_error_is_below_it():
    ahead = savar.forecast(twins(1e-9), QLearning(), 5.0, steps=[10**5, 10**12, 10**26], effort=0.1)
    assert (abs(ahead.steps * ahead.mse / [168.2, 168.2, 32.71] - 1) < 0.15).all()
    early = savar.forecast(twins(1e-9), QLearning(), 5.0, steps=1000)
    assert [finding.name for finding in early.findings] == ["near-tie"]
    assert "forecast()" not in early.headline()


def test_a_constant_step_levels_off_with_its_bias():
    """The values are those of the Markov jump linear system."""
    mdp = savar.MDP([[[0.98, 0.02]], [[0.02, 0.98]]], reward=[[0], [1]], gamma=0.5)
    rule = TD(features=[[1], [0.3]])
    ahead = savar.forecast(mdp, rule, Constant(0.2), steps=[10**15], runs=4000, effort=0.01)
    assert is_near(ahead, 2.93)
    assert abs(ahead.bias[0] - 0.623) < 4 * ahead.bias_standard_error[0]


HARD = {
    "ε-greedy": (examples.garnet(20, 3, 3, rng=1, gamma=0.95), greedy(), 0.1, 10**5, 0.18),
    "SARSA": (examples.garnet(20, 3, 3, rng=1, gamma=0.95), SARSA(0.1), 0.1, 10**5, 0.53),
    "stuck downstream": (examples.riverswim(), greedy(), 0.1, 10**6, 4.5e10),
    "ties": (gym("FrozenLake-v1"), greedy(), 0.1, 3 * 10**5, 0.2),
    "long episodes": (long_episodes(), QLearning(), Harmonic(1203, 1203), 10**5, 9e6),
}


@pytest.mark.parametrize("case", quick_only(HARD, "long episodes"))
def test_cases_far_from_linear_theory(case):
    mdp, algorithm, step, n, mse = HARD[case]
    schedule = Constant(step) if isinstance(step, float) else step
    ahead = savar.forecast(mdp, algorithm, schedule, steps=n, runs=128)
    assert is_near(ahead, mse, 0.025 * mse)  # The references have two digits.


@pytest.mark.slow
def test_a_rare_payoff_seldom_shows_in_the_policy():
    ahead = savar.forecast(rare_payoff(), QLearning(), Constant(0.1), steps=10**5)
    assert ahead.p_optimal[-1] == pytest.approx(0.085, abs=0.03)


def test_the_standard_error_allows_for_an_outcome_that_no_run_meets():
    ahead = savar.forecast(rare_payoff(1e-9), QLearning(), Constant(0.1), steps=1000)
    one_jump = 1e-9 * (0.1 * 2e9) ** 2  # what the last visit alone adds to the MSE
    assert ahead.mse[-1] < one_jump < ahead.mse_standard_error[-1]
    assert "rare outcomes" in [finding.name for finding in ahead.findings]
    table = savar.compare(rare_payoff(1e-9), [QLearning()], budget=1000, effort=0.01)
    last_step = eval(table.schedule[0], {"k": 500})
    assert table.q_standard_error[0] > 1000 * 1e-9 * (last_step * 2e9) ** 2


@pytest.mark.parametrize("schedule", [Constant(0.01), Harmonic(0.3, 9), Harmonic(3, 30)], ids=repr)
def test_the_standard_error_of_an_unmet_outcome_is_that_of_its_exact_jumps(schedule):
    mdp = savar.MDP.from_outcomes([(0, 0, 1e-9, 0, 1e9), (0, 0, 1 - 1e-9, 0, 0)], gamma=0)
    alpha = schedule.at(np.arange(2000.0, 0, -1))
    jumps = 1e9 * alpha * np.cumprod(1 - alpha) / (1 - alpha)
    ahead = savar.forecast(mdp, QLearning(), schedule, steps=2000, runs=16)
    exact = math.sqrt(1e-9 * np.sum(jumps**4) / 16)
    assert ahead.mse_standard_error[-1] == pytest.approx(exact, rel=0.15)


def test_standard_errors_are_true():
    forecasts = [
        savar.forecast(ARMS, QLearning(), 1.0, steps=[50], runs=64, rng=k) for k in range(100)
    ]
    for name in ("mse", "variance", "p_optimal", "value_loss"):
        values, errors = (
            [getattr(each, field)[0] for each in forecasts]
            for field in (name, f"{name}_standard_error")
        )
        assert np.mean(errors) == pytest.approx(np.std(values), rel=0.3), name


def test_two_runs_do_not_pass_off_the_bias_as_exact():
    ahead = savar.forecast(SIX, QLearning(), 5.0, steps=[10**4], runs=2)
    assert ahead.bias_standard_error[0] >= ahead.bias[0] and ahead.bias_standard_error[0] > 0


def test_a_run_beyond_the_first_batch_is_not_left_alone():
    ahead = savar.forecast(SIX, QLearning(), 5.0, steps=[10**6], runs=33, **SOON)
    assert ahead.n_runs == 33 and ahead.bias[0] < ahead.mse[0] / 2


def test_the_policy_of_two_gaussian_arms():
    ahead = savar.forecast(ARMS, QLearning(), Harmonic(1, 0), steps=[400, 10**5], runs=4000, **SOON)
    right = ndtr(0.1 / np.sqrt(4 / ahead.steps))
    assert (abs(ahead.p_optimal - right) < 4 * ahead.p_optimal_standard_error).all()
    assert (abs(ahead.value_loss - 0.1 * (1 - right)) < 4 * ahead.value_loss_standard_error).all()
    assert ahead.p_optimal_standard_error[-1] > 0  # though every run is right


@pytest.mark.parametrize("states", [5, 250])
def test_a_policy_loses_what_an_exact_evaluation_says(states):
    mdp = examples.garnet(states, 2, states, gamma=0.9)
    solution, P, cost = mdp.solve(), mdp.dynamics.transitions.toarray(), mdp.dynamics.mean_cost
    worst = 2 * np.arange(states) + 1 - solution.policy
    loss = mdp.dynamics.start @ (
        np.linalg.solve(np.eye(states) - 0.9 * P[worst], cost[worst]) - solution.v
    )
    ahead = savar.forecast(mdp, QLearning(), Constant(1e-9), steps=1, theta0=-solution.q, runs=2)
    assert ahead.value_loss[0] == pytest.approx(loss)


def test_leaps_that_fail_their_check_give_way_to_more_simulation():
    case = rooms(1e-3), RelativeQLearning(), 30.0
    ahead = savar.forecast(*case, steps=[200_000], runs=256, **SOON)
    assert "simulated to 20,000 " not in ahead.method
    assert is_near(ahead, *measured(*case, runs=256, steps=200_000)[:2])


@pytest.mark.parametrize(
    "case",
    [
        (rooms(1e-7), QLearning(), 10.0),
        pytest.param((examples.riverswim(), greedy(), Constant(0.1)), marks=pytest.mark.slow),
        (SIX, QLearning(), Geometric(0.5, 1 - 1e-9, floor=0.01)),
    ],
    ids=["slow mixing", "plateau", "slow decay"],
)
def test_a_refusal_names_an_n_that_is_answered(case):
    with pytest.raises(savar.TooLargeError, match=r"can vouch for 200,000 steps.*effort="):
        savar.forecast(*case, steps=10**10, effort=0.001)
    assert savar.forecast(*case, steps=200_000, effort=0.001).mse[-1] > 0


@pytest.mark.slow
def test_a_large_model_is_served():
    mdp = examples.garnet(1000, 4, gamma=0.5)
    ahead = savar.forecast(mdp, QLearning(), 2.0, steps=[10**10], runs=4, effort=0.3)
    assert ahead.mse[0] == pytest.approx(savar.linearize(mdp).amse(2.0) / 10**10, rel=0.1)


@pytest.mark.slow
def test_the_answer_depends_on_the_seed_alone():
    def figures(**options):
        ahead = savar.forecast(GARNET, greedy(0.2), 6.0, steps=10**6, runs=80, **SOON, **options)
        return np.array([ahead.mse, ahead.bias, ahead.p_optimal])

    with ThreadPoolExecutor(3) as pool:
        assert (figures(workers=1) == figures(executor=pool)).all()
    assert (figures() != figures(rng=1)).any()


def test_each_run_draws_one_of_several_starts():
    ahead = savar.forecast(COIN, QLearning(), Constant(1e-9), steps=1, theta0=[[1], [3]])
    assert is_near(ahead, 5.0) and ahead.variance[0] == pytest.approx(1, rel=0.2)


@pytest.mark.slow
def test_asymptotic_from_is_where_the_limit_comes_within_a_tenth():
    """Here n·MSE is 100·(1 + (10⁴·11² − 10·11)/(100·n)), to first order."""
    ahead = savar.forecast(COIN, QLearning(), Harmonic(10, 10), steps=10, theta0=100, effort=0.1)
    assert 0.5e5 < ahead.asymptotic_from < 2e5
    assert savar.forecast(COIN, QLearning(), 1.0, steps=10).asymptotic_from == math.inf
    assert savar.forecast(SIX, QLearning(), 1.0, steps=10).reliable_from == 1800


def test_schedules_that_blow_up_get_no_forecast():
    with pytest.raises(savar.BlowUpError, match="smaller first step"):
        savar.forecast(examples.six_state(0.99), QLearning(), Harmonic(100, 0), steps=10**9, **SOON)
    baird = TD(features=examples.baird_features(), sampling=IID())
    with pytest.raises(savar.BlowUpError):
        savar.forecast(examples.baird(), baird, Constant(0.01), steps=10**5, theta0=1)


@pytest.mark.parametrize("steps", [0, -1, 1.5, [], [5, 5], [10, 1], 10**61, None, "ten"])
def test_bad_steps_are_refused(steps):
    with pytest.raises(savar.ArgumentError, match="steps"):
        savar.forecast(SIX, QLearning(), 5.0, steps=steps)


def test_samples_needed_matches_a_sample_mean():
    case = ARMS, QLearning(), Harmonic(1, 0)
    needed = savar.samples_needed(*case, p_optimal=0.95, effort=0.05)
    assert needed == pytest.approx(4 * (ndtri(0.95) / 0.1) ** 2, rel=0.25)
    assert savar.samples_needed(*case, mse=1e-9, effort=0.05) == pytest.approx(4e9, rel=0.2)


def test_samples_needed_on_a_model_without_noise():
    case = examples.gridworld(4, slip=0, gamma=0.95), QLearning(), 1.0
    needed = savar.samples_needed(*case, p_optimal=0.95, effort=0.2)
    assert measured(*case, runs=1000, steps=needed)[2] == pytest.approx(0.95, abs=0.03)


def test_a_target_that_is_met_and_then_lost_is_unreachable():
    with pytest.raises(savar.UnreachableTargetError, match="floor"):
        savar.samples_needed(COIN, QLearning(), Constant(0.01), mse=0.01, **SOON)


def test_a_probability_that_the_runs_cannot_tell_from_one_is_refused():
    with pytest.raises(savar.TooLargeError, match="cannot tell") as refusal:
        savar.samples_needed(SIX, QLearning(), 5.0, p_optimal=0.9999, effort=0.001)
    most = float(refusal.value.remedy.split()[4].rstrip(",."))
    assert savar.samples_needed(SIX, QLearning(), 5.0, p_optimal=most, effort=0.001) > 100


@pytest.mark.slow
def test_samples_needed_looks_as_far_as_a_forecast_can():
    """Below the threshold no rescaling holds, so the reach of leaps is all there is."""
    case = SIX, QLearning(), 1.0
    mse = savar.forecast(*case, steps=[10**15], effort=0.01).mse[0]
    assert savar.samples_needed(*case, mse=mse, effort=0.01) == pytest.approx(1e15, rel=0.5)
    with pytest.raises(savar.TooLargeError, match=r"not met within.*easier target"):
        savar.samples_needed(*case, mse=1e-12, effort=0.01)


def test_senseless_targets_are_refused():
    with pytest.raises(savar.ArgumentError, match="one target"):
        savar.samples_needed(SIX, QLearning(), 5.0)
    with pytest.raises(savar.ArgumentError, match="no policy"):
        savar.samples_needed(SIX, TD(), 5.0, p_optimal=0.9)
    with pytest.raises(savar.ArgumentError, match="p_optimal"):
        savar.samples_needed(SIX, QLearning(), 5.0, p_optimal=1)


def test_a_model_without_costs_has_no_error():
    mdp = savar.MDP(np.full((2, 2, 2), 0.5), cost=np.zeros((2, 2)), gamma=0.9)
    assert savar.forecast(mdp, QLearning(), 5.0, steps=10**9, **SOON).mse[-1] == 0


def test_a_leap_that_is_cut_short_keeps_the_variance():
    mdp = savar.examples.garnet(10, 3, gamma=0.5)
    steps = [10**7, 10_001_000, 10_030_000, 17_790_000]
    ahead = savar.forecast(mdp, savar.QLearning(), 40.0, steps=steps, runs=200, effort=0.2)
    limit = savar.linearize(mdp).amse(40.0) / np.array(steps)
    assert "leaps to 17,790,000" in ahead.method
    assert (np.abs(ahead.mse - limit) < 4 * ahead.mse_standard_error).all()
    assert (ahead.mse_standard_error < 0.03 * limit).all()
