"""A designed sampling, beside the present one."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from savar.errors import Finding
from savar.numerics.arrays import Floats, whole_number
from savar.numerics.display import Summary, with_error
from savar.problem.algorithms import Algorithm
from savar.problem.problem import Problem
from savar.problem.sampling import Sampling, Trajectory
from savar.problem.schedules import Schedule

PAIRS_SHOWN = 5
REACHED = 0.9  # of the saving in the limit


@dataclass(frozen=True, eq=False)
class Performance:
    """An algorithm at its best step, per sample. The AMSE is NaN where no theory gives it."""

    algorithm: Algorithm
    schedule: Schedule | None  # None where no step is best
    pi: Floats | None  # [x, u] each pair's share of the samples
    amse: float
    standard_error: float
    samples_per_step: int
    mse: float = math.nan  # at the budget
    mse_standard_error: float = math.nan

    def at(self, budget: int, design: "Design", **options: Any) -> "Performance":
        from savar.studies.forecast import forecast  # which loads numba

        mdp, schedule = design.problem.mdp, self.schedule or design.schedule
        steps = [max(budget // self.samples_per_step, 1)]
        ahead = forecast(mdp, self.algorithm, schedule, steps=steps, error=design.error, **options)
        spread = float(ahead.mse_standard_error[-1])
        return replace(self, mse=float(ahead.mse[-1]), mse_standard_error=spread)


@dataclass(frozen=True, eq=False, repr=False)
class Design(Summary):
    """The sampling with the least AMSE. `algorithm` and `schedule` are ready to run.

    Along a trajectory `behavior[x]` is the law of the action in state x, for
    `Trajectory(behavior)`. For i.i.d. pairs the whole table is one law, for `IID(behavior)`.
    """

    behavior: Floats  # [x, u]
    frozen_amse: float  # with the greedy policy held fixed; it is `amse` unless ties matter
    excess: float  # that is at most 1 + excess times the least of any sampling and gain
    weights: Floats  # [x, u] the w of AMSE = Σ w/π, with the policy frozen
    designed: Performance
    present: Performance
    findings: tuple[Finding, ...]
    problem: Problem  # with the present sampling
    error: Any
    budget: int | None = None

    @property
    def algorithm(self) -> Algorithm:
        return self.designed.algorithm

    @property
    def sampling(self) -> Sampling:
        return self.algorithm.rule.sampling

    @property
    def schedule(self) -> Schedule:
        assert self.designed.schedule is not None
        return self.designed.schedule

    @property
    def gain(self) -> float:
        return self.schedule.gain

    @property
    def pi(self) -> Floats:
        """[x, u] each pair's share of the visits."""
        assert self.designed.pi is not None
        return self.designed.pi

    @property
    def amse(self) -> float:
        return self.designed.amse

    @property
    def standard_error(self) -> float:
        """That of `amse`: 0 unless it is sampled."""
        return self.designed.standard_error

    @property
    def lower_bound(self) -> float:
        """No sampling of this kind has a smaller AMSE at any gain, with the policy frozen."""
        return self.frozen_amse / (1 + self.excess)

    @property
    def saving(self) -> float:
        """How many times more samples the present sampling needs for the same error."""
        return _ratio(self.present.amse, self.amse)

    @property
    def saving_standard_error(self) -> float:
        return _ratio_error(*((each.amse, each.standard_error) for each in self._both))

    @property
    def saving_at_budget(self) -> float:
        """The present sampling's forecast MSE over the design's. NaN without a budget."""
        return _ratio(self.present.mse, self.designed.mse)

    @property
    def saving_at_budget_standard_error(self) -> float:
        return _ratio_error(*((each.mse, each.mse_standard_error) for each in self._both))

    @property
    def confirmed(self) -> bool | None:
        """Whether the forecast shows nine tenths of the saving, to within two standard errors.

        A saving that is unknown or infinite is confirmed by any clear one. None without a budget.
        """
        if self.budget is None:
            return None
        found, reach = self.saving_at_budget, 2 * self.saving_at_budget_standard_error
        wanted = REACHED * self.saving if math.isfinite(self.saving) else 1.0
        return found + reach >= wanted and found - reach > min(wanted, 1.0)

    @property
    def _both(self) -> tuple[Performance, Performance]:
        return self.present, self.designed

    def checked_at(self, budget: int, **options: Any) -> "Design":
        """The same, with both samplings forecast after this many samples.

        The options are those of `forecast`, such as `theta0`, `effort` and `rng`.
        """
        budget = whole_number(budget, "budget")
        present, designed = (each.at(budget, self, **options) for each in self._both)
        return replace(self, present=present, designed=designed, budget=budget)

    def most_wanted(self) -> list[tuple[tuple[Any, Any], float, float]]:
        """The few pairs whose added visits save the most: label, present share, designed share."""
        if self.present.pi is None:
            return []
        tables = self.weights, self.present.pi, self.pi
        weights, before, after = map(self._per_pair, tables)
        with np.errstate(all="ignore"):
            gained = np.where(before == 0, np.inf, weights * (1 / before - 1 / after))
        order = np.argsort(-gained, kind="stable")[:PAIRS_SHOWN]
        label = self.problem.pair_label
        return [(label(i), float(before[i]), float(after[i])) for i in order if gained[i] > 0]

    def _per_pair(self, table: Floats) -> Floats:
        return self.problem.per_pair(table, "table")

    def headline(self) -> str:
        what = "behaviour" if isinstance(self.sampling, Trajectory) else "law of i.i.d. pairs"
        if self.present.amse == self.amse == 0:
            verdict = f"No noise reaches this error, so this {what} only evens out the visits."
        elif self.saving - 2 * self.saving_standard_error > 1:
            factor = "finite" if self.saving == math.inf else f"{self.saving:.3g} times smaller"
            verdict = f"This {what} makes the asymptotic error {factor}."
        elif math.isnan(self.saving):
            verdict = f"With this {what}, the MSE tends to {self.amse:.3g}/n."
        else:
            verdict = f"This {what} does no better than the present sampling."
        return " ".join([verdict, *self._at_budget(), *map(str, self.findings)])

    def _at_budget(self) -> list[str]:
        if self.budget is None:
            return ["The limit can be far off: budget= checks a number of samples."] * (
                self.amse > 0
            )
        found = self.saving_at_budget
        change = f"{found:.3g} times smaller" if found >= 1 else f"{1 / found:.3g} times larger"
        if abs(found - 1) < max(2 * self.saving_at_budget_standard_error, 0.005):
            change = "about the same"
        if self.saving <= 1:  # there is nothing to confirm
            return [f"After {self.budget:,} samples the MSE is {change}."]
        status = (
            "the forecast confirms a saving" if self.confirmed else "the saving is not reached yet"
        )
        remedy = "For this budget, try floor=0.3, and take the step from recommend()."
        words = [f"After {self.budget:,} samples {status}: the MSE is {change}."]
        return words if self.confirmed else [*words, remedy]

    def rows(self) -> list[tuple[str, Any]]:
        rows = [
            ("gain", self.gain),
            ("AMSE", with_error(self.amse, self.standard_error, 6)),
            ("above the least possible", f"by at most {math.ceil(1e4 * self.excess) / 100:g}%"),
            ("present AMSE", with_error(self.present.amse, self.present.standard_error, 6)),
            ("saving", with_error(self.saving, self.saving_standard_error)),
        ]
        if self.budget is not None:
            found = self.saving_at_budget, self.saving_at_budget_standard_error
            mse = self.designed.mse, self.designed.mse_standard_error
            rows.append(("MSE at the budget", with_error(*mse)))
            rows.append(("saving at the budget", with_error(*found)))
        for (state, action), before, after in self.most_wanted():
            pair = f"({state}, {action})" if action != "" else state
            rows.append((f"visit {pair} more", f"{100 * before:.3g}% → {100 * after:.3g}%"))
        return rows

    def plot(self, ax: Any = None) -> Any:
        """Each pair's share of the visits, at present and as designed."""
        from savar.presentation import plots

        return plots.visit_shares(self, ax=ax)


def _ratio(top: float, bottom: float) -> float:
    if top == bottom:
        return 1.0
    return top / bottom if bottom else top * math.inf


def _ratio_error(top: tuple[float, float], bottom: tuple[float, float]) -> float:
    """The standard error of a ratio of two independent figures, each with its own."""
    ratio = _ratio(top[0], bottom[0])
    if not math.isfinite(ratio):
        return math.nan if math.isnan(ratio) else 0.0
    return ratio * math.hypot(*(e / value for value, e in (top, bottom) if 0 < value < math.inf))
