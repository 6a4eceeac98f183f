"""The value of one policy, to the accuracy that the model's own numbers allow.

V is held as a sum of two floats and improved until the Bellman residual, written in differences

    cost + γ·E[V(X′) − V(x)] − (1 − γ)·V(x) − average,        V = 0 once the episode has ended,

is rounding noise in every state. No term grows as γ → 1, and none hides a tiny value.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from savar.errors import PrecisionError
from savar.models.dynamics import ActionValues, Dynamics
from savar.numerics.absorbing import SMALL, AbsorbingChain
from savar.numerics.arrays import EPS, Bools, Floats, Ints, read_only
from savar.numerics.chains import reachable

NEARLY_ONE = 1 - 2.0**-40  # stands in for γ = 1 where that would make I − γP singular
SAFETY = 32  # a difference counts as zero below this many times its estimated rounding error
LONG_HORIZON = 1e4  # steps; beyond it the last digits are found in extended precision
MOST_REFINEMENTS = 100
UNDERFLOW = 1e-300


class RewardProcess:
    """The outcomes that a policy can meet, by state, and the solver of (I − γP)y = r on them."""

    def __init__(
        self, dynamics: Dynamics, gamma: float, pairs: Ints, weights: Floats | None = None
    ) -> None:
        """`pairs` has one pair for each state or, with their probabilities, several."""
        self.dynamics, self.gamma = dynamics, gamma
        self.averages = gamma == 1 and not dynamics.episodic
        first = dynamics.outcome_start[pairs]
        counts = dynamics.outcome_start[pairs + 1] - first
        self.starts = np.concatenate([[0], counts.cumsum()])
        rows = np.arange(self.starts[-1]) + (first - self.starts[:-1]).repeat(counts)
        self.source = dynamics.pair_state[pairs].repeat(counts)
        self.target, self.probability = dynamics.next_state[rows], dynamics.probability[rows]
        if weights is not None:
            self.probability *= weights.repeat(counts)
            self.starts = np.searchsorted(self.source, np.arange(dynamics.n_states + 1))
        self.cost = dynamics.cost[rows]
        self.cost_size = self.mean(np.abs(self.cost))
        self._sweeps = dynamics.n_states > SMALL  # until they prove slow

    def mean(self, per_outcome: Floats | Bools) -> Floats:
        return np.add.reduceat(self.probability * per_outcome, self.starts[:-1])

    @cached_property
    def absorbing(self) -> AbsorbingChain:
        n, gamma = self.dynamics.n_states, NEARLY_ONE if self.averages else self.gamma
        absorption = 1 - gamma + gamma * self.mean(self.target == n)
        return AbsorbingChain.from_moves(
            self.source, self.target, gamma * self.probability, absorption
        )

    @cached_property
    def worthless(self) -> Ints:
        """The states from which no cost is ever met, whose value is exactly 0."""
        if self.averages or self.dynamics.n_states <= SMALL:  # LU finds these zeros by itself
            return np.zeros(0, dtype=np.intp)
        costly = np.append(self.cost_size > 0, False)
        if costly[:-1].all():
            return np.zeros(0, dtype=np.intp)
        return np.flatnonzero(~reachable(self.target, self.source, costly)[:-1])

    def solve(self, residual: Floats, graded: bool = False) -> Floats:
        """(I − γP)⁻¹·residual to several digits: by sweeps if they converge fast, else by LU.

        If it is `graded`, the error in large entries is kept away from tiny ones.
        """
        chain = self.absorbing
        if self._sweeps and (x := chain.by_sweeps(residual, 1e-8, graded=graded)) is not None:
            return x
        self._sweeps = False
        return (
            chain.factors(residual) if chain.can_factorize else chain.by_krylov(residual, 1e-5, 20)
        )

    @property
    def is_factorized(self) -> bool:
        return not self._sweeps and self.absorbing.can_factorize


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """V = `high` + `low` under one policy. Both end with a 0, for the end of the episode."""

    chain: RewardProcess
    high: Floats  # [n + 1]
    low: Floats  # [n + 1]
    average: float  # 0 unless γ = 1 and the model never ends

    @cached_property
    def values(self) -> Floats:
        """[n + 1] V, rounded."""
        return self.high.astype(float)

    def difference(self, to: Ints, since: Ints) -> Floats:
        return (self.high[to] - self.high[since]) + (self.low[to] - self.low[since])

    @cached_property
    def _per_step(self) -> Floats:
        """[n] (1 − γ)·V + average: the cost per step that the values stand for."""
        rate = 1 - self.chain.gamma
        return rate * self.high[:-1] + rate * self.low[:-1] + self.average

    @cached_property
    def residual(self) -> tuple[Floats, Floats]:
        """[n] the Bellman residual, and the size of its rounding error."""
        chain, per_step = self.chain, self._per_step
        rise = chain.gamma * self.difference(chain.target, chain.source)
        size = chain.cost_size + chain.mean(abs(rise)) + abs(per_step) + EPS * abs(self.high[:-1])
        residual = chain.mean(chain.cost - per_step[chain.source] + rise)
        return residual.astype(float), (EPS * size + UNDERFLOW).astype(float)

    @property
    def rounding(self) -> Floats:
        return self.residual[1]

    def corrected(self, step: Floats) -> "Evaluation":
        """Add a step to V. At γ = 1, its part that grows with the horizon goes to the average."""
        chain, average = self.chain, self.average
        if chain.averages:
            average, step = average + (1 - NEARLY_ONE) * step[0], step - step[0]
        step = np.append(step, 0)
        step[chain.worthless] = 0
        return Evaluation(chain, *_two_sum(self.high, self.low + step), average)

    def exact_q(self) -> Floats:
        """[d] Q to its last bit, where `longdouble` is wider than `float`.

        The probabilities sum to 1 only up to rounding, which a large V would turn into an error.
        """
        dynamics = self.chain.dynamics
        values: Any = self.high.astype(np.longdouble) + self.low
        targets = dynamics.cost + self.chain.gamma * values[dynamics.next_state]
        q = dynamics.expectation(targets) / dynamics.expectation(np.ones_like(targets))
        return (q - self.average).astype(float)

    @cached_property
    def errors(self) -> list[Floats]:
        """A few [n + 1] samples of what rounding does to V, one with all errors of one sign.

        Unlike a bound on |error|, they show that a common error cancels from a difference.
        """
        signs = np.random.default_rng(0).standard_normal((3, len(self.rounding)))
        graded = _is_graded(self.rounding)
        errors = [self.chain.solve(self.rounding * sign, graded) for sign in (1, *signs)]
        return [np.append(error - self.chain.averages * error[0], 0) for error in errors]

    @cached_property
    def advantages(self) -> tuple[Floats, Floats]:
        """[d] Q(x, u) − V(x), and how near to each other two of them must be to tie."""
        dynamics, gamma = self.chain.dynamics, self.chain.gamma
        state = dynamics.pair_state
        source, target = state[dynamics.outcome_pair], dynamics.next_state
        rise = gamma * self.difference(target, source)
        per_step = self._per_step[state]
        advantage = dynamics.expectation(dynamics.cost - per_step[dynamics.outcome_pair] + rise)
        size = dynamics.expectation(np.abs(dynamics.cost) + np.abs(rise)) + np.abs(per_step)
        drifts = [gamma * dynamics.expectation(e[target]) - e[state] for e in self.errors]
        error = EPS * size.astype(float) + self.rounding[state] + np.abs(drifts).max(axis=0)
        return advantage, SAFETY * error

    def temporal_differences(self) -> Floats:
        """[m] each outcome's target less its pair's mean, taken from the pair's first outcome."""
        dynamics, gamma = self.chain.dynamics, self.chain.gamma
        pair, target, cost = dynamics.outcome_pair, dynamics.next_state, dynamics.cost
        first = dynamics.outcome_start[pair]
        other, extra = target[first], cost - cost[first]
        spread = extra + gamma * self.difference(target, other)
        error = EPS * np.abs(cost) * (extra != 0)
        for sample in self.errors:
            error = np.maximum(error, gamma * np.abs(sample[target] - sample[other]))
        spread[np.abs(spread) <= SAFETY * error] = 0
        for _ in range(2):  # the second pass restores the digits of a nearly certain outcome
            spread -= dynamics.expectation(spread)[pair]
        return spread.astype(float)

    def action_values(self, gaps: Floats) -> ActionValues:
        """Q in parts. The level is the value nearest to 0, so that tiny values stay intact."""
        dynamics, gamma, values = self.chain.dynamics, self.chain.gamma, self.values[:-1]
        base, level = dynamics.n_states, float(self.average)
        if gamma < 1 and not dynamics.episodic and (values.min() > 0 or values.max() < 0):
            base = int(np.abs(values).argmin())
            level = float((1 - gamma) * values[base])
        following = self.difference(dynamics.next_state, np.array(base))
        relative = dynamics.mean_cost - level + gamma * dynamics.expectation(following)
        relative, gaps = read_only(relative.astype(float)), read_only(gaps.astype(float))
        return ActionValues(relative, level, gaps, read_only(self.temporal_differences()))


def evaluate(chain: RewardProcess, guess: Floats | None = None) -> Evaluation:
    """Refine V from a guess. At γ = 1 the policy must terminate, or have one recurrent class."""
    n = chain.dynamics.n_states
    high = np.zeros(n + 1)
    if guess is not None and n > SMALL:
        high[:n] = guess
        high[chain.worthless] = 0
    found, slack = Evaluation(chain, high, np.zeros(n + 1), 0.0), 2 + np.sqrt(np.diff(chain.starts))
    for refinement in range(MOST_REFINEMENTS):
        residual, rounding = found.residual
        unsettled = np.abs(residual) > slack * rounding
        if not unsettled.any():
            return _polished(found)
        # Noise in large entries must not swamp what is left to correct in tiny ones.
        graded = refinement > 1 and _is_graded(rounding)
        step = chain.solve(residual * unsettled if graded else residual, graded)
        if not np.abs(step).max() < 1e200:
            break
        found = found.corrected(step)
    raise PrecisionError(
        f"At gamma = {chain.gamma!r} the values of this model cannot be found to six digits, "
        "because it takes too long to end or to mix.",
        "Use a smaller gamma.",
    )


def _polished(settled: Evaluation) -> Evaluation:
    """A long horizon magnifies even a residual of rounding noise, so remove that too.

    `longdouble` adds three digits on x86, and none where it is the same as `float`.
    """
    chain = settled.chain
    if (1 - chain.gamma) * LONG_HORIZON > 1 or not chain.is_factorized:
        return settled
    parts: Any = [np.longdouble(x) for x in (settled.high, settled.low, settled.average)]
    wide = Evaluation(chain, *parts)
    for _ in range(2):
        wide = wide.corrected(chain.solve(wide.residual[0]))
    return wide


def _is_graded(sizes: Floats) -> bool:
    return bool(sizes.min() < 1e-6 * sizes.max())


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)
