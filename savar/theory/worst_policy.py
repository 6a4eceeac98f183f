"""Where actions tie, the optimal policy whose Σ* gives the largest error.

An arbitrarily small change to the model makes any optimal policy the only one, so each one's Σ*
bounds the local minimax error (Khamaru, Xia, Wainwright and Jordan, 2021).
"""

import math
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from savar.errors import PrecisionError
from savar.numerics.arrays import Floats, Ints
from savar.numerics.progress import progress_bar
from savar.problem.measures import Measure
from savar.theory.norms import amse_of, require_few_entries
from savar.theory.selection import LawSelector
from savar.theory.tabular import TabularSystem

_MOST_LISTED = 256  # policies; beyond, a search changes one state's action at a time
_MOST_STARTS, _MOST_SWEEPS = 8, 5
_FEWEST_DRAWS, _MOST_DRAWS, _ENTRIES_A_SWEEP = 64, 5000, 5 * 10**7


def lower_bound(laws: LawSelector, measure: Measure) -> tuple[float, float]:
    """The mean squared error under Σ*, and its standard error. Only a norm has one under ties."""
    if measure.norm and laws.ties_matter and isinstance(laws.system, TabularSystem):
        require_few_entries(measure)
        laws = LawSelector(_at_worst_policy(laws.system, measure))
    law, measure = laws.optimal(measure)
    return amse_of(law, 1.0, measure)


@progress_bar("Seeking the worst optimal policy")
def _at_worst_policy(system: TabularSystem, measure: Measure) -> TabularSystem:
    """The system with its ties broken in the worst way found. All ways share their draws."""
    system, S = system.with_rates(np.ones(system.size)), system.S
    states = np.flatnonzero(np.diff(S.indptr) > 1)
    ties = [S.indices[S.indptr[state] : S.indptr[state + 1]].tolist() for state in states]
    listed = (count := math.prod(map(len, ties))) <= _MOST_LISTED
    affordable = _ENTRIES_A_SWEEP // ((count if listed else sum(map(len, ties))) * system.size)
    draws = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
    errors, rng = _Errors(system, measure, states, draws), np.random.default_rng(2)
    candidates: Iterable[Sequence[int]] = product(*ties)
    if not listed:
        starts = range(int(np.clip(affordable // draws, 1, _MOST_STARTS)))
        candidates = [errors.climb([rng.choice(tie) for tie in ties], ties) for _ in starts]
    errors.follow(max(candidates, key=errors.follow))
    return system.uniform_over(errors.policy)


class _Errors:
    """Draws of −A⁻¹Δ. Another action in one state changes A by rank one (Sherman–Morrison)."""

    def __init__(self, system: TabularSystem, measure: Measure, states: Ints, draws: int) -> None:
        self._measure, self._states = measure, states
        self.policy = system.S.indices[system.S.indptr[:-1]].astype(np.intp)
        if measure.ignores_constants and system.has_level_mode:
            system = system.without_level()
        noise = np.random.default_rng(1).standard_normal((draws, system.size))
        inputs = system.gamma * system.P[:, states].toarray().T, noise * np.sqrt(system.noise)
        try:
            solved = np.linalg.solve(-system.uniform_over(self.policy).A, np.vstack(inputs).T).T
        except np.linalg.LinAlgError:
            raise PrecisionError(
                "Under one of the optimal policies A is singular, so Σ* does not exist.",
                "Use gamma < 1.",
            ) from None
        self._responses, self._draws = np.split(np.ascontiguousarray(solved), [len(states)])

    def follow(self, pairs: Sequence[int]) -> float:
        """Take these pairs in the tied states, and give the mean squared error."""
        for tie, pair in enumerate(pairs):
            self._switch(tie, pair)
        return self._size(self._draws)

    def climb(self, pairs: list[int], ties: list[list[int]]) -> list[int]:
        """From these pairs to some that no change in a single state makes worse."""
        self.follow(pairs)
        for _ in range(_MOST_SWEEPS):
            for tie, choices in enumerate(ties):
                self._worsen(tie, choices)
            before, pairs = pairs, self.policy[self._states].tolist()
            if pairs == before:
                break
        return pairs

    def _worsen(self, tie: int, pairs: list[int]) -> None:
        """Take the worst of these pairs, and keep the present one among equals."""
        ordered = sorted(pairs, key=lambda pair: pair != self.policy[self._states[tie]])
        sizes = [self._size(self._switched(self._draws, tie, pair)) for pair in ordered]
        self._switch(tie, ordered[int(np.argmax(sizes))])

    def _switch(self, tie: int, pair: int) -> None:
        self._draws = self._switched(self._draws, tie, pair)
        self._responses = self._switched(self._responses, tie, pair)
        self.policy[self._states[tie]] = pair

    def _switched(self, rows: Floats, tie: int, pair: int) -> Floats:
        old, response = self.policy[self._states[tie]], self._responses[tie]
        if pair == old:
            return rows
        feedback = 1 - (response[pair] - response[old])
        return rows + np.outer((rows[:, pair] - rows[:, old]) / feedback, response)

    def _size(self, draws: Floats) -> float:
        return float(np.mean(self._measure.terms(draws) ** 2))
