"""Simulated runs, carried on by leaps."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from savar.numerics.arrays import EPS, Floats
from savar.numerics.jit import specialize
from savar.numerics.random import Seed
from savar.problem.checkpoints import log_spaced
from savar.problem.problem import Problem
from savar.problem.sampling import EpsilonGreedy, Softmax
from savar.problem.schedules import Schedule
from savar.simulation.batch import Batch
from savar.simulation.clock import clock_for
from savar.simulation.dispatch import Report
from savar.simulation.leaps import loop
from savar.simulation.leaps.occupancy import occupancy_work, visits_in_an_episode
from savar.simulation.state import per_batch, per_run, replicate


@dataclass(frozen=True, eq=False)
class LeapPlan:
    """How one algorithm leaps on one model, under any schedule."""

    problem: Problem
    rule: Any  # loop.Targets, loop.Linear, or a rule's own part with the same methods
    pulls: Floats  # [i] what the rule's `pull` is at θ*
    rates: Floats  # [i] and its `visit_rate`
    work_per_leap: float  # in plain updates

    @property
    def is_linear(self) -> bool:
        return isinstance(self.rule, loop.Linear)

    @property
    def follows_behavior(self) -> bool:
        return self.rule.behavior.greedy or self.rule.behavior.soft

    def episode_length(self) -> float:
        """Its mean, at θ*."""
        problem = self.problem
        if problem.time_limit is not None:
            return float(visits_in_an_episode(problem, problem.behavior[None]).sum())
        ends = problem.pi[: problem.dynamics.n_pairs] @ problem.dynamics.termination
        return float(1 / ends) if ends > 0 else math.inf

    def leaps(self, schedule: Schedule, steps: Floats) -> Floats:
        """[k − 1] about how many leaps lead from each of these steps to the next."""
        middle, clock = np.sqrt(steps[1:] * steps[:-1]), self.problem.clock
        ticks = 1 / self.episode_length() if clock == "episodes" else 1.0
        rates = self.rates if clock == "visits" else ticks
        fastest = [(self.pulls * schedule.at(1 + rates * n)).max() for n in middle]
        per_step = np.maximum(np.array(fastest) / loop.MOST_STEP, loop.LEAPS_PER_E_FOLD / middle)
        return 1 + np.diff(steps) * per_step

    def work(self, schedule: Schedule, steps: Floats) -> Floats:
        """[k − 1] the same in plain updates."""
        powers = 6 * self.problem.size * (schedule.exponent < 1 and schedule.at(1) > schedule.at(2))
        survey = occupancy_work(self.problem) * self.follows_behavior
        return self.leaps(schedule, steps) * (self.work_per_leap + powers) + survey


def resolution_of(problem: Problem) -> float:
    """How far apart rounding can put two equal values, once they are measured from θ*."""
    return 64 * EPS * float(np.abs(problem.table(problem.theta_star)).max())


def behavior_in_leaps(problem: Problem, exploration: Any) -> loop.Behavior:
    states, pairs = problem.table_dynamics.n_states, problem.table_size
    greedy, soft = isinstance(exploration, EpsilonGreedy), isinstance(exploration, Softmax)
    return loop.Behavior(
        greedy=greedy,
        soft=soft,
        temperature=exploration.temperature if soft else 1.0,
        resolution=resolution_of(problem),
        occupancy=per_run(np.zeros(states)) if greedy or soft else problem.pi[None].copy(),
        epsilon=per_run(np.zeros(states)),
        probability=per_batch(np.zeros(pairs)),
        chosen=per_run(np.zeros(pairs)),
    )


def target_plan(problem: Problem) -> LeapPlan:
    """For a one-step rule on a table, with a scalar gain. It needs no derivative."""
    dynamics, tables = problem.table_dynamics, problem.rule.tables
    behavior, stiffness = (
        behavior_in_leaps(problem, problem.rule.exploration),
        max(1.0, problem.delta),
    )
    rule = loop.Targets(
        pair_start=dynamics.pair_start.astype(np.uint32),
        outcome_start=dynamics.outcome_start.astype(np.uint32),
        next_state=dynamics.next_state.astype(np.uint32),
        probability=dynamics.probability.copy(),
        at_limit=problem.with_terminal(problem.values.temporal_differences).copy(),
        cost_variance=dynamics.expectation(dynamics.cost_std**2),
        gaps=problem.with_terminal(problem.values.gaps).copy(),
        gamma=problem.gamma,
        level_weights=problem.delta * problem.mu,
        stiffness=stiffness,
        double=tables == 2,
        on_policy=problem.rule.on_policy,
        softness=problem.rule.softness,
        draws_ahead=problem.rule.looks_ahead,
        behavior=behavior,
        values=per_batch(np.zeros(dynamics.n_pairs)),
        ahead_error=per_batch(np.zeros((tables, dynamics.n_states + 1))),
        ahead_variance=per_batch(np.zeros(dynamics.n_states + 1)),
        rates=per_batch(np.zeros(dynamics.n_pairs)),
    )
    rates = np.tile(problem.pi, tables) / tables
    if behavior.greedy or behavior.soft:  # Runs that have not settled may go anywhere.
        rates = np.maximum(rates, 1 / problem.size)
    work = tables * (4 * dynamics.n_pairs + len(dynamics.cost)) + 10
    return LeapPlan(problem, rule, stiffness * rates, rates, work)


def linear_plan(problem: Problem, A: Floats, noise_root: Floats) -> LeapPlan:
    """From A and Σ_Δ^½ for the step g/n under the algorithm's own clock."""
    size, rates = problem.size, np.zeros(problem.size)
    if problem.features is None:
        by_state = problem.table_dynamics.state_sum(problem.pi)
        of_kind = {"pairs": problem.pi, "states": by_state, "scalar": np.ones(1)}
        rates = np.concatenate([of_kind[block.kind] for block in problem.rule.blocks])
        rates[: problem.rule.tables * problem.table_size] /= problem.rule.tables
    ticks = rates[:, None] if problem.counts_visits else 1.0
    pulls = np.abs(ticks * A).sum(axis=1) / 2
    rule = loop.Linear(
        columns=(ticks * A).T.copy(),
        roots=np.pad(ticks * noise_root, [(0, 0), (0, size - noise_root.shape[1])]).T.copy(),
        pulls=pulls,
        rates=rates,
        behavior=behavior_in_leaps(problem, None),
        drift=per_batch(np.zeros(size)),
        noise=per_batch(np.zeros(size)),
    )
    return LeapPlan(problem, rule, pulls, rates, 4 * size + size**2 / 8 + 10)


class LeapingRuns:
    """A copy of a batch's runs as they are now, which goes on by at most `leaps` leaps."""

    def __init__(
        self, plan: LeapPlan, schedule: Schedule, batch: Batch, keys: np.ndarray, leaps: float
    ) -> None:
        self.plan, self.problem = plan, plan.problem
        problem, runs = plan.problem, len(keys)
        steps, visits = batch.steps.astype(float), batch.visits()
        error = np.ascontiguousarray(batch.iterates() - problem.theta_star)
        self.count, self.in_episodes = batch.checkpoint, batch.plan.journal is not None
        self.marks = set(batch.marks)  # where a burn-in ends
        self.burnt = {  # the summed error and the steps, at those that have passed
            mark: (np.ascontiguousarray(taken[:, None] * (mean - problem.theta_star)), 1.0 * taken)
            for mark, (mean, taken) in batch.means().items()
        }
        self.rule = replicate(plan.rule, runs)
        self.clock = replicate(clock_for(schedule, problem.clock, keeps_visits=True), runs)
        self.state = loop.State(
            error=error,
            pending=np.zeros(error.shape),
            visits=np.zeros(error.shape) if visits is None else np.ascontiguousarray(visits),
            total=self.burnt[self.count][0].copy(),
            steps=steps,
            clock_count=batch.clock_count().astype(float),
            ticks=np.ones(runs),
            key=keys.copy(),
            leaps=np.full(runs, float(leaps)),
            alpha=np.zeros(problem.size),
        )
        self.loop = specialize(loop.leap, self.rule, self.clock, self.state, steps)
        self.exhausted = False  # whether a run has stopped short, for want of leaps
        if plan.follows_behavior:  # A leap too short to move anything notes the behaviour.
            self._set_epsilon(1.0)
            self.loop(self.rule, self.clock, self.state, steps * (1 + 1e-12))

    def advance_to(self, count: int, report: Report) -> None:
        """To this many steps or episodes, in stages after which each run's visit rates are new."""
        marks = {mark for mark in self.marks if self.count < mark <= count}
        for end in sorted({*log_spaced(self.count, count), *marks} - {self.count}):
            self._advance(float(end - self.count), end / self.count)
            self.count = end
            report(0.0)  # which lets Ctrl-C in
            if end in marks:
                self.burnt[end] = self.state.total.copy(), self.state.steps.copy()

    def error(self) -> Floats:
        """[run, i] of what each run reports."""
        state, algorithm = self.state, self.problem.algorithm
        if not algorithm.averages:
            return state.error.copy()
        mark = int(algorithm.burn_in * self.count)
        total, steps = self.burnt[mark] if mark else (0.0, 0.0)
        return (state.total - total) / (state.steps - steps)[:, None]

    def _advance(self, by: float, growth: float) -> None:
        state, lengths, in_episodes = self.state, np.ones(len(self.state.steps)), self.in_episodes
        if self.plan.follows_behavior:
            self._set_epsilon(math.sqrt(growth))
            lengths = self._survey()
        elif in_episodes or self.problem.clock == "episodes":
            lengths *= self.plan.episode_length()
        if self.problem.clock == "episodes":
            state.ticks[:] = 1 / lengths
        ends = state.steps + by * (lengths if in_episodes else 1.0)
        with self.problem.rule.watched(self.problem, lambda: state.error + self.problem.theta_star):
            self.loop(self.rule, self.clock, state, ends)
        self.exhausted |= bool((state.steps < ends).any())

    def _set_epsilon(self, growth: float) -> None:
        problem, exploration = self.problem, self.problem.rule.exploration
        if isinstance(exploration, EpsilonGreedy):
            counts = self.state.clock_count[:, None]
            if problem.counts_visits or exploration.decay:
                reported = self.state.visits[:, : problem.rule.tables * problem.table_size]
                visits = reported.reshape(len(counts), -1, problem.table_size)
                counts = problem.table_dynamics.state_sum(visits.sum(axis=1))
            self.rule.behavior.epsilon[:] = exploration.at(1 + growth * counts)

    def _survey(self) -> Floats:
        """Set each run's occupancy from its behaviour of late. Gives its mean episode length."""
        dynamics, behavior = self.problem.dynamics, self.rule.behavior
        chosen = np.nan_to_num(behavior.chosen[:, : dynamics.n_pairs]) + 1e-300
        policies = chosen / dynamics.state_sum(chosen)[:, dynamics.pair_state]
        behavior.chosen[:] = 0.0
        visits = visits_in_an_episode(self.problem, policies)
        lengths = visits.sum(axis=1)
        shares = behavior.occupancy[:, : dynamics.n_states] = visits / lengths[:, None]
        if self.problem.learns_terminal:
            rates = shares[:, dynamics.pair_state] * policies
            behavior.occupancy[:, -1] = rates @ dynamics.termination
        return lengths


def leap_keys(seed: Seed, runs: range) -> np.ndarray:
    """[use, run] words that depend only on the seed and the run, and begin no run's stream."""
    return np.random.Philox(seed, counter=2**192 + runs.start).random_raw((len(runs), 4)).T.copy()
