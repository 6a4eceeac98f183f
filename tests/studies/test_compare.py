"""Tables of algorithms, against check values and against each other."""

import numpy as np
import pytest

import savar
from savar import QLearning, RelativeQLearning, examples

SIX = examples.six_state(gamma=0.8)
SWEEPS = QLearning(sampling=savar.Synchronous())
TIED = savar.MDP(np.full((2, 2, 2), 0.5), cost=[[0, 0], [1, 1]], gamma=0.8)


def test_the_limit_has_each_rule_at_its_best_gain():
    table = savar.compare(SIX, [QLearning(clock="global"), savar.Zap(QLearning()), savar.SARSA()])
    assert set(table.method) == {"n·MSE in the limit"}
    assert table.target.tolist() == ["Q*", "Q*", "the ε-soft optimum"]
    assert table.gain[0] == pytest.approx(55.3555, rel=1e-5)
    assert table.q[:2].tolist() == pytest.approx([885286.11, 572173.09])
    assert table.optimal_q[:2].tolist() == pytest.approx([572173.09] * 2)
    assert (table.centered < table.q).all()


def test_iteration_has_no_error_in_the_limit():
    assert savar.compare(SIX, [savar.QIteration()])[["q", "optimal_q"]].values.tolist() == [[0, 0]]


def test_a_synchronous_step_counts_a_sample_for_each_pair():
    """With uniform π, sweeps and a trajectory then have the same limit."""
    table = savar.compare(SIX, [QLearning(), SWEEPS])
    assert table.q[1] == pytest.approx(table.q[0])
    assert table.algorithm.is_unique


@pytest.mark.slow
def test_simulation_at_a_large_budget_nears_the_limit():
    rules = [RelativeQLearning(), RelativeQLearning(sampling=savar.Synchronous())]
    limit = savar.compare(SIX, rules, error="gaps")
    table = savar.compare(SIX, rules, budget=90_000, error="gaps", runs=300, effort=0.1)
    assert set(table.method) == {"n·MSE simulated at n = 90,000"}
    assert (abs(table.gaps - limit.gaps) < 4 * table.gaps_standard_error).all()
    assert (table.gaps_standard_error < 0.1 * table.gaps).all()


@pytest.mark.slow
def test_a_row_without_theory_is_simulated_with_the_rest():
    table = savar.compare(TIED, [RelativeQLearning(), savar.SARSA()], runs=8, effort=0.05)
    assert set(table.method) == {"n·MSE simulated at n = 1,000,000"}
    assert np.isfinite(table.q).all()
    assert "tied" in table.note[1]


@pytest.mark.slow
def test_a_costly_row_has_few_runs_and_a_standard_error_to_match():
    rule, options = savar.Zap(QLearning()), {"budget": 20_000, "effort": 0.002}
    few = savar.compare(TIED, [rule], **options).iloc[0]
    many = savar.compare(TIED, [rule], runs=400, **options).iloc[0]
    assert "These are" in few.note and "These are" not in many.note
    assert few.q_standard_error > 2 * many.q_standard_error
    assert abs(few.q - many.q) < 5 * few.q_standard_error


@pytest.mark.parametrize("budget", [None, 10**5])
def test_a_row_that_cannot_run_says_why(budget):
    rules = [QLearning(), RelativeQLearning()]
    table = savar.compare(examples.six_state(gamma=1), rules, budget=budget, runs=8)
    assert np.isnan(table.gaps[0])
    assert "never ends" in table.note[0]
    assert table.gaps[1] > 0
    assert np.isnan(table.q[1])
    assert "no Q*" in table.note[1]


def test_bad_requests_are_refused():
    for algorithms in ([], ["watkins"], [QLearning], None):
        with pytest.raises(savar.ArgumentError, match="algorithms"):
            savar.compare(SIX, algorithms)
    with pytest.raises(savar.ArgumentError, match="error"):
        savar.compare(SIX, [QLearning()], error="full")


def test_a_budget_beyond_simulation_meets_the_limit():
    table = savar.compare(SIX, [RelativeQLearning()], budget=10**12, effort=0.1)
    limit = savar.compare(SIX, [RelativeQLearning()])
    for name in ("q", "centered", "gaps"):
        assert abs(table[name][0] - limit[name][0]) < 4 * table[f"{name}_standard_error"][0]


def test_at_a_budget_an_average_gets_a_burn_in_unless_one_is_given():
    mdp, plain = savar.examples.six_state(0.8), savar.Averaged(savar.QLearning())
    options = {"budget": 20_000, "runs": 32, "effort": 0.05}
    chosen = savar.compare(mdp, [plain], **options)
    given = savar.compare(mdp, [plain, plain.with_options(burn_in=0.1)], **options)
    assert "first 10%" in chosen.note[0] and given.note[0] == ""
    assert chosen.q[0] == given.q[1] < given.q[0]


def test_each_row_says_what_its_step_counts():
    table = savar.compare(SIX, [QLearning(), savar.Zap(QLearning())])
    assert table.clock.tolist() == ["visits", "global"]
