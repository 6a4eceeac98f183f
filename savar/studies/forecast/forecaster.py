"""The search for a route that passes its checks, and for enough runs along it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from savar.errors import SavarError, TooLargeError
from savar.numerics.arrays import number_in, whole_number
from savar.numerics.random import Seed, as_seed, child_seed
from savar.numerics.vectors import WIDTH
from savar.problem.problem import Problem
from savar.problem.schedules import Geometric, Schedule
from savar.simulation.dispatch import Workers
from savar.simulation.leaps import leap_keys
from savar.studies.forecast import checks
from savar.studies.forecast.planner import Planner
from savar.studies.forecast.route import Route, RouteJob, Sample

# Work is counted in plain updates of a table, of which a core makes about 3·10⁸ a second.
TOTAL_WORK = 6.4e9  # of the runs behind one forecast
FIRST_RUN_WORK = 1e6  # of the simulated part of one run, at the first attempt
FIRST_VISITS = 2000  # or this much for each entry
GROWTH = 5  # from one attempt to the next
JOB_WORK = 2**25
FEWEST_RUNS, USUAL_RUNS, MANY_RUNS, MOST_RUNS = 32, 256, 2048, 2**15
LARGE = 4096  # entries; the error of so many varies little from run to run
MOST_ENTRIES = 2**21  # over all runs


class BlowUpError(SavarError):
    """The steps amplify the error beyond the scale of the problem."""


class OutOfReachError(TooLargeError):
    """A forecast can vouch for fewer steps or episodes than were asked for."""

    reached: int


@dataclass(frozen=True)
class Precision:
    """The standard errors to aim for. `runs`, if it is given, takes their place."""

    mse: float = 0.04  # relative to it
    p_optimal: float = 0.0125
    least_runs: int = USUAL_RUNS
    runs: int | None = None

    @classmethod
    def of(cls, runs: Any) -> "Precision":
        return cls(runs=None if runs is None else whole_number(runs, "runs", least=2))

    def runs_for(self, sample: Sample, points: list[int]) -> float:
        ratios = []
        for reading in (sample.readings[n] for n in points):
            mse, error = reading.mse
            ratios += [error / (self.mse * mse or 1.0), reading.p_optimal[1] / self.p_optimal]
        needed = sample.runs * max(ratios) ** 2
        return max(self.least_runs, 1.1 * needed if needed > sample.runs else 0)


QUICK = Precision(mse=0.1, p_optimal=0.05, least_runs=64)


@dataclass(frozen=True)
class Options:
    """The seed, the work, and who does it."""

    seed: Seed
    effort: float
    workers: Workers

    @classmethod
    def of(
        cls, rng: Any = 0, effort: Any = 1.0, workers: Any = None, executor: Any = None
    ) -> "Options":
        effort = number_in(effort, "effort", "[0.001, 1e6]")
        return cls(as_seed(rng), effort, Workers(workers, executor))

    def __reduce__(self) -> Any:
        return Options.of, (self.seed, self.effort)  # An executor does not pickle.


class Forecaster:
    """What the forecasts of one algorithm on one model share, whatever the schedule.

    `unit` is "steps" or "episodes", and `also` names further error measures to take.
    """

    def __init__(
        self,
        problem: Problem,
        error: Any,
        theta0: Any,
        unit: str,
        options: Options,
        also: Sequence[str] = (),
        fewest_runs: int = FEWEST_RUNS,
    ) -> None:
        self.problem, self.error, self.unit, self.options = problem, error, unit, options
        self.measure = problem.measure(error, norms=True)
        self.starts = problem.initial_thetas(theta0)
        self._also = [problem.measure(each, norms=True) for each in also]
        self.planner, self.effort = Planner(problem, self.starts, unit), options.effort
        self._fewest_runs = min(fewest_runs, FEWEST_RUNS // (4 if problem.size > LARGE else 1))
        self._most_run_work = self.effort * TOTAL_WORK / self._fewest_runs
        first = self.effort * max(FIRST_RUN_WORK, FIRST_VISITS * problem.size)
        self.first_run_work = min(first, self._most_run_work / 4)

    def stream(self, purpose: int) -> np.random.SeedSequence:
        """A seed that no whole number gives, so that a later simulation is a fair test."""
        return child_seed(self.options.seed, 2**20 + purpose)

    @cached_property
    def negligible(self) -> float:
        """An MSE that rounding could account for."""
        sizes = np.abs([self.problem.theta_star, *self.starts]).max(axis=0)
        return float(np.square(1e-10 * self.measure.absolute()(sizes)).sum()) + 1e-300

    def sample(
        self,
        schedule: Schedule,
        points: list[int],
        precision: Precision,
        precise_at: list[int] | None = None,
        purpose: int = 0,
    ) -> Sample:
        """Runs to every point, along a route that has passed its checks.

        A failed check buys more leaps, or more simulation, until the work runs out.
        """
        seed, most, at = self.stream(purpose), self._most_run_work, precise_at or points[-1:]
        simulating = leaping = self.first_run_work
        route_for, reached = partial(self.planner.route, schedule, points, seed), 0
        while True:
            route = route_for(simulating, leaping)
            sample, fault = self._attempt(route, precision, at)
            if fault is checks.LEAPS_FAIL and route.decay == 0:  # It may have levelled off by now.
                sample, plain_fault = self._attempt(route_for(simulating, 0), precision, at)
                fault = plain_fault and fault
            if sample and not fault:
                return sample
            if fault is checks.UNSETTLED:
                reached = max(reached, route.leapt if sample else 0)
                more = (
                    each
                    for each in _ladder(leaping, most / 4)
                    if route_for(simulating, each).leapt > route.leapt
                )
                if further := next(more, None):
                    leaping = further
                    continue
            if not (further := next(_ladder(simulating, most / 2), None)):
                raise self._refusal(points[-1], max(reached, 2 * route.simulated), str(fault))
            simulating, leaping = further, max(leaping, further / 2)

    def _refusal(self, end: int, reached: int, fault: str) -> OutOfReachError:
        effort = self.effort * 1.25 * end / reached
        more = f"effort={math.ceil(effort):,}" if effort <= 1000 else "a larger effort="
        refusal = OutOfReachError(
            f"A forecast of {self.problem.algorithm.name} with this step can vouch for "
            f"{reached:,} {self.unit}, and not for {end:,}: {fault}.",
            f"Ask for at most {reached:,}, or give {more}, which simulates further.",
            name="out of reach",
        )
        refusal.reached = reached
        return refusal

    def _attempt(
        self, route: Route, precision: Precision, precise_at: list[int]
    ) -> tuple[Sample | None, str | None]:
        """Add runs until there are enough, or a check fails."""
        if route.rescales and not self._may_settle(route):
            return None, checks.UNSETTLED
        first = precision.runs or self._fewest_runs
        # A few runs often show that a check fails. The rest must be two, to show the bias.
        if route.simulated < route.points[-1] and first >= self._fewest_runs + 2:
            first = self._fewest_runs
        sample = self.run([route], range(first))[0]
        while not (fault := checks.fault_in(sample, self.negligible, self.leading_term)):
            if sample.diverged:
                raise _blow_up(self.problem, route.schedule)
            wanted = precision.runs or self._affordable(route, precision, sample, precise_at)
            if wanted <= sample.runs:
                remembers = (
                    route.rescales and route.decay == 0 and self._remembers_its_start(sample)
                )
                return sample, checks.UNSETTLED if remembers else None
            sample = Sample.joined([sample, *self.run([route], range(sample.runs, wanted))])
        return sample, fault

    def _may_settle(self, route: Route) -> bool:
        """Whether there is a limit law to settle into."""
        if isinstance(route.schedule, Geometric):
            return route.schedule.final > 0
        return route.decay == 0 or self.planner.linearization is not None

    def _remembers_its_start(self, sample: Sample) -> bool:
        """Whether the same runs from θ* come to another law. That exposes a plateau."""
        route = replace(sample.route, theta0=self.problem.theta_star)
        twins = self.run([route], range(max(sample.runs // 4, 8)), checked=False)[0]
        own, other = sample.readings[route.leapt], twins.readings[route.leapt]
        return not own.agrees_with(other, self.negligible)

    def _affordable(self, route: Route, precision: Precision, sample: Sample, at: list[int]) -> int:
        most = min(self.effort * TOTAL_WORK / route.work, MOST_ENTRIES / self.problem.size)
        # Where a few wild runs hold the mean, many more would still not settle it.
        most = min(most, max(MANY_RUNS, precision.least_runs, min(most / 4, MOST_RUNS)))
        wanted = precision.runs_for(sample, at)
        if sample.runs < precision.least_runs:  # So few runs can badly misjudge the need.
            wanted = precision.least_runs
        return WIDTH * min(math.ceil(min(wanted, most) / WIDTH), int(most / WIDTH))

    def run(self, routes: list[Route], runs: range, checked: bool = True) -> list[Sample]:
        """These runs along each route. The split ignores the workers, so the bits do too."""
        jobs, owners, measures = [], [], [self.measure, *self._also]
        for index, route in enumerate(routes):
            size = WIDTH * int(np.clip(JOB_WORK / route.work / WIDTH, 1, 64))
            half = len(runs) * len(routes) // 2
            size = min(size, half // WIDTH * WIDTH or max(half, 4))
            firsts = range(runs.start, max(runs.stop - 1, runs.start + 1), size)
            for first, end in zip(firsts, [*firsts[1:], runs.stop], strict=True):
                batch = range(first, end)
                jobs.append(RouteJob(route, measures, batch, self._starts(route, batch), checked))
                owners.append(index)
        parts: list[list[Sample]] = [[] for _ in routes]
        with closing(self.options.workers.run(jobs)) as results:
            for index, result in zip(owners, results, strict=True):
                parts[index].append(replace(result, route=routes[index]))
        return [Sample.joined(each) for each in parts]

    def _starts(self, route: Route, runs: range) -> Any:
        """Each run draws one of the user's first iterates."""
        if route.theta0 is not None or len(self.starts) == 1:
            return self.starts if route.theta0 is None else route.theta0[None]
        return self.starts[leap_keys(route.plan.seed, runs)[2] % np.uint64(len(self.starts))]

    def leading_term(self, schedule: Schedule, steps: Any) -> Any:
        """The MSE by asymptotic theory, or None if it has none for this step."""
        with suppress(SavarError):
            if lin := self.planner.linearization:
                return lin.mse(schedule, steps=steps, error=self.error)
        return None


def _ladder(work: float, most: float) -> Iterator[float]:
    """Ever more work, up to the most."""
    while work < most:
        work = min(GROWTH * work, most)
        yield work


def _blow_up(problem: Problem, schedule: Schedule) -> BlowUpError:
    return BlowUpError(
        f"With α = {schedule.formula('k')}, runs of {problem.algorithm.name} blow up: their error "
        "outgrows the scale of the problem.",
        "Use a smaller first step, as recommend() does. linearize() tells whether any step is "
        "stable.",
    )
