"""The update of double Q-learning."""

from typing import Any, NamedTuple

import numpy as np

from savar.numerics.jit import index, part
from savar.numerics.random import Word
from savar.simulation.assembly import Assembly
from savar.simulation.chooser import Chooser
from savar.simulation.policies import Fixed
from savar.simulation.sampling import Move

_FOR_TIES = np.uint64(0x9E3779B97F4A7C15)  # separates the draw for ties from the behaviour's


@part
class Coin(NamedTuple):
    """Picks one of two tables by a word's last bit.

    No outcome more probable than 2⁻⁶³ depends on that bit.
    """

    second_table: np.uint32  # its first entry
    last_bit: np.uint64 = np.uint64(1)  # As a constant, LLVM makes it a branch on some processors.

    def own_and_other(self, word: Word) -> tuple[int, int]:
        """The first entries of the table that is picked, and of the other."""
        own = index(word & self.last_bit) * index(self.second_table)
        return own, index(self.second_table - own)


@part
class Double(NamedTuple):
    """A coin picks a table, which is updated with the other's value of its own greedy action."""

    chooser: Chooser  # breaks ties
    gamma: float
    coin: Coin

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        own, other = self.coin.own_and_other(move.word)
        least, filled = self.chooser.survey(learner.table, run, np.uint64(move.next_state), own)
        action = self.chooser.draw_up_to(least, filled, move.word * _FOR_TIES)
        best = self.chooser.pair_of(move.next_state, index(action))
        target = move.cost + learner.read(run, other + best, self.gamma)
        learner.update(run, n, own + move.pair, target)


@part
class FrozenDouble(NamedTuple):
    """Double Q-learning with the greedy action replaced by the mean under a fixed policy."""

    policy: Fixed
    gamma: float
    coin: Coin

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        own, other = self.coin.own_and_other(move.word)
        target = move.cost + self.policy.mean(learner, run, move.next_state, self.gamma, other)
        learner.update(run, n, own + move.pair, target)


def double(parts: Assembly) -> Any:
    gamma, coin = parts.problem.gamma, Coin(np.uint32(parts.starts[1]))
    if parts.frozen_policy:
        return FrozenDouble(parts.greedy(), gamma, coin)
    return Double(parts.chooser(), gamma, coin)
