"""How far given work takes a run, by simulation and by leaps."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from savar.errors import SavarError
from savar.numerics.arrays import Floats
from savar.numerics.random import Seed
from savar.problem.checkpoints import log_spaced
from savar.problem.problem import Problem
from savar.problem.schedules import Schedule
from savar.simulation.batch import MAX_STEPS, Plan, plan_for
from savar.simulation.dispatch import ignore
from savar.simulation.episodes import blank_counter
from savar.simulation.leaps import LeapPlan, linear_plan, target_plan
from savar.studies.forecast.route import Route
from savar.theory.dense import covariance_root
from savar.theory.linearization import Linearization

READING_WORK = 10  # for each entry, at each checkpoint
EPISODE_SLOWDOWN = 2
OVERRUN = 20  # leaps are given up at this many times their planned number
MOST_LINEAR_ENTRIES = 1000


class Planner:
    def __init__(self, problem: Problem, starts: Floats, unit: str) -> None:
        self.problem, self._starts, self._in_episodes = problem, starts, unit == "episodes"

    @cached_property
    def linearization(self) -> Linearization | None:
        """None where the algorithm has no limit law."""
        with suppress(SavarError):
            return Linearization.of(self.problem)
        return None

    @cached_property
    def leaps(self) -> LeapPlan | None:
        """By the rule's own targets if it can, or else by its linearisation if that holds."""
        problem, algorithm = self.problem, self.problem.algorithm
        with suppress(SavarError):  # The visit rates or the matrices may be out of reach.
            if problem.rule.has_bellman_target and algorithm.scalar_gain:
                plan = target_plan(problem)
                return plan if plan.rates.any() else None
            if algorithm.scalar_gain and (own := problem.rule.leap_plan(problem)):
                return own
            lin = self.linearization if problem.size <= MOST_LINEAR_ENTRIES else None
            if (
                lin
                and algorithm.is_recursion
                and not lin.ties_matter
                and len(lin.A) == problem.size
            ):
                return linear_plan(problem, lin.A, covariance_root(lin.noise_covariance))
        return None

    def route(
        self, schedule: Schedule, points: list[int], seed: Seed, simulating: float, leaping: float
    ) -> Route:
        """With about this much work on each part of a run. A little more may reach the end."""
        problem, end, algorithm = self.problem, points[-1], self.problem.algorithm
        journal = blank_counter() if self._in_episodes else None
        plan_to = partial(
            plan_for,
            problem,
            schedule,
            self._starts,
            seed,
            min(end, MAX_STEPS),
            journal,
            keeps_visits=True,
        )
        plan, step_work = plan_to(), algorithm.work(problem) * (EPISODE_SLOWDOWN if journal else 1)
        simulated, length = self._reach(plan, simulating / step_work, end)
        work = simulated * length * step_work + READING_WORK * problem.size * (len(points) + 4)
        decay = 1.0 if algorithm.averages and schedule.exponent else schedule.exponent
        allowance = simulating, leaping
        route = Route(plan, schedule, points, simulated, simulated, decay, None, 0, work, allowance)
        if simulated < end and leaping and self.leaps:
            route = _with_leaps(route, self.leaps, length, step_work)
        return replace(route, plan=plan_to(checkpoints=route.stops)) if algorithm.burn_in else route

    def _reach(self, plan: Plan, steps: float, end: int) -> tuple[int, float]:
        """How many steps or episodes to simulate, and the steps in each."""
        if not self._in_episodes:
            reach = _two_digits(max(steps, 100))
            return end if end <= 2 * reach else reach, 1.0
        batch = plan.start(range(4), self._starts[:1])
        for episodes in log_spaced(1, end):  # Only running them tells how long they are.
            batch.advance_to(episodes, ignore)
            length = float(batch.steps.mean()) / episodes
            if 4 * episodes * length > steps:
                break
        reach = _two_digits(max(steps / length, 10))
        return end if end <= 2 * reach else reach, length


def _with_leaps(route: Route, leaps: LeapPlan, length: float, step_work: float) -> Route:
    """The same, with as many leaps as it is allowed, if they are cheaper than simulating."""
    grid, allowed = log_spaced(route.simulated // 10, route.points[-1]), route.allowance[1]
    steps = length * np.array(grid, dtype=float)
    costs = np.cumsum(leaps.work(route.schedule, steps))
    count = len(costs) if costs[-1] <= 3 * allowed else np.count_nonzero(costs <= allowed)
    leapt, cost = grid[count], costs[count - 1]
    if leapt < 2 * route.simulated or cost > (leapt - route.simulated) * length * step_work:
        return route
    most = OVERRUN * leaps.leaps(route.schedule, steps[: count + 1]).sum()
    return replace(route, leapt=leapt, leaps=leaps, most_leaps=most, work=route.work + cost)


def _two_digits(number: float) -> int:
    unit = 10 ** max(math.floor(math.log10(number)) - 1, 0)
    return round(number / unit) * unit
