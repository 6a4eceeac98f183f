"""The update kernels. Each `learn` turns one transition into targets for the learner."""

from typing import Any, NamedTuple

import numpy as np

from savar.numerics.jit import index, part
from savar.numerics.random import Word
from savar.numerics.vectors import Vector, item, store, width, with_item
from savar.simulation.lottery import Lottery
from savar.simulation.policies import Fixed
from savar.simulation.sampling import Move, lane_of

FADED = 2.0**-60  # a trace this far below a fresh one moves nothing, and is dropped
_FOR_TIES = np.uint64(0x9E3779B97F4A7C15)  # separates the tickets for ties from the behaviour's


@part
class OneStep(NamedTuple):
    """Target c + γ·(the value ahead under a policy).

    The policy makes it Q-learning (Greedy), Expected SARSA (EpsilonGreedy), or SARSA and TD(0)
    (Taken). The learner's level makes it relative.
    """

    policy: Any
    gamma: float

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        target = move.cost + self.policy.ahead(learner, run, move, self.gamma)
        learner.update(run, n, move.pair, target)


@part
class Iteration(NamedTuple):
    """Q-iteration: the one-step target, averaged over all the pair's outcomes."""

    policy: Any
    gamma: float
    outcome_start: np.ndarray  # [pair + 1]
    probability: np.ndarray  # [outcome]
    next_state: np.ndarray  # [outcome]
    mean_cost: np.ndarray  # [pair]

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        target = self.mean_cost[move.pair]
        for outcome in range(self.outcome_start[move.pair], self.outcome_start[move.pair + 1]):
            state = index(self.next_state[outcome])
            branch = Move(move.pair, 0.0, state, state, False, False, move.word)
            discount = self.gamma * self.probability[outcome]
            target += self.policy.ahead(learner, run, branch, discount)
        learner.update(run, n, move.pair, target)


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

    lottery: Lottery  # breaks ties
    gamma: float
    coin: Coin
    scouted: bool  # whether the loop calls `look` before `learn`
    seen: np.ndarray  # [lane] the greedy action ahead

    def look(self, learner: Any, run: int, states: Vector, word: Word) -> None:
        """For one run, or a vector of them, that will move to these states."""
        own = word
        for i in range(width(word)):
            own = with_item(own, i, self.coin.own_and_other(item(word, i))[0])
        least, filled = self.lottery.survey(learner.table, run, states, own)
        store(self.seen, lane_of(run), self.lottery.draw_up_to(least, filled, word * _FOR_TIES))

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        if not self.scouted:
            self.look(learner, run, np.uint64(move.next_state), move.word)
        own, other = self.coin.own_and_other(move.word)
        best = self.lottery.pair_of(move.next_state, index(self.seen[lane_of(run)]))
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


@part
class MultiStep(NamedTuple):
    """n-step SARSA. A full window updates its oldest pair, and a restart updates them all."""

    policy: Any
    gamma: float
    pairs: np.ndarray  # [run, n] oldest first
    costs: np.ndarray  # [run, n]
    filled: np.ndarray  # [run]

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        filled = self.filled[run]
        self.pairs[run, filled], self.costs[run, filled] = move.pair, move.cost
        filled += 1
        while filled == self.pairs.shape[1] or (move.restarts and filled > 0):
            oldest, target, discount = self.pairs[run, 0], self.costs[run, 0], self.gamma
            filled -= 1
            for k in range(filled):
                self.pairs[run, k] = self.pairs[run, k + 1]
                self.costs[run, k] = self.costs[run, k + 1]
                target += discount * self.costs[run, k]
                discount *= self.gamma
            target += self.policy.ahead(learner, run, move, discount)
            learner.update(run, n, index(oldest), target)
        self.filled[run] = filled


@part
class Traces(NamedTuple):
    """TD(λ): z ← γλ·z + ζ, cut at a restart. A step costs only as much as z has entries."""

    gamma: float
    fade: float  # γλ
    z: np.ndarray  # [run, coordinate]
    freshness: np.ndarray  # [run, coordinate] (γλ)^(steps since it last grew); 0 if not active
    active: np.ndarray  # [run, coordinate] lists the coordinates that have a trace
    n_active: np.ndarray  # [run]

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        table, n_active = learner.table, self.n_active[run]
        for at in table.support(move.pair):
            if self.freshness[run, at] == 0:
                self.active[run, n_active] = at
                n_active += 1
            self.freshness[run, at] = 1.0
            self.z[run, at] += table.eligibility(move.pair, at)

        target = move.cost + learner.read(run, move.next_pair, self.gamma)
        difference = learner.difference(run, move.pair, target)
        fade, kept = 0.0 if move.restarts else self.fade, 0
        for k in range(n_active):
            at = self.active[run, k]
            step = learner.clock.rate(table.theta, run, n, at) * difference
            learner.gain.push(table, learner.level, run, n, at, self.z[run, at], step)
            self.z[run, at] *= fade
            self.freshness[run, at] *= fade
            if self.freshness[run, at] < FADED:
                self.z[run, at] = self.freshness[run, at] = 0.0
            else:
                self.active[run, kept] = at
                kept += 1
        self.n_active[run] = kept
        learner.gain.commit(table, learner.level, run, n)


@part
class WithTerminal(NamedTuple):
    """A relative rule learns the terminal as a free, absorbing pair, after each episode."""

    rule: Any
    gamma: float
    terminal: np.uint32  # its entry

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        self.rule.learn(learner, run, n, move)
        if move.terminated:
            learner.update(run, n, self.terminal, learner.read(run, self.terminal, self.gamma))
