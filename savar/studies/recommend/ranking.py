"""Which of the schedules that were tried is best."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from savar.errors import ArgumentError
from savar.numerics.arrays import Floats
from savar.problem.measures import Measure
from savar.problem.problem import Problem
from savar.problem.schedules import Constant
from savar.studies.forecast.findings import unseen_mse
from savar.studies.forecast.policy import value_losses
from savar.studies.forecast.reading import mean_and_error
from savar.studies.forecast.route import Sample

SHARE_OF_LOSS = 0.5  # A policy is about as good if it loses this much more than the best one,
SHARE_OF_STAKE = 0.0025  # or this share of what there is to lose,
CHANCE = 1.5  # or this many standard errors more.
BEATEN = 3.0  # standard errors
SIMPLICITY = 0.97
EVALUATED_STATES = 2**13  # over the policies whose loss is found, for each 32 runs


@dataclass(frozen=True, eq=False)
class Trial:
    """The runs of one schedule. Every schedule meets the same random numbers."""

    problem: Problem
    measure: Measure
    sample: Sample

    @cached_property
    def mse(self) -> float:
        """A large step soon forgets a rare outcome, so a few runs would miss its harm."""
        unseen = unseen_mse(self.problem, self.measure, self.sample, self.sample.route.points[-1])
        return max(self.sample.last.mse[0], unseen)

    @cached_property
    def losses(self) -> Floats:
        """[run]"""
        runs = max(EVALUATED_STATES // self.problem.dynamics.n_states, 8)
        return value_losses(
            self.problem, self.sample.last.actions[: runs * max(self.sample.runs // 32, 1)]
        )


class Ranking:
    def __init__(self, problem: Problem, objective: str | None, negligible: float) -> None:
        if not (objective is None or (isinstance(objective, str) and objective in OBJECTIVES)):
            raise ArgumentError(
                f'objective must be "mse", "value_loss" or None, not {objective!r}.'
            )
        if not problem.learns_policy and objective == "value_loss":
            raise ArgumentError(f"{problem.rule.name} learns no policy.", 'Use objective="mse".')
        self.objective = objective if problem.learns_policy else "mse"
        self._problem, self._negligible = problem, negligible

    @property
    def description(self) -> str:
        return OBJECTIVES.get(self.objective, "least MSE among the best policies")

    @cached_property
    def _stake(self) -> float:
        """The size or the span of the optimal values, but at most what a random policy loses."""
        problem, dynamics = self._problem, self._problem.dynamics
        counts, values = np.diff(dynamics.pair_start), problem.mdp.optimal_values
        losses = value_losses(
            problem, np.random.default_rng(0).integers(counts, size=(8, len(counts)))
        )
        level = values.level_cost / ((1 - problem.gamma) or 1.0)
        relative = dynamics.state_minimum(values.relative)
        size = max(abs(float(dynamics.start @ relative) + level), float(np.ptp(relative)))
        return min(float(losses.mean()), size)

    def loses_next_to_nothing(self, trial: Trial) -> bool:
        slack = SHARE_OF_STAKE * self._stake if self.objective is None else 0.0
        return self.objective == "mse" or trial.losses.mean() <= slack

    def by_mse(self, trials: list[Trial]) -> list[Trial]:
        """A constant step wins a near-draw, and errors that are all rounding keep their order."""

        def error(trial: Trial) -> float:
            is_constant = isinstance(trial.sample.route.schedule, Constant)
            return max(trial.mse, self._negligible) * (SIMPLICITY if is_constant else 1.0)

        return sorted(trials, key=error)

    def by_loss(self, trials: list[Trial]) -> list[Trial]:
        """A policy that never ends its episode is worse than any other."""
        return sorted(self.by_mse(trials), key=lambda trial: _finite(trial.losses).mean())

    def __call__(self, trials: list[Trial]) -> list[Trial]:
        """The best first."""
        ordered = self.by_mse(trials)
        if self.objective == "mse" or self.loses_next_to_nothing(ordered[0]):
            return ordered
        by_loss = self.by_loss(trials)
        if self.objective == "value_loss":
            return by_loss
        good = [trial for trial in ordered if self._is_about_as_good(trial, by_loss[0])]
        return good + [trial for trial in by_loss if trial not in good]

    def contenders(self, trials: list[Trial]) -> list[Trial]:
        """The same, best first, without those that the runs so far show to be worse."""
        best, *others = self(trials)
        if not self.loses_next_to_nothing(best):  # Policies decide, and need all their runs.
            return [best, *others]
        return [best, *(each for each in others if not self._errs_more(each, best))]

    def _errs_more(self, trial: Trial, best: Trial) -> bool:
        both = slice(min(trial.sample.runs, best.sample.runs))
        own, least = (each.sample.last.squares[both] + self._negligible for each in (trial, best))
        excess, error = mean_and_error(np.log(own / least))
        return trial.mse > best.mse and excess > BEATEN * error

    def _is_about_as_good(self, trial: Trial, best: Trial) -> bool:
        both = slice(min(len(trial.losses), len(best.losses)))
        own, least = _finite(trial.losses[both]), _finite(best.losses[both])
        excess, error = mean_and_error(own - least)
        slack = max(SHARE_OF_LOSS * least.mean(), SHARE_OF_STAKE * self._stake)
        # One bad run is its own standard error, and must not excuse itself without bound.
        return excess <= max(slack, min(CHANCE * error, 2 * slack))


OBJECTIVES: dict[str | None, str] = {"mse": "least MSE", "value_loss": "least value lost"}


def _finite(losses: Floats) -> Floats:
    return np.where(losses < math.inf, losses, 1e100)
