"""The mean update of a user's rule."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from savar.algorithms.custom.sweep import Events, Sweep
from savar.algorithms.custom.wiring import size_of
from savar.numerics.arrays import Floats, first_few
from savar.problem.problem import Problem
from savar.theory.derived.field import MeanField

FAST = 1e3  # how much faster than the others the flow moves a table on a time scale of its own


class RuleField(MeanField):
    """f̄(θ) = D·Ψᵀ·E_π[steps at the values Ψθ]. D is the clock's, as it stands at `theta`.

    π is held fixed, unless it is given as a function of θ.
    """

    def __init__(
        self,
        problem: Problem,
        sweep: Sweep,
        theta: Floats,
        pi: Floats,
        moving: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self.problem, self._sweep, self.pi, self._moving = problem, sweep, pi, moving
        dynamics = problem.dynamics
        self.outcomes = np.flatnonzero((pi[dynamics.outcome_pair] > 0) | bool(moving))
        self.weights = self._weights(pi)
        self.basis = None if problem.features is None else sparse.csr_array(problem.bases()[0])
        events = self.events(theta)
        self._entry_shares = events.total(np.ones(events.steps.nnz), self.weights)
        self.shares = self._onto_theta(self._entry_shares, absolute=True)  # of the transitions
        self.rates = np.where(problem.slow, 1.0, FAST)  # D
        if problem.rule.clock == "visits":
            self.rates /= np.where(self.shares > 0, self.shares, 1.0)

    def _weights(self, pi: Floats) -> Floats:
        dynamics = self.problem.dynamics
        return (pi[dynamics.outcome_pair] * dynamics.probability)[self.outcomes]

    def values(self, theta: Floats) -> Floats:
        return theta if self.basis is None else self.basis @ theta

    def _onto_theta(self, per_entry: Any, absolute: bool = False) -> Any:
        if self.basis is None:
            return per_entry
        return per_entry @ (abs(self.basis) if absolute else self.basis)

    def events(self, theta: Floats) -> Events:
        return self._sweep.events(self.values(theta), self.outcomes)

    def updates(self, steps: sparse.csr_array) -> sparse.csr_array:
        """[row, size] what the steps [row, entry] add to θ, for each unit of g/n."""
        return self._onto_theta(steps) @ sparse.diags_array(self.rates)

    def mean(self, theta: Floats) -> Floats:
        weights = self._weights(self._moving(theta)) if self._moving else self.weights
        events = self.events(theta)
        return self.rates * self._onto_theta(events.total(events.steps.data, weights))

    def rough_slope(self, theta: Floats) -> sparse.csr_array:
        if not self._moving:
            return super().rough_slope(theta)
        held = copy(self)  # since π may jump
        held._moving, held.weights = None, self._weights(self._moving(theta))
        return held.rough_slope(theta)

    def terms(self, theta: Floats) -> Floats:
        """With the values themselves, which may cancel inside a step."""
        events = self.events(theta)
        sizes = events.total(np.abs(events.steps.data), self.weights)
        sizes += self._entry_shares * size_of(self.problem, self.values(theta))
        return self.rates * self._onto_theta(sizes, absolute=True)

    def step_rounding(self, theta: Floats) -> Floats:
        """[size] the error of what one transition adds, from that of their mean."""
        rounding = self.rounding(theta, self.rough_slope(theta))
        return rounding * self._reach / np.where(self.shares > 0, self.shares, 1.0)

    @cached_property
    def _reach(self) -> Floats:
        """[size] the most that a unit of each entry of θ moves a value."""
        if self.basis is None:
            return np.ones(self.problem.size)
        reach = abs(self.basis).max(axis=0).toarray()
        return np.where(reach > 0, reach, 1.0)

    def scales(self, theta: Floats) -> Floats:
        return np.maximum(size_of(self.problem, self.values(theta)) / self._reach, np.abs(theta))

    def name_entries(self, entries: list[int]) -> str:
        return first_few([self.problem.labels[entry] for entry in entries])

    def differences(self, theta: Floats, steps: Floats) -> list[sparse.csr_array]:
        """With tables, an outcome is run again only for the entries that it reads."""
        if self.basis is not None or self._moving:
            return super().differences(theta, steps)
        events = self.events(theta)
        case, entry = events.mean(events.reads).nonzero()
        before = events.mean(events.steps)[case]
        to_columns = sparse.csr_array(
            (self.weights[case], (entry, np.arange(len(case)))), (len(theta), len(case))
        )
        changes = []
        for h in steps:
            after = self._sweep.events(theta, self.outcomes[case], entry, h[entry])
            changes.append(self.updates(to_columns @ (after.mean(after.steps) - before)).T.tocsr())
        return changes
