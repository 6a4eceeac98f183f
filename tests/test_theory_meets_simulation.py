"""Each algorithm's predicted MSE against its simulation. The two share no formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rule_models import PAIR_FEATURES, STATE_FEATURES, continuing, episodic, policy_for

import savar
from savar import examples
from savar.problem.algorithms import Algorithm

pytestmark = pytest.mark.slow  # It compiles many kernels.

RUNS, STEPS = 5000, 4000
STANDARD_ERRORS, DETECTABLE = 4, 0.15

CONTINUING, EPISODIC = continuing(cost_std=0.5), episodic(cost_std=0.5)
MODELS = {"continuing": CONTINUING, "episodic": EPISODIC}
SHORT = savar.Trajectory(time_limit=3)
UNEVEN = savar.IID([0.15, 0.2, 0.3, 0.35])
SWEEP = savar.Synchronous()
AVERAGED = savar.Averaged(savar.QLearning())
MIXING = np.eye(4) + 0.3 * np.eye(4, k=1)


def following(behavior):
    return savar.QLearning(sampling=savar.Trajectory(behavior))


# Each case makes an algorithm from a policy [x, u]. It runs with the gain 3·g_min.
HARMONIC = {
    "Q-learning": lambda policy: savar.QLearning(),
    "global clock, time limit": lambda policy: savar.QLearning(clock="global", sampling=SHORT),
    "independent samples": lambda policy: savar.QLearning(sampling=UNEVEN),
    "synchronous": lambda policy: savar.QLearning(sampling=savar.Synchronous()),
    "given behaviour": following,
    "ε-greedy": lambda policy: following(savar.EpsilonGreedy(0.5)),
    "softmax": lambda policy: following(savar.Softmax(3.0)),
    "relative": lambda policy: savar.RelativeQLearning(0.5, [0.4, 0.3, 0.2, 0.1]),
    "double": lambda policy: savar.DoubleQLearning(),
    "double, global clock": lambda policy: savar.DoubleQLearning(clock="global"),
    "SARSA": lambda policy: savar.SARSA(0.5),
    "Expected SARSA": lambda policy: savar.SARSA(0.5, expected=True),
    "3-step SARSA": lambda policy: savar.SARSA(0.5, n=3),
    "2-step Expected SARSA, time limit": lambda policy: savar.SARSA(0.5, 2, True, sampling=SHORT),
    "TD(λ)": lambda policy: savar.TD(policy, lam=0.8),
    "TD(λ), time limit": lambda policy: savar.TD(policy, 1.0, clock="global", sampling=SHORT),
    "relative TD(λ)": lambda policy: savar.TD(policy, lam=0.6, delta=0.5),
    "TD(λ) with features": lambda policy: savar.TD(policy, lam=0.7, features=STATE_FEATURES),
    "features and eligibility": lambda policy: savar.QLearning(
        features=PAIR_FEATURES, eligibility=PAIR_FEATURES + 0.2 * np.eye(4, 2)
    ),
    "relative with features": lambda policy: savar.RelativeQLearning(0.5, features=PAIR_FEATURES),
    "matrix gain": lambda policy: savar.MatrixGain(savar.QLearning(), MIXING),
    "double with features": lambda policy: savar.DoubleQLearning(features=PAIR_FEATURES),
    "momentum": lambda policy: savar.Momentum(savar.QLearning(), 0.7),
    "momentum, relative": lambda policy: savar.Momentum(savar.RelativeQLearning(0.5), 0.7),
    "averaged": lambda policy: savar.Averaged(savar.QLearning()),
    "averaged, burn-in": lambda policy: savar.Averaged(savar.QLearning(), burn_in=0.3),
    "variance-reduced": lambda policy: savar.VarianceReduced(savar.QLearning()),
    "variance-reduced, relative": lambda policy: savar.VarianceReduced(
        savar.RelativeQLearning(0.5)
    ),
}
# These have no gain to choose.
OPTIMAL = {
    "Zap": lambda policy: savar.Zap(savar.QLearning()),
    "Newton–Raphson": lambda policy: savar.Zap(savar.QLearning(), exponent=1),
    "Zap, relative": lambda policy: savar.Zap(savar.RelativeQLearning(0.5)),
    "Zap, 3-step SARSA": lambda policy: savar.Zap(savar.SARSA(0.5, n=3)),
    "LSTD(λ)": lambda policy: savar.LSTD(policy, 0.4),
    "LSTD(λ) with features": lambda policy: savar.LSTD(policy, 0.7, features=STATE_FEATURES),
    "LSPI": lambda policy: savar.LSPI(),
    "LSPI, relative": lambda policy: savar.LSPI(delta=0.5),
    "LSPI with features": lambda policy: savar.LSPI(PAIR_FEATURES),
    "matrix momentum": lambda policy: savar.MatrixMomentum(savar.QLearning()),
    "matrix momentum, relative": lambda policy: savar.MatrixMomentum(savar.RelativeQLearning(0.5)),
    "speedy": lambda policy: savar.Speedy(savar.QLearning(sampling=SWEEP)),
    "speedy, small step": lambda policy: savar.Speedy(savar.QLearning(sampling=SWEEP), 0.2),
    "speedy, relative": lambda policy: savar.Speedy(savar.RelativeQLearning(0.5, sampling=UNEVEN)),
}


def test_no_algorithm_is_left_out():
    cases = [case(None) for case in (HARMONIC | OPTIMAL).values()]
    public = [getattr(savar, name) for name in savar.__all__]
    algorithms = {each for each in public if isinstance(each, type) and issubclass(each, Algorithm)}
    assert algorithms - set(map(type, cases)) == {savar.QIteration}  # It has no noise: see below.


def assert_agreement(mdp, algorithm, schedule, steps=STEPS):
    """Check the MSE of θ and of its sum, which covariances decide too, and that 15% would show.

    Runs start at θ*, so that they are soon asymptotic. From a wrong θ* they would drift away.
    """
    lin = savar.linearize(mdp, algorithm)
    start = lin.theta_star
    runs = savar.simulate(mdp, algorithm, schedule, steps=[steps], runs=RUNS, theta0=start)

    def standard_errors_apart(error, factor=1.0):
        predicted, observed = lin.mse(schedule, steps=steps, error=error), runs.mse(error)
        return abs(observed.mean[-1] - factor * predicted) / observed.standard_error[-1]

    assert standard_errors_apart("full") < STANDARD_ERRORS
    assert standard_errors_apart(np.ones(len(start))) < STANDARD_ERRORS
    assert standard_errors_apart("full", 1 - DETECTABLE) > STANDARD_ERRORS
    assert standard_errors_apart("full", 1 + DETECTABLE) > STANDARD_ERRORS


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("case", HARMONIC)
def test_rules_with_a_harmonic_step(case, model):
    mdp = MODELS[model]
    algorithm = HARMONIC[case](policy_for(mdp))
    stepping = algorithm.rule if case.startswith("variance") else algorithm
    steps = STEPS // len(mdp.pairs) if case == "synchronous" else STEPS
    if stepping is not algorithm and model == "episodic":
        steps *= 12  # The noise within an epoch adds a second-order error, which fades as 1/n.
    assert_agreement(mdp, algorithm, 3 * savar.linearize(mdp, stepping).min_gain, steps)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("case", OPTIMAL)
def test_rules_that_estimate_their_own_gain(case, model):
    mdp = MODELS[model]
    algorithm = OPTIMAL[case](policy_for(mdp))
    # Zap's estimate of A forgets, which adds a second-order error that fades slowly here.
    slow = model == "episodic" and case.startswith("Zap")
    assert_agreement(mdp, algorithm, None, 3 * STEPS if slow else STEPS)


@pytest.mark.parametrize(
    ("model", "algorithm", "schedule", "steps"),
    [
        ("continuing", savar.QLearning(), savar.Polynomial(1.5, 0.6), 20_000),
        ("episodic", savar.QLearning(clock="global"), savar.Polynomial(3.0, 0.55), 20_000),
        ("continuing", savar.QLearning(), savar.Constant(0.01), 5000),
        ("episodic", savar.QLearning(), savar.Constant(0.005), 10_000),
        ("continuing", AVERAGED, savar.Polynomial(2.0, 0.55, offset=2000), 20_000),
        (
            "episodic",
            savar.Averaged(savar.QLearning(), 0.5),
            savar.Polynomial(2.0, 0.55, offset=2000),
            20_000,
        ),
    ],
    ids=repr,
)
def test_other_schedules(model, algorithm, schedule, steps):
    assert_agreement(MODELS[model], algorithm, schedule, steps)


def test_lstd_finds_boyans_weights():
    rule = savar.LSTD(lam=0.4, features=examples.boyan_features())
    found = savar.simulate(examples.boyan_chain(), rule, steps=[STEPS], runs=200).mean_theta()
    misses = np.abs(found.mean[-1] - [-24, -16, -8, 0])
    assert (misses < STANDARD_ERRORS * found.standard_error[-1]).all()
    assert found.standard_error[-1].max() < 0.02


def test_damped_q_iteration_contracts_at_the_predicted_rate():
    algorithm, alpha = savar.QIteration(), 0.5
    slowest = savar.linearize(CONTINUING, algorithm).eigenvalues[0].real
    runs = savar.simulate(CONTINUING, algorithm, savar.Constant(alpha), steps=[60, 61])
    before, after = runs.max_error().mean
    assert_allclose(after / before, 1 + alpha * slowest, rtol=1e-5)


def test_glie_sarsa_reaches_q_star_and_a_fixed_epsilon_does_not():
    q_star = savar.linearize(EPISODIC).theta_star

    def distances(decay):
        rule, schedule = savar.SARSA(1.0, decay=decay), savar.Polynomial(1.0, 0.7)
        runs = savar.simulate(EPISODIC, rule, schedule, steps=[10**3, 10**6], runs=16)
        return np.abs(runs.mean_theta().mean - q_star).max(axis=1)

    glie, fixed = distances(0.4), distances(0.0)
    assert glie[1] < glie[0] / 5
    assert glie[1] < fixed[1] / 20
