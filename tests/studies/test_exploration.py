import math
import pickle

import numpy as np
import pytest
from scipy import linalg, optimize, special

import savar
from savar import IID, MDP, QLearning, RelativeQLearning, Trajectory, examples, optimal_behavior

RIVER = examples.riverswim(gamma=0.95)


def random_model(seed, ending=0.0, **options):
    """Three states and two actions, with very uneven transitions and noise."""
    rng = np.random.default_rng(seed)
    P = np.zeros((4, 2, 4))
    P[:3, :, :3] = 0.98 * rng.dirichlet(np.full(3, 0.4), (3, 2)) + 0.02 / 3
    P[:3] *= 1 - ending
    P[:3, :, 3], P[3, :, 3] = ending, 1
    cost, noise = rng.random((4, 2)), np.exp(rng.normal(-1, 1.5, (4, 2)))
    return MDP(P, cost, cost_std=noise, gamma=0.8, terminal=[3], start=0, **options)


def cliff():
    return MDP.from_gymnasium("CliffWalking-v1", gamma=0.99, is_slippery=True)


def least_by_scipy(mdp, rule, error, iid):
    """Over log odds and the gain, knowing nothing of the adjoint or of convexity."""
    threshold = savar.linearize(mdp, rule).threshold(error)

    def log_amse(x):
        odds = x[1:].reshape(3, 2)
        law = special.softmax(odds, axis=None if iid else 1).ravel()
        lin = savar.linearize(mdp, rule.with_options(sampling=IID(law) if iid else Trajectory(law)))
        if rule.attains_optimum:
            return math.log(lin.optimal_amse(error))
        return math.log(lin.amse(threshold * (1 + math.exp(x[0])), error))

    found = optimize.minimize(log_amse, np.zeros(7), bounds=[(-9, 9)] * 7, options={"ftol": 1e-6})
    return math.exp(found.fun)


@pytest.mark.parametrize(
    ("seed", "options", "rule", "error", "iid"),
    [
        (1, {}, QLearning(), "full", False),
        (1, {"ending": 0.2}, QLearning(), "gaps", False),
        (2, {}, RelativeQLearning(), "q", False),
        (3, {"ending": 0.1}, RelativeQLearning(0.5), "full", True),
        (4, {}, savar.Averaged(QLearning()), "centered", False),
        (5, {"ending": 0.3}, savar.Zap(RelativeQLearning()), "q", True),
        (6, {}, savar.DoubleQLearning(), "q", False),
        (7, {}, QLearning(), [1, 0, 0, -2, 0, 0], False),
    ],
)
def test_it_matches_a_general_optimiser_and_the_bound_holds(seed, options, rule, error, iid):
    mdp = random_model(seed, **options)
    design = optimal_behavior(mdp, rule, error, sampling=IID() if iid else None)
    least = least_by_scipy(mdp, rule, error, iid)
    assert design.lower_bound <= least * (1 + 1e-6)
    assert least / 1.01 < design.amse < design.lower_bound / 0.98 * (1 + 1e-3)
    assert design.saving > 1.05


@pytest.mark.parametrize(("seed", "ending", "limit"), [(0, 0.0, 3), (1, 0.2, 4), (2, 0.05, 40)])
def test_under_a_time_limit_too(seed, ending, limit):
    mdp = random_model(seed, ending, time_limit=limit)
    design, least = optimal_behavior(mdp), least_by_scipy(mdp, QLearning(), "full", iid=False)
    assert design.lower_bound <= least and least / 1.01 < design.amse < 1.021 * least
    assert [finding.name for finding in design.findings] == ["time limit"]


@pytest.mark.parametrize("rule", [QLearning(), RelativeQLearning(0.3)], ids=["Watkins", "relative"])
def test_independent_pairs_go_as_the_root_of_the_adjoint_weights(rule):
    mdp = random_model(8, 0.1)
    design = optimal_behavior(mdp, rule, sampling=IID(), floor=1e-6)
    lin, g = savar.linearize(mdp, rule.with_options(sampling=IID())), design.gain
    identity = np.eye(len(lin.A))
    Y = linalg.solve_continuous_lyapunov(g * lin.A.T + identity / 2, -identity)
    weights = (g**2 * Y * lin.noise_covariance).diagonal()[:6] / 6
    np.testing.assert_allclose(design.weights[:3].ravel(), weights, rtol=1e-9)
    root = np.sqrt(weights)
    np.testing.assert_allclose(design.behavior[:3].ravel(), root / root.sum(), rtol=0.02)
    assert design.amse == pytest.approx(root.sum() ** 2, rel=1e-5)


@pytest.mark.parametrize(
    ("model", "saving"), [(examples.six_state, 1.4), (cliff, 7.9), (lambda: RIVER, 400)]
)
def test_the_table_gives_the_amse_and_the_saving_reported(model, saving):
    mdp = model()
    design = optimal_behavior(mdp)
    np.testing.assert_allclose(design.behavior.sum(axis=1), 1)
    best = savar.linearize(mdp, QLearning(sampling=Trajectory(design.behavior))).optimal_gain()
    assert (design.gain, design.amse) == pytest.approx((best.gain, best.amse))
    assert design.saving == pytest.approx(savar.linearize(mdp).optimal_gain().amse / best.amse)
    assert design.saving > saving and design.excess < 0.02


def test_every_pair_keeps_its_floor_of_the_most_that_it_could_have():
    dynamics, floor = RIVER.dynamics, 0.1
    design = optimal_behavior(RIVER, floor=floor)
    balance = np.repeat(np.eye(6), 2, axis=1) - dynamics.transitions.toarray().T
    for pair, share in enumerate(design.pi.ravel()):
        most = -optimize.linprog(
            -np.eye(12)[pair], A_eq=np.vstack([balance, np.ones(12)]), b_eq=np.eye(7)[6]
        ).fun
        assert share >= 0.99 * floor * most / 12
    assert 1 < design.amse / optimal_behavior(RIVER, floor=1e-6).amse < 1 / (1 - floor)


def two_rooms(door):
    rng, P = np.random.default_rng(0), np.zeros((6, 2, 6))
    P[:3, :, :3], P[3:, :, 3:] = rng.dirichlet(np.ones(3), (2, 3, 2))
    P[[2, 3], [0, 1]] *= 1 - door
    P[2, 0, 3] = P[3, 1, 2] = door
    return MDP(P, rng.random((6, 2)), gamma=0.9)


@pytest.mark.parametrize(
    "mdp",
    [
        examples.riverswim(60, 0.999),
        examples.queue(100, 0.1),
        examples.six_state(1 - 1e-9),
        two_rooms(1e-10),
    ],
    ids=["a long river", "visits of 1e-40", "γ near 1", "slow mixing"],
)
def test_the_bound_closes_on_hard_models(mdp):
    design = optimal_behavior(mdp)
    assert design.excess < 0.021 and design.saving > 1.2


@pytest.mark.slow
def test_simulation_confirms_a_saving():
    mdp, rule = random_model(4), RelativeQLearning()
    design, steps = optimal_behavior(mdp, rule), 40_000
    assert design.saving > 2
    for each in (design.present, design):
        mse = savar.simulate(mdp, each.algorithm, each.schedule, steps=steps, runs=400).mse()
        assert abs(steps * mse.mean[-1] - each.amse) < 4 * steps * mse.standard_error[-1]


@pytest.mark.slow
def test_a_forecast_confirms_the_saving_or_says_that_it_is_not_reached():
    early = optimal_behavior(RIVER, budget=100)
    late = early.checked_at(10**10, effort=0.05, runs=128)
    assert not early.confirmed and "not reached yet" in str(early)
    assert late.confirmed and "confirms" in str(late)
    assert abs(late.saving_at_budget - late.saving) < 4 * late.saving_at_budget_standard_error
    assert optimal_behavior(RIVER).confirmed is None


def test_under_ties_the_amse_is_the_true_one():
    mdp = MDP(np.full((2, 2, 2), 0.5), [[0, 0], [1, 1]], cost_std=[[0, 2], [0, 0]], gamma=0.8)
    design = optimal_behavior(mdp)
    lin = savar.linearize(mdp, design.algorithm)
    assert design.amse == pytest.approx(lin.amse(design.gain), rel=0.02)
    assert design.frozen_amse == pytest.approx(lin.frozen().optimal_gain().amse, rel=1e-3)
    assert design.amse > 2 * design.frozen_amse and design.saving_standard_error > 0
    assert "ties" in [finding.name for finding in design.findings]
    with pytest.raises(savar.NoTheoryError, match="does not attain Σ"):
        optimal_behavior(mdp, savar.Averaged(QLearning()))


def test_without_noise_it_evens_out_the_visits():
    mdp = examples.gridworld(2, 10, slip=0)
    design = optimal_behavior(mdp)
    assert (design.amse, design.saving) == (0, 1)
    assert design.pi[:-1].min() > 2 * design.present.pi[:-1].min()


def test_a_present_sampling_without_a_limit_does_not_stop_the_design():
    greedy, glie = (
        optimal_behavior(RIVER, QLearning(sampling=Trajectory(savar.EpsilonGreedy(*options))))
        for options in ((0.0,), (0.5, 0.5))
    )
    assert greedy.saving == glie.saving == math.inf
    assert greedy.amse == pytest.approx(optimal_behavior(RIVER).amse, rel=1e-4)
    assert "present sampling" in [finding.name for finding in greedy.findings]


def test_a_sweep_counts_a_sample_for_each_pair():
    mdp = examples.six_state(0.8)
    swept, drawn = (
        optimal_behavior(mdp, QLearning(sampling=each)) for each in (savar.Synchronous(), IID())
    )
    assert swept.saving == pytest.approx(drawn.saving) and swept.behavior.sum() == pytest.approx(1)


def test_it_designs_the_states_of_policy_evaluation():
    mdp = examples.random_walk()
    design = optimal_behavior(mdp, savar.LSTD(), sampling=IID())
    lin = savar.linearize(mdp, savar.LSTD(sampling=IID(design.behavior)))
    assert design.amse == pytest.approx(lin.optimal_amse()) and design.saving > 1


def pilot_log(mdp, steps):
    rng, dynamics, state, rows = np.random.default_rng(0), mdp.dynamics, 0, []
    for action in rng.integers(2, size=steps).tolist():
        outcomes = np.flatnonzero(dynamics.outcome_pair == 2 * state + action)
        k = rng.choice(outcomes, p=dynamics.probability[outcomes])
        following = int(dynamics.next_state[k])
        rows.append(
            {"state": state, "action": action, "cost": dynamics.cost[k], "next_state": following}
        )
        state = following
    return rows


def test_a_pilot_log_gives_a_design_that_serves_the_true_model():
    mdp = examples.riverswim(4, gamma=0.9)
    rows = pilot_log(mdp, 8000)
    fit, best = savar.estimate(rows, gamma=0.9), optimal_behavior(mdp)
    design = optimal_behavior(fit)
    np.testing.assert_allclose(design.present.pi.ravel(), fit.visits / 8000)
    assert design.amse == pytest.approx(optimal_behavior(fit.mdp).amse, rel=1e-4)
    true = savar.linearize(mdp, design.algorithm).amse(design.gain)
    assert true < 1.1 * best.amse < best.present.amse / 5
    partial = [row for row in rows if (row["state"], row["action"]) != (3, 0)]
    assert "never tried (3, 0)" in optimal_behavior(savar.estimate(partial, gamma=0.9)).headline()


def test_the_result_prints_plots_and_pickles():
    design = optimal_behavior(RIVER)
    assert design.most_wanted()[0][0] == (5, "right") and "(5, right)" in str(design)
    assert str(pickle.loads(pickle.dumps(design))) == str(design) == str(optimal_behavior(RIVER))
    assert not design.behavior.flags.writeable
    np.testing.assert_array_equal(design.plot().lines[-1].get_ydata(), design.pi.ravel())


def test_the_audit_points_here_when_one_pair_dominates():
    (finding,) = savar.audit(RIVER).findings
    assert "(5, right)" in finding.message and "optimal_behavior" in finding.remedy
    assert savar.audit(examples.six_state()).findings == ()


ABSORBING = MDP([[[0.5, 0.5]], [[0, 1]]], [[1], [2]], gamma=0.9, start=0)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((RIVER, QLearning(clock="global")), {}, 'clock="visits"'),
        ((RIVER, savar.SARSA()), {}, "its own sampling"),
        ((RIVER, QLearning(features=np.eye(12))), {}, "not known"),
        ((RIVER, savar.MatrixGain(QLearning(), np.eye(12))), {}, "not known"),
        ((RIVER, "watkins"), {}, "algorithm"),
        ((RIVER, None, "max"), {}, "full"),
        ((RIVER,), {"floor": 0}, "floor"),
        ((RIVER,), {"budget": "many"}, "budget"),
        ((RIVER,), {"sampling": savar.Synchronous()}, "kind of sampling"),
        ((RIVER,), {"sampling": IID(np.full(12, 1 / 12))}, "kind of sampling"),
        ((RIVER,), {"sampling": Trajectory(time_limit=10**6)}, "at most 10,000"),
        ((ABSORBING,), {}, "IID"),
        ((examples.garnet(3001, 2),), {"sampling": IID()}, "limit is 3,000"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(savar.SavarError, match=message):
        optimal_behavior(*arguments, **options)
