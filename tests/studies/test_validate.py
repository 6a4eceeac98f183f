"""Each verdict, where it is due and where it is not."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from finite_models import gym, rare_payoff, sticky, twins

import savar
from savar import MDP, QLearning, RelativeQLearning, examples
from savar.algorithms.bellman import theory as one_step
from savar.numerics.display import with_error
from savar.problem.problem import Problem

SIX = examples.six_state(gamma=0.999)
RELATIVE = RelativeQLearning()
SHORT = {"steps": 30_000, "runs": 400}
COIN = MDP.from_outcomes([(0, 0, 0.5, 0, 1), (0, 0, 0.5, 0, -1)], gamma=0.9, maximize=True)
TIED = twins()
SMALL = examples.garnet(3, 2, gamma=0.5, rng=3)
NOISELESS = MDP([[[0, 1], [1, 0]], [[1, 0], [0, 1]]], cost=[[1, 3], [2, 5]], gamma=0.5)


def test_relative_q_learning_agrees_on_the_six_state_model():
    check = savar.validate(SIX, RELATIVE, steps=10**5, runs=500)
    best = savar.linearize(SIX, RELATIVE).optimal_gain()
    assert check.verdict == "agrees"
    assert (check.schedule.gain, check.predicted) == pytest.approx((best.gain, best.amse))
    squares = 10**5 * np.sum((check.runs.theta[:, -1] - check.linearization.theta_star) ** 2, 1)
    assert check.observed == pytest.approx(squares.mean())
    assert check.standard_error == pytest.approx(squares.std(ddof=1) / math.sqrt(500))
    assert check.bias + check.variance == pytest.approx(check.observed)
    assert check.bias_share < 0.01
    assert abs(check.coverage - 0.95) < 4 * check.coverage_error
    assert abs(check.slope + 1) < 0.1
    assert check.late is check.expected is None
    assert repr(check).startswith("Verdict: agrees.")


@pytest.mark.parametrize("factor", [1.5, 1 / 1.5, 0.0])
def test_a_covariance_of_the_wrong_size_disagrees(factor):
    planted = factor * savar.linearize(SIX, RELATIVE).covariance(2.0)
    assert savar.validate(SIX, RELATIVE, 2.0, covariance=planted, **SHORT).verdict == "disagrees"


def test_a_covariance_of_the_wrong_shape_disagrees_and_the_right_one_agrees():
    right = savar.linearize(SIX, RELATIVE).covariance(2.0)
    assert savar.validate(SIX, RELATIVE, 2.0, covariance=right, **SHORT).verdict == "agrees"
    for wrong in (np.diag(right.diagonal()), right[::-1, ::-1]):
        check = savar.validate(SIX, RELATIVE, 2.0, covariance=wrong, **SHORT)
        assert abs(check.observed - check.predicted) < 4 * check.standard_error
        assert check.verdict == "disagrees"


def test_a_linearization_with_the_transposed_drift_disagrees():
    lin = savar.linearize(SIX, RELATIVE)
    planted = savar.Linearization.from_matrices(lin.A.T, lin.noise_covariance)
    assert savar.validate(SIX, RELATIVE, 2.0, linearization=planted, **SHORT).verdict == "disagrees"


@pytest.mark.parametrize("factor", [1.5, 1 / 1.5, 0.0])
def test_a_fault_in_savars_own_noise_is_convicted(monkeypatch, factor):
    right = one_step.outcome_variance
    monkeypatch.setattr(one_step, "outcome_variance", lambda problem: factor * right(problem))
    check = savar.validate(SIX, RELATIVE, 2.0, **SHORT)
    assert check.verdict == "disagrees"
    assert check.late == pytest.approx(check.observed, rel=0.25)  # It has drifted most of the way.


@pytest.mark.parametrize(
    "schedule", [5.2, savar.Polynomial(1.0, 0.7), savar.Constant(0.5)], ids=str
)
def test_it_is_convicted_under_any_step_while_the_start_still_hides_it(monkeypatch, schedule):
    right = one_step.outcome_variance
    monkeypatch.setattr(one_step, "outcome_variance", lambda problem: 2 * right(problem))
    check = savar.validate(COIN, QLearning(), schedule, theta0=1e4, steps=100, runs=50)
    assert check.verdict == "disagrees"
    assert check.late == pytest.approx(check.predicted / 2, abs=4 * check.late_error)


@pytest.mark.slow
def test_a_rule_that_cannot_leap_gets_no_excuse_once_it_has_settled(monkeypatch):
    right = one_step.outcome_variance
    monkeypatch.setattr(one_step, "outcome_variance", lambda problem: 2 * right(problem))
    start = savar.linearize(SMALL).theta_star
    check = savar.validate(SMALL, savar.Zap(QLearning()), steps=20_000, runs=200, theta0=start)
    assert check.verdict == "inconclusive"
    assert "may be wrong" in check.explanation


def test_a_start_that_fades_at_the_limits_own_rate_is_not_yet_asymptotic():
    """The error from a far start falls as n^(−g·(1 − γ)), and here that is about n^(−½)."""
    step = savar.Harmonic(1.001)
    check = savar.validate(SMALL, savar.Averaged(QLearning()), step, theta0=1e5, **SHORT)
    assert check.slope == pytest.approx(-1, abs=0.02)
    assert check.verdict == "not yet asymptotic"
    assert "start" in check.explanation


def test_a_fault_in_savars_own_limit_is_convicted(monkeypatch):
    wrong = Problem(SIX, RELATIVE).theta_star + 5
    monkeypatch.setattr(Problem, "theta_star", wrong)
    assert savar.validate(SIX, RELATIVE, 2.0, **SHORT).verdict == "disagrees"


@pytest.mark.parametrize(
    ("mdp", "rule", "schedule"),
    [
        (lambda: sticky(1e-4), RELATIVE, None),
        (lambda: sticky(1e-12), QLearning(), None),
        (lambda: rare_payoff(1e-9), QLearning(), None),
        (lambda: twins(1e-9), QLearning(), 5.0),
        pytest.param(lambda: gym("FrozenLake-v1"), QLearning(), 30.0, marks=pytest.mark.slow),
        (examples.riverswim, QLearning(), None),
        (lambda: COIN, QLearning(), 5.2),  # the threshold is 5
        (lambda: COIN, QLearning(), savar.Constant(8.0)),
    ],
    ids=["sticky", "stuck", "rare", "near-tie", "lake", "rare pairs", "threshold", "large step"],
)
def test_a_right_theory_at_a_small_n_is_not_yet_asymptotic(mdp, rule, schedule):
    check = savar.validate(mdp(), rule, schedule, steps=10**4, runs=400)
    assert check.verdict == "not yet asymptotic"
    assert check.late == pytest.approx(check.predicted, rel=0.2)
    assert with_error(check.late, check.late_error) in check.explanation
    assert with_error(check.observed, check.standard_error) in check.explanation


def test_the_forecast_explains_a_distant_start():
    check = savar.validate(COIN, QLearning(), 10.0, theta0=1000.0, steps=10**4, runs=300)
    assert check.verdict == "not yet asymptotic"
    assert check.bias_share > 0.9
    assert 10**4 * check.forecast.mse[-1] == pytest.approx(check.observed, rel=0.05)


def test_runs_that_only_pass_the_limit_do_not_agree():
    step = savar.Polynomial(0.05, 0.7, offset=100)
    rising = savar.validate(COIN, QLearning(), step, steps=1000, runs=2000)
    fits = (rising.predicted / rising.observed) ** 0.5
    signs = np.resize([-1.0, 1.0], (2000, 1))  # a spread of starts that makes up the shortfall
    start = signs * (rising.observed * (fits**2 - 1) / 1000) ** 0.5 * 1.12
    check = savar.validate(COIN, QLearning(), step, theta0=start, steps=1000)
    assert check.observed == pytest.approx(check.predicted, rel=0.1)
    assert check.slope > check.predicted_slope + 0.5
    assert check.verdict == "not yet asymptotic"
    assert "slope" in check.explanation


def test_under_ties_the_diffusion_agrees_and_the_lyapunov_equation_does_not():
    check = savar.validate(TIED, QLearning(), 5.0, **SHORT)
    assert check.verdict == "agrees"
    assert "tied" in check.method
    assert check.predicted == pytest.approx(168.2, rel=0.02)
    assert check.bias == pytest.approx(4 * 6.02**2, rel=0.15)
    assert abs(check.coverage - 0.95) < 0.03
    textbook = check.linearization.frozen()
    planted = savar.validate(TIED, QLearning(), 5.0, linearization=textbook, **SHORT)
    assert planted.verdict == "disagrees"


def test_infinite_variance_comes_with_the_fitted_slope():
    check = savar.validate(COIN, QLearning(), 1.0, steps=10**4, runs=400)
    assert (check.verdict, check.predicted) == ("infinite variance", math.inf)
    assert check.predicted_slope == pytest.approx(-0.2)
    assert check.slope == pytest.approx(-0.2, abs=0.02)


def test_an_early_blow_up_and_an_unstable_rule_both_diverge():
    bare = savar.validate(SIX, RELATIVE, savar.Harmonic(300.0, offset=0), steps=1000, runs=30)
    assert bare.verdict == "diverged"
    assert "offset" in bare.explanation
    td = savar.TD(features=examples.baird_features(), sampling=savar.IID())
    baird = savar.validate(examples.baird(), td, theta0=[1] * 6 + [10, 1], steps=10**4)
    assert baird.verdict == "diverged"
    assert baird.slope == pytest.approx(baird.predicted_slope, rel=0.1)


@pytest.mark.parametrize("runs", [1, 2, 10, 50])
def test_too_few_runs_are_inconclusive(runs):
    check = savar.validate(COIN, QLearning(), 10.0, steps=10**4, runs=runs)
    assert check.verdict == "inconclusive"
    assert "more" in repr(check)


def test_without_noise_the_error_must_vanish():
    assert savar.validate(NOISELESS, QLearning(), 5.0, steps=10**4).verdict == "agrees"
    assert savar.validate(NOISELESS, savar.QIteration(), steps=100).verdict == "agrees"
    assert savar.validate(NOISELESS, QLearning(), 1.1, steps=100).verdict == "not yet asymptotic"
    noisy = savar.linearize(NOISELESS).theta_star + np.random.default_rng(0).normal(
        0, 0.01, (50, 4)
    )
    check = savar.validate(NOISELESS, QLearning(), 5.0, steps=10**4, iterates=noisy)
    assert check.verdict == "disagrees"


@pytest.mark.parametrize(
    ("algorithm", "schedule", "error"),
    [
        (QLearning(), savar.Polynomial(1.0, 0.7), "full"),
        (QLearning(), savar.Constant(0.02), "centered"),
        (QLearning(clock="global"), None, "gaps"),
        (QLearning(), None, [[1, -1, 0, 0, 0, 2]]),
        (savar.DoubleQLearning(), None, "q"),
        (savar.Averaged(QLearning()), None, "full"),
        pytest.param(savar.Zap(QLearning()), None, "full", marks=pytest.mark.slow),
        pytest.param(savar.Momentum(QLearning(), 0.5), None, "full", marks=pytest.mark.slow),
        pytest.param(savar.rules.soft_q(), None, "full", marks=pytest.mark.slow),
        (QLearning(), savar.Geometric(1.0, 0.9, 0.02), "full"),
    ],
    ids=str,
)
def test_other_algorithms_steps_and_errors_agree(algorithm, schedule, error):
    lin = savar.linearize(SMALL, algorithm)
    options = {"error": error, "theta0": lin.theta_star, "steps": 20_000, "runs": 400}
    check = savar.validate(SMALL, algorithm, schedule, **options)
    assert check.verdict == "agrees"
    leading = lin.mse(check.schedule, steps=check.steps, error=error)
    assert check.predicted_mse == pytest.approx(leading)


def test_the_result_does_not_depend_on_who_runs_it():
    options = {"theta0": 1000.0, "steps": 2000, "runs": 64, "rng": 7}
    alone = savar.validate(COIN, QLearning(), 10.0, workers=1, **options)
    with ThreadPoolExecutor(2) as executor:
        shared = savar.validate(COIN, QLearning(), 10.0, executor=executor, **options)
    assert np.array_equal(alone.errors, shared.errors)
    assert alone.explanation == shared.explanation
    assert alone.runs.theta.shape == (64, 1, 1)  # only the last iterates are kept


def own_q_learning(steps, start=0.0, gamma=0.9, gain=10.0, noise=1.0):
    """On COIN, as a user would write it."""
    rng, q = np.random.default_rng(1), np.full(500, start)
    for n in range(1, steps + 1):
        q += gain / (n + 10) * (noise * rng.choice([-1, 1], 500) + gamma * q - q)
    return q


@pytest.mark.parametrize(
    ("start", "fault", "verdict"),
    [
        (0.0, {}, "agrees"),
        (0.0, {"noise": 1.3}, "disagrees"),
        (100.0, {}, "not yet asymptotic"),
        (100.0, {"gamma": 0.89}, "disagrees"),
        (100.0, {"noise": 1.5}, "disagrees"),  # the start hides it from the MSE
    ],
)
def test_a_users_own_iterates(start, fault, verdict):
    iterates = own_q_learning(1000, start, **fault)
    before = iterates.copy()
    check = savar.validate(COIN, QLearning(), 10.0, steps=1000, iterates=iterates, theta0=start)
    assert check.verdict == verdict
    assert np.array_equal(iterates, before)


def test_each_run_may_have_its_own_start():
    starts = np.linspace(-100, 100, 500)
    options = {"steps": 1000, "theta0": starts[:, None]}
    assert savar.validate(COIN, QLearning(), 10.0, **options).n_runs == 500
    for factor, verdict in [(1, "not yet asymptotic"), (2, "disagrees")]:
        iterates = own_q_learning(1000, factor * starts)
        assert (
            savar.validate(COIN, QLearning(), 10.0, iterates=iterates, **options).verdict == verdict
        )


@pytest.mark.parametrize("step", [savar.Harmonic(1.0), savar.Geometric(0.5, 0.99)], ids=str)
def test_iterates_are_checked_where_there_is_no_limit(step):
    for gamma, verdict in [(0.9, "infinite variance"), (0.7, "disagrees")]:
        made = savar.simulate(COIN.with_gamma(gamma), QLearning(), step, steps=[1000], runs=500)
        check = savar.validate(COIN, QLearning(), step, steps=1000, iterates=made.theta)
        assert check.verdict == verdict


@pytest.mark.slow
def test_iterates_too_long_to_simulate_are_held_against_a_forecast():
    draws = savar.linearize(COIN).limit(10.0).sample(500) / 10**6
    for factor, verdict in [(1, "agrees"), (1.5, "disagrees")]:
        check = savar.validate(COIN, QLearning(), 10.0, steps=10**12, iterates=factor * draws)
        assert (check.verdict, check.runs) == (verdict, None)
        assert check.expected == pytest.approx(100, abs=4 * check.expected_error)


def test_iterates_may_be_tables_at_several_steps():
    runs = savar.simulate(SIX, RELATIVE, 2.0, steps=[3000, 30_000], runs=100)
    tables = np.full((100, 2, SIX.n_states, SIX.n_actions), -np.inf)
    tables[:, :, SIX.pairs[:, 0], SIX.pairs[:, 1]] = runs.theta
    check = savar.validate(SIX, RELATIVE, 2.0, steps=runs.steps, iterates=tables)
    assert check.verdict == "agrees"
    assert check.mse.mean == pytest.approx(runs.mse().mean)
    tables[3, 0] = np.nan
    assert (
        savar.validate(SIX, RELATIVE, 2.0, steps=runs.steps, iterates=tables).verdict == "diverged"
    )


A, NOISE = np.array([[-1.0, 2.0], [0.0, -3.0]]), np.diag([1.0, 4.0])


def own_recursion(A, start=0.0, schedule=savar.Harmonic(1.0, 3.0), steps=1000):  # noqa: B008
    rng, theta = np.random.default_rng(2), np.full((600, 2), start)
    for n in range(1, steps + 1):
        step = schedule.at(n)
        theta += step * (theta @ A.T + rng.standard_normal((600, 2)) @ np.sqrt(NOISE))
    return theta


def test_a_recursion_without_an_mdp():
    lin, step = savar.Linearization.from_matrices(A, NOISE), savar.Harmonic(1.0, 3.0)

    def verdict(iterates, schedule=step, **options):
        return savar.validate(
            lin, schedule=schedule, iterates=iterates, steps=1000, **options
        ).verdict

    assert verdict(own_recursion(A)) == "agrees"
    assert verdict(own_recursion(A.T)) == "disagrees"
    assert verdict(own_recursion(A, start=30.0), theta0=30.0) == "not yet asymptotic"
    for other, expected in [
        (savar.Constant(0.01), "agrees"),
        (replace(step, gain=0.52), "not yet asymptotic"),
        (replace(step, gain=0.3), "infinite variance"),
    ]:
        assert verdict(own_recursion(A, schedule=other), other) == expected
    both = np.stack([own_recursion(A, start=30.0, steps=n) for n in (100, 1000)], axis=1)
    unknown_start = savar.validate(lin, schedule=step, iterates=both, steps=[100, 1000])
    assert unknown_start.verdict == "not yet asymptotic"


def test_a_start_that_explains_half_of_the_excess_does_not_excuse_twice_the_gain():
    rng, theta = np.random.default_rng(0), np.zeros(500)
    for n in range(1, 1001):
        theta += 2 * 2 / (n + 4) * (2000 - theta + rng.standard_normal(500))
    lin = savar.Linearization.from_matrices([[-1.0]], [[1.0]], theta_star=2000)
    options = {"iterates": theta, "steps": 1000, "theta0": 0}
    check = savar.validate(lin, schedule=savar.Harmonic(2.0, 4.0), **options)
    assert check.verdict == "disagrees"
    assert check.expected == pytest.approx(4 / 3 + 1000 * (2000 * 12 / 1003 / 1004) ** 2, rel=0.01)
    assert savar.validate(lin, schedule=savar.Harmonic(4.0, 4.0), **options).verdict == "agrees"


def test_a_chain_that_has_not_mixed_convicts_nobody():
    rng, theta, w = np.random.default_rng(0), np.zeros(300), np.zeros(300)
    for n in range(1, 501):
        w = np.where(rng.random(300) < 1e-3, 1 - w, w)
        theta += (w - theta) / n
    lin = savar.Linearization.from_chain(lambda x, w: w - x, [[0.999, 1e-3], [1e-3, 0.999]], 0.0)
    options = {"schedule": savar.Harmonic(1.0, 0.0), "steps": 500, "theta0": 0.0}
    assert savar.validate(lin, iterates=theta, **options).verdict == "inconclusive"


def test_a_chain_is_held_to_its_linear_recursion_only_where_it_is_linear():
    def iterates(gain):
        rng, theta, kept = np.random.default_rng(0), np.full(500, 12.0), []
        for n in range(1, 5001):
            theta = theta + gain / (n + 2) * (0.3 * rng.choice([-1, 1], 500) - np.tanh(theta))
            kept += [theta] * (n in (500, 5000))
        return np.transpose(kept)

    def update(theta, w):
        return 0.3 * (2 * w - 1) - np.tanh(theta)

    lin = savar.Linearization.from_chain(update, np.full((2, 2), 0.5), 0.0)

    def verdict(made, steps):
        step = savar.Harmonic(2.5, 2.0)
        return savar.validate(lin, schedule=step, iterates=made, steps=steps, theta0=12).verdict

    right = iterates(2.5)
    assert verdict(right[:, 0], 500) == "inconclusive"
    assert verdict(right, [500, 5000]) in ("agrees", "not yet asymptotic")
    assert verdict(iterates(5.0), [500, 5000]) == "disagrees"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iterates": np.zeros((40, 18)), "steps": 10}, "schedule="),
        ({"iterates": np.zeros((40, 18)), "schedule": 2.0}, "steps="),
        ({"iterates": np.zeros((18, 40)), "schedule": 2.0, "steps": 10}, r"\(runs, 18\)"),
        ({"iterates": [["a"] * 18], "schedule": 2.0, "steps": 10}, "real numbers"),
        ({"iterates": np.zeros((40, 18)), "schedule": 2.0, "steps": 10, "runs": 5}, "runs="),
        ({"covariance": np.eye(3)}, r"\(18, 18\)"),
        ({"covariance": -np.eye(18)}, "semidefinite"),
        ({"linearization": savar.Linearization.from_matrices(A, NOISE)}, "18 parameters"),
        ({"steps": [100, 10]}, "increasing"),
        ({"steps": 0}, "steps"),
        ({"steps": "abc"}, "steps"),
        ({"iterates": np.zeros((40, 18)), "schedule": 2, "steps": 9, "theta0": np.eye(18)}, "each"),
        ({"runs": 10**9}, "GiB"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(options, message):
    with pytest.raises(savar.SavarError, match=message):
        savar.validate(SIX, RELATIVE, **options)
