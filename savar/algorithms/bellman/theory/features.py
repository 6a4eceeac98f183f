"""Rules with linear features, whose temporal differences have mean zero only on average.

Let d be the temporal difference at θ*, β = γλ, and g = (I − βM)⁻¹·E[d | node]. The updates
z_t·d_t add up to those of z_t·e_t + ζ_t·g_t, where e_t = d_t + β·g_{t+1} − g_t is a martingale
difference. The second term is Markov noise, with the solution h of its Poisson equation. So

    Σ_Δ = E[e²·z·zᵀ] + H + Hᵀ,    H = E[z·e·h(next)ᵀ] + E[f·(h − f/2)ᵀ],    f = ζ·g.
"""

import numpy as np

from savar.algorithms.bellman.projection import independent_columns
from savar.algorithms.bellman.theory.multi_step import trace_noise
from savar.errors import ModelError, NoTheoryError
from savar.numerics.absorbing import discounted_sum
from savar.numerics.arrays import Floats, Ints, require_memory
from savar.problem.problem import Problem
from savar.problem.visiting import mean_eligibility, walk_of
from savar.theory.dense import DenseSystem
from savar.theory.markov_noise import solve_poisson

GROWTH_TOLERANCE = 1e-9  # of an eigenvalue, relative to the size of A
STARTS, STEPS_PER_START = 16, 20


def feature_system(problem: Problem, features: Floats, eligibility: Floats) -> DenseSystem:
    """A = Zᵀ(γPS − I − δ·1⊗μ)Ψ, with Z the mean eligibility vector at each entry."""
    require_memory(6 * problem.size**2, "The matrices for these features", "Use fewer features.")
    Z = mean_eligibility(problem, problem.behavior, problem.pi, eligibility)
    tied = _ties_between_features(problem, features)
    if tied.size:
        A = _escaping_slope(problem, Z, features, tied)
    else:
        A = Z.T @ problem.drift(problem.greedy_policy, features)
    dependent = len(independent_columns(features)) < features.shape[1]
    if dependent and np.linalg.eigvals(A).real.max() <= GROWTH_TOLERANCE * np.abs(A).max():
        raise ModelError(
            "The features are linearly dependent, so many θ give the same values, and θ has no "
            "single limit.",
            "Drop the columns that the others span.",
        )
    return DenseSystem(A, _noise(problem, eligibility))


def _noise(problem: Problem, eligibility: Floats) -> Floats:
    walk, decay = walk_of(problem, problem.behavior, problem.pi), problem.gamma * problem.rule.lam
    require_memory(6 * len(walk.pi) * problem.size, "The Poisson equation", "Use fewer features.")
    zeta, differences = eligibility[walk.pair], problem.values.temporal_differences[walk.outcome]
    g = discounted_sum(walk.M, decay, walk.steps @ differences)
    node_of_step = np.repeat(np.arange(len(g)), np.diff(walk.steps.indptr))
    e = differences + decay * (walk.successors @ g) - g[node_of_step]
    variance = walk.steps @ (e**2 + problem.dynamics.cost_std[walk.outcome] ** 2)
    f = zeta * g[:, None]
    h = solve_poisson(walk, f)
    trace = walk.mean_trace(decay, zeta)
    half = trace.T @ (((walk.steps * e) @ walk.successors) @ h) + (f.T * walk.pi) @ (h - f / 2)
    return trace_noise(walk, decay, zeta, trace, variance) + half + half.T


def _ties_between_features(problem: Problem, features: Floats) -> Ints:
    """The best pairs of those states, among the ones bootstrapped from, where they differ in ψ."""
    dynamics, d = problem.dynamics, problem.dynamics.n_pairs
    best = np.flatnonzero(problem.values.optimal)
    state = dynamics.pair_state[best]
    differs = (features[best] != features[best[np.searchsorted(state, state)]]).any(axis=1)
    arrives = problem.pi[:d] @ dynamics.transitions > 0
    return best[np.isin(state, state[differs]) & arrives[state]]


def _escaping_slope(problem: Problem, Z: Floats, features: Floats, tied: Ints) -> Floats:
    """At a tie the mean field is linear on cones. Find an A that grows along a ray of its own cone.

    Such a ray proves θ* unstable, as in Baird's example. Without one there is no theory.
    """
    dynamics, rng = problem.dynamics, np.random.default_rng(0)

    def slope_towards(direction: Floats) -> Floats:
        q = np.where(problem.values.optimal, (features @ direction)[: dynamics.n_pairs], np.inf)
        policy = dynamics.uniform_over(q == dynamics.state_minimum(q)[dynamics.pair_state])
        return Z.T @ problem.drift(policy, features)

    for direction in rng.standard_normal((STARTS, features.shape[1])):
        A = slope_towards(direction)
        for _ in range(STEPS_PER_START):
            eigenvalues, vectors = np.linalg.eig(A)
            top, tolerance = eigenvalues.real.argmax(), GROWTH_TOLERANCE * np.abs(A).max()
            rate, ray = eigenvalues[top].real, vectors[:, top].real
            if rate <= tolerance:
                break
            direction = ray if ray @ direction >= 0 else -ray
            A = slope_towards(direction)
            if np.abs(A @ direction - rate * direction).max() <= tolerance:
                return A
    raise NoTheoryError(
        f"At the projected fixed point the actions {problem.name_pairs(tied)} are tied, so the "
        "mean field has no derivative there, and the limit is not Gaussian.",
        "Use simulate().",
    )
