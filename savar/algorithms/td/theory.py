"""The linearisation of TD(λ)."""

from savar.algorithms.bellman.theory import check_assumptions, one_step_system, outcome_variance
from savar.algorithms.bellman.theory.multi_step import on_clock, require_dense, trace_noise
from savar.problem.problem import Problem
from savar.problem.visiting import walk_of
from savar.theory.law import System


def td_system(problem: Problem) -> System:
    """On a table, the trace is z_t = γλ·z_{t−1} + e(x_t)."""
    if problem.rule.lam == 0 or problem.features is not None:
        return one_step_system(problem)
    check_assumptions(problem)
    require_dense(problem, problem.size)
    walk, decay = walk_of(problem, problem.behavior, problem.pi), problem.gamma * problem.rule.lam
    at_nodes = walk.at_nodes(problem.size)
    trace = walk.mean_trace(decay, at_nodes)
    noise = trace_noise(walk, decay, at_nodes, trace, outcome_variance(problem)[walk.pair])
    Z = at_nodes.T @ trace
    if problem.learns_terminal:
        Z[-1, -1] = problem.pi[-1]
    return on_clock(problem, Z, noise)
