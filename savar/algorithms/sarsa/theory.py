"""The linearisation of SARSA."""

import numpy as np

from savar.algorithms.bellman.theory import check_assumptions, outcome_variance
from savar.algorithms.bellman.theory.multi_step import on_clock, require_dense
from savar.errors import TooLargeError
from savar.models.chain import Walk
from savar.numerics.arrays import EPS, Floats, require_memory
from savar.problem.problem import Problem
from savar.problem.visiting import walk_of
from savar.theory.dense import DenseSystem, PooledSystem
from savar.theory.law import System
from savar.theory.tabular import TabularSystem

MAX_WINDOW = 10_000


def sarsa_system(problem: Problem, n: int, expected: bool) -> System:
    check_assumptions(problem)
    if n > 1:
        return _n_step_system(problem, n, expected)
    of_action = 0.0 if expected else problem.dynamics.expectation(next_action_variance(problem))
    return TabularSystem.of(problem, outcome_variance(problem) + of_action)


def next_action_variance(problem: Problem) -> Floats:
    """[m] Var[γ·Q(x′,u′)] over the draw of u′ that follows each outcome."""
    dynamics, policy, gaps = problem.dynamics, problem.target_policy, problem.values.gaps
    advantages = gaps - dynamics.state_sum(policy * gaps)[dynamics.pair_state]
    per_state = np.append(dynamics.state_sum(policy * advantages**2), 0.0)
    return problem.gamma**2 * per_state[dynamics.next_state]


def _n_step_system(problem: Problem, n: int, expected: bool) -> DenseSystem:
    """n-step SARSA, where z_t = Σ_{k<n} γᵏ·e(x_{t−k}, u_{t−k}).

    Expected SARSA averages over a window's last action, so the draw of an action reaches one
    window fewer, and none where a time limit closes them all.
    """
    gamma, size, n_states = problem.gamma, problem.size, problem.dynamics.n_states
    pools = problem.rule.clock == "visits" and n_states < size
    require_dense(problem, n_states if pools else size)
    walk = walk_of(problem, problem.behavior, problem.pi)
    require_memory(
        4 * len(walk.pi) * size, "The windows of n-step SARSA", "Use n=1, or no time limit."
    )
    n, at_nodes = _effective_window(walk, gamma, n), walk.at_nodes(size)
    of_outcome = outcome_variance(problem)[walk.pair]
    of_action = next_action_variance(problem)[walk.outcome]
    if expected:
        ahead = _sums_ahead(walk, gamma, of_outcome, n)
        ahead[1:] += _sums_ahead(walk, gamma, walk.steps @ (walk.goes_on * of_action), n)[:-1]
    else:
        ahead = _sums_ahead(walk, gamma, of_outcome + walk.steps @ of_action, n)

    # `lagged`[node, i] is γˡ·Pr(at the node now, and at entry i l steps ago).
    lagged = walk.pi[:, None] * at_nodes.toarray()
    Z, F = np.zeros((size, size)), np.zeros((size, size))
    for lag in range(n):
        Z += at_nodes.T @ lagged
        F += at_nodes.T @ (ahead[n - 1 - lag][:, None] * lagged) * (1.0 if lag else 0.5)
        lagged = gamma * (walk.M.T @ lagged)
    system = on_clock(problem, Z, F + F.T)
    if not pools:
        return system
    # A window ends on a pair that the policy drew, so A + I reads only the states' values.
    S = problem.selector(problem.target_policy)
    return PooledSystem(system.A, system.noise_covariance, system.visit_rates, system.row_sums, S=S)


def _effective_window(walk: Walk, gamma: float, n: int) -> int:
    """n, or fewer where the later steps of a window weigh less than rounding."""
    weight = np.ones(len(walk.pi))
    for length in range(1, min(n, MAX_WINDOW) + 1):
        weight = gamma * (walk.M @ weight)
        if length == n or weight.max() < EPS**2:
            return length
    raise TooLargeError(f"The theory follows windows of up to {MAX_WINDOW:,} steps.", "Lower n.")


def _sums_ahead(walk: Walk, gamma: float, variance: Floats, n: int) -> Floats:
    """[n, N] row j is Σ_{k≤j} (γ²M)ᵏ·variance."""
    require_memory(2 * n * len(variance), "The windows of n-step SARSA", "Lower n.")
    sums = np.tile(variance, (n, 1))
    for j in range(1, n):
        sums[j] += gamma**2 * (walk.M @ sums[j - 1])
    return sums
