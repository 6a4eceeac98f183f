"""How runs get to each checkpoint: by simulation, then by leaps, then by rescaling."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from savar.numerics.arrays import Floats
from savar.problem.measures import Measure
from savar.problem.schedules import Schedule
from savar.simulation.batch import Batch, Plan
from savar.simulation.dispatch import Report, ignore
from savar.simulation.leaps import LeapingRuns, LeapPlan, leap_keys, resolution_of
from savar.studies.forecast.policy import greedy_actions, mistakes
from savar.studies.forecast.reading import Reading

LEAPT, RESCALED = "leapt", "rescaled"


@dataclass(frozen=True, eq=False)
class Route:
    """Counts are in steps, or in episodes if the plan has a journal."""

    plan: Plan
    schedule: Schedule
    points: list[int]
    simulated: int  # up to here
    leapt: int  # and from there to here; beyond, the error is rescaled as n^(−decay/2)
    decay: float
    leaps: LeapPlan | None
    most_leaps: float
    work: float  # of one run, in plain updates
    allowance: tuple[float, float]  # the work that simulating and leaping were each given
    theta0: Floats | None = None  # in place of the user's

    @property
    def leap_checks(self) -> list[int]:
        """Where leaps over the last simulated decade are held against the simulation."""
        return [self.simulated // 3, self.simulated] if self.leapt > self.simulated else []

    @property
    def rescales(self) -> bool:
        return self.points[-1] > self.leapt

    @property
    def stops(self) -> list[int]:
        """Every count at which the runs are read, before any rescaling."""
        stops = {self.leapt, self.simulated, *self.leap_checks}
        stops |= {self.simulated // 10} if self.leaps else set()
        stops |= {self.leapt // 10} if self.rescales else set()
        return sorted(stops | {n for n in self.points if n < self.leapt})


@dataclass(frozen=True, eq=False)
class Sample:
    """Runs along a route. A key is a count, or (LEAPT or RESCALED, count) for a check."""

    route: Route
    readings: dict[Any, Reading]
    entry_squares: Floats  # [i] the squared error of each entry at the end, summed over runs
    visits: Floats | None  # [i] likewise
    diverged: bool
    exhausted: bool  # whether the leaps cost far more than was planned, and were given up

    @classmethod
    def joined(cls, samples: list["Sample"]) -> "Sample":
        first = samples[0]
        keys = [key for key in first.readings if all(key in each.readings for each in samples)]
        visits: Any = [each.visits for each in samples]
        return cls(
            first.route,
            {key: Reading.joined([each.readings[key] for each in samples]) for key in keys},
            np.sum([each.entry_squares for each in samples], axis=0),
            None if any(each is None for each in visits) else np.sum(visits, axis=0),
            any(each.diverged for each in samples),
            any(each.exhausted for each in samples),
        )

    @property
    def last(self) -> Reading:
        return self.readings[self.route.points[-1]]

    @property
    def runs(self) -> int:
        return len(self.last.squares)


@dataclass(frozen=True, eq=False)
class RouteJob:
    """One batch of runs along a route."""

    route: Route
    measures: list[Measure]
    runs: range
    theta0: Floats  # [run, i], or one row for all
    checked: bool = True  # whether to leap over the last simulated decade too

    @property
    def work(self) -> float:
        return 0.0  # The total is not known ahead.

    def compile(self) -> None:
        route, batch = self.route, self.route.plan.start(range(1), self.theta0[:1])
        if route.leaps:
            batch.advance_to(1, ignore)
            LeapingRuns(route.leaps, route.schedule, batch, np.zeros(1, np.uint64), 0)

    def __call__(self, report: Report = ignore) -> Sample:
        with np.errstate(all="ignore"):  # Runs may diverge.
            return _Journey(self, lambda _: report(0.0)).sample()


class _Journey:
    def __init__(self, job: RouteJob, report: Report) -> None:
        self.job, self.route, self.report = job, job.route, report
        self.problem = job.route.plan.problem
        self.keys = leap_keys(job.route.plan.seed, job.runs)
        self.rng = np.random.default_rng(self.keys[-1])
        self.readings: dict[Any, Reading] = {}
        self.wanted, self.exhausted = job.route.stops, False

    def sample(self) -> Sample:
        route, batch = self.route, self.route.plan.start(self.job.runs, self.job.theta0)
        self._simulate(batch)
        for n, leaping in self._leap(batch, route.simulated, route.leapt, use=0):
            self._arrive(n, *self._of_leaps(leaping))
        error, steps, counts, visits = self.latest
        diverged = not (np.abs(error + self.problem.theta_star) <= route.plan.limits).all()
        growth = 1.0
        for n in (n for n in route.points if n > route.leapt):
            growth = n / route.leapt
            shrunk = error * growth ** (-route.decay / 2)
            self.readings[n] = self._read(shrunk, steps * growth, counts * growth)
        squares = np.square(error).sum(axis=0) * growth**-route.decay
        visits = None if visits is None else growth * visits.sum(axis=0)
        return Sample(route, self.readings, squares, visits, diverged, self.exhausted)

    def _simulate(self, batch: Batch) -> None:
        route = self.route
        for n in (n for n in self.wanted if n <= route.simulated):
            batch.advance_to(n, self.report)
            theta, steps = batch.estimate(), batch.steps.astype(float)
            error = theta - self.problem.theta_star
            self._arrive(n, error, steps, batch.clock_count(), batch.visits(), theta)
            if n == route.simulated // 10 and self.job.checked:
                for end, leaping in self._leap(batch, n, route.simulated, use=1):
                    if end in route.leap_checks:
                        self.readings[LEAPT, end] = self._read(*self._of_leaps(leaping)[:3])

    def _leap(
        self, batch: Batch, start: int, end: int, use: int
    ) -> Iterator[tuple[int, LeapingRuns]]:
        """Each stop after `start` and up to `end`, with a copy of the runs leapt to it."""
        route = self.route
        if route.leaps is None:
            return
        leaping = LeapingRuns(route.leaps, route.schedule, batch, self.keys[use], route.most_leaps)
        for n in (n for n in self.wanted if start < n <= end):
            leaping.advance_to(n, self.report)
            self.exhausted |= leaping.exhausted
            yield n, leaping

    def _of_leaps(self, leaping: LeapingRuns) -> tuple[Floats, Floats, Floats, Floats | None]:
        state = leaping.state
        visits = None if self.problem.features is not None else state.visits
        return leaping.error(), state.steps.copy(), state.clock_count.copy(), visits

    def _arrive(
        self, n: int, error: Floats, steps: Floats, counts: Floats, visits: Any, theta: Any = None
    ) -> None:
        if visits is not None and self.problem.counts_visits:
            counts = visits.min(axis=1)
        self.latest, route = (error, steps, counts, visits), self.route
        self.readings[n] = self._read(error, steps, counts, theta)
        if route.rescales and n == route.leapt // 10:
            shrunk = error * (route.leapt / n) ** (-route.decay / 2)
            self.readings[RESCALED, route.leapt] = self._read(shrunk, steps, counts)

    def _read(self, error: Floats, steps: Floats, counts: Floats, theta: Any = None) -> Reading:
        """θ itself, where it is known, tells apart values that θ − θ* would round together."""
        problem, dynamics = self.problem, self.problem.dynamics
        measured, table = self.job.measures[0].terms(error), problem.table(error)
        squares = np.einsum("ri,ri->r", measured, measured)
        overlaps = (np.einsum("ri,i->r", measured, measured.sum(axis=0)) - squares) / (
            len(error) - 1
        )
        others = np.array(
            [np.square(each.terms(error)).sum(axis=1) for each in self.job.measures[1:]]
        )
        optimal: Any
        actions, optimal = np.zeros((len(error), 0), np.uint8), np.ones(len(error), dtype=bool)
        if problem.learns_policy:
            pairs, resolution = slice(dynamics.n_pairs), 0.0
            if theta is None:
                values, resolution = table[:, pairs] + problem.values.gaps, resolution_of(problem)
            else:
                values = problem.table(theta)[:, pairs]
            actions = greedy_actions(dynamics, values, resolution, self.rng)
            optimal = ~mistakes(dynamics, problem.mdp.optimal_values.gaps, actions).any(axis=1)
        return Reading(
            squares,
            others.reshape(-1, len(error)).T,
            overlaps,
            np.abs(table).max(axis=1),
            steps,
            1.0 * counts,
            actions,
            optimal,
        )
