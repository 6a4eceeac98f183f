"""The search for the best schedule, by a few runs of each candidate."""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from savar.errors import InfiniteVarianceError, SavarError, TooLargeError
from savar.problem.checkpoints import log_spaced
from savar.problem.problem import Problem
from savar.problem.schedules import Constant, Harmonic, Schedule
from savar.studies.audit import has_few_states
from savar.studies.defaults import before_averaging
from savar.studies.forecast.forecaster import BlowUpError, Forecaster, Precision
from savar.studies.forecast.reading import TOLERANCE, is_level
from savar.studies.forecast.route import Route, Sample
from savar.studies.recommend.candidates import Family, are_alike
from savar.studies.recommend.ranking import Ranking, Trial
from savar.theory.linearization import Linearization

TRIAL_WORK = 2**24  # plain updates, over the runs of one candidate
MOST_RUN_WORK = 3e7
FEWEST_RUNS, USUAL_RUNS, MOST_RUNS = 4, 16, 256
FINALISTS, FINAL_FACTOR = 3, 4  # they get this many times the runs
MOST_MOVES = 10
WORTHWHILE = 0.97  # a move must bring the MSE below this share
EXCURSION = 4.0  # a blow-up is an error this many times the size of the costs, θ₀ and θ*
RETREATS = 6
MISLED, CALMER = 3.0, 30.0  # times the MSE that the search saw, and the first step that it chose
QUICK_THEORY = 800  # entries; with more, the walk finds the gain sooner than theory does
SEARCHING, DECIDING, PROMISING = 2, 3, 4  # Each stage has random numbers of its own.


class Search:
    """A net of candidates, a walk downhill from the best, and a final among the leaders.

    A `brief` search gives each candidate half the runs, and holds no final.
    """

    def __init__(
        self, forecaster: Forecaster, budget: int, objective: str | None, brief: bool = False
    ) -> None:
        self._brief = brief
        self.forecaster, self.problem, self.budget = forecaster, forecaster.problem, budget
        self.ranking = Ranking(self.problem, objective, forecaster.negligible)
        self._trial = partial(Trial, self.problem, forecaster.measure)
        self.method = ""  # how the schedule was chosen
        self.rival: Trial | None = None  # the least MSE, if its policy lost it the choice
        algorithm, largest = self.problem.algorithm, 1 / self.problem.step_scale
        self.family = Family(
            algorithm.step_exponent, largest, largest / budget, not algorithm.averages
        )
        self._bounded = algorithm.stays_bounded(self.problem)
        self._points = [budget] if self._bounded else log_spaced(1, budget)
        self._allowance = (forecaster.first_run_work,) * 2
        self._trials: dict[Schedule, Trial | None] = {}

    def best(self, precision: Precision) -> Sample:
        """Fresh runs of the best schedule, since those that chose it flatter it.

        If they err far more, a rare event early in a run does lasting harm that the few runs of
        the search have missed. It is then repeated with smaller first steps.
        """
        self._require_stability()
        fresh = self._trial(self._promise(precision))
        schedule = fresh.sample.route.schedule
        searched, first_step = self._trials.get(schedule), float(schedule.at(1)) / CALMER
        misled = searched and fresh.mse > MISLED * searched.mse + self.forecaster.negligible
        if not (misled and first_step > self.family.smallest):
            return fresh.sample
        calmer = copy(self)
        calmer.family, calmer._trials = replace(self.family, largest=first_step), {}
        with suppress(TooLargeError):
            other = self._trial(calmer.best(precision))
            if self.ranking([fresh, other])[0] is other:
                fresh, self.method, self.rival = other, calmer.method, calmer.rival
        return fresh.sample

    def _promise(self, precision: Precision) -> Sample:
        for schedule in self._ranked():
            with suppress(BlowUpError):
                points = log_spaced(1, self.budget)
                sample = self.forecaster.sample(schedule, points, precision, purpose=PROMISING)
                if self._is_tame(sample):
                    return sample
        raise BlowUpError(
            f"Every schedule that was tried makes {self.problem.algorithm.name} blow up on this "
            "model.",
            "Use QLearning() on a table, whose iterates are bounded.",
        )

    @cached_property
    def _plain(self) -> Linearization | None:
        """The iterates that take the steps, where their theory is quick."""
        lin = self.forecaster.planner.linearization
        return before_averaging(lin) if lin and has_few_states(lin) else None

    def _require_stability(self) -> None:
        if not self._bounded and self._plain:
            plain, error = self._plain.frozen(), self.forecaster.error
            if plain.threshold(error) == math.inf:
                reason = plain.diagnose(1.0, error)[0]
                raise InfiniteVarianceError(
                    reason.message,
                    reason.remedy,
                    rate=plain.decay_rate(1.0, error),
                    min_gain=math.inf,
                )

    def _guess(self, with_ties: bool) -> float:
        """The best gain in the limit, or else the horizon."""
        problem = self.problem
        gain = 1 / max(1 - problem.gamma + problem.delta, 0.01)
        gain *= problem.size if problem.clock == "global" else 1
        with suppress(SavarError):
            if (with_ties or problem.size <= QUICK_THEORY) and (lin := self._plain):
                gain = (lin if with_ties else lin.frozen()).optimal_gain(self.forecaster.error).gain
        return min(gain, self.budget * self.family.largest) ** self.family.exponent

    def _ranked(self) -> Iterator[Schedule]:
        """The best first. The search is left out if the limit's best step is accepted."""
        problem, family = self.problem, self.family
        if own := problem.algorithm.default_schedule:
            self.method = "the algorithm's own gain"
            yield from _own_schedules(problem, own, family.largest)
            return
        first = family.schedule(self._guess(with_ties=False), family.largest)
        candidates = [*family.constants(), *family.around(first.gain)]
        if self._route(first).simulated < self.budget:
            try:
                if in_the_limit := self._probe():
                    self.method = "the best gain in the limit, which this budget reaches"
                    yield in_the_limit
            except TooLargeError:
                if not (candidates := family.constants()):  # which may have levelled off
                    raise
        for retreat in range(RETREATS):
            if self._try(candidates):
                break
            candidates = replace(family, largest=family.largest / 4 ** (retreat + 1)).around(
                first.gain
            )
        else:
            return
        self._descend()
        if self._brief:
            yield from (trial.sample.route.schedule for trial in self.ranking(self._try([])))
        else:
            yield from self._final()

    def _probe(self) -> Schedule | None:
        """Find what work a checked forecast needs. Gives the limit's best step if that holds."""
        forecaster = self.forecaster
        schedule = self.family.schedule(self._guess(with_ties=True), self.family.largest)
        with suppress(BlowUpError):
            precision = Precision(mse=0.07, p_optimal=1.0, least_runs=32)
            sample = forecaster.sample(schedule, self._points, precision, purpose=SEARCHING)
            most = forecaster.effort * MOST_RUN_WORK
            simulating, leaping = sample.route.allowance
            self._allowance = min(simulating, most / 2), min(max(leaping, simulating) * 4, most)
            limit = forecaster.leading_term(schedule, float(sample.last.steps.mean()))
            reached = (
                self._plain and limit and is_level(sample.last.squares - limit, TOLERANCE * limit)
            )
            trial = self._trial(sample)
            if reached and self._is_tame(sample) and self.ranking.loses_next_to_nothing(trial):
                return schedule
        return None

    def _route(self, schedule: Schedule) -> Route:
        seed = self.forecaster.stream(SEARCHING)
        return self.forecaster.planner.route(schedule, self._points, seed, *self._allowance)

    def _try(self, schedules: list[Schedule]) -> list[Trial]:
        """Race those that are new, without the checks. Gives all that have not blown up so far.

        Each gets a quarter of its runs, and the rest only if it may still be the best.
        """
        routes: list[Route] = []
        for schedule in schedules:
            known = [*self._trials, *(route.schedule for route in routes)]
            if not any(are_alike(schedule, each) for each in known):
                routes.append(self._route(schedule))
        if not self._trials:
            runs = self.forecaster.effort * TRIAL_WORK / max(route.work for route in routes)
            usual = min(USUAL_RUNS, max(4 * runs, FEWEST_RUNS))
            runs = 2 ** int(math.log2(np.clip(runs, usual, MOST_RUNS)))
            self._runs = max(runs // 2 if self._brief else runs, FEWEST_RUNS)
        first = max(self._runs // 4, FEWEST_RUNS)
        self._add_runs(routes, range(first))
        while trials := [each for each in self._trials.values() if each]:
            samples = (each.sample for each in self.ranking.contenders(trials))
            if not (routes := [each.route for each in samples if each.runs < self._runs]):
                break
            self._add_runs(routes, range(first, self._runs))
        return trials

    def _add_runs(self, routes: list[Route], runs: range) -> None:
        for sample in self.forecaster.run(routes, runs, checked=False) if routes else ():
            if earlier := self._trials.get(sample.route.schedule):
                sample = Sample.joined([earlier.sample, sample])
            sound = self._is_tame(sample) and not sample.exhausted
            self._trials[sample.route.schedule] = self._trial(sample) if sound else None

    def _descend(self) -> None:
        """Where the policy decides, the walk also sets out from the best policy."""
        trials, stride = self._try([]), 2.0
        for _ in range(MOST_MOVES):
            best = self.ranking(trials)[0]
            leaders = [best]
            if best is not self.ranking.by_mse(trials)[0]:
                leaders.append(self.ranking.by_loss(trials)[0])
            trials = self._try(
                [
                    each
                    for leader in leaders
                    for each in self.family.neighbors(leader.sample.route.schedule, stride)
                ]
            )
            new = self.ranking(trials)[0]
            if (
                WORTHWHILE * best.mse <= new.mse <= best.mse
                or new.mse <= self.forecaster.negligible
            ):
                if stride < 2:
                    return
                stride = math.sqrt(2)

    def _final(self) -> list[Schedule]:
        """The leaders get more runs, and the checks, without which leaps may have misled."""
        trials, ranking = self._try([]), self.ranking
        ranked = ranking(trials)
        leapt = any(each.sample.route.simulated < self.budget for each in trials)
        leaders = (ranked if leapt else ranking.contenders(trials))[:FINALISTS]
        if ranked[0] is not (least_mse := ranking.by_mse(trials)[0]):
            leaders += ranking.by_loss(trials)[:2]
        finals, refusal = [], None
        precision = Precision(runs=FINAL_FACTOR * self._runs)
        is_decided = len(leaders) == 1 and not leapt
        for trial in (each for each in trials if each in leaders and not is_decided):
            try:
                schedule = trial.sample.route.schedule
                sample = self.forecaster.sample(schedule, self._points, precision, purpose=DECIDING)
                finals += [self._trial(sample)] * self._is_tame(sample)
            except BlowUpError:
                continue
            except TooLargeError as error:
                if refusal and not finals:
                    raise
                refusal = error
        if refusal and not finals:
            raise refusal
        finals = ranking(finals) if finals else []
        if finals and least_mse not in leaders and least_mse.mse < finals[0].mse:
            self.rival = least_mse
        self.method = f"{ranking.description}, of {len(self._trials)} schedules"
        return list(dict.fromkeys(each.sample.route.schedule for each in (*finals, *ranked)))

    @cached_property
    def _largest_error(self) -> float:
        problem, dynamics = self.problem, self.problem.dynamics
        if self._bounded or not problem.algorithm.takes_step:
            return math.inf
        sizes = (
            np.abs(problem.table(each)).max()
            for each in (self.forecaster.starts, problem.theta_star)
        )
        return EXCURSION * float(sum(sizes) + (np.abs(dynamics.cost) + dynamics.cost_std).max())

    def _is_tame(self, sample: Sample) -> bool:
        peaks = (sample.readings[n].largest.max() for n in sample.route.points)
        return not sample.diverged and all(peak <= self._largest_error for peak in peaks)


def _own_schedules(problem: Problem, own: Schedule, largest: float) -> list[Schedule]:
    """Its own gain, with ever smaller first steps."""
    if not problem.algorithm.takes_step:
        return [problem.schedule(None)]
    firsts = [largest / 4**retreat for retreat in range(RETREATS)]
    if isinstance(own, Constant):
        return [Constant(first) for first in firsts]
    return [Harmonic(own.gain, own.gain / first) for first in firsts]
