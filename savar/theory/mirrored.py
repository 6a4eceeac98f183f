"""Two like tables that bootstrap from each other, split into their sum and their difference."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from savar.numerics.arrays import Floats
from savar.numerics.eigenvalues import Rate
from savar.problem.measures import Measure
from savar.theory.gaussian import GaussianLaw, Part
from savar.theory.tabular import TabularSystem


def one_of_two(system: TabularSystem) -> TabularSystem | None:
    """A single table that bootstraps from itself, if the system is two such that are crossed."""
    if system.delta or system.size % 2:
        return None
    d, n = system.size // 2, system.S.shape[0] // 2
    vectors = {name: getattr(system, name) for name in ("sigma2", "pi", "rates", "termination")}
    if system.S.shape[0] % 2 or not all(np.array_equal(v[:d], v[d:]) for v in vectors.values()):
        return None
    P, S = system.P[:d, n:], system.S[:n, :d]
    crossed, alike = sparse.block_array([[None, P], [P, None]]), sparse.block_diag([S, S])
    if (crossed != system.P).nnz or (alike != system.S).nnz:
        return None
    halves = {name: vector[:d] for name, vector in vectors.items()}
    return replace(system, P=P, S=S, pair_state=system.pair_state[:d], mu=system.mu[:d], **halves)


class MirroredLaw(GaussianLaw):
    """(θ₁ + θ₂)/√2 moves as the `single` table does, and (θ₁ − θ₂)/√2 as it would with −γ for γ.

    The two are independent, and each costs an eighth of the whole.
    """

    def __init__(self, system: TabularSystem, exponent: float, single: TabularSystem) -> None:
        super().__init__(system, exponent)
        self._sum, self._single = GaussianLaw(single, exponent), single

    @cached_property
    def slowest_mode(self) -> Rate:
        """The sum's, since γPS has no eigenvalue larger in size than its Perron root."""
        return self._sum.slowest_mode

    @cached_property
    def _difference(self) -> GaussianLaw:
        law = GaussianLaw(replace(self._single, gamma=-self._single.gamma), self.exponent)
        law.slowest_mode = self.slowest_mode  # a bound, and it is never seen without the sum
        return law

    def _of_sum(self, measure: Measure) -> Measure | None:
        """The same error in terms of the sum, if it reads both tables alike."""
        d, matrix, shift = self._single.size, measure.matrix, measure.shift
        if matrix is None or abs(matrix[:, :d] - matrix[:, d:]).sum():
            return None
        if shift is not None and not np.array_equal(shift[:d], shift[d:]):
            return None
        shift = None if shift is None else math.sqrt(2) * shift[:d]
        return replace(measure, size=d, matrix=math.sqrt(2) * matrix[:, :d], shift=shift)

    def independent_parts(self, measure: Measure) -> list[Part]:
        if measure.is_identity:
            half = replace(measure, size=self._single.size)
            return [(self._sum, half), (self._difference, half)]
        if of_sum := self._of_sum(measure):
            return self._sum.independent_parts(of_sum)
        return super().independent_parts(measure)

    def covariance(self, gain: float, measure: Measure) -> Floats:
        if of_sum := self._of_sum(measure):
            return self._sum.covariance(gain, of_sum)
        return super().covariance(gain, measure)
