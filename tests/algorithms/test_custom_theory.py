"""The theory that savar derives from a function, against theory that was derived by hand."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose
from rule_models import PAIR_FEATURES, STATE_FEATURES, continuing, episodic, policy_for
from scipy import optimize, stats
from user_rules import double, expected_sarsa, td, watkins

import savar
from savar import examples, rules

TWINS = savar.MDP(np.full((2, 2, 2), 0.5), cost=[[0, 0], [1, 1]], gamma=0.8)
LAKE = savar.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), gamma=0.99)


def random_model(seed, ends, gamma=0.9):
    """Rewards or costs, uneven action sets, noisy costs, and a terminal amid the states."""
    rng, rows = np.random.default_rng(seed), []
    states = [0, 1, 3, 4, 5] if ends else list(range(5))
    for x in states:
        for u in np.sort(rng.choice(4, rng.integers(1, 5), replace=False)):
            ahead = [*states, 2] if ends else states
            for y, p in zip(ahead, rng.dirichlet(np.ones(len(ahead))), strict=True):
                rows.append((x, int(u), p, y, rng.normal(), ends and y == 2, rng.choice([0, 0.7])))
    return savar.MDP.from_outcomes(rows, gamma=gamma, maximize=bool(seed % 2))


def assert_same_law(mdp, ours, theirs):
    found, right = savar.linearize(mdp, ours), savar.linearize(mdp, theirs)
    gain = 3 * right.min_gain
    assert_allclose(found.theta_star, right.theta_star, rtol=1e-7, atol=1e-9)
    assert_allclose(found.min_gain, right.min_gain, rtol=1e-6)
    covariance = right.covariance(gain)
    assert_allclose(found.covariance(gain), covariance, rtol=1e-6, atol=1e-9 * covariance.max())
    assert_allclose(found.optimal_amse(), right.optimal_amse(), rtol=1e-6)
    return found, right


@pytest.mark.parametrize(
    ("seed", "ends", "clock"),
    [  # The quick half has every pair of choices.
        pytest.param(seed, ends, clock, marks=[pytest.mark.slow] * ((seed + ends + k) % 2))
        for seed in range(2)
        for ends in (False, True)
        for k, clock in enumerate(["visits", "global"])
    ],
)
def test_the_built_in_rules_rewritten(seed, ends, clock):
    mdp, exploring = random_model(seed, ends), savar.Trajectory(savar.EpsilonGreedy(0.3))
    assert_same_law(mdp, watkins(clock=clock), savar.QLearning(clock=clock))
    assert_same_law(mdp, double(clock=clock), savar.DoubleQLearning(clock=clock))
    assert_same_law(mdp, td(clock=clock), savar.TD(clock=clock))
    sarsa = expected_sarsa(epsilon=0.3, sampling=exploring, clock=clock)
    assert_same_law(mdp, sarsa, savar.SARSA(0.3, expected=True, clock=clock))


SAMPLINGS = [
    savar.IID([0.15, 0.2, 0.3, 0.35]),
    savar.Synchronous(),
    savar.Trajectory(time_limit=3),
    savar.Trajectory(savar.Softmax(3.0)),
]


@pytest.mark.parametrize("model", [continuing, episodic])
@pytest.mark.parametrize("sampling", SAMPLINGS, ids=repr)
def test_every_sampling(sampling, model):
    options = {"sampling": sampling, "clock": "global"}
    assert_same_law(model(cost_std=0.5), watkins(**options), savar.QLearning(**options))


@pytest.mark.slow
def test_in_a_sweep_the_differences_between_pairs_are_no_noise():
    """Each sweep sees both rewards, so their mean has the variance (1² + 2²)/2² alone."""

    @savar.rule
    def mean_reward(t, rho: savar.Scalar):
        rho.step(t.reward - rho.value)

    mdp = savar.MDP(np.ones((1, 2, 1)), reward=[[0, 10]], gamma=0.5, cost_std=[[1, 2]])
    rule = mean_reward(sampling=savar.Synchronous())
    best = savar.linearize(mdp, rule).optimal_gain()
    assert best.amse == pytest.approx(5 / 4, rel=1e-6)
    mse = savar.simulate(mdp, rule, best.gain, steps=[1000], runs=2000, theta0=5).mse()
    assert abs(mse.mean[-1] - 5 / 4 / 1000) < 4 * mse.standard_error[-1]


@pytest.mark.parametrize("model", [continuing, episodic])
@pytest.mark.parametrize("limit", [None, 3])
def test_features_bring_markov_lags(model, limit):
    mdp = model(cost_std=0.5)
    policy, follows = policy_for(mdp), savar.Trajectory(policy_for(mdp), limit)
    options = {"features": PAIR_FEATURES, "sampling": follows}
    assert_same_law(mdp, watkins(**options), savar.QLearning(**options))
    theirs = savar.TD(policy, features=STATE_FEATURES, sampling=savar.Trajectory(time_limit=limit))
    assert_same_law(mdp, td(features=STATE_FEATURES, sampling=follows), theirs)


def test_features_under_a_behavior_that_follows_theta():
    options = {"features": PAIR_FEATURES, "sampling": savar.Trajectory(savar.EpsilonGreedy(0.5))}
    assert_same_law(episodic(), watkins(**options), savar.QLearning(**options))


@pytest.mark.parametrize("wrap", [savar.Averaged, savar.Zap, None], ids=repr)
def test_methods_and_measures(wrap):
    mdp = examples.six_state(gamma=0.99)
    wrap = wrap or (lambda rule: savar.MatrixGain(rule, np.eye(18) + 0.1))
    step = savar.Polynomial(1.0, 0.7) if wrap is savar.Averaged else 60.0
    found, right = (savar.linearize(mdp, wrap(rule)) for rule in (watkins(), savar.QLearning()))
    for error in "full", "q", "centered", "gaps":
        assert_allclose(found.amse(step, error), right.amse(step, error), rtol=1e-6)


def test_a_measure_that_ignores_the_level_has_its_own_threshold():
    mdp = examples.six_state(gamma=0.99)
    found, right = savar.linearize(mdp, watkins()), savar.linearize(mdp)
    assert found.threshold("gaps") < 1 < found.min_gain
    for error in "centered", "gaps":
        assert_allclose(found.optimal_gain(error).amse, right.optimal_gain(error).amse, rtol=1e-6)


@pytest.mark.parametrize("gamma", [0.9999, 1 - 1e-6, 1 - 1e-8, 1 - 1e-9, 1 - 1e-10, 1 - 1e-12])
@pytest.mark.parametrize("seed", range(2))
def test_six_digits_or_none_as_gamma_nears_one(gamma, seed):
    mdp = examples.garnet(8, 3, gamma=gamma, rng=seed)
    try:
        assert_same_law(mdp, watkins(), savar.QLearning())
    except savar.PrecisionError:
        assert gamma > 1 - 1e-7


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_rewards_in_any_units(unit):
    P, cost = continuing().to_arrays()[:2]
    assert_same_law(savar.MDP(P, cost=unit * cost, gamma=0.9), watkins(), savar.QLearning())


def test_rare_states():
    assert_same_law(examples.queue(), watkins(), savar.QLearning())


def test_no_noise_is_a_finding():
    mdp = savar.MDP([[[0, 1], [1, 0]], [[1, 0], [0, 1]]], cost=[[0.1, 0.7], [0.3, 0.9]], gamma=0.9)
    assert [found.name for found in savar.linearize(mdp, watkins()).findings] == ["noiseless"]


@pytest.mark.slow
def test_a_kink_in_the_noise_is_integrated_exactly():
    """With one state and γ = 0, hysteretic Q-learning finds an expectile of the reward."""
    mdp, beta = savar.MDP([[[1.0]]], reward=[[1.0]], gamma=0, cost_std=2.0), 0.25
    lin, law = savar.linearize(mdp, rules.hysteretic_q(beta=beta)), stats.norm(1, 2)

    def moment(q, k):
        return sum(
            law.expect(lambda r, weight=weight: (weight * (r - q)) ** k, **side)
            for weight, side in ((1, {"lb": q}), (beta, {"ub": q}))
        )

    root = optimize.brentq(moment, 0, 3, (1,))
    assert_allclose(lin.theta_star, [root], rtol=1e-7)
    assert_allclose(lin.A, [[-law.sf(root) - beta * law.cdf(root)]], rtol=1e-7)
    assert_allclose(lin.noise_covariance, [[moment(root, 2)]], rtol=1e-7)


@pytest.mark.slow
def test_a_jump_in_the_noise_is_integrated_exactly():
    @savar.rule
    def quantile(t, q: savar.Scalar, *, level=0.9):
        q.step(level - (t.reward < q.value))

    mdp, law = savar.MDP([[[1.0]]], reward=[[1.0]], gamma=0, cost_std=2.0), stats.norm(1, 2)
    lin = savar.linearize(mdp, quantile())
    assert_allclose(lin.theta_star, [law.ppf(0.9)], rtol=1e-7)
    assert_allclose(lin.optimal_amse(), 0.9 * 0.1 / law.pdf(law.ppf(0.9)) ** 2, rtol=1e-6)


def test_on_two_time_scales_tdc_has_the_optimal_covariance_of_td():
    """Its slow system is TD's, times a matrix, which Σ* does not see."""
    mdp = episodic()
    options = {"policy": policy_for(mdp), "features": STATE_FEATURES}
    fast = savar.linearize(mdp, rules.tdc(fast={"W": savar.Polynomial(1.0, 0.6)}, **options))
    plain = savar.linearize(mdp, rules.off_policy_td(**options))
    assert fast.A.shape == (1, 1) and len(fast.theta_star) == 2
    assert_allclose(fast.optimal_amse("q"), plain.optimal_amse("q"), rtol=1e-6)
    share = np.bincount(mdp.dynamics.pair_state, fast.problem.pi)
    assert_allclose(fast.A, -(plain.A**2) / (share @ STATE_FEATURES**2), rtol=1e-6)


@pytest.mark.parametrize(
    ("mdp", "rule", "name"),
    [
        (TWINS, watkins(), "kink"),
        (TWINS, double(), "kink"),
        (LAKE, watkins(), "kink"),
        (continuing(gamma=1), watkins(), "no root"),
        (continuing(), rules.differential_q(), "no isolated root"),
        (
            continuing(),
            rules.target_network(rate=-1, fast={"T": savar.Polynomial(1, 0.6)}),
            "unstable",
        ),
    ],
    ids=lambda each: getattr(each, "name", each) if not isinstance(each, savar.MDP) else "",
)
def test_no_law_is_a_named_error(mdp, rule, name):
    with pytest.raises(savar.NoTheoryError) as raised:
        savar.linearize(mdp, rule)
    assert raised.value.finding.name == name


def test_the_limit_is_known_where_the_law_is_not():
    for mdp in TWINS, LAKE, examples.gridworld(4, slip=0):
        runs = savar.simulate(mdp, watkins(), 1.0, steps=1)
        assert_allclose(runs.problem.theta_star, savar.linearize(mdp).problem.theta_star, 1e-10)


def test_an_unstable_root_is_a_finding():
    rule = td(features=examples.baird_features(), sampling=savar.IID())
    lin = savar.linearize(examples.baird(), rule)
    assert lin.findings[0].name == "unstable" and lin.amse(1.0) == np.inf


def test_an_entry_that_is_never_stepped_is_named():
    @savar.rule
    def forgetful(t, a: savar.Scalar, b: savar.Scalar):
        a.step(t.reward - a.value)

    with pytest.raises(savar.ModelError, match="never steps b"):
        savar.linearize(continuing(), forgetful())


def test_the_start_decides_among_roots():
    @savar.rule
    def bistable(t, x: savar.Scalar):
        x.step(x.value - x.value**3 + (t.pick(2) - 0.5))

    for start in -0.3, 0.3:
        lin = savar.linearize(continuing(), bistable(), theta0=start)
        assert_allclose([lin.theta_star[0], lin.A[0, 0]], [np.sign(start), -2], rtol=1e-7)
