"""Recommended schedules, judged by simulation."""

import numpy as np
import pytest
from finite_models import forest, greedy, gym, machine, measured, rooms, sticky

import savar
from savar import Harmonic, QLearning, RelativeQLearning, examples

SIX = examples.six_state(gamma=0.8)


def cycle(gamma):
    """The relative rule's early steps are unstable on it, with μ on the first state."""
    P = [[[0, 1, 0]], [[0, 0, 1]], [[0.01, 0, 0.99]]]
    return savar.MDP(P, cost=[[1], [0], [0]], gamma=gamma, start=[1, 0, 0])


def simulated_mse(mdp, algorithm, schedule, steps, runs=200):
    return savar.simulate(mdp, algorithm, schedule, steps=[steps], runs=runs).mse().mean[0]


@pytest.mark.parametrize(
    "algorithm",
    [QLearning(), pytest.param(RelativeQLearning(clock="global"), marks=pytest.mark.slow)],
)
def test_no_schedule_on_a_grid_is_much_better(algorithm):
    mdp, budget = examples.garnet(4, 2, 3, gamma=0.95), 5000
    advice = savar.recommend(mdp, algorithm, budget=budget, objective="mse")
    grid = [
        Harmonic(gain, gain * (1 + algorithm.delta) * wait)
        for gain in 2.0 ** np.arange(9)
        for wait in (1, 3, 10)
    ]
    best = min(simulated_mse(mdp, algorithm, each, budget) for each in grid)
    own = simulated_mse(mdp, algorithm, advice.schedule, budget)
    assert own < 1.25 * best
    assert advice.mse == pytest.approx(own, rel=0.3)


@pytest.mark.slow
def test_a_large_model_is_tuned():
    mdp, rule, budget = examples.garnet(250, 3, 3, gamma=0.9), QLearning(), 100_000
    advice = savar.recommend(mdp, rule, budget=budget, objective="mse", runs=32, effort=0.05)
    grid = [Harmonic(gain, gain * wait) for gain in 2.0 ** np.arange(1, 8) for wait in (1, 4)]
    best = min(simulated_mse(mdp, rule, each, budget, runs=8) for each in grid)
    own = simulated_mse(mdp, rule, advice.schedule, budget, runs=8)
    assert own < 1.25 * best
    assert advice.mse == pytest.approx(own, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mdp", "rule", "budget", "rival"),
    [
        (sticky(1e-3), RelativeQLearning(), 10**5, 30.0),
        (machine(), QLearning(sampling=savar.Trajectory(savar.Softmax(1))), 10**5, 20.0),
        (rooms(1e-4), QLearning(), 10**6, 20.0),
        (gym("FrozenLake-v1"), greedy(), 10**6, 30.0),
    ],
    ids=["sticky", "softmax", "rooms", "FrozenLake"],
)
def test_what_is_promised_is_what_fresh_runs_give(mdp, rule, budget, rival):
    advice = savar.recommend(mdp, rule, budget=budget, objective="mse", runs=500)
    mse, error, p_optimal = measured(mdp, rule, advice.schedule, runs=500, steps=budget)
    assert abs(advice.mse - mse) < 4 * np.hypot(error, advice.mse_standard_error)
    assert abs(advice.p_optimal - p_optimal) < 6 * advice.p_optimal_standard_error
    assert mse < 1.25 * measured(mdp, rule, rival, runs=500, steps=budget)[0]


@pytest.mark.slow
def test_the_policy_comes_before_the_least_error():
    """On Taxi the least MSE is that of learning nothing."""
    taxi, options = gym("Taxi-v4"), {"budget": 50_000, "runs": 64, "effort": 0.2}
    advice = savar.recommend(taxi, greedy(), **options)
    least = savar.recommend(taxi, greedy(), objective="mse", **options)
    assert advice.value_loss < 0.2 and least.value_loss > 100 and least.mse < advice.mse
    assert "policy first" in [finding.name for finding in advice.findings]
    assert savar.recommend(taxi, greedy(), objective="value_loss", **options).value_loss < 0.2


def test_pairs_without_visits_are_named():
    advice = savar.recommend(forest(), QLearning(), budget=10**6, runs=16, effort=0.5)
    (finding,) = [each for each in advice.findings if each.name == "starved pairs"]
    unvisited = np.count_nonzero(10**6 * advice.problem.pi < 1)
    assert 160 < unvisited < 170
    assert any(f"{unvisited + k} fewer than one" in finding.message for k in (-2, -1, 0, 1, 2))
    assert "IID()" in finding.remedy and finding.message in " ".join(repr(advice).split())


@pytest.mark.parametrize("length", [{"budget": 1000}, {"episodes": 20}])
def test_an_undiscounted_corridor_gets_full_steps(length):
    rows = [(x, u, 1, max(x + u, 0), x + u == 3) for x in range(3) for u in (-1, 1)]
    rows = [(x, "right" if u > 0 else "left", p, y, 1.0 * r) for x, u, p, y, r in rows]
    corridor = savar.MDP.from_outcomes(rows, gamma=1, maximize=True, terminal=[3], start=0)
    advice = savar.recommend(corridor, QLearning(), **length, effort=0.05)
    assert advice.schedule == savar.Constant(1)
    assert advice.mse < 0.1


@pytest.mark.slow
def test_a_rule_without_theory_gets_a_schedule_and_simulated_figures():
    tied, rule = savar.MDP(np.full((2, 2, 2), 0.5), cost=[[0, 0], [1, 1]], gamma=0.8), savar.SARSA()
    advice = savar.recommend(tied, rule, budget=2000)
    assert advice.linearization is advice.asymptotic_from is None
    assert advice.mse == pytest.approx(simulated_mse(tied, rule, advice.schedule, 2000), rel=0.3)
    assert advice.mse < simulated_mse(tied, rule, 1.0, 2000) / 2


@pytest.mark.slow
def test_a_huge_budget_gets_the_optimal_gain():
    advice = savar.recommend(SIX, RelativeQLearning(), budget=10**12, effort=0.1)
    lin = savar.linearize(SIX, RelativeQLearning())
    assert lin.amse(advice.schedule) < 1.01 * lin.optimal_gain().amse


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "count"),
    [
        (QLearning(), "updates of this entry"),
        (QLearning(clock="global"), "transitions in total"),
        (savar.Averaged(QLearning(sampling=savar.Synchronous())), "sweeps"),
    ],
)
def test_the_formula_runs_and_names_its_count(algorithm, count):
    advice = savar.recommend(SIX, algorithm, budget=10**7, runs=16, effort=0.02)
    schedule, scope = advice.schedule, {"k": 1}
    exec(advice.formula, scope)
    assert scope["alpha"] == schedule.gain / (1 + schedule.offset) ** schedule.exponent <= 1
    assert count in advice.formula
    assert advice.formula in repr(advice)


@pytest.mark.slow
def test_the_early_steps_do_not_blow_up_where_large_gains_do():
    mdp, rule = cycle(0.999), RelativeQLearning(mu=[1, 0, 0])
    advice = savar.recommend(mdp, rule, budget=10**4)
    runs = savar.simulate(
        mdp, rule, advice.schedule, steps=list(range(1, 10**4, 7)), runs=50, rng=5
    )
    assert np.abs(runs.theta).max() < 10


def test_an_unstable_rule_gets_no_schedule():
    with pytest.raises(savar.InfiniteVarianceError, match='clock="visits"'):
        savar.recommend(cycle(0.99), RelativeQLearning(mu=[1, 0, 0], clock="global"), budget=10**6)


def test_a_deterministic_model_gets_full_steps():
    mdp = examples.gridworld(3, slip=0)
    advice = savar.recommend(mdp, QLearning(), budget=10**4)
    assert advice.schedule == savar.Constant(1)
    assert simulated_mse(mdp, QLearning(), advice.schedule, 10**4) < 1e-20


def test_an_optimum_on_the_boundary_gives_way_to_the_initial_error():
    """No noise reaches the slowest mode, so the AMSE is least at the threshold. The MSE is not."""
    mdp = savar.MDP([[[1, 0]], [[0.5, 0.5]]], cost=[[1], [0]], gamma=0.9)
    rule = QLearning(sampling=savar.IID())
    threshold = savar.linearize(mdp, rule).min_gain
    schedule = savar.recommend(mdp, rule, budget=10**4).schedule
    assert (
        simulated_mse(mdp, rule, schedule, 10**4) < simulated_mse(mdp, rule, threshold, 10**4) / 5
    )


@pytest.mark.slow
def test_rules_with_their_own_gain_keep_it():
    assert savar.recommend(SIX, savar.QIteration(), budget=50).schedule == savar.Constant(1)
    advice = savar.recommend(examples.random_walk(), savar.LSTD(), budget=500)
    assert "no step" in advice.formula and "α" not in advice.headline() + advice.forecast.headline()


def test_a_senseless_objective_is_refused():
    with pytest.raises(savar.ArgumentError, match="objective must be"):
        savar.recommend(SIX, QLearning(), budget=100, objective="regret")
    with pytest.raises(savar.ArgumentError, match="no policy"):
        savar.recommend(SIX, savar.TD(), budget=100, objective="value_loss")


@pytest.mark.parametrize("budget", [0, -5, 1.5, None, [100]])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(savar.ArgumentError, match="budget"):
        savar.recommend(SIX, QLearning(), budget=budget)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_payoff_that_few_runs_remember_does_not_pass_for_harmless(seed):
    """A constant step α leaves about α·J²·p/2 of error, from the payoff J alone."""
    rows = [(0, 0, 1 - 1e-5, 1, 0), (0, 0, 1e-5, 1, 1e5), (1, 0, 0.5, 0, 0), (1, 0, 0.5, 1, 1)]
    mdp, budget = savar.MDP.from_outcomes(rows, gamma=0.9), 200_000
    advice = savar.recommend(mdp, QLearning(), budget=budget, runs=8, rng=seed)
    own, rival = (
        simulated_mse(mdp, QLearning(), each, budget, runs=400)
        for each in (advice.schedule, Harmonic(5, 5000))
    )
    assert own < 1.5 * rival


@pytest.mark.slow
def test_a_payoff_that_comes_early_in_few_runs_leads_to_smaller_first_steps():
    rows = [(0, 0, 1 - 1e-5, 1, 0), (0, 0, 1e-5, 1, 1e5), (1, 0, 0.5, 0, 0), (1, 0, 0.5, 1, 1)]
    rows += [(0, 1, 1, 1, -1), (1, 1, 1, 0, -1)]
    mdp, budget = savar.MDP.from_outcomes(rows, gamma=0.9, maximize=True), 300_000
    advice = savar.recommend(mdp, QLearning(), budget=budget, rng=1)
    assert advice.schedule.at(1) < 0.05
    assert advice.mse < 1.5 * simulated_mse(mdp, QLearning(), Harmonic(5, 5000), budget, runs=400)
