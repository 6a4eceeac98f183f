"""The compiled leap. Over m transitions, entry i of the error e = θ − θ* moves by

    α_i·(the mean of its summed increments) + ½(ξ + ξ′),    ξ = α_i·(their deviation from it),

where ξ′ is the last leap's ξ. Averaging the two removes Euler's error from the stationary variance
(Leimkuhler and Matthews, 2013). A leap that is cut to the share f of its length adds
f/(1 + f)·(ξ + ξ′) and holds the rest over, which keeps that variance. Working with e keeps its
digits however small it gets.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from savar.numerics.jit import index, inlined, part
from savar.numerics.random import Word, normal, poisson, split

MOST_STEP = 0.25  # the sum of an entry's steps in one leap
LEAPS_PER_E_FOLD = 100  # at least; this bounds the error in the exponent of a slow decay
MOST_KURTOSIS = 0.25  # that one outcome may add to an entry's leap, and still pass for Gaussian
UNDERFLOW = 1e-150  # the squares of smaller errors are subnormal, which is slow


@inlined
def draw_word(key: np.ndarray, run: int) -> Word:
    word = split(key[run], 1)
    key[run] += np.uint64(0x9E3779B97F4A7C15)
    return word


@part
class State(NamedTuple):
    error: np.ndarray  # [run, i]
    pending: np.ndarray  # [run, i] ξ′
    visits: np.ndarray  # [run, i]
    total: np.ndarray  # [run, i] the sum of the error over all steps
    steps: np.ndarray  # [run]
    clock_count: np.ndarray  # [run] unless the clock counts visits
    ticks: np.ndarray  # [run] of that clock, for each step
    key: np.ndarray  # [run] SplitMix64's state
    leaps: np.ndarray  # [run] how many it may still take
    alpha: np.ndarray  # [i] in the last leap


@part
class Behavior(NamedTuple):
    """The visits of each pair for each step: its state's share, times the action's probability."""

    greedy: bool  # ε-greedy
    soft: bool  # softmax
    temperature: float
    resolution: float  # values this close are equal
    occupancy: np.ndarray  # [run, state] or, for a behaviour that ignores θ, [1, pair] π itself
    epsilon: np.ndarray  # [run, state]
    probability: np.ndarray  # [pair] of each action, now
    chosen: np.ndarray  # [run, pair] its sum over the steps

    def fill_rates(
        self, run: int, state: int, first: int, end: int, values: Any, rates: Any
    ) -> None:
        """Fill in the rates of this state's pairs."""
        if not (self.greedy or self.soft):
            for pair in range(first, end):
                rates[pair] = self.occupancy[0, pair]
            return
        least, total = values[first], 0.0
        for pair in range(first, end):
            least = min(least, values[pair])
        for pair in range(first, end):
            gap = values[pair] - least
            weight = math.exp(-gap / self.temperature) if self.soft else gap <= self.resolution
            self.probability[pair] = weight
            total += weight
        epsilon = self.epsilon[run, state]
        for pair in range(first, end):
            share = (1 - epsilon) * self.probability[pair] / total + epsilon / (end - first)
            self.probability[pair], rates[pair] = share, share * self.occupancy[run, state]

    def add_up_choices(self, run: int, length: float) -> None:
        if self.greedy or self.soft:
            for pair in range(len(self.probability)):
                self.chosen[run, pair] += length * self.probability[pair]


@part
class Targets(NamedTuple):
    """A one-step rule on a table. Its temporal difference on outcome j of pair i is

    (the same at θ*) + γ·(the error in the value ahead) − δ⟨μ,e⟩ − e_i.
    """

    pair_start: np.ndarray  # [state + 1]
    outcome_start: np.ndarray  # [pair + 1]
    next_state: np.ndarray  # [outcome]
    probability: np.ndarray  # [outcome]
    at_limit: np.ndarray  # [outcome] the temporal difference at θ*
    cost_variance: np.ndarray  # [pair]
    gaps: np.ndarray  # [pair] at θ*
    gamma: float
    level_weights: np.ndarray  # [pair] δμ
    stiffness: float
    double: bool  # whether each of two tables takes its greedy action's value from the other
    on_policy: bool  # whether the value ahead is that of the ε-greedy policy
    softness: float  # its ε at θ*
    draws_ahead: bool  # whether the value ahead is that of one action, drawn from it
    behavior: Behavior
    values: np.ndarray  # [pair] what the behaviour acts on, less the state's value at θ*
    ahead_error: np.ndarray  # [table, state + 1] γ·(the error in the value ahead) − δ⟨μ,e⟩
    ahead_variance: np.ndarray  # [state + 1] from the draw of the next action
    rates: np.ndarray  # [pair] visits for each step

    def begin_leap(self, state: State, run: int) -> None:
        error, d, states = state.error[run], len(self.gaps), len(self.pair_start) - 1
        level = 0.0
        for pair in range(d):
            own = 0.5 * (error[pair] + error[d + pair]) if self.double else error[pair]
            self.values[pair] = self.gaps[pair] + own
            level += self.level_weights[pair] * own
        self.ahead_error[0, states] = self.ahead_error[-1, states] = -level
        for x in range(states):
            first, end = index(self.pair_start[x]), index(self.pair_start[x + 1])
            self.behavior.fill_rates(run, x, first, end, self.values, self.rates)
            for table in range(1 + self.double):
                value = self.value_ahead(error, run, x, first, end, table)
                self.ahead_error[table, x] = self.gamma * value - level

    def value_ahead(self, error: Any, run: int, x: int, first: int, end: int, table: int) -> float:
        own, other = table * len(self.gaps), (self.double - table) * len(self.gaps)
        best, least = first, self.gaps[first] + error[own + first]
        for pair in range(first + 1, end):
            value = self.gaps[pair] + error[own + pair]
            best, least = (pair, value) if value < least else (best, least)
        if not self.on_policy:
            return self.gaps[best] + error[other + best] if self.double else least
        epsilon, excess, lead, square = self.behavior.epsilon[run, x], 0.0, 0.0, 0.0
        for pair in range(first, end):
            excess += epsilon * (error[pair] - least) + (epsilon - self.softness) * self.gaps[pair]
            behind = self.values[pair] - least
            lead, square = lead + behind, square + behind**2
        if self.draws_ahead:
            share = epsilon / (end - first)
            self.ahead_variance[x] = self.gamma**2 * (share * square - (share * lead) ** 2)
        return least + excess / (end - first)

    def visit_rate(self, entry: int) -> float:
        d = len(self.gaps)
        return 0.5 * self.rates[entry - d * (entry >= d)] if self.double else self.rates[entry]

    def pull(self, entry: int) -> float:
        """How fast unit steps move the entry, for each step."""
        return self.stiffness * self.visit_rate(entry)

    def summed_increments(self, state: State, run: int, entry: int, m: float) -> tuple[float, ...]:
        """Their mean sum over m steps, a draw of the deviation from it, and the visits."""
        table = index(self.double and entry >= len(self.gaps))
        pair, expected = index(entry - table * len(self.gaps)), m * self.visit_rate(entry)
        outcomes = range(index(self.outcome_start[pair]), index(self.outcome_start[pair + 1]))
        own, ahead = state.error[run, entry], self.ahead_error[table]
        mean, second, fourth, spread = 0.0, 0.0, 0.0, self.cost_variance[pair]
        for outcome in outcomes:
            x, probability = self.next_state[index(outcome)], self.probability[index(outcome)]
            square = (self.at_limit[index(outcome)] + ahead[x] - own) ** 2
            mean += probability * ahead[x]
            second += probability * square
            fourth = max(fourth, probability * square**2)
            if self.draws_ahead:
                spread += probability * self.ahead_variance[x]
        deviation, visits = 0.0, expected
        most = MOST_KURTOSIS * expected * (second + spread) ** 2 if expected > 1 else -1.0
        if fourth > most:  # Some outcomes are too rare for a Gaussian, and are counted.
            second = 0.0
            for outcome in outcomes:
                difference = self.at_limit[outcome] + ahead[self.next_state[outcome]] - own
                probability = self.probability[outcome]
                if probability * difference**4 > most:
                    count = expected * probability
                    surplus = poisson(draw_word(state.key, run), count) - count
                    deviation, visits = deviation + surplus * difference, visits + surplus
                else:
                    second += probability * difference**2
        variance = max(expected * second + visits * spread, 0.0)
        deviation += math.sqrt(variance) * normal(draw_word(state.key, run))
        if expected < MOST_STEP:  # Nothing is put off, so an entry that is not visited stays put.
            return expected * (mean - own) + deviation if visits > 0.5 else 0.0, 0.0, visits
        return expected * (mean - own), deviation, visits


@part
class Linear(NamedTuple):
    """Any rule, by its linearisation: the increments of a step sum to Ae + Σ_Δ^½·N(0, I)."""

    columns: np.ndarray  # Aᵀ, for one step
    roots: np.ndarray  # (Σ_Δ^½)ᵀ
    pulls: np.ndarray  # [i] half the absolute sum of its row of A
    rates: np.ndarray  # [i] visits for each step
    behavior: Behavior  # one that ignores θ
    drift: np.ndarray  # [i]
    noise: np.ndarray  # [i]

    def begin_leap(self, state: State, run: int) -> None:
        size = len(self.drift)
        for i in range(size):
            self.drift[i] = self.noise[i] = 0.0
        for j in range(size):
            error, draw = state.error[run, j], normal(draw_word(state.key, run))
            for i in range(size):
                self.drift[i] += self.columns[j, i] * error
                self.noise[i] += self.roots[j, i] * draw

    def visit_rate(self, entry: int) -> float:
        return self.rates[entry]

    def pull(self, entry: int) -> float:
        return self.pulls[entry]

    def summed_increments(self, state: State, run: int, entry: int, m: float) -> tuple[float, ...]:
        return m * self.drift[entry], math.sqrt(m) * self.noise[entry], m * self.rates[entry]


def leap(rule: Any, clock: Any, state: State, ends: np.ndarray) -> None:
    """Take each run to step ends[run], or until it has no leaps left."""
    size = state.error.shape[1]
    for run in range(len(ends)):
        error, pending, visits = state.error[run], state.pending[run], state.visits[run]
        for i in range(size):
            state.alpha[i] = clock.step_at(
                (visits[i] if clock.by_visits else state.clock_count[run]) + 1
            )
        while state.steps[run] < ends[run] and state.leaps[run] > 0:
            state.leaps[run] -= 1
            rule.begin_leap(state, run)
            fastest = MOST_STEP * LEAPS_PER_E_FOLD / state.steps[run]
            for i in range(size):
                fastest = max(fastest, state.alpha[i] * rule.pull(i))
            left, longest = ends[run] - state.steps[run], MOST_STEP / fastest
            m = left / np.ceil(left / longest)
            alpha = clock.step_at(state.clock_count[run] + 1 + state.ticks[run] * m / 2)
            for i in range(size):
                if clock.by_visits:
                    alpha = clock.step_at(visits[i] + 1 + rule.visit_rate(i) * m / 2)
                mean, deviation, seen = rule.summed_increments(state, run, i, m)
                noise = m / (m + longest) * (alpha * deviation + pending[i])
                moved = error[i] + alpha * mean + noise
                state.total[run, i] += m * (error[i] + moved) / 2
                error[i] = 0.0 if abs(moved) < UNDERFLOW else moved
                pending[i], state.alpha[i] = pending[i] + 2 * (alpha * deviation - noise), alpha
                visits[i] += seen
            rule.behavior.add_up_choices(run, m)
            state.clock_count[run] += state.ticks[run] * m
            state.steps[run] = ends[run] if m == left else state.steps[run] + m
