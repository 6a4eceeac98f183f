"""From a problem to the parts that the loop runs. An algorithm builds its own kernel from them."""

from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from savar.numerics.arrays import Floats, require_memory
from savar.numerics.jit import Known
from savar.problem.problem import Problem
from savar.problem.sampling import IID, EpsilonGreedy, Softmax, Synchronous
from savar.problem.schedules import Schedule
from savar.simulation import gains, policies, sampling
from savar.simulation.actions import most_actions
from savar.simulation.chooser import Chooser, chooser_on
from savar.simulation.clock import BlockClock, clock_for
from savar.simulation.learner import Features, Learner, Level, NoLevel, Table, iterate_from
from savar.simulation.loop import Machine
from savar.simulation.state import FLOATS_PER_LINE, per_run

LEAST_REFRESH_PERIOD = 4096


def starts_of(problem: Problem) -> list[int]:
    """Each block's first entry in a kernel's table, and the table's length.

    A block of pairs or states ends in the terminal. Zeros then pad it to a cache line, unless
    that would widen a method's matrix.
    """
    dynamics = problem.dynamics
    pairs = dynamics.n_pairs + most_actions(dynamics)
    padded = (
        dynamics.n_pairs + 1
        if problem.algorithm.uses_jacobian
        else pairs + -pairs % FLOATS_PER_LINE
    )
    lengths = {"pairs": dynamics.n_pairs + 1, "states": dynamics.n_states + 1, "scalar": 1}
    *kinds, last = (block.kind for block in problem.rule.blocks)
    earlier = [padded if kind == "pairs" else lengths[kind] for kind in kinds]
    return list(accumulate([0, *earlier, lengths[last]]))


def spans_of(problem: Problem) -> list[slice]:
    """Where each block lies in a kernel's own θ."""
    if problem.features is not None:
        return problem.spans
    blocks = zip(starts_of(problem), problem.spans, strict=False)
    return [slice(start, start + span.stop - span.start) for start, span in blocks]


class Assembly:
    """What rules and methods build their kernels from, for one run of `horizon` steps.

    A step beyond `bound` counts as divergence.
    """

    def __init__(
        self,
        problem: Problem,
        schedule: Schedule,
        horizon: int,
        bound: float,
        frozen_policy: bool,
        keeps_visits: bool,
    ) -> None:
        self.problem, self.schedule, self.horizon, self.bound = problem, schedule, horizon, bound
        self.frozen_policy, self.keeps_visits = frozen_policy, keeps_visits
        self.synchronous = isinstance(problem.rule.sampling, Synchronous)
        self.starts, self.spans = starts_of(problem), spans_of(problem)
        self.width = self.starts[-1] if problem.features is None else problem.size
        self.level_weights = self.widened(problem.level_weights)
        # A terminal that is held at 0 can pass for any number of actions, but a Jacobian would
        # note each of them.
        counted = problem.learns_terminal or problem.algorithm.uses_jacobian
        self._terminal_counts = bool(problem.dynamics.episodic and counted)

    def machine(self) -> Machine:
        rule, learner = self.problem.algorithm.apply(self)
        return Machine(self.sampler(learner.table), rule, learner)

    @cached_property
    def kernel(self) -> Any:
        """The plain rule's."""
        return self.problem.rule.kernel(self)

    def widened(self, values: Floats) -> Floats:
        """A vector or matrix over θ, with zeros for each entry that is not learnt."""
        wide = np.zeros((self.width,) * values.ndim)
        wide[np.ix_(*[np.r_[tuple(self.spans)]] * values.ndim)] = values
        return wide

    def matrix_per_run(self) -> Floats:
        size, name = self.problem.size, self.problem.algorithm.name
        require_memory(
            4 * self.width**2,
            f"The {size:,} × {size:,} matrix of {name}",
            "Use features, or Averaged(), which reaches the same covariance without a matrix.",
        )
        return per_run(np.zeros((self.width, self.width)))

    @cached_property
    def slope(self) -> Any:
        """[run, coordinate] the gradient that the rule has noted, if the method uses it."""
        return per_run(-self.level_weights) if self.problem.algorithm.uses_jacobian else None

    def greedy(self) -> Any:
        """The policy that takes the best action. If frozen, the rule's target policy at θ*."""
        if self.frozen_policy:
            return policies.fixed_on(self.problem.dynamics, self.problem.target_policy)
        return policies.greedy_on(self.problem.dynamics, self._terminal_counts)

    def chooser(self) -> Chooser:
        return chooser_on(self.problem.dynamics, self._terminal_counts)

    @cached_property
    def behavior(self) -> Any:
        """The policy that chooses each step's action, or None if a `Chain` can do without."""
        problem, rule, exploration = self.problem, self.problem.rule, self.problem.rule.exploration
        if self.frozen_policy:
            return (
                policies.fixed_on(problem.dynamics, problem.behavior) if rule.looks_ahead else None
            )
        if isinstance(exploration, EpsilonGreedy):
            chooser, decay, clock = self.chooser(), exploration.decay, str(rule.clock)
            epsilon = policies.epsilon_on(len(chooser.counts), exploration.epsilon, decay, clock)
            return policies.EpsilonGreedy(self.greedy(), chooser, epsilon)
        if isinstance(exploration, Softmax):
            return policies.softmax_on(self.chooser(), exploration.temperature)
        return None

    def clock(self) -> Any:
        problem = self.problem
        clock: Any = clock_for(
            self.schedule, problem.clock, self.keeps_visits and problem.features is None
        )
        for block, span in zip(problem.rule.blocks, self.spans, strict=True):
            if block.schedule is not None and not problem.algorithm.inverts:
                own = clock_for(problem.with_offset(block.schedule), problem.clock)
                keeps_visits = clock.keeps_visits or own.keeps_visits
                clock = BlockClock(
                    clock, own, span.start, span.stop, keeps_visits, own.by_episodes, own.episode
                )
        return clock

    def learner(self, gain: Any = None, clock: Any = None, defers: bool = True) -> Learner:
        """With a θ of its own. A sweep `defers` the gain's updates, unless it does so itself."""
        gain, clock = gains.Plain() if gain is None else gain, clock or self.clock()
        if self.synchronous and defers:
            gain = gains.Deferred(gain, per_run(np.zeros(self.width)))
        level: Any = NoLevel()
        if self.problem.delta:
            period = max(LEAST_REFRESH_PERIOD, 1 << (16 * self.width).bit_length())
            level = Level(per_run(0.0), self.level_weights, period)
        table = self._table(clock.keeps_visits)
        return Learner(table, level, clock, gain, self.slope, self.bound, per_run(False, bool))

    def _table(self, counted: bool) -> Any:
        problem, overhang = self.problem, most_actions(self.problem.dynamics) - 1
        theta = iterate_from(np.zeros(self.width), counted, overhang)
        if problem.features is None:
            return Table(theta)
        entries, rows = self.starts[-1] + overhang, []
        block = np.zeros((entries, 2), np.uint32)
        for start, span, each in zip(self.starts, self.spans, problem.rule.blocks, strict=False):
            rows.append(start + np.arange(problem.rows(each)))
            block[rows[-1]] = span.start, span.stop
        psi, zeta = np.zeros((2, entries, self.width))
        psi[np.concatenate(rows)], zeta[np.concatenate(rows)] = problem.bases()
        return Features(theta, psi, zeta, block)

    def sampler(self, table: Any) -> Any:
        problem, dynamics, behavior = self.problem, self.problem.dynamics, self.behavior
        if self.synchronous:
            return sampling.EveryPair(
                sampling.outcomes_by_pair(dynamics), sampling.nothing_drawn(dynamics)
            )
        if isinstance(problem.rule.sampling, IID):
            outcomes = sampling.independent_outcomes(dynamics, problem.pi)
        elif behavior is None:
            outcomes = sampling.outcomes_by_state(dynamics, problem.behavior)
        else:
            outcomes = sampling.outcomes_by_pair(dynamics)
        if behavior is None:
            return sampling.Chain(self._walker(outcomes), outcomes)
        tables = problem.rule.tables
        return sampling.Explorer(
            walker=self._walker(outcomes),
            start=sampling.single_law(dynamics.start),
            only_start=bool(np.count_nonzero(dynamics.start) == 1),
            usual_start=np.uint32(dynamics.start.argmax()),
            policy=behavior,
            values=sampling.Mean(table, np.uint32(self.starts[1]), Known(tables))
            if tables > 1
            else table,
            looks_ahead=problem.rule.looks_ahead,
            chosen=per_run(0, np.uint64),
        )

    def _walker(self, outcomes: sampling.OutcomeLaws) -> sampling.Walker:
        dynamics, time_limit = self.problem.dynamics, self.problem.time_limit
        has_episodes = time_limit is not None or bool(dynamics.episodic)
        if self.behavior is None:
            outcomes = outcomes._replace(law=outcomes.law.up_to(dynamics.n_states + has_episodes))
        return sampling.Walker(
            outcomes=outcomes,
            drawn=sampling.nothing_drawn(dynamics),
            terminal=np.uint32(dynamics.n_states),
            has_episodes=has_episodes,
            limited=time_limit is not None,
            time_limit=min(time_limit or 0, 2**62),
            age=per_run(0, np.int64),
        )
