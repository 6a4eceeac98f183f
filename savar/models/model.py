"""What a model holds, apart from how it is built, solved or saved."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from savar.errors import ArgumentError
from savar.models.dynamics import Dynamics
from savar.models.labels import Labels
from savar.models.outcomes import Outcomes
from savar.numerics.arrays import (
    ROUNDED_SUM_TOLERANCE,
    Floats,
    Ints,
    flag,
    read_only,
    require_memory,
)
from savar.numerics.display import Summary


class Model(Summary):
    """The data of an MDP, which never change."""

    gamma: float
    sign: int  # +1 for costs, −1 for rewards
    states: Labels
    actions: Labels
    outcomes: Outcomes  # of every state
    dynamics: Dynamics  # the live part: reachable and not terminal
    start: Floats  # [n_states]
    terminal: Ints
    time_limit: int | None  # for a Trajectory that has none of its own
    grid: tuple[int, int] | None  # (rows, columns), when state = row·columns + column
    notes: tuple[str, ...]  # what was inferred on the way in
    values: Mapping[Any, Any]  # the nominal number of each symbol

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("An MDP never changes. Use with_gamma, or build another.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @cached_property
    def pairs(self) -> Ints:
        """[d, 2] the indices (x, u) of each entry of θ: the feasible pairs of the live states."""
        live = self.dynamics
        return read_only(np.stack([live.states[live.pair_state], live.pair_action], axis=1))

    def to_arrays(self, *, by_outcome: bool = False, sparse: bool = False) -> tuple[Any, Any]:
        """P[x, u, x′] and the mean cost or reward [x, u], in your sign and numbering.

        A terminal state stays put for nothing, and an infeasible action stays put at an infinitely
        bad price. If some outcome ends the episode outside a terminal state, it leads to one more
        such state, numbered `n_states`.

        Parameters
        ----------
        by_outcome
            Give the cost or reward in the layout of P.
        sparse
            Give that layout as a sparse matrix with row x·U + u.

        Examples
        --------
        >>> import savar
        >>> savar.MDP([[[1.0]]], reward=3, gamma=0.9).to_arrays()
        (array([[[1.]]]), array([[3.]]))
        """
        by_outcome, sparse = flag(by_outcome, "by_outcome"), flag(sparse, "sparse")
        rows, n_actions = self.outcomes, self.n_actions
        leaves = rows.terminated & ~np.isin(rows.next_state, self.terminal)
        n = self.n_states + int(leaves.any())
        remedy = "Pass sparse=True, or read mdp.outcomes."
        require_memory(n * n_actions * (1 if sparse else n), "P", remedy)
        listed = rows.state * n_actions + rows.action
        idle = np.setdiff1d(np.arange(n * n_actions), listed)
        idle_cost = np.where(np.isin(idle // n_actions, rows.state), np.inf, 0)
        pair = np.append(listed, idle)
        next_state = np.append(np.where(leaves, n - 1, rows.next_state), idle // n_actions)
        probability = np.append(rows.probability, np.ones(len(idle)))
        weighted = probability * (self.sign * np.append(rows.cost, idle_cost))
        P, by_cell = (
            csr_array((entries, (pair, next_state)), (n * n_actions, n))
            for entries in (probability, weighted)
        )
        by_cell.data = by_cell.data / P.data + 0.0
        if not sparse:
            P, by_cell = (matrix.toarray().reshape(n, n_actions, n) for matrix in (P, by_cell))
        return P, by_cell if by_outcome else np.bincount(pair, weighted).reshape(n, n_actions)

    def checked_policy(self, policy: Floats, name: str) -> Floats:
        """[d] probabilities for the live pairs, with rounding in each state's sum removed."""
        live = self.dynamics
        totals = live.state_sum(policy)
        bad = (np.abs(totals - 1) > ROUNDED_SUM_TOLERANCE) | (live.state_minimum(policy) < 0)
        if bad.any():
            raise ArgumentError(
                f"{name} is not a probability law in state {live.name_states(bad)}.",
                "Give each state's feasible actions non-negative weights that sum to 1.",
            )
        return policy / totals[live.pair_state]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that affects the numbers. Labels do not."""
        digest = hashlib.sha256(repr((self.gamma, self.sign, self.time_limit)).encode())
        rows = self.outcomes
        for array in (rows.state, rows.action, rows.next_state, rows.terminated):
            digest.update(array.astype("<i8").data)
        for numbers in (rows.probability, rows.cost, rows.cost_std, self.start):
            digest.update(numbers.astype("<f8").data)
        return digest.hexdigest()

    def headline(self) -> str:
        kind = "An episodic" if self.dynamics.episodic else "A continuing"
        goal = "costs to minimise" if self.sign > 0 else "rewards to maximise"
        return " ".join([f"{kind} MDP with {goal}.", *self.notes])

    def rows(self) -> list[tuple[str, Any]]:
        rows: list[tuple[str, Any]] = [
            ("gamma", repr(self.gamma)),
            ("states", f"{self.n_states:,} ({self.dynamics.n_states:,} live)"),
            ("actions", f"{self.n_actions:,}"),
            ("pairs to learn", f"{self.dynamics.n_pairs:,}"),
        ]
        return rows if self.time_limit is None else [*rows, ("time limit", self.time_limit)]
