"""Policies. `ahead` is what a rule bootstraps from, and `choose` draws an action of a state.

`choose` serves one run, or a vector of consecutive runs. `pair_of` makes a choice into a pair.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from savar.models.dynamics import Dynamics
from savar.numerics.arrays import Floats
from savar.numerics.jit import index, part
from savar.numerics.random import AliasTable, Word, alias_table, uniform
from savar.numerics.vectors import Vector, exp2, full, item, multiply_add, where, width, with_item
from savar.problem.schedules import Constant, Geometric, Harmonic, Polynomial
from savar.simulation.actions import Actions, actions_of
from savar.simulation.chooser import Chooser
from savar.simulation.clock import Clock, clock_for
from savar.simulation.state import per_run

NEGLIGIBLE = 100.0  # A share of the total below 2⁻¹⁰⁰ is never drawn, so weights can be capped.


@part
class Greedy(NamedTuple):
    """The action of least value. For one run, arithmetic masks are quicker than a `Chooser`'s."""

    actions: Actions
    terminal_counts: bool  # as in `actions_of`. Such rules branch at an episode's end in any case.
    terminal: np.uint32  # its state
    absent: np.ndarray  # [state × head] 0, or ∞ for an action that the state lacks
    present: np.ndarray  # [state × head] 1, or 0 for one that it lacks
    shares: np.ndarray  # [state] 1/(its number of actions), which spares a division

    def least(self, table: Any, run: int, state: int) -> tuple[float, int]:
        """The least value, and the first pair that has it."""
        (first, count), head = self.actions.pairs_of(state), self.actions.head
        best, action = table.value(run, first), 0
        if self.terminal_counts and state == self.terminal:
            return best, first
        for k in range(1, head):
            value = table.value(run, first + k)
            if k >= self.actions.fewest:
                value += self.absent[head * state + k]
            best, action = (value, k) if value < best else (best, action)
        if self.actions.wide:
            for k in range(head, count):
                value = table.value(run, first + k)
                best, action = (value, k) if value < best else (best, action)
        return best, first + action

    def mean_value(self, learner: Any, run: int, state: int, weight: float) -> float:
        """weight × the mean of the state's values."""
        (first, count), head = self.actions.pairs_of(state), self.actions.head
        if self.terminal_counts and state == self.terminal:
            return learner.read(run, first, weight)
        share = weight * (1 / head if self.actions.regular else self.shares[state])
        total = learner.table.value(run, first)
        for k in range(1, head):
            value = learner.table.value(run, first + k)
            if k < self.actions.fewest:
                total += value
            else:
                total += self.present[head * state + k] * value
        if self.actions.wide:
            for k in range(head, count):
                total += learner.table.value(run, first + k)
        for pair in range(first, first + count):
            learner.note(run, pair, share)
        return share * total

    def ahead(self, learner: Any, run: int, move: Any, discount: float) -> float:
        best, pair = self.least(learner.table, run, move.next_state)
        learner.note(run, pair, discount)
        return discount * best


@part
class Epsilon(NamedTuple):
    """The probability of exploring, which may fall with a state's visits, steps or episodes."""

    first: float
    decays: bool
    clock: Clock  # if it decays
    counts: np.ndarray  # [run, state] the clock's next count; [run, 1] unless it counts visits

    def exploring(self, run: int, state: int) -> float:
        if not self.decays:
            return self.first
        return self.clock.remembered(self.counts[run, state if self.clock.by_visits else 0])

    def count_visit(self, run: int, state: int) -> None:
        if self.decays and self.clock.by_visits:
            self.counts[run, state] += 1

    def end_step(self, run: int, restarts: bool) -> None:
        if self.decays and not self.clock.by_visits:
            self.counts[run, 0] += restarts or not self.clock.by_episodes


@part
class EpsilonGreedy(NamedTuple):
    """Explores with probability ε. Ties are broken at random."""

    greedy: Greedy
    chooser: Chooser
    epsilon: Epsilon

    def end_step(self, run: int, restarts: bool) -> None:
        self.epsilon.end_step(run, restarts)

    def choose(self, table: Any, run: Any, states: Vector, word: Word) -> Vector:
        epsilon = full(0.0, states)
        for i in range(width(states)):
            own, state = run + np.uint64(i), index(item(states, i))
            epsilon = with_item(epsilon, i, self.epsilon.exploring(own, state))
            self.epsilon.count_visit(own, state)
        explores = uniform(word) < epsilon
        least, filled = self.chooser.survey(table, run, states, 0)
        return self.chooser.draw_up_to(where(explores, math.inf, least), filled, word)

    def pair_of(self, state: int, choice: int) -> int:
        return self.chooser.pair_of(state, choice)

    def ahead(self, learner: Any, run: int, move: Any, discount: float) -> float:
        exploring = discount * self.epsilon.exploring(run, move.next_state)
        greedy = self.greedy.ahead(learner, run, move, discount - exploring)
        return greedy + self.greedy.mean_value(learner, run, move.next_state, exploring)


@part
class Softmax(NamedTuple):
    """Actions in proportion to exp(−value/temperature)."""

    chooser: Chooser
    coldness: float  # log₂(e)/temperature

    def end_step(self, run: int, restarts: bool) -> None:
        pass

    def choose(self, table: Any, run: int, states: Vector, word: Word) -> Vector:
        least, filled = self.chooser.survey(table, run, states, 0)
        # The first action weighs 1, which spares it an exponential, and the best weighs 2^lead. An
        # action that the state lacks gets a weight too small to change the total.
        lead = (self.chooser.get(0, word) - least) * self.coldness
        lead = where(lead < NEGLIGIBLE, lead, NEGLIGIBLE)
        self.chooser.put(0, full(1.0, word))
        for action in range(1, filled):
            power = multiply_add(least - self.chooser.get(action, word), self.coldness, lead)
            self.chooser.put(action, exp2(where(power > -NEGLIGIBLE, power, -NEGLIGIBLE)))
        return self.chooser.draw_by_weight(filled, word)

    def pair_of(self, state: int, choice: int) -> int:
        return self.chooser.pair_of(state, choice)


@part
class Fixed(NamedTuple):
    """A policy that does not depend on θ. Its items are the pairs that it may choose."""

    law: AliasTable
    pairs: np.ndarray  # [item]
    probability: np.ndarray  # [item]

    def end_step(self, run: int, restarts: bool) -> None:
        pass

    def choose(self, table: Any, run: int, states: Vector, word: Word) -> Vector:
        items = states
        for i in range(width(states)):
            items = with_item(items, i, self.law.draw(index(item(states, i)), item(word, i)))
        return items

    def pair_of(self, state: int, choice: int) -> int:
        return index(self.pairs[choice])

    def mean(self, learner: Any, run: int, state: int, discount: float, offset: int) -> float:
        """Over the table that begins at entry `offset`."""
        total, items = 0.0, self.law.rows[state]
        for at in range(items.first, items.first + items.size):
            total += learner.read(run, offset + self.pairs[at], discount * self.probability[at])
        return total

    def ahead(self, learner: Any, run: int, move: Any, discount: float) -> float:
        return self.mean(learner, run, move.next_state, discount, 0)


@part
class Taken(NamedTuple):
    """Bootstraps from the pair that the trajectory takes next."""

    def ahead(self, learner: Any, run: int, move: Any, discount: float) -> float:
        return learner.read(run, move.next_pair, discount)


def greedy_on(dynamics: Dynamics, terminal_counts: bool) -> Greedy:
    actions = actions_of(dynamics, terminal_counts=False)
    counts = np.diff(actions.pair_start)
    present = (np.arange(0 if actions.regular else actions.head) < counts[:, None]).ravel()
    return Greedy(
        actions=actions,
        terminal_counts=terminal_counts,
        terminal=np.uint32(dynamics.n_states),
        absent=np.where(present, 0.0, np.inf),
        present=present.astype(float),
        shares=1 / counts,
    )


def epsilon_on(states: int, epsilon: float | Geometric, decay: float, counts: str) -> Epsilon:
    """A Geometric ε follows the rule's clock, which `counts`. ε/k^decay counts visits."""
    if isinstance(epsilon, Geometric):
        clock = clock_for(epsilon, counts)
    elif epsilon and decay:
        power = Harmonic(epsilon, 0) if decay == 1 else Polynomial(epsilon, decay, 0)
        clock = clock_for(power, "visits")
    else:
        return Epsilon(epsilon, False, clock_for(Constant(1), "global"), per_run(np.ones(1)))
    return Epsilon(clock.gain, True, clock, per_run(np.ones(states if clock.by_visits else 1)))


def softmax_on(chooser: Chooser, temperature: float) -> Softmax:
    return Softmax(chooser, min(math.log2(math.e) / temperature, sys.float_info.max))


def fixed_on(dynamics: Dynamics, policy: Floats) -> Fixed:
    """From the probability of each pair."""
    selector = dynamics.selector(policy)
    probability = np.append(selector.data, 1.0)
    law = alias_table(probability, np.append(selector.indptr, len(probability)))
    return Fixed(law, np.append(selector.indices, dynamics.n_pairs).astype(np.uint32), probability)
