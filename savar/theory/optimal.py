"""The laws of methods that attain the optimal covariance Σ* = A⁻¹Σ_ΔA⁻ᵀ, or a multiple of it."""

import math

import numpy as np

from savar.errors import Finding
from savar.numerics.arrays import Floats, Ints
from savar.numerics.eigenvalues import Rate
from savar.problem.measures import Measure
from savar.theory.gaussian import GaussianLaw
from savar.theory.law import Law


class OptimalLaw(Law):
    """multiple·Σ*, whatever the gain, if the iterates that follow the law `steps` are stable."""

    method = "optimal covariance Σ*"

    def __init__(self, plain: Law, multiple: float = 1.0, steps: Law | None = None) -> None:
        super().__init__(plain.system)
        self._plain, self._multiple, self._steps = plain, multiple, steps
        self._gaussian, self.growth = GaussianLaw(plain.system), 0.0

    def _factor(self, gain: float) -> float:
        return self._multiple

    def rate(self, measure: Measure) -> Rate:
        return self._steps.rate(measure) if self._steps else Rate(math.inf)

    def margin(self, gain: float, measure: Measure) -> float:
        return self.rate(measure).value - self.growth / gain

    def amse(self, gain: float, measure: Measure) -> tuple[float, float]:
        if self.margin(gain, measure) <= 0:
            return math.inf, 0.0
        amse, standard_error = self._plain.optimal_amse(measure)
        return self._factor(gain) * amse, self._factor(gain) * standard_error

    def covariance(self, gain: float, measure: Measure) -> Floats:
        root = self._gaussian.optimal_factor(measure)
        return self._factor(gain) * root @ root.T

    def variances(self, gain: float, entries: Ints) -> Floats:
        root = self._gaussian.optimal_factor(Measure("full", self.system.size))
        return self._factor(gain) * np.sum(root[entries] ** 2, axis=1)

    def best_gain(self, measure: Measure) -> tuple[float, bool]:
        return 1 / self.rate(measure).value or 1.0, False


class NewtonLaw(OptimalLaw):
    """Under the matrix gain −A⁻¹ every mode has rate 1, and Σ∞ = g²/(2g − 1)·Σ*."""

    def __init__(self, plain: Law, exponent: float) -> None:
        super().__init__(plain)
        self.exponent, self.growth = exponent, 0.5 * (exponent == 1)

    def _factor(self, gain: float) -> float:
        return gain**2 / (2 * (gain - self.growth))

    def rate(self, measure: Measure) -> Rate:
        return Rate(1.0)


class Unstable(OptimalLaw):
    """A method whose own `step` is too large for the rule, so that its error grows."""

    def __init__(self, plain: Law, name: str, step: float) -> None:
        super().__init__(plain)
        self.instability = Finding(
            "unstable",
            f"With step={step:.6g} the error of {name} grows without bound.",
            "Use a smaller step=, if the plain rule is stable under the global clock.",
        )

    def rate(self, measure: Measure) -> Rate:
        return Rate(0.0)
