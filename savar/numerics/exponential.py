"""e^(Fh) and its integrals as h doubles, where all but a core of F's columns are diagonal."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from savar.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Exponential:
    """e^(Fh): full columns for the `core`, and a diagonal for those that nothing reads."""

    core: Ints
    columns: Floats
    diagonal: Floats  # zero on the core

    def times(self, X: Floats) -> Floats:
        product = self.columns @ X[self.core]
        product += self.diagonal[:, None] * X
        return product

    def transpose_times(self, X: Floats) -> Floats:
        product = self.diagonal[:, None] * X
        product[self.core] = self.columns.T @ X
        return product

    @cached_property
    def norm(self) -> float:
        return float(np.max(np.abs(self.columns).sum(axis=1) + self.diagonal))


class Propagator(NamedTuple):
    """Over a step of ż = Fz + Bu, with u linear in time, z gains held·u₀ + rising·(u₁ − u₀)."""

    decay: Exponential
    held: Floats
    rising: Floats


def doubling_steps(F: Floats, B: Floats, core: Ints) -> Iterator[Propagator]:
    """Those of the steps 1, 2, 4, …, for ‖F‖ ≤ 1/32, where five terms of Taylor give ten digits."""
    identity, exponents = np.eye(len(F))[:, core], F.diagonal().copy()
    exponents[core] = -np.inf
    scaled = Exponential(core, F[:, core], np.where(np.isinf(exponents), 0, exponents))

    def series(X: Floats, first: int) -> Floats:
        """Σ FᵏX/(k + first)!"""
        total = X / math.factorial(5)
        for k in range(4, first - 1, -1):
            total = scaled.times(total) + X / math.factorial(k)
        return total

    change = series(scaled.columns, 1)  # e^F − I, which keeps the slow modes' digits
    held, rising = series(B, 1), series(B, 2)
    for doubling in count():
        decay = Exponential(core, identity + change, np.exp(np.ldexp(exponents, doubling)))
        yield Propagator(decay, held, rising)
        held, rising = held + decay.times(held), (decay.times(rising) + rising + held) / 2
        twice = 1 + decay.diagonal
        twice[core] = 2
        change = twice[:, None] * change + change @ change[core]
