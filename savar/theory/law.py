"""The interface of a limit law."""

import math
from abc import ABC, abstractmethod

import numpy as np

from savar.errors import Finding
from savar.numerics.arrays import Floats, Ints
from savar.numerics.eigenvalues import Rate
from savar.problem.measures import Measure
from savar.theory.dense import DenseSystem, covariance_root
from savar.theory.tabular import TabularSystem

System = TabularSystem | DenseSystem


class Law(ABC):
    """The limit of n^(exponent/2)·E·θ̃, in the sign of costs, for each gain g and measure E.

    A law is built for the step g/k^exponent. The scaling adds `growth`·I to the drift gA, so
    there is a limit only where g·r > growth.
    """

    method: str  # how it is computed, in words
    instability: Finding | None = None  # why no gain helps, if it is the method's doing

    def __init__(self, system: System, exponent: float = 1.0) -> None:
        self.system, self.exponent = system, exponent
        self.growth = 0.5 if exponent == 1 else 0.0

    @abstractmethod
    def rate(self, measure: Measure) -> Rate:
        """r, the decay rate of the slowest mode that the measure sees."""

    @abstractmethod
    def amse(self, gain: float, measure: Measure) -> tuple[float, float]:
        """The limit's mean square, or inf, and its standard error."""

    @abstractmethod
    def covariance(self, gain: float, measure: Measure) -> Floats:
        """The second moment, mean included."""

    @abstractmethod
    def best_gain(self, measure: Measure) -> tuple[float, bool]:
        """For r > 0: the gain, and whether it is a stand-in for an infimum that is not attained."""

    def optimal_amse(self, measure: Measure) -> tuple[float, float]:
        """tr Σ*, and its standard error. Only the Gaussian laws of a plain rule have one."""
        raise NotImplementedError

    def mean(self, gain: float, measure: Measure) -> Floats:
        return np.zeros(measure.n_outputs)

    def variances(self, gain: float, entries: Ints) -> Floats:
        """These entries of the second moment's diagonal."""
        return self.covariance(gain, Measure("full", self.system.size)).diagonal()[entries]

    def sample(self, gain: float, measure: Measure, k: int, rng: np.random.Generator) -> Floats:
        root = covariance_root(self.covariance(gain, measure))
        return rng.standard_normal((k, measure.n_outputs)) @ root.T

    def threshold(self, measure: Measure) -> float:
        """The gain above which there is a limit, or inf."""
        rate = self.rate(measure).value
        return self.growth / rate if rate > 0 else math.inf

    def margin(self, gain: float, measure: Measure) -> float:
        """Positive above the threshold, and 0 where rounding cannot tell."""
        return self.system.margin(self.rate(measure), self.growth / gain)

    def safe_gain_below(self, gain: float, measure: Measure) -> float:
        """For a gain with a finite AMSE, a smaller one that is no less than the threshold."""
        return gain

    def why_slow(self) -> Finding:
        """Why the MSE does not fall as 1/n, where `exponent` < 1."""
        pace = f"falls as n^−{self.exponent:.3g}" if self.exponent else "levels off"
        return Finding(
            "slow schedule",
            f"With this schedule the MSE {pace}, so n·MSE has no finite limit.",
            "mse(schedule, steps) gives its size. For 1/n, use a Harmonic step or Averaged.",
        )

    def why_no_optimum(self, min_gain: float, gain: float) -> Finding:
        """Why `best_gain` gave a gain that is no minimiser."""
        return Finding(
            "optimum on the boundary",
            f"No gain is optimal: the AMSE falls all the way to the threshold {min_gain:.6g}, "
            "because the slowest mode carries next to no noise. It still carries the initial "
            "error.",
            f"Use the gain {gain:.6g}.",
        )
