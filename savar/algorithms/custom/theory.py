"""The limit and the linearisation of a user's rule, derived from the function alone."""

from functools import partial

import numpy as np
from scipy import sparse

from savar.algorithms.custom.field import RuleField
from savar.algorithms.custom.sweep import Sweep
from savar.algorithms.custom.wiring import values_of
from savar.errors import ModelError, NoTheoryError
from savar.models.chain import Walk, policy_chain
from savar.models.dynamics import ActionValues
from savar.numerics.arrays import Floats, read_only, require_memory
from savar.problem import visiting
from savar.problem.algorithms import FixedPoint
from savar.problem.problem import Problem
from savar.problem.sampling import IID, Softmax, Synchronous
from savar.theory.assumptions import check_coverage, check_sampling
from savar.theory.dense import DenseSystem
from savar.theory.derived.root import reached_root
from savar.theory.derived.slope import slope_at
from savar.theory.derived.time_scales import slow_system
from savar.theory.markov_noise import lags, second_moment, without_rounding

TIED = 2.0**-40  # of the largest value


def limit(problem: Problem) -> FixedPoint:
    sweep, dynamics = Sweep(problem), problem.dynamics
    theta = read_only(_root(problem, sweep).copy())
    # What stands for a temporal difference is the sum of an outcome's steps, less the pair's mean.
    values = values_of(problem, theta)
    events = sweep.events(values, np.arange(len(dynamics.cost)))
    sums = events.mean(events.steps.sum(axis=1))
    differences = sums - dynamics.expectation(sums)[dynamics.outcome_pair]
    differences[np.abs(differences) <= TIED * np.abs(values).max()] = 0.0
    q = _action_values(problem, theta)
    return FixedPoint(theta, ActionValues(q, 0.0, _gaps(problem, theta), differences))


def _root(problem: Problem, sweep: Sweep) -> Floats:
    theta, dynamics = problem.start, problem.dynamics
    adapts = problem.rule.adapts  # type: ignore[attr-defined]
    if problem.features is None and (adapts or not problem.pi.all()):
        # A table's limit seldom depends on the sampling, which may be slow to settle or to cover.
        everywhere = np.ones(dynamics.n_pairs) if adapts else problem.behavior
        field = RuleField(problem, sweep, theta, everywhere / everywhere.sum())
        theta = reached_root(field, theta)
        if _pair_means(field, theta).nnz == 0:
            return theta
    moving = partial(_visits, problem) if adapts else None
    return reached_root(RuleField(problem, sweep, theta, _visits(problem, theta), moving), theta)


def _visits(problem: Problem, theta: Floats) -> Floats:
    behavior = visiting.behavior_of(problem, lambda: _gaps(problem, theta))
    return visiting.visit_rates(problem, behavior)


def _action_values(problem: Problem, theta: Floats) -> Floats:
    """[d] the estimate, on each pair."""
    dynamics, estimate = problem.dynamics, problem.table(theta)
    q = estimate[dynamics.pair_state] if problem.rule.blocks[0].kind == "states" else estimate
    return np.broadcast_to(q, dynamics.n_pairs).copy()


def _gaps(problem: Problem, theta: Floats) -> Floats:
    dynamics, q = problem.dynamics, _action_values(problem, theta)
    gaps = q - dynamics.state_minimum(q)[dynamics.pair_state]
    return np.where(gaps > TIED * np.abs(q).max(), gaps, 0.0)


def _pair_means(field: RuleField, theta: Floats) -> sparse.csr_array:
    """[pair, size] E[f | x, u]. Where it is zero throughout, the noise has no lags."""
    dynamics, events = field.problem.dynamics, field.events(theta)
    places = dynamics.outcome_pair[field.outcomes], np.arange(events.n_cases)
    entries, shape = dynamics.probability[field.outcomes], (dynamics.n_pairs, events.n_cases)
    means = sparse.csr_array((entries, places), shape) @ events.mean(events.steps)
    return without_rounding(field.updates(means), field.step_rounding(theta))


def system(problem: Problem) -> DenseSystem:
    """A and Σ_Δ under the rule's own clock, for the tables on the slow time scale."""
    require_memory(4 * problem.size**2, "A rule's A and Σ_Δ", "Use features, or forecast().")
    _check_time_scales(problem)
    theta, sweep = problem.theta_star, Sweep(problem)
    check_sampling(problem)
    field = RuleField(problem, sweep, theta, problem.pi)
    if (idle := np.flatnonzero(field.shares == 0)).size:
        check_coverage(problem)
        raise ModelError(
            f"In the long run {problem.rule.name} never steps "
            f"{field.name_entries(idle.tolist())}, so those entries are never learnt.",
            "Step every entry of every table, or leave out the features that are never met.",
        )
    pair_means = _pair_means(field, theta)
    if pair_means.nnz and isinstance(problem.rule.exploration, Softmax):
        field = RuleField(problem, sweep, theta, problem.pi, partial(_visits, problem))
    slope = slope_at(field, theta)
    shares = field.shares if problem.rule.clock == "visits" else None
    whole = DenseSystem(slope.A, _noise(field, theta, pair_means), shares, slope.row_sums)
    if problem.slow.all():
        return whole
    exponents = [block.schedule.exponent if block.schedule else 1 for block in problem.rule.blocks]
    sizes = [span.stop - span.start for span in problem.spans]
    return slow_system(whole, np.repeat(exponents, sizes))


def _check_time_scales(problem: Problem) -> None:
    exponents = {b.schedule.exponent for b in problem.rule.blocks if b.schedule is not None}
    if len(exponents) > 1 or not all(0.5 < exponent < 1 for exponent in exponents):
        raise NoTheoryError(
            "The law of two time scales needs the fast tables to share a step b/k^ρ, ½ < ρ < 1.",
            "Use Polynomial(b, 0.6), or leave fast= out and multiply their steps by a constant.",
        )


def _noise(field: RuleField, theta: Floats, pair_means: sparse.csr_array) -> Floats:
    problem, events, rounding = field.problem, field.events(theta), field.step_rounding(theta)
    updates = without_rounding(field.updates(events.steps), rounding)
    weights, sampling = field.weights[events.case] * events.weight, problem.rule.sampling
    if isinstance(sampling, Synchronous):  # A sweep has every pair, so their means are no noise.
        updates = updates - pair_means[problem.dynamics.outcome_pair[field.outcomes[events.case]]]
        return second_moment(without_rounding(updates, rounding), weights)
    covariance = second_moment(updates, weights)
    if isinstance(sampling, IID) or pair_means.nnz == 0:
        return covariance
    states = policy_chain(problem.dynamics, problem.behavior)
    one = np.ones(states.n_pairs)
    if problem.time_limit is None:
        visits = np.zeros(problem.mdp.n_states)
        visits[problem.dynamics.states] = problem.dynamics.state_sum(problem.pi)
        walk = Walk.along(states, one, visits[states.states])
    else:
        walk = Walk.time_limited(states, one, problem.time_limit)
    case_of_row = np.zeros(problem.dynamics.outcome_rows.max() + 1, np.intp)
    case_of_row[problem.dynamics.outcome_rows[field.outcomes]] = np.arange(len(field.outcomes))
    cases = case_of_row[states.outcome_rows[walk.outcome]]
    return covariance + lags(walk, events.mean(updates)[cases])
