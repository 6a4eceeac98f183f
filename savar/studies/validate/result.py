"""The result of a validation."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from savar.errors import NoTheoryError
from savar.numerics.arrays import Floats, Ints
from savar.numerics.display import Summary, with_error
from savar.numerics.random import Seed
from savar.problem.schedules import Schedule
from savar.simulation.estimates import Estimate
from savar.simulation.runs import Runs
from savar.theory.linearization import Linearization

if TYPE_CHECKING:
    from savar.studies.forecast import Forecast


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Summary):
    """A prediction beside the runs. None marks what these runs or this theory cannot give.

    `verdict` is "agrees", "not yet asymptotic", "infinite variance", "diverged", "inconclusive"
    or "disagrees". `predicted`, `observed` and `standard_error` are of n·MSE at the last step.
    """

    verdict: str
    predicted: float
    observed: float
    standard_error: float
    predicted_error: float  # 0 unless the prediction is sampled, as under ties
    expected: float | None  # beside given iterates: the n·MSE of a right implementation at this n
    expected_error: float | None
    late: float | None  # the n·MSE that runs keep at a very large n, if the verdict needed it
    late_error: float | None
    method: str  # of the prediction
    reason: str  # for the verdict
    bias: float | None  # n·‖mean error‖², the part of `observed` that is not variance
    predicted_bias: float | None
    shape_distance: float | None  # between the whitened covariances, relative to their size
    shape_p_value: float | None
    coverage: float | None  # of the predicted 95% intervals, over entries and runs
    coverage_error: float | None
    slope: float | None  # of log MSE against log n, from the step `slope_from` on
    slope_error: float | None
    slope_from: int | None
    predicted_slope: float
    steps: Ints  # [k] the checkpoints
    mse: Estimate  # [k] at each of them
    predicted_mse: Floats | None  # [k] the leading term, unless the variance is infinite
    errors: Floats  # [run, entry] √n·error at the last step
    linearization: Linearization
    schedule: Schedule
    error: Any
    theta0: Any
    seed: Seed
    runs: Runs | None  # savar's own; beside given iterates, those behind `expected`

    @property
    def n_runs(self) -> int:
        return len(self.errors)

    @property
    def variance(self) -> float | None:
        """n·tr Cov(error), the part of `observed` that is not bias."""
        return None if self.bias is None else self.observed - self.bias

    @property
    def bias_share(self) -> float | None:
        return None if self.bias is None else self.bias / (self.observed or 1.0)

    @cached_property
    def forecast(self) -> "Forecast":
        """The finite-n forecast at the same checkpoints."""
        from savar.studies.forecast import forecast

        problem = self.linearization.problem
        if problem is None:
            raise NoTheoryError("A forecast needs an MDP.", "Use linearization.mse for the limit.")
        options = {"steps": self.steps, "error": self.error, "theta0": self.theta0}
        return forecast(problem.mdp, problem.algorithm, self.schedule, **options)

    @property
    def explanation(self) -> str:
        """The verdict's grounds, in plain words."""
        if self.observed == math.inf:
            return self.reason
        observed = with_error(self.observed, self.standard_error)
        figures = f"After {self.steps[-1]:,} steps n·MSE is {observed}"
        if self.predicted < math.inf:
            figures += f", against the predicted {with_error(self.predicted, self.predicted_error)}"
        if 0 < self.predicted < math.inf:
            ratio = self.observed / self.predicted
            noise = math.hypot(self.standard_error, ratio * self.predicted_error) / self.predicted
            figures += f" ({with_error(ratio, noise)} times)"
        return f"{figures}. {self.reason}"

    def headline(self) -> str:
        return f"Verdict: {self.verdict}. {self.explanation}"

    def rows(self) -> list[tuple[str, Any]]:
        predicted = with_error(self.predicted, self.predicted_error, 6)
        rows: list[tuple[str, Any]] = [
            ("runs × steps", f"{self.n_runs:,} × {self.steps[-1]:,}"),
            ("step", self.schedule.formula("k")),
            ("predicted n·MSE", f"{predicted} ({self.method})"),
            ("observed n·MSE", with_error(self.observed, self.standard_error, 6)),
        ]
        if self.expected is not None:
            rows.append(("expected at this n", with_error(self.expected, self.expected_error, 6)))
        if self.late is not None:
            rows.append(("at a very large n", with_error(self.late, self.late_error, 6)))
        if self.bias is not None:
            share = f"{self.bias_share:.1%}"
            if self.predicted_bias:
                share += f" (predicted {self.predicted_bias / self.predicted:.1%})"
            rows.append(("bias's share of it", share))
        if (distance := self.shape_distance) is not None:
            shape = f"relative distance {distance:.2g}" if distance else "as near as chance allows"
            rows.append(("whole covariance", f"{shape} (p = {self.shape_p_value:.2g})"))
        if self.coverage is not None:
            rows.append(("95% intervals cover", f"{self.coverage:.1%} ± {self.coverage_error:.1%}"))
        if self.slope is not None:
            slope = with_error(self.slope, self.slope_error)
            expected = f" (predicted {self.predicted_slope:.3g})" if self.predicted else ""
            rows.append(("slope of log MSE", f"{slope} from step {self.slope_from:,}{expected}"))
        return rows

    def plot(self, ax: Any = None) -> Any:
        """The simulated error against n, with the limit and the forecast."""
        from savar.presentation import plots

        return plots.validation(self, ax=ax)
