"""The gain that minimises the asymptotic mean squared error."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from savar.errors import Finding, PrecisionError
from savar.numerics.display import Summary


@dataclass(frozen=True, eq=False, repr=False)
class OptimalGain(Summary):
    """The best g for the step g/n, beside the rule of thumb 1/(1 − γ) or 1/(1 − ρ*γ).

    Where no minimiser exists, `attained` is false, `findings` says why, and `gain` is twice the
    threshold, which makes the slowest mode forget its start as 1/n.
    """

    gain: float
    amse: float
    standard_error: float
    attained: bool
    min_gain: float
    method: str
    findings: tuple[Finding, ...]
    linearization: Any  # the Linearization that it belongs to
    error: Any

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
