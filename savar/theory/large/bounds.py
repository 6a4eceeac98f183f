"""Bounds on the eigenvalues of a large chain. Eigenvalue solvers often fail on these matrices."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from savar.errors import PrecisionError
from savar.numerics.absorbing import AbsorbingChain
from savar.numerics.arrays import Bools, Floats, is_constant
from savar.numerics.chains import communicating_classes, edges
from savar.theory.large.adi import ADI, CERTIFYING_NORM, is_stable, squared_norms
from savar.theory.large.resolvent import Resolvent

POWER_STEPS = 300
INVERSE_STEPS = 60

Interval = tuple[float, float]


class ChainBounds:
    """Intervals that hold the leading eigenvalues of M = SP. `ending` is 1 − M·1."""

    def __init__(self, M: sparse.csr_array, ending: Floats, factorizes: bool) -> None:
        self._M, self._ending, self._factorizes = M, ending, factorizes
        self._labels, self._closed = communicating_classes(M)

    @cached_property
    def first(self) -> Interval:
        """The spectral radius."""
        if is_constant(1 - self._ending):
            return 1 - float(self._ending[0]), 1 - float(self._ending[0])
        return self._radius(np.ones(len(self._ending), dtype=bool))

    @cached_property
    def second(self) -> Interval:
        """Where M·1 ∝ 1: the largest real part, or 0, once that eigenvalue is dropped."""
        if self._closed.sum() > 1:
            return self.first
        recurrent = self._closed[self._labels]
        low, high = self._radius(~recurrent)
        return low, max(high, self._second_of_class(recurrent))

    def _radius(self, states: Bools) -> Interval:
        """The spectral radius on these classes, between the row sums of a rescaled matrix.

        The scaling is by powers or, with sparse LU, by Noda's inverse iteration. It is absorbed
        into the weights at each step, since a drifting chain's Perron vector would underflow.
        """
        source, target, weight = edges(self._M)
        inside = states[source] & (self._labels[source] == self._labels[target])
        source, target, weight = source[inside], target[inside], weight[inside]
        low, high, n = 0.0, 1.0, len(states)
        for _ in range(INVERSE_STEPS if self._factorizes else POWER_STEPS):
            sums = np.bincount(source, weight, n)
            least, most = np.ones(len(self._closed)), np.zeros(len(self._closed))
            np.minimum.at(least, self._labels, sums)
            np.maximum.at(most, self._labels, sums)
            low, high = max(low, float(least.max())), min(high, float(most.max()))
            if high - low <= 1e-9 * (1 - low):
                break
            scale = sums + high / 4  # the lazy part breaks any period
            if self._factorizes:
                absorption = np.maximum(most[self._labels], low) * (1 + 1e-12) + 1e-30 - sums
                solve = AbsorbingChain.from_moves(source, target, weight, absorption).factors
                scale = solve(solve(solve(np.ones(n))))
            if not ((scale > 0) & (scale < np.inf)).all():
                break
            weight = weight * (scale[target] / scale[source])
        return min(low, high), high

    def _second_of_class(self, states: Bools) -> float:
        """An upper bound for a closed class, which fails with a probability of about 1e-12."""
        M = self._M[states][:, states]
        if M.shape[0] == 1:
            return 0.0
        identity = sparse.eye_array(M.shape[0], format="csr")
        chain = Resolvent(M, identity, self._ending[states], has_level=True)
        high = min(_modulus_bound(chain, 0.0), chain.kappa)
        if high > 0.9 * chain.kappa:  # perhaps from a periodic mode, whose real part is small
            high = min(high, _modulus_bound(chain, 0.5) - 0.5)
        if high > 0.9 * chain.kappa and chain.factorizes:
            high = min(high, 1 - _certified_gap(chain))
        return high


def _modulus_bound(chain: Resolvent, lazy: float) -> float:
    """|λ + lazy|ᵏ·|⟨left eigenvector, z⟩| ≤ ‖(M + lazy·I)ᵏz‖, and a random z is not orthogonal."""
    block = np.random.default_rng(3).standard_normal((chain.n_states, 4))
    log_growth = -math.log(CERTIFYING_NORM)
    for _ in range(POWER_STEPS):
        block = chain.step(chain.M, block) + lazy * block
        if (norm := math.sqrt(squared_norms(block).max())) == 0:
            return lazy
        block /= norm
        log_growth += math.log(norm)
    return math.exp(log_growth / POWER_STEPS)


def _certified_gap(chain: Resolvent) -> float:
    """The first of a few shares of the slowest time scale that all modes are shown to outrun."""
    try:
        scale = ADI(chain, 0.0, 1e-4).slowest_scale
    except PrecisionError:
        return 0.0
    gaps = (share * min(scale, 1.0) for share in (0.9, 0.5, 0.15, 0.02))
    return next((gap for gap in gaps if is_stable(chain, gap)), 0.0)
