"""A user's rule under τ-leaping: its own steps on each outcome, times a random count of it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from savar.algorithms.custom.compiled import perform
from savar.algorithms.custom.program import Program
from savar.algorithms.custom.stage import Scene, Stage, stage_for
from savar.algorithms.custom.sweep import INSIDE, Sweep, Values
from savar.algorithms.custom.wiring import table_starts
from savar.numerics.jit import index, part
from savar.numerics.random import normal, poisson
from savar.problem.problem import Problem
from savar.problem.sampling import IID, Synchronous
from savar.simulation.leaps import LeapPlan
from savar.simulation.leaps.loop import MOST_STEP, Behavior, State, draw_word
from savar.simulation.leaps.runs import behavior_in_leaps
from savar.simulation.state import per_batch, per_run

GAUSSIAN_COUNT = 20  # a count with a larger mean is drawn as a Gaussian
NO_LAGS = 1e-10  # a mean update this far below the values is zero


@part
class Leaping(NamedTuple):
    """A case is an outcome at one node of the noise in its cost."""

    program: Program
    stage: Stage
    case_pair: np.ndarray
    case_cost: np.ndarray
    case_next_state: np.ndarray
    case_weight: np.ndarray  # given the pair
    pair_start: np.ndarray  # [state + 1]
    theta_star: np.ndarray  # [i]
    stiffness: float
    behavior: Behavior
    now: Values  # θ
    pair_rates: np.ndarray  # [pair] visits for each step
    sums: np.ndarray  # [3, i] the mean of the summed increments, the deviation, and the visits
    entry_rates: np.ndarray  # [run, i] visits for each step, in the run's last leap
    rates: np.ndarray  # [i] the same for the run that is leaping

    def begin_leap(self, state: State, run: int) -> None:
        for i in range(len(self.theta_star)):
            self.now.costs[i] = self.theta_star[i] + state.error[run, i]
            self.rates[i] = self.entry_rates[run, i]
        for x in range(len(self.pair_start) - 1):
            first, end = index(self.pair_start[x]), index(self.pair_start[x + 1])
            self.behavior.fill_rates(run, x, first, end, self.now.costs, self.pair_rates)

    def visit_rate(self, entry: int) -> float:
        return self.rates[entry]

    def pull(self, entry: int) -> float:
        return self.stiffness * self.rates[entry]

    def summed_increments(self, state: State, run: int, entry: int, m: float) -> tuple[float, ...]:
        if entry == 0:
            self.sum_over_cases(state, run, m)
        mean, deviation, visits = self.sums[0, entry], self.sums[1, entry], self.sums[2, entry]
        if m * self.rates[entry] < MOST_STEP:  # An entry that is not visited stays put.
            return mean + deviation if visits > 0.5 else 0.0, 0.0, visits
        return mean, deviation, visits

    def sum_over_cases(self, state: State, run: int, m: float) -> None:
        stage, tally, sums = self.stage, self.stage.tally[0], self.sums
        for i in range(len(self.theta_star)):
            sums[0, i] = sums[1, i] = sums[2, i] = self.entry_rates[run, i] = 0.0
        for case in range(len(self.case_pair)):
            pair, point = self.case_pair[case], INSIDE
            scene = Scene(
                stage, self.now, 0, pair, self.case_cost[case], self.case_next_state[case]
            )
            while point < 1:
                tally.steps = 0
                perform(self.program, scene, np.uint64(point * 2.0**64), True)
                point += 1 / tally.branches
                rate = self.pair_rates[pair] * self.case_weight[case] / tally.branches
                expected, word = m * rate, draw_word(state.key, run)
                if expected > GAUSSIAN_COUNT:
                    surplus = math.sqrt(expected) * normal(word)
                else:
                    surplus = poisson(word, expected) - expected
                for step in range(tally.steps if rate > 0 else 0):
                    i, amount = index(stage.stepped[step]), stage.amounts[step]
                    sums[0, i] += expected * amount
                    sums[1, i] += surplus * amount
                    sums[2, i] += expected + surplus
                    self.entry_rates[run, i] += rate


def leap_plan(problem: Problem) -> LeapPlan | None:
    """None unless θ is tables on one time scale, and independent counts give the right noise."""
    if problem.features is not None or not problem.slow.all():
        return None
    sweep, dynamics, theta = Sweep(problem), problem.dynamics, problem.theta_star
    outcomes, z, weights = sweep.nodes(theta, np.arange(len(dynamics.cost)))
    events = sweep.run(theta, outcomes, z)
    pair, weights = dynamics.outcome_pair[outcomes], weights * dynamics.probability[outcomes]
    cost = dynamics.cost[outcomes] + z * dynamics.cost_std[outcomes]
    behavior = behavior_in_leaps(problem, problem.rule.exploration)
    adapts = behavior.greedy or behavior.soft

    means = sparse.csr_array((weights, (pair, np.arange(len(z))))) @ events.mean(events.steps)
    if not (adapts or isinstance(problem.rule.sampling, Synchronous)):
        means = dynamics.selector(problem.behavior) @ means
    has_lags = abs(means).max() > NO_LAGS * max(np.abs(theta).max(), np.abs(cost).max())
    if has_lags and not isinstance(problem.rule.sampling, IID):
        return None

    # Runs whose behaviour has not settled may go anywhere.
    pi = np.maximum(problem.pi, adapts / dynamics.n_pairs)
    rates = events.total(np.ones(events.steps.nnz), pi[pair] * weights)
    rule = Leaping(
        program=Program.of(problem.rule),
        stage=stage_for(problem, table_starts(problem), probes=False, own=per_batch),
        case_pair=pair.astype(np.intp),
        case_cost=cost,
        case_next_state=dynamics.next_state[outcomes].astype(np.intp),
        case_weight=weights,
        pair_start=dynamics.pair_start.astype(np.uint32),
        theta_star=theta.copy(),
        stiffness=problem.step_scale,
        behavior=behavior,
        now=Values(per_batch(np.zeros(problem.size))),
        pair_rates=per_batch(np.zeros(dynamics.n_pairs)),
        sums=per_batch(np.zeros((3, problem.size))),
        entry_rates=per_run(rates.copy()),
        rates=per_batch(np.zeros(problem.size)),
    )
    work = 2 * problem.rule.work(problem) * len(events.case) + 4 * problem.size + 10
    return LeapPlan(problem, rule, problem.step_scale * rates, rates, work) if rates.any() else None
