"""The published rules: their theory against their simulation, and what each is known for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rule_models import STATE_FEATURES, continuing, episodic, policy_for

import savar
from savar import examples, rules

RUNS, STEPS = 4000, 8000
STANDARD_ERRORS, DETECTABLE = 4, 0.2
MODELS = {"continuing": continuing(cost_std=0.5), "episodic": episodic(cost_std=0.5)}

# Each case makes the options from a target policy [x, u].
WITH_A_LAW = {
    "soft-q": lambda policy: {"tau": 2.0},
    "mellowmax": lambda policy: {"omega": 0.5},
    "advantage-learning": lambda policy: {},
    "over-relaxed-q": lambda policy: {"clock": "global"},
    "target-network": lambda policy: {"rate": 2.0},
    "hysteretic-q": lambda policy: {},
    "off-policy-td": lambda policy: {"policy": policy},
    "gtd2": lambda policy: {"policy": policy, "features": STATE_FEATURES, "eta": 0.5},
    "tdc": lambda policy: {"policy": policy, "features": STATE_FEATURES},
}
WITHOUT_A_LAW = {"maxmin-q": "kink", "differential-q": "no isolated root"}


def test_no_rule_is_left_out():
    families = {name for name, each in vars(rules).items() if type(each) is type(rules.tdc)}
    assert {name.replace("_", "-") for name in families} == set(rules.CATALOG)
    assert sorted([*WITH_A_LAW, *WITHOUT_A_LAW]) == sorted(rules.CATALOG)


def assert_agreement(mdp, rule, steps=STEPS):
    """The MSE of θ and of its sum, from a start at θ*, with enough runs that 20% would show."""
    lin = savar.linearize(mdp, rule)
    gain, start = 3 * lin.min_gain, lin.theta_star
    runs = savar.simulate(mdp, rule, gain, steps=[steps], runs=RUNS, theta0=start)
    for error in "full", 1.0 * lin.problem.slow:
        predicted, observed = lin.mse(gain, steps=steps, error=error), runs.mse(error)
        allowed = STANDARD_ERRORS * observed.standard_error[-1]
        assert abs(observed.mean[-1] - predicted) < allowed < DETECTABLE * predicted


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", WITH_A_LAW)
def test_theory_meets_simulation(name, model):
    mdp = MODELS[model]
    assert_agreement(mdp, rules.CATALOG[name](**WITH_A_LAW[name](policy_for(mdp))))


@pytest.mark.slow
@pytest.mark.parametrize("family", [rules.tdc, rules.gtd2])
def test_two_time_scales_meet_simulation(family):
    mdp, fast = MODELS["episodic"], {"W": savar.Polynomial(2.0, 0.55)}
    assert_agreement(mdp, family(policy=policy_for(mdp), fast=fast), steps=10 * STEPS)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITHOUT_A_LAW)
def test_the_others_have_no_law(name):
    with pytest.raises(savar.NoTheoryError) as raised:
        savar.linearize(continuing(), rules.CATALOG[name]())
    assert raised.value.finding.name == WITHOUT_A_LAW[name]


@pytest.mark.slow
def test_the_limits_that_the_papers_state():
    mdp = episodic()
    q = savar.linearize(mdp).theta_star
    best = np.repeat(q.reshape(2, 2).max(axis=1), 2)
    limits = {
        rules.advantage_learning(kappa=0.75): best + 4 * (q - best),
        rules.over_relaxed_q(w=1.25): best + 1.25 * (q - best),
        rules.target_network(): np.tile(q, 2),
        rules.soft_q(tau=0.01): q,
        rules.off_policy_td(policy=policy_for(mdp)): savar.linearize(
            mdp, savar.TD(policy_for(mdp))
        ).theta_star,
    }
    for rule, limit in limits.items():
        assert_allclose(savar.linearize(mdp, rule).theta_star, limit, rtol=1e-9)


@pytest.mark.slow
def test_tdc_is_stable_on_bairds_example_where_td_diverges():
    mdp, features = examples.baird(gamma=0.9), examples.baird_features()
    options, start = {"features": features, "sampling": savar.IID()}, [1, 1, 1, 1, 1, 1, 10, 1]

    def largest_values(rule):
        runs = savar.simulate(mdp, rule, savar.Constant(0.01), steps=[10**6], runs=4, theta0=start)
        return np.abs(runs.theta[:, -1, :8] @ features.T).max(axis=1), runs

    assert savar.linearize(mdp, rules.off_policy_td(**options)).findings[0].name == "unstable"
    assert np.isnan(largest_values(savar.TD(**options))[0]).all()
    values, runs = largest_values(rules.tdc(**options))
    assert values.max() < 1e-3 and runs.mse("q").mean[-1] < 1e-5


@pytest.mark.slow
def test_differential_q_learning_finds_the_average_reward():
    mdp = continuing(gamma=1)
    right = savar.linearize(mdp, savar.RelativeQLearning()).theta_star.mean()
    rule = rules.differential_q(eta=0.5)
    runs = savar.simulate(mdp, rule, 10.0, steps=[20_000], runs=200)
    found = runs.mean_theta()
    assert abs(found.mean[-1, -1] - right) < STANDARD_ERRORS * found.standard_error[-1, -1] < 0.01
    assert_allclose(runs.problem.theta_star[-1], right, rtol=1e-9)
    assert runs.mse().mean[-1] < 0.02


@pytest.mark.slow
def test_maxmin_errs_on_the_low_side_of_q_star():
    mdp = episodic()
    found = savar.simulate(mdp, rules.maxmin_q(), 3.0, steps=[5000], runs=1000).mean_theta()
    bias = found.mean[-1] - np.tile(savar.linearize(mdp).theta_star, 2)
    assert (bias > -0.1).all() and (bias < -STANDARD_ERRORS * found.standard_error[-1]).all()
