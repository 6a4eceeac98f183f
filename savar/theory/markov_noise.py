"""Σ_Δ, the covariance over all lags of the updates that a Markov chain drives."""

import numpy as np
from scipy import sparse

from savar.errors import ModelError
from savar.models.chain import Walk
from savar.numerics.absorbing import discounted_sum
from savar.numerics.arrays import Floats, Ints, require_memory
from savar.numerics.chains import communicating_classes

_LOST_IN_ROUNDING = 16


def without_rounding(updates: sparse.csr_array, rounding: Floats) -> sparse.csr_array:
    """[event, d] with exact zeros where rounding is all there is, as on a noiseless pair."""
    updates = sparse.csr_array(updates, copy=True)
    updates.data[np.abs(updates.data) <= _LOST_IN_ROUNDING * rounding[updates.indices]] = 0.0
    updates.eliminate_zeros()
    return updates


def second_moment(updates: sparse.csr_array, weights: Floats) -> Floats:
    """[d, d] Σ weight·f·fᵀ over the rows f of `updates`."""
    return (updates.T @ sparse.diags_array(weights) @ updates).toarray()


def lags(walk: Walk, updates: sparse.csr_array) -> Floats:
    """[d, d] Σ_{k≠0} Cov(f₀, f_k), from the mean update [K, d] on each step of the walk.

    The lags k > 0 add up to E[f·h(next)ᵀ], where h solves the Poisson equation of E[f | node].
    """
    entries = 6 * len(walk.pi) * updates.shape[1]
    require_memory(entries, "The Poisson equation", "Use fewer parameters, or IID().")
    h = solve_poisson(walk, (walk.steps @ updates).toarray())
    half = (updates.T @ sparse.diags_array(walk.pi @ walk.steps) @ walk.successors) @ h
    return half + half.T


def solve_poisson(walk: Walk, f: Floats) -> Floats:
    """h[N, k] with h = f + E[h(next)], where f has mean zero.

    h is the sum of f until a restart or, with none, until the walk enters its most frequent node.
    """
    if not walk.goes_on.all():
        return discounted_sum(walk.M, 1.0, f)
    recurrent_states(walk.M)
    others = sparse.diags_array((np.arange(len(f)) != walk.pi.argmax()).astype(float))
    return discounted_sum(walk.M @ others, 1.0, f)


def recurrent_states(P: sparse.csr_array) -> Ints:
    """Those of the chain's one closed class."""
    labels, closed = communicating_classes(P)
    if closed.sum() > 1:
        raise ModelError(
            f"The chain has {closed.sum()} recurrent classes, so the limit depends on the one that "
            "a run enters.",
            "Keep one class, or let the chain restart.",
        )
    return np.flatnonzero(closed[labels])
