"""Where transitions come from.

A step has three phases. `decide` chooses an action, for one run or a vector of them. `prepare`
draws its outcome. `transition` has the rule learn from it and then goes as far into the next step
as it can: the processor overlaps that with the learning, which does not wait for it. `begin` goes
as far into the first step.
"""

from typing import Any, NamedTuple

import numpy as np

from savar.models.dynamics import Dynamics
from savar.numerics.arrays import Floats, Ints
from savar.numerics.jit import Known, index, part
from savar.numerics.random import AliasTable, Word, alias_table, normal, split, stir
from savar.numerics.vectors import Vector, store, width, with_item
from savar.simulation.state import per_run

# A step's own word draws its outcome and, once stirred, an action. These splits draw the rest.
NOISE, START, FIRST_ACTION = range(1, 4)

_OUTCOME = np.dtype(
    [("cost", np.float64), ("pair", np.uint32), ("next_state", np.uint32)], align=True
)


class Words(NamedTuple):
    """The randomness that a step may use."""

    own: Word
    coming: Word  # the next step's own


class Move(NamedTuple):
    """One transition. Its next state is the terminal, n, if it ended the episode."""

    pair: Any
    cost: float
    next_state: Any
    next_pair: Any  # if the sampler looks ahead, or the model has one action in each state
    terminated: bool
    restarts: bool  # terminated, or cut off by the time limit
    word: Word


@part
class OutcomeLaws(NamedTuple):
    """Laws over the model's outcomes."""

    law: AliasTable  # of _OUTCOME
    cost_std: np.ndarray  # [cell, side]
    noisy: bool

    def sample(self, row: int, word: Word, drawn: np.ndarray, run: int) -> None:
        """Put an outcome of this row in drawn[run]."""
        drawn[run] = self.law.draw(row, word)
        if self.noisy:
            cost_std = self.cost_std[self.law.locate(row, word)]
            if cost_std != 0:
                drawn[run].cost += cost_std * normal(split(word, NOISE))


@part
class Walker(NamedTuple):
    """Where each run is. The terminal stands for the start of the next episode."""

    outcomes: OutcomeLaws
    drawn: np.ndarray  # [run] its last outcome, whose next state `place` may change
    terminal: np.uint32
    has_episodes: bool
    limited: bool
    time_limit: int
    age: np.ndarray  # [run] steps of this episode, counted only under a time limit

    def state(self, run: int) -> int:
        timed_out = self.limited and self.age[run] == self.time_limit
        return index(self.terminal if timed_out else self.drawn[run].next_state)

    def next_states(self, run: int, like: Word) -> Vector:
        """The `next_state` of `drawn`, for one run or a vector of them."""
        states = like
        for i in range(width(like)):
            states = with_item(states, i, self.drawn[run + np.uint64(i)].next_state)
        return states

    def place(self, run: int, restarts: bool, state: int) -> None:
        """Say where the next move sets out from: a start state, if the episode restarts."""
        self.drawn[run].next_state = state
        if self.limited:
            self.age[run] = 0 if restarts else self.age[run]

    def walk(self, run: int, row: int, word: Word) -> None:
        if self.limited:
            self.age[run] = 1 if self.state(run) == self.terminal else self.age[run] + 1
        self.outcomes.sample(row, word, self.drawn, run)

    def last_move(self, run: int, next_pair: int, word: Word) -> Move:
        drawn, restarts = self.drawn[run], self.has_episodes and self.state(run) == self.terminal
        pair, state = index(drawn.pair), index(drawn.next_state)
        return Move(pair, drawn.cost, state, next_pair, state == self.terminal, restarts, word)


@part
class Chain(NamedTuple):
    """A behaviour that ignores θ, so that one draw gives the action and its outcome together."""

    walker: Walker  # its outcomes have a row for each state, the terminal too
    opening: OutcomeLaws  # the same, but with the terminal's row even if no episode ends

    def decide(self, run: int, word: Word) -> None:
        pass

    def begin(self, run: int, word: Word) -> None:
        self.walker.age[run] = 1
        self.opening.sample(index(self.walker.terminal), word, self.walker.drawn, run)

    def prepare(self, run: int, word: Word) -> None:
        pass

    def transition(self, rule: Any, learner: Any, run: int, n: int, words: Words) -> Move:
        state = self.walker.state(run)
        move = self.walker.last_move(run, index(self.walker.drawn[run].next_state), words.own)
        rule.learn(learner, run, n, move)
        learner.end(run, n, move.restarts)
        self.walker.walk(run, state, words.coming)
        return move


@part
class Mean(NamedTuple):
    """The mean of several tables, which is what a rule that reports it acts on."""

    table: Any
    stride: np.uint32
    tables: Known

    def value(self, run: int, entry: int) -> float:
        total = self.table.value(run, entry)
        for k in range(1, self.tables):
            total += self.table.value(run, k * self.stride + entry)
        return total * (1 / self.tables)


@part
class Explorer(NamedTuple):
    """A trajectory whose actions are drawn from a policy, which may depend on θ.

    SARSA `looks_ahead`: it chooses the next action before it learns, and then takes it.
    """

    walker: Walker  # its outcomes have a row for each pair
    start: AliasTable
    only_start: bool  # whether every episode begins in `usual_start`, so that no branch is needed
    usual_start: np.uint32
    policy: Any
    values: Any  # what the policy acts on: the learner's table, or a Mean
    looks_ahead: bool
    chosen: np.ndarray  # [run] the policy's choice

    def begin(self, run: int, word: Word) -> None:
        self.go_on(run, True, 0, 0, word)

    def decide(self, run: int, word: Word) -> None:
        states = self.walker.next_states(run, word)
        choice = self.policy.choose(self.values, run, states, stir(word))
        store(self.chosen, run, choice)

    def next_pair(self, run: int) -> int:
        state = index(self.walker.drawn[run].next_state)
        return self.policy.pair_of(state, index(self.chosen[run]))

    def first_state(self, word: Word) -> int:
        if self.only_start:
            return index(self.usual_start)
        return index(self.start.draw(0, split(word, START)))

    def go_on(self, run: int, restarts: bool, state: int, pair: int, word: Word) -> None:
        """Settle the next step's state, and if its pair is chosen already, draw its outcome."""
        if self.looks_ahead:
            if restarts:
                state = self.first_state(word)
                self.walker.place(run, True, state)
                spare = split(word, FIRST_ACTION)
                choice = self.policy.choose(self.values, run, np.uint64(state), spare)
                pair = self.policy.pair_of(state, index(choice))
            self.walker.walk(run, pair, word)
        elif self.walker.has_episodes or restarts:
            self.walker.place(run, restarts, self.first_state(word) if restarts else state)

    def prepare(self, run: int, word: Word) -> None:
        if not self.looks_ahead:
            self.walker.walk(run, self.next_pair(run), word)

    def transition(self, rule: Any, learner: Any, run: int, n: int, words: Words) -> Move:
        pair = self.next_pair(run) if self.looks_ahead else 0
        move = self.walker.last_move(run, pair, words.own)
        rule.learn(learner, run, n, move)
        learner.end(run, n, move.restarts)
        self.policy.end_step(run, move.restarts)
        self.go_on(run, move.restarts, move.next_state, pair, words.coming)
        return move


@part
class EveryPair(NamedTuple):
    """Synchronous sampling. The learner's gain must hold its updates until the sweep's end."""

    outcomes: OutcomeLaws  # a row for each pair
    drawn: np.ndarray  # [run]

    def decide(self, run: int, word: Word) -> None:
        pass

    def begin(self, run: int, word: Word) -> None:
        pass

    def prepare(self, run: int, word: Word) -> None:
        pass

    def transition(self, rule: Any, learner: Any, run: int, n: int, words: Words) -> None:
        pairs = len(self.outcomes.law.rows)
        for pair in range(pairs):
            own_word = split(words.own, pair + 1)
            self.outcomes.sample(pair, own_word, self.drawn, run)
            cost, state = self.drawn[run].cost, index(self.drawn[run].next_state)
            # A learnt terminal is updated once a sweep, so only the last move claims to end.
            last = pair == pairs - 1
            rule.learn(learner, run, n, Move(pair, cost, state, state, last, last, own_word))
        learner.end(run, n, False)


def nothing_drawn(dynamics: Dynamics) -> np.ndarray:
    """As if an episode had just ended."""
    return per_run((0.0, 0, dynamics.n_states), _OUTCOME)


def outcomes_by_pair(dynamics: Dynamics) -> OutcomeLaws:
    """Unless it would more than double them, the rows are made even with outcomes of weight 0."""
    first, sizes = dynamics.outcome_start[:-1], np.diff(dynamics.outcome_start)
    lengths = sizes if sizes.max() > 2 * sizes.mean() else np.full_like(sizes, sizes.max())
    row_start = np.append(0, np.cumsum(lengths))
    row = np.repeat(np.arange(len(sizes)), lengths)
    column = np.arange(len(row)) - row_start[row]
    items = first[row] + np.minimum(column, sizes[row] - 1)
    law = alias_table(dynamics.probability[items] * (column < sizes[row]), row_start)
    return _outcomes(dynamics, law.up_to(len(sizes)), items)


def outcomes_by_state(dynamics: Dynamics, behavior: Floats) -> OutcomeLaws:
    """Each state's action and outcome under `behavior`. The terminal's row starts an episode."""
    weights = behavior[dynamics.outcome_pair] * dynamics.probability
    at_start = dynamics.start[dynamics.pair_state[dynamics.outcome_pair]] * weights
    first = np.flatnonzero(at_start)
    row_start = np.append(dynamics.outcome_start[dynamics.pair_start], len(weights) + len(first))
    law = alias_table(np.append(weights, at_start[first]), row_start)
    return _outcomes(dynamics, law, np.append(np.arange(len(weights)), first))


def independent_outcomes(dynamics: Dynamics, pi: Floats) -> OutcomeLaws:
    """A pair from `pi` and its outcome, whatever the state."""
    weights = pi[dynamics.outcome_pair] * dynamics.probability
    law = single_law(weights)
    everywhere = law._replace(rows=np.repeat(law.rows, dynamics.n_states + 1, axis=0))
    return _outcomes(dynamics, everywhere, np.arange(len(weights)))


def single_law(weights: Floats) -> AliasTable:
    return alias_table(weights, np.array([0, len(weights)]))


def _outcomes(dynamics: Dynamics, law: AliasTable, items: Ints) -> OutcomeLaws:
    records = np.empty(len(items), _OUTCOME)
    records["cost"] = dynamics.cost[items]
    records["pair"] = dynamics.outcome_pair[items]
    records["next_state"] = dynamics.next_state[items]
    noisy = bool(dynamics.cost_std.any())
    cost_std = dynamics.cost_std[items][law.cells["items"]] if noisy else np.zeros((0, 2))
    return OutcomeLaws(law.holding(records), cost_std, noisy)
