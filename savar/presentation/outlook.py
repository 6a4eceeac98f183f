"""The error that a step really has at a budget, beside what its limit suggests."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from savar.errors import SavarError
from savar.numerics.display import with_error
from savar.presentation.sections import Section
from savar.problem.problem import Problem
from savar.problem.schedules import Schedule
from savar.studies.forecast.forecaster import BlowUpError, Forecaster, Options, Precision
from savar.studies.forecast.result import Forecast
from savar.studies.recommend.result import Recommendation, advise, budget_of

FAR = 2.0  # times the limit's figure, or a share of it
WORTH_A_CHANGE = 0.7  # of the MSE or of the value lost
PRECISION = Precision(mse=0.05, p_optimal=0.03, least_runs=64)


class Outlook:
    """The forecast of a schedule or, without one, of the recommended one."""

    forecast: Forecast | None = None
    failure: SavarError | None = None  # why there is no forecast
    by_the_limit: float | None = None  # the MSE that the limit suggests
    is_far = False  # whether that would mislead
    advice: Recommendation | None = None  # a clearly better step, where the limit is no guide

    def __init__(
        self, problem: Problem, schedule: Schedule | None, error: Any, theta0: Any, **options: Any
    ) -> None:
        """The options are those of `recommend`."""
        length = options.pop("budget", None), options.pop("episodes", None)
        self.schedule, (self.unit, self.budget) = schedule, budget_of(problem, *length)
        precision = replace(PRECISION, runs=Precision.of(options.pop("runs", None)).runs)
        forecaster = Forecaster(problem, error, theta0, self.unit, Options.of(**options))
        try:
            if schedule is None:
                ahead = advise(forecaster, self.budget, None, precision).forecast
            else:
                ahead = Forecast(forecaster, forecaster.sample(schedule, [self.budget], precision))
        except SavarError as failure:
            self.failure, self.is_far = failure, isinstance(failure, BlowUpError)
        else:
            self.forecast = ahead
            if ahead.limit is not None:
                self.by_the_limit = limit = float(ahead.limit[-1])
                slack = 2 * ahead.mse_standard_error[-1] + forecaster.negligible
                self.is_far = not limit / FAR - slack <= ahead.mse[-1] <= FAR * limit + slack
        if schedule and (self.is_far or (self.forecast and self.by_the_limit is None)):
            with suppress(SavarError):
                advice = advise(forecaster, self.budget, None, precision)
                self.advice = advice if self._is_clearly_better(advice) else None

    def _is_clearly_better(self, advice: Recommendation) -> bool:
        if self.forecast is None or advice.mse < WORTH_A_CHANGE * self.forecast.mse[-1]:
            return True
        loss, error = self.forecast.final_value_loss
        slack = 2 * error if error > 0 else 0.0  # An infinite loss has no standard error.
        return advice.value_loss < WORTH_A_CHANGE * loss - slack

    def verdict(self) -> str:
        length, ahead = f"{self.budget:,} {self.unit}", self.forecast
        if ahead is None:
            words = [f"There is no figure for {length}. {self.failure}"]
        else:
            step = ahead.schedule.formula(ahead.problem.count)
            step = f"the step {step}" if self.schedule else f"the recommended step, {step},"
            mse = with_error(ahead.mse[-1], ahead.mse_standard_error[-1])
            words = [f"After {length} the MSE under {step} is {mse}."]
        if ahead and self.is_far:
            words = [f"The limit is no guide at this budget. {words[0]}"]
            words.append(f"The limit would suggest {self.by_the_limit:.3g}.")
        if advice := self.advice:
            step = advice.schedule.formula(advice.problem.count)
            mse = with_error(advice.mse, advice.mse_standard_error)
            policy = f", and its policy loses {advice.value_loss:.2g}" * (advice.value_loss > 0)
            if ahead and advice.mse >= WORTH_A_CHANGE * ahead.mse[-1]:  # It wins by its policy.
                loss = f"{advice.value_loss:.2g}, not {with_error(ahead.final_value_loss[0], 0, 2)}"
                policy = f", but its policy loses {loss}"
            words.append(f"For this budget use the step {step} instead: its MSE is {mse}{policy}.")
        elif ahead and self.is_far:
            words.append("No clearly better step was found.")
        return " ".join(words)

    def section(self) -> Section:
        rows = self.forecast.rows() if self.forecast else ()
        return Section(f"After {self.budget:,} {self.unit}", rows=rows)

    def as_json(self) -> dict[str, Any]:
        figures = dict.fromkeys(("mse", "p_optimal", "value_loss"), (math.nan, math.nan))
        if ahead := self.forecast:
            figures["mse"] = ahead.mse[-1], ahead.mse_standard_error[-1]
            figures["p_optimal"] = ahead.p_optimal[-1], ahead.p_optimal_standard_error[-1]
            figures["value_loss"] = ahead.final_value_loss
        data: dict[str, Any] = {"budget": self.budget, "budget_unit": self.unit}
        for name, (value, error) in figures.items():
            data |= {f"{name}_at_budget": value, f"{name}_at_budget_standard_error": error}
        better = self.advice and self.advice.schedule
        return data | {"far_from_limit": self.is_far, "better_schedule": better}
