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
    standard_error: float = 0.0  # of the AMSE, if that is sampled
    samples_per_step: int = 1
    mse: float = math.nan  # at the budget
    mse_standard_error: float = math.nan


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Design(Summary, Performance):
    """The sampling with the least AMSE. `algorithm` and `schedule` are ready to run.

    Along a trajectory `behavior[x]` is the law of the action in state x, for
    `Trajectory(behavior)`. For i.i.d. pairs the whole table is one law, for `IID(behavior)`.
    """

    schedule: Schedule
    pi: Floats
    behavior: Floats  # [x, u]
    frozen_amse: float  # with the greedy policy held fixed; it is `amse` unless ties matter
    excess: float  # that is at most 1 + excess times the least of any sampling and gain
    weights: Floats  # [x, u] the w of AMSE = Σ w/π, with the policy frozen
    present: Performance
    findings: tuple[Finding, ...]
    problem: Problem  # with the present sampling
    error: Any
    budget: int | None = None

    @property
    def sampling(self) -> Sampling:
        return self.algorithm.rule.sampling

    @property
    def gain(self) -> float:
        return self.schedule.gain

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
        return _ratio_error(*((each.amse, each.standard_error) for each in (self.present, self)))

    @property
    def saving_at_budget(self) -> float:
        """The present sampling's forecast MSE over the design's. NaN without a budget."""
        return _ratio(self.present.mse, self.mse)

    @property
    def saving_at_budget_standard_error(self) -> float:
        return _ratio_error(*((each.mse, each.mse_standard_error) for each in (self.present, self)))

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

    def checked_at(self, budget: int, **options: Any) -> "Design":
        """The same, with both samplings forecast after this many samples.

        The options are those of `forecast`, such as `theta0`, `effort` and `rng`.
        """
        from savar.studies.forecast import forecast  # which loads numba

        def figures(each: Performance) -> dict[str, Any]:
            case = self.problem.mdp, each.algorithm, each.schedule or self.schedule
            steps = [max(budget // each.samples_per_step, 1)]
            ahead = forecast(*case, steps=steps, error=self.error, **options)
            return {"mse": ahead.mse.item(), "mse_standard_error": ahead.mse_standard_error.item()}

        budget = whole_number(budget, "budget")
        present = replace(self.present, **figures(self.present))
        return replace(self, present=present, budget=budget, **figures(self))

    def most_wanted(self) -> list[tuple[tuple[Any, Any], float, float]]:
        """The few pairs whose added visits save the most: label, present share, designed share."""
        if self.present.pi is None:
            return []
        tables = self.weights, self.present.pi, self.pi
        weights, before, after = (self.problem.per_pair(table, "table") for table in tables)
        with np.errstate(all="ignore"):
            gained = np.where(before == 0, np.inf, weights * (1 / before - 1 / after))
        order = np.argsort(-gained, kind="stable")[:PAIRS_SHOWN]
        label = self.problem.pair_label
        return [(label(i), float(before[i]), float(after[i])) for i in order if gained[i] > 0]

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
            hint = "The limit can be far off: budget= checks a number of samples."
            return [hint] if self.amse > 0 else []
        found = self.saving_at_budget
        change = f"{found:.3g} times smaller" if found >= 1 else f"{1 / found:.3g} times larger"
        if abs(found - 1) < max(2 * self.saving_at_budget_standard_error, 0.005):
            change = "about the same"
        after = f"After {self.budget:,} samples"
        if self.saving <= 1:  # there is nothing to confirm
            return [f"{after} the MSE is {change}."]
        if self.confirmed:
            return [f"{after} the forecast confirms a saving: the MSE is {change}."]
        remedy = "For this budget, try floor=0.3, and take the step from recommend()."
        return [f"{after} the saving is not reached yet: the MSE is {change}.", remedy]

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
            rows.append(("MSE at the budget", with_error(self.mse, self.mse_standard_error)))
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
