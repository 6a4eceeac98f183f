"""Drawing an action by the values of a state's actions, with no branch on those values.

Each method serves one run, or a vector of consecutive runs from `run` on.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from savar.models.dynamics import Dynamics
from savar.numerics.jit import index, part
from savar.numerics.random import Word, stir, uniform
from savar.numerics.vectors import (
    WIDTH,
    Vector,
    anywhere,
    bits_of,
    full,
    item,
    load,
    store,
    where,
    width,
    with_bits,
    with_item,
)
from savar.simulation.actions import Actions, actions_of, most_actions
from savar.simulation.state import per_batch

_KEY = np.uint64(2**61)  # With any lower bits beside it, this is a positive float.


@part
class Chooser(NamedTuple):
    """`survey` fills a row for each action with its value. The draws then read the rows."""

    actions: Actions
    counts: np.ndarray  # [state] how many actions it has
    rows: np.ndarray  # [action × WIDTH]
    action_bits: np.uint64  # the last bits of a key, which name its action
    random_bits: np.uint64  # the others

    def get(self, action: int, like: Vector) -> Vector:
        return load(self.rows, action * WIDTH, like)

    def put(self, action: int, numbers: Vector) -> None:
        store(self.rows, action * WIDTH, numbers)

    def extent(self, filled: int) -> int:
        """`filled`, made a compile-time constant where it cannot vary, so that loops unroll."""
        return filled if self.actions.wide else self.actions.head

    def survey(self, table: Any, run: int, states: Vector, offset: int) -> tuple[Vector, int]:
        """In the table from entry `offset` on: the least values, and how many rows are filled.

        An action that a state lacks gets NaN, which passes no comparison.
        """
        firsts, counts = states, full(0.0, states)
        for i in range(width(states)):
            state = index(item(states, i))
            firsts = with_item(firsts, i, self.actions.pairs_of(state)[0] + offset)
            counts = with_item(counts, i, self.counts[state])
        filled = index(self.actions.head)
        while self.actions.wide and anywhere(float(filled) < counts):
            filled += 1
        least = values = full(0.0, states)
        for action in range(filled):
            for i in range(width(states)):
                value = table.value(run + np.uint64(i), np.intp(item(firsts, i)) + action)
                values = with_item(values, i, value)
            if action >= self.actions.fewest:
                values = where(float(action) < counts, values, math.nan)
            self.put(action, values)
            least = where(values < least, values, least) if action else values
        return least, filled

    def draw_up_to(self, bound: Vector, filled: int, word: Word) -> Vector:
        """Uniformly among the actions whose value is at most the bound; the first if none is.

        Each of them gets a random key, and the highest wins. The word is stirred before the
        first key, so the caller may use `uniform(word)` as an independent coin.
        """
        winner = full(0.0, word)
        for action in range(self.extent(filled)):
            word = stir(word)
            key = with_bits((word & self.random_bits) | (_KEY + np.uint64(action)))
            key = where(self.get(action, word) <= bound, key, 0.0)
            winner = where(winner < key, key, winner) if action else key
        return bits_of(winner) & self.action_bits

    def draw_by_weight(self, filled: int, word: Word) -> Vector:
        """In proportion to the weights that have been `put` in the rows."""
        total = self.get(0, word)
        for action in range(1, self.extent(filled)):
            total = total + self.get(action, word)
            self.put(action, total)
        point, chosen = (1.0 - uniform(word)) * total, full(np.uint64(0), word)
        for action in range(1, self.extent(filled)):
            chosen = where(self.get(action - 1, word) < point, np.uint64(action), chosen)
        return chosen

    def pair_of(self, state: int, choice: int) -> int:
        return index(self.actions.pairs_of(state)[0] + choice)


def chooser_on(dynamics: Dynamics, terminal_counts: bool) -> Chooser:
    actions = actions_of(dynamics, terminal_counts)
    counts, most = np.diff(actions.pair_start), most_actions(dynamics)
    names, rows = np.uint64(2 ** most.bit_length()), per_batch(np.zeros(most * WIDTH))
    return Chooser(actions, counts.astype(float), rows, names - np.uint64(1), _KEY - names)
