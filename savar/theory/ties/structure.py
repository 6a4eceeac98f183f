"""Where the ties are, and whether they change the limit law."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from savar.numerics.arrays import Bools, Floats, Ints
from savar.theory.tabular import TabularSystem

SAME = 1e-13


@dataclass(frozen=True, eq=False, repr=False)
class Ties:
    """The tied states that some pair bootstraps from. Tie j owns `pairs[start[j]:start[j + 1]]`.

    Copies of one action that have no noise end up with equal values, and so are no tie.
    """

    states: Ints
    start: Ints
    pairs: Ints

    @classmethod
    def of(cls, system: TabularSystem) -> "Ties":
        entered = system.gamma * system.P.sum(axis=0) > 0
        ties = cls._at(system, np.flatnonzero((np.diff(system.S.indptr) > 1) & entered))
        apart = (system.sigma2[ties.pairs] > 0) | ~ties.copies(system)
        return cls._at(system, ties.states[np.unique(ties.owner[apart])])

    @classmethod
    def _at(cls, system: TabularSystem, states: Ints) -> "Ties":
        rows = system.S[states]
        return cls(states, rows.indptr.astype(np.intp), rows.indices.astype(np.intp))

    def copies(self, system: TabularSystem) -> Bools:
        """Whether each tied pair shares its transitions and its rate with the first of its tie.

        Their difference then follows a linear equation of its own, whichever is the least.
        """
        first = system.P[self.first]
        differs = (abs(system.P[self.pairs] - first) - SAME * first > 0).sum(axis=1) > 0
        return ~differs & np.isclose(system.rates[self.pairs], system.rates[self.first], SAME, 0)

    @cached_property
    def owner(self) -> Ints:
        """The tie of each tied pair."""
        return np.repeat(np.arange(len(self.states)), np.diff(self.start))

    @cached_property
    def first(self) -> Ints:
        """For each tied pair, the first pair of its tie."""
        return self.pairs[self.start[self.owner]]

    @cached_property
    def later(self) -> Bools:
        """Whether each tied pair comes after the first of its tie."""
        return self.pairs != self.first


def ties_matter(system: TabularSystem) -> bool:
    """Whether noise reaches a tie, so that the limit law is not Gaussian.

    It does if optimal actions lead from a tied pair to a noisy one. The relative term carries
    noise from everywhere, unless it moves all pairs alike.
    """
    noisy = system.sigma2 > 0
    if system.S.nnz == system.S.shape[0] or not noisy.any():
        return False
    ties = Ties.of(system)
    if not len(ties.states):
        return False
    if system.delta > 0 and not system.has_level_mode:
        return True
    tied = np.isin(np.arange(system.size), ties.pairs)
    return bool(noisy[replace(system, delta=0.0).feeding(tied)].any())


def ties_are_copies(system: TabularSystem) -> bool:
    """Whether every tie is between copies of one action, as on FrozenLake."""
    return bool(Ties.of(system).copies(system).all())


def distinct_rows(P: sparse.csr_array) -> Ints:
    """For each row, the first that equals it."""
    first: dict[tuple[bytes, bytes], int] = {}
    rows = (slice(*ends) for ends in pairwise(P.indptr.tolist()))
    keys = ((P.indices[row].tobytes(), P.data[row].tobytes()) for row in rows)
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], np.intp)


def without_copies(system: TabularSystem) -> TabularSystem:
    """The system with one optimal pair for each set of copies. The flow decays at the same rate."""
    pairs = system.S.indices
    keys = system.pair_state[pairs], distinct_rows(system.P[pairs]), system.rates[pairs]
    first = np.unique(np.column_stack(keys), axis=0, return_index=True)[1]
    return system.uniform_over(pairs[np.sort(first)])


def with_greedy_policy(system: TabularSystem, values: Floats, tolerance: Floats) -> TabularSystem:
    """The system whose S is uniform over the optimal pairs within tolerance of the least value."""
    S = system.S
    least = np.minimum.reduceat(values[S.indices], S.indptr[:-1])[system.pair_state[S.indices]]
    return system.uniform_over(S.indices[values[S.indices] <= least + tolerance[S.indices]])
