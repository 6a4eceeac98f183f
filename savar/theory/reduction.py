"""A d-dimensional linear system as a small core that drives independent followers.

Only the optimal pairs feed back into Q-learning's updates. So the Lyapunov equation has to be
solved on about |X| coordinates, and every other pair follows from them:

    dz   = K·z dt + W·dξ                     the core, z = Wθ
    dθ_j = (L_j·z − rates_j·θ_j) dt + dξ_j   a follower
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from savar.numerics.arrays import Floats, Ints, require_memory
from savar.numerics.chains import edges, reachable
from savar.numerics.drift import Drift
from savar.theory.dense import DenseSystem, PooledSystem
from savar.theory.tabular import TabularSystem

_NODES = 16  # interpolating e^(−rate·t) over an octave of rates, these leave an error below 1e-12
_EXACT_RATES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    """The first coordinates of the core are the entries `kept` of θ. The rest pool followers."""

    size: int  # of θ
    drift: Drift  # K
    core_noise: Floats  # [k, k] W·Σ_Δ·Wᵀ
    kept: Ints
    followers: Ints  # [f] entries of θ
    rates: Floats  # [f]
    inputs: Floats  # [f, k] L
    pooling: Floats  # [k − kept, f] the last rows of W
    noise: Floats  # [f] the diagonal of the followers' Σ_Δ, or [f, f] all of it

    @cached_property
    def pooled_noise(self) -> Floats:
        """[k − kept, f] the last rows of W·Σ_Δ."""
        if self.noise.ndim == 1:
            return self.pooling * self.noise
        return sparse.csr_array(self.pooling) @ self.noise

    @cached_property
    def _fastest_inputs(self) -> Floats | sparse.csr_array:
        is_sparse = self.inputs.size >= 10**5 and np.mean(self.inputs != 0) <= 1 / 30
        return sparse.csr_array(self.inputs) if is_sparse else self.inputs

    def times_inputs(self, X: Floats) -> Floats:
        """L·X. Most models have few successors to a pair, and then this is several times faster."""
        return self._fastest_inputs @ X

    @cached_property
    def excited(self) -> "Reduction":
        """The same without the coordinates that no noise reaches. Their variance is exactly 0."""
        reached = self.core_noise.diagonal() > 0
        if not reached.all():
            reached = reachable(*edges(self.drift.matrix.T)[:2], reached)
        if reached.all():
            return self
        core, n_kept = np.flatnonzero(reached), len(self.kept)
        return replace(
            self,
            drift=self.drift.restricted(core),
            core_noise=self.core_noise[np.ix_(core, core)],
            kept=self.kept[reached[:n_kept]],
            inputs=self.inputs[:, core],
            pooling=self.pooling[reached[n_kept:]],
        )


def reduce(system: TabularSystem | DenseSystem) -> Reduction:
    if isinstance(system, TabularSystem):
        return _reduce_tabular(system)
    if isinstance(system, PooledSystem):
        return _reduce_pooled(system)
    A, noise, rates = system.A, system.noise_covariance, -system.A.diagonal()
    push, level = system.feedback or (np.zeros(system.size), np.zeros(system.size))
    # A follower is read by no other entry, and shares its noise with none.
    unread = (np.count_nonzero(A, axis=0) == 1) & (rates > 0) & (level == 0)
    follows = unread & (np.count_nonzero(noise, axis=0) == (system.noise != 0))
    follows[0] &= not follows.all()
    kept, followers = np.flatnonzero(~follows), np.flatnonzero(follows)
    core, sums = np.ix_(kept, kept), None if system.row_sums is None else system.row_sums[kept]
    drift = Drift(A[core], sums, system.feedback and (push[kept], level[kept]))
    following = followers, rates[followers], system.drift.matrix[np.ix_(followers, kept)]
    pooling = np.zeros((0, len(followers)))
    return Reduction(
        system.size, drift, noise[core], kept, *following, pooling, system.noise[followers]
    )


def _reduce_pooled(system: PooledSystem) -> Reduction:
    """The core is the states' values S·θ, and every entry follows it."""
    S, size, noise = system.S, system.size, system.noise_covariance
    members = S.sign().T  # S·members = I
    U = system.A @ members + members
    push, level = system.feedback or (np.zeros(size), np.zeros(size))
    drift = Drift(
        S @ U - np.eye(S.shape[0]),
        None if system.row_sums is None else S @ system.row_sums,
        system.feedback and (S @ push, level @ members),
    )
    following = np.arange(size), np.ones(size), U - np.outer(push, level @ members)
    return Reduction(size, drift, S @ (S @ noise).T, np.arange(0), *following, S.toarray(), noise)


def _reduce_tabular(system: TabularSystem) -> Reduction:
    rates, noise, size = system.rates, system.noise, system.size
    chosen = np.zeros(size)
    chosen[system.S.indices] = system.S.data
    in_core = chosen > 0
    pooled = np.flatnonzero(~in_core & (system.delta * system.mu > 0))
    alone, pool_rates, pool_weights = _pools(rates[pooled])
    in_core[pooled[alone]] = True
    kept, followers = np.flatnonzero(in_core), np.flatnonzero(~in_core)
    n_kept, n_core = len(kept), len(kept) + len(pool_rates)
    remedy = (
        "Use amse(), or variances(pairs=…)." if system.has_even_rates else 'Use clock="visits".'
    )
    require_memory(size * n_core, "The exact covariance", remedy)

    # The relative rule reads the followers only through ⟨μ,θ⟩: one coordinate for each rate.
    shares = np.zeros((len(pool_rates), size))
    shares[:, pooled] = pool_weights * system.mu[pooled]
    mass = np.abs(shares).sum(axis=1)
    pooling = shares[:, followers] / mass[:, None]
    mu = np.concatenate([system.mu[kept], mass])

    inputs = np.zeros((size, n_core))
    bootstrap = system.P.toarray()[:, system.pair_state[kept]]
    inputs[:, :n_kept] = bootstrap * (system.gamma * chosen[kept]) * rates[:, None]
    base = np.concatenate([inputs[kept], pooling @ inputs[followers]])
    base.flat[:: n_core + 1] -= np.concatenate([rates[kept], pool_rates])
    row_sums = np.concatenate([-(rates * system.absorption)[kept], base[n_kept:].sum(axis=1)])
    feedback, push = None, system.delta * rates
    if system.delta:
        feedback = np.concatenate([push[kept], pooling @ push[followers]]), mu
        inputs -= np.outer(push, mu)

    core_noise = np.zeros((n_core, n_core))
    core_noise.flat[: n_kept * (n_core + 1) : n_core + 1] = noise[kept]
    core_noise[n_kept:, n_kept:] = (pooling * noise[followers]) @ pooling.T
    following = followers, rates[followers], inputs[followers]
    drift = Drift(base, row_sums, feedback)
    return Reduction(size, drift, core_noise, kept, *following, pooling, noise[followers])


def _pools(rates: Floats) -> tuple[Ints, Floats, Floats]:
    """Replace many first-order lags by a few: lag i acts as Σₖ weights[k, i]·(lag of rate k).

    Equal rates pool exactly. Where an octave above the slowest few holds many distinct rates, as
    under the global clock, Chebyshev nodes interpolate them. Also returns the lags that are alone
    at their rate, which are better kept as they are.
    """
    if len(rates) > 1 and rates.min() == rates.max():
        return np.zeros(0, dtype=int), rates[:1], np.ones((1, len(rates)))
    distinct, which, counts = np.unique(rates, return_inverse=True, return_counts=True)
    exact = np.ones(len(distinct), dtype=bool)
    nodes, weights = [], []
    if len(distinct) > _EXACT_RATES + _NODES:
        pivot = distinct[_EXACT_RATES - 1]
        fraction, octave = np.frexp(distinct - pivot)
        points = np.polynomial.chebyshev.chebpts1(_NODES)
        basis = np.linalg.inv(np.polynomial.chebyshev.chebvander(points, _NODES - 1))
        lagrange = np.polynomial.chebyshev.chebvander(4 * fraction.clip(0) - 3, _NODES - 1) @ basis
        for power in np.unique(octave[_EXACT_RATES:]):
            inside = (octave == power) & (distinct > pivot)
            if inside.sum() > _NODES:
                exact &= ~inside
                nodes.append(pivot + np.ldexp((points + 3) / 4, power))
                weights.append((lagrange * inside[:, None])[which].T)
    shared = np.flatnonzero(exact & (counts > 1))
    nodes.append(distinct[shared])
    weights.append((shared[:, None] == which).astype(float))
    alone = np.flatnonzero((exact & (counts == 1))[which])
    return alone, np.concatenate(nodes), np.concatenate(weights)
