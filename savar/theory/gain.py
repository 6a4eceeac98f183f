"""The gain that minimises the asymptotic mean squared error."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from savar.errors import ArgumentError, Finding, InfiniteVarianceError, PrecisionError
from savar.numerics.display import Summary
from savar.problem.measures import Measure
from savar.theory.findings import noiseless, unstable
from savar.theory.law import Law
from savar.theory.norms import amse_of, best_gain_of, method_of


@dataclass(frozen=True, eq=False, repr=False)
class OptimalGain(Summary):
    """The best g for the step g/n, beside the rule of thumb 1/(1 − γ) or 1/(1 − ρ*γ).

    Where no minimiser exists, `attained` is false, `findings` says why, and `gain` is twice the
    threshold, which makes the slowest mode forget its start as 1/n.
    """

    gain: float
    attained: bool
    min_gain: float
    findings: tuple[Finding, ...]
    linearization: Any  # the Linearization that it belongs to
    error: Any
    _law: Law
    _measure: Measure

    @classmethod
    def of(cls, lin: Any, error: Any) -> "OptimalGain":
        """The search alone: the AMSE at its end is computed on first use."""
        law, measure = lin._law(error)
        if not measure.reads.any():
            raise ArgumentError(
                f"The {measure.name} error is zero whatever θ is, as the gaps are where no state "
                "has a choice.",
                'Use error="full".',
            )
        rate, min_gain, problem = law.rate(measure).value, law.threshold(measure), lin.problem
        if rate <= 0:
            why = unstable(problem, law, rate)
            raise InfiniteVarianceError(why.message, why.remedy, rate=rate, min_gain=min_gain)
        if law.system.noise.any():
            has_shape = not (problem and problem.algorithm.attains_optimum)
            gain, on_boundary = best_gain_of(law, measure, has_shape)
            if gain <= min_gain:  # which is then only a bound
                min_gain = law.safe_gain_below(gain, measure)
            found = (law.why_no_optimum(min_gain, gain),) if on_boundary else ()
        else:
            gain, found = 1 / rate or 1.0, (noiseless(rate),)
        return cls(gain, not found, min_gain, found, lin, error, law, measure)

    @cached_property
    def _amse(self) -> tuple[float, float]:
        is_noisy = self._law.system.noise.any()
        return amse_of(self._law, self.gain, self._measure) if is_noisy else (0.0, 0.0)

    @property
    def amse(self) -> float:
        return self._amse[0]

    @property
    def standard_error(self) -> float:
        return self._amse[1]

    @property
    def method(self) -> str:
        return method_of(self._law, self._measure)

    @property
    def min_gain_is_bound(self) -> bool:
        return self.linearization.threshold_is_bound(self.error)

    @property
    def rule_of_thumb(self) -> float:
        return self.linearization.rule_of_thumb

    @cached_property
    def rule_of_thumb_amse(self) -> float:
        """inf at or below the threshold, and nan where floating point cannot tell."""
        if self.rule_of_thumb == self.gain:
            return self.amse
        if self.rule_of_thumb == math.inf:
            return math.inf
        try:
            return self.linearization.amse(self.rule_of_thumb, self.error)
        except PrecisionError:
            return math.nan

    @property
    def rule_of_thumb_cost(self) -> float:
        """How many times more samples the rule of thumb needs for the same error."""
        if self.rule_of_thumb_amse == self.amse:
            return 1.0
        return self.rule_of_thumb_amse / self.amse if self.amse else math.inf

    def headline(self) -> str:
        if not self.attained:
            return " ".join(str(finding) for finding in self.findings)
        step = self.linearization.step
        return f"The step {step} has the least asymptotic error at g = {self.gain:.6g}."

    def rows(self) -> list[tuple[str, Any]]:
        sampled = [("standard error", self.standard_error)] if self.standard_error else []
        return [
            ("gain", self.gain),
            ("AMSE", self.amse),
            *sampled,
            ("threshold" + ", at most" * self.min_gain_is_bound, self.min_gain),
            ("rule of thumb", self.rule_of_thumb),
            ("its AMSE ÷ the best", self.rule_of_thumb_cost),
            ("method", self.method),
        ]

    def plot(self, ax: Any = None) -> Any:
        """The AMSE against the gain."""
        from savar.presentation import plots

        return plots.gain_curve(self.linearization, error=self.error, ax=ax)
