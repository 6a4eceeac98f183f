"""The compact arrays that solvers, theory and simulation read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from savar.models.labels import Labels, name_states
from savar.numerics.absorbing import SMALL
from savar.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Dynamics:
    """n states, d pairs and m outcomes, renumbered from 0, with costs to be minimised.

    State x owns the pairs `pair_start[x]:pair_start[x + 1]`, and pair i the outcomes
    `outcome_start[i]:outcome_start[i + 1]`. Every outcome has positive probability.
    """

    labels: Labels  # of all the model's states
    states: Ints  # [n] the model's index of each state
    start: Floats  # [n] the law of an episode's first state
    pair_start: Ints  # [n + 1]
    pair_action: Ints  # [d] the model's index of each pair's action
    outcome_start: Ints  # [d + 1]
    next_state: Ints  # [m] n where the outcome ends the episode
    probability: Floats  # [m]
    cost: Floats  # [m]
    cost_std: Floats  # [m] of Gaussian noise on the cost
    outcome_rows: Ints  # [m] the place of each outcome in the model's `outcomes`

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_pairs(self) -> int:
        return len(self.pair_action)

    @cached_property
    def pair_state(self) -> Ints:
        """[d] the state of each pair."""
        return np.repeat(np.arange(self.n_states), np.diff(self.pair_start))

    @cached_property
    def outcome_pair(self) -> Ints:
        """[m] the pair of each outcome."""
        return np.repeat(np.arange(self.n_pairs), np.diff(self.outcome_start))

    @cached_property
    def terminated(self) -> Bools:
        """[m] whether each outcome ends the episode."""
        return self.next_state == self.n_states

    @cached_property
    def episodic(self) -> bool:
        return bool(self.terminated.any())

    @cached_property
    def termination(self) -> Floats:
        """[d] the probability that each pair ends the episode."""
        return self.expectation(self.terminated)

    @cached_property
    def mean_cost(self) -> Floats:
        return self.expectation(self.cost)

    @cached_property
    def transitions(self) -> sparse.csr_array:
        """P, d × n, without the terminating outcomes: a row sums to 1 − `termination`."""
        goes_on = ~self.terminated
        entries = self.probability[goes_on], (self.outcome_pair[goes_on], self.next_state[goes_on])
        return sparse.csr_array(entries, shape=(self.n_pairs, self.n_states))

    @cached_property
    def outcome_matrix(self) -> Any:
        """P with a last column for termination, d × (n + 1): dense where that multiplies faster."""
        d, columns, m = self.n_pairs, self.n_states + 1, len(self.probability)
        if d * columns <= max(4 * SMALL**2, 4 * m):
            place = self.outcome_pair * columns + self.next_state
            return np.bincount(place, self.probability, d * columns).reshape(d, columns)
        index = sparse.get_index_dtype(maxval=m + columns)
        entries = self.probability, self.next_state.astype(index), self.outcome_start.astype(index)
        return sparse.csr_array(entries, shape=(d, columns))

    @cached_property
    def actions_per_state(self) -> int | None:
        """How many pairs each state has, or None if that varies."""
        counts = np.diff(self.pair_start)
        return int(counts[0]) if (counts == counts[0]).all() else None

    def name_states(self, which: Bools) -> str:
        return name_states(self.labels, self.states[which])

    def expectation(self, per_outcome: Floats | Bools) -> Floats:
        """[d] the mean of a quantity over each pair's outcomes."""
        return np.add.reduceat(self.probability * per_outcome, self.outcome_start[:-1])

    def state_sum(self, per_pair: Floats) -> Floats:
        """[..., n] the sum over each state's pairs."""
        return np.add.reduceat(per_pair, self.pair_start[:-1], axis=-1)

    def state_minimum(self, per_pair: Floats) -> Floats:
        """[..., n] the least value among each state's pairs."""
        return np.minimum.reduceat(per_pair, self.pair_start[:-1], axis=-1)

    def uniform_over(self, allowed: Bools) -> Floats:
        """[d] the policy that picks evenly among each state's allowed pairs."""
        weights = allowed.astype(float)
        return weights / self.state_sum(weights)[self.pair_state]

    def selector(self, policy: Floats) -> sparse.csr_array:
        """S, n × d: row x holds the policy's probabilities of the pairs of state x."""
        chosen = np.flatnonzero(policy)
        entries = policy[chosen], chosen, np.searchsorted(chosen, self.pair_start)
        return sparse.csr_array(entries, shape=(self.n_states, self.n_pairs))


@dataclass(frozen=True, eq=False, repr=False)
class ActionValues:
    """Q on the pairs of a `Dynamics`, kept in parts that stay accurate as γ → 1.

    Q = `relative` + `level_cost`/(1 − γ). On a continuing model at γ = 1, `level_cost` is the
    average cost and `relative` the relative value function. On an episodic one it is zero.
    """

    relative: Floats  # [d]
    level_cost: float
    gaps: Floats  # [d] Q(x, u) − min Q(x, ·), and exactly 0 on every optimal pair, ties included
    temporal_differences: Floats  # [m] cost + γ·V(x′) − Q(x, u); exactly 0 on a noiseless pair

    @property
    def optimal(self) -> Bools:
        return self.gaps == 0
