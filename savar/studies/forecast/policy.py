"""The greedy policy of each run, and what it loses."""

import math

import numpy as np

from savar.models.dynamics import Dynamics
from savar.models.evaluation import NEARLY_ONE, RewardProcess
from savar.numerics.absorbing import SMALL, AbsorbingChain, edges
from savar.numerics.arrays import Floats, Ints
from savar.problem.problem import Problem

ENDLESS = 1e10  # steps in an episode, at γ = 1


def greedy_actions(
    dynamics: Dynamics, tables: Floats, resolution: float, rng: np.random.Generator
) -> np.ndarray:
    """[run, state] the place of a least value among the state's own, with ties broken at random."""
    least = dynamics.state_minimum(tables)[:, dynamics.pair_state]
    keys: np.ndarray = ~(tables > least + resolution)
    if np.count_nonzero(keys) > len(tables) * dynamics.n_states:
        keys = keys * rng.integers(1, 2**30, tables.shape)
    places = np.arange(dynamics.n_pairs) - dynamics.pair_start[dynamics.pair_state]
    most = places.max() + 1
    chosen = np.maximum.reduceat(keys * most + places, dynamics.pair_start[:-1], axis=1) % most
    return chosen.astype(np.min_scalar_type(most))


def mistakes(dynamics: Dynamics, gaps: Floats, actions: np.ndarray) -> np.ndarray:
    """[run, state] whether the action has a gap."""
    return gaps[dynamics.pair_start[:-1] + actions] > 0


def value_losses(problem: Problem, actions: np.ndarray) -> Floats:
    """[run] what each policy loses against the optimum, from the start law.

    That is the discounted sum of its gaps, or their average at γ = 1 without episodes.
    """
    dynamics, gaps = problem.dynamics, problem.mdp.optimal_values.gaps
    gamma, losses = min(problem.gamma, NEARLY_ONE), np.zeros(len(actions))
    wrong = mistakes(dynamics, gaps, actions).any(axis=1)
    if not wrong.any():
        return losses
    rows = np.ascontiguousarray(actions[wrong])
    _, first, index = np.unique(
        rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True
    )
    policies = dynamics.pair_start[:-1] + rows[first]
    sums = _discounted_sums(dynamics, gamma, policies, gaps)
    if problem.gamma == 1 and not dynamics.episodic:
        sums *= 1 - gamma
    elif problem.gamma == 1:
        sums[_discounted_sums(dynamics, gamma, policies, np.sign(gaps)) > ENDLESS] = math.inf
    # A mistake that the policy never meets leaves only rounding.
    losses[wrong] = np.where(sums > 1e-12 * gaps.max(), sums, 0.0)[index]
    return losses


def _discounted_sums(dynamics: Dynamics, gamma: float, policies: Ints, per_pair: Floats) -> Floats:
    """[policy] of a quantity along the way, from the start law."""
    n = dynamics.n_states
    if n > SMALL and not dynamics.episodic:  # Its sweeps sum each policy's own constant exactly.
        sums = [RewardProcess(dynamics, gamma, each).solve(per_pair[each]) for each in policies]
        return np.array(sums) @ dynamics.start
    pairs = policies.ravel()  # One chain holds all the policies, side by side.
    source, target, weight = edges(gamma * dynamics.transitions[pairs])
    absorption = 1 - gamma + gamma * dynamics.termination[pairs]
    chain = AbsorbingChain.from_moves(source, target + source // n * n, weight, absorption)
    x = chain.by_sweeps(per_pair[pairs], 1e-8, graded=True) if n > SMALL else None
    return (chain.solve(per_pair[pairs]) if x is None else x).reshape(-1, n) @ dynamics.start
