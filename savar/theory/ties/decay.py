"""How fast the noise-free flow ż = C(γP·m(z) − z − δ⟨μ,z⟩1) forgets its start."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from savar.errors import PrecisionError, TooLargeError
from savar.numerics.absorbing import AbsorbingChain, edges
from savar.numerics.arrays import Floats
from savar.numerics.chains import communicating_classes
from savar.theory.gaussian import GaussianLaw
from savar.theory.tabular import TabularSystem
from savar.theory.ties.flow import measured_rate
from savar.theory.ties.structure import ties_are_copies, with_greedy_policy, without_copies

_MAX_POLICIES = 1000
_MAX_LINKED_STATES = 2500


def flow_rate(system: TabularSystem) -> float:
    """The slowest exponential rate over all starts, a level mode aside; unstable unless > 0."""
    _require_small_classes(system)
    system = without_copies(system)
    if ties_are_copies(system):
        return GaussianLaw(system).decay(ignore_level=True)
    if not system.has_level_mode:
        return measured_rate(system) if system.delta > 0 else worst_policy_rate(system)
    # A closed class of the optimal actions evolves by itself. Measured from that class, the rest
    # follows Watkins' rule as if the class were terminal.
    labels, closed = communicating_classes(system.S @ system.P)
    inside = labels == np.argmax(closed)
    P = sparse.csr_array(system.P.multiply(~inside))
    P.eliminate_zeros()
    termination = system.termination + system.P @ inside
    rate = worst_policy_rate(replace(system, P=P, termination=termination, delta=0.0))
    if inside.sum() == 1 or closed.sum() > 1:
        return rate
    part = system.restricted(inside[system.pair_state] & (system.S.sum(axis=0) > 0))
    if ties_are_copies(part):
        return min(rate, GaussianLaw(part).decay(ignore_level=True))
    return min(rate, measured_rate(part.without_level(delta=1.0)))


def _require_small_classes(system: TabularSystem) -> None:
    """Each policy's rate is a dense eigenvalue problem on the states that lead to each other."""
    labels, _ = communicating_classes(system.S @ system.P)
    all_linked = system.delta > 0 and not system.has_level_mode
    largest = len(labels) if all_linked else int(np.bincount(labels).max())
    if largest > _MAX_LINKED_STATES:
        raise TooLargeError(
            f"Optimal actions tie, and their law needs the slowest mode of {largest:,} linked "
            f"states; the limit is {_MAX_LINKED_STATES:,}.",
            "Use frozen() for the Gaussian law that ignores the ties, or simulate() the algorithm "
            "itself.",
        )


def worst_policy_rate(system: TabularSystem) -> float:
    """The least rate of Watkins' A over the optimal policies, by policy iteration.

    With s just under the current policy's rate, solve (−A − s)z = C·1. If no optimal action
    raises z, then z > 0 proves that every policy's rate passes s.
    """
    system = _within_cycles(system)
    if not system.P.nnz:
        return float(system.rates.min())
    policy, rate = system, math.inf
    for _ in range(_MAX_POLICIES):
        z = _resolvent(policy, rate) if rate < math.inf else None
        if z is None:
            rate = min(rate, GaussianLaw(policy).decay())
            if rate <= 0:
                return rate
            z = _resolvent(policy, rate)
        if z is None:
            break
        improved = with_greedy_policy(system, -z, 1e-14 * z)
        if (improved.S @ z <= (1 + 1e-12) * (policy.S @ z)).all():
            return min(rate, GaussianLaw(policy).decay())
        policy = improved
    raise PrecisionError(
        "The slowest of the tied optimal policies cannot be found in floating point.",
        "Break the ties, or use frozen() for the policy that mixes them evenly.",
    )


def _within_cycles(system: TabularSystem) -> TabularSystem:
    """Turn into endings the transitions that lie on no optimal cycle: no eigenvalue changes."""
    component, _ = communicating_classes(system.S @ system.P)
    P = system.P.tocoo()
    optimal = system.S.sum(axis=0) > 0
    kept = optimal[P.row] & (component[system.pair_state[P.row]] == component[P.col])
    leaving = np.bincount(P.row[~kept], P.data[~kept], minlength=system.size)
    cyclic = sparse.csr_array((P.data[kept], (P.row[kept], P.col[kept])), shape=P.shape)
    return replace(system, P=cyclic, termination=system.termination + leaving)


def _resolvent(policy: TabularSystem, rate: float) -> Floats | None:
    """z, or None if it is not positive, as when this policy is slower than `rate`."""
    moves = edges(policy.gamma * policy.P @ policy.S)
    for margin in (1e-9, 1e-6, 1e-3):  # A long chain of equal rates overflows at the first.
        absorption = policy.absorption + 1e-14 - (1 - margin) * rate / policy.rates
        z = AbsorbingChain.from_moves(*moves, absorption).sparse_factors(np.ones(policy.size))
        if np.isfinite(z).all():
            return z if (z > 0).all() else None
    return None
