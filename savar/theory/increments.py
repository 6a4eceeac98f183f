"""A one-step rule near θ*, transition by transition."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from savar.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Increments:
    """On an event, each of its steps adds α·(amount + gradient·θ̃)·direction to θ.

    An *event* is an outcome together with the rule's own random picks and a node of the cost's
    noise. There are K of them, and T steps. All is in the sign of costs.
    """

    outcome: Ints  # [K]
    probability: Floats  # [K] given the outcome's pair
    event: Ints  # [T]
    amount: Floats  # [T]
    direction: sparse.csr_array  # [T, size]
    gradient: sparse.csr_array  # [T, size]
    linear: bool  # whether this is exact wherever the greedy actions are those of θ*
    sequential: bool = False  # whether an event's second step reads θ after its first

    @cached_property
    def of_event(self) -> sparse.csr_array:
        """[K, T] 1 at each event's steps."""
        steps = np.arange(len(self.event))
        entries = np.ones(len(steps)), (self.event, steps)
        return sparse.csr_array(entries, (len(self.outcome), len(steps)))

    def simultaneous(self, alpha: float) -> "Increments":
        """The same under a constant step, with every step reading θ as it was before the event."""
        if not self.sequential:
            return self
        earlier = sparse.tril(self.of_event.T @ self.of_event, -1).tocoo()
        overlap = self.gradient[earlier.row] * self.direction[earlier.col]
        earlier.data = alpha * overlap.sum(axis=1)
        amount = self.amount + earlier @ self.amount
        gradient = self.gradient + earlier @ self.gradient
        return replace(self, amount=amount, gradient=sparse.csr_array(gradient), sequential=False)
