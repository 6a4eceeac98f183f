"""The limit laws where actions tie, within the reach of noise or beyond it."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from savar.errors import InfiniteVarianceError
from savar.numerics.arrays import Floats, Ints, require_memory
from savar.numerics.eigenvalues import Rate
from savar.numerics.progress import progress_bar
from savar.problem.measures import Measure
from savar.theory.gain_search import minimize_sampled
from savar.theory.gaussian import GaussianLaw
from savar.theory.law import Law
from savar.theory.tabular import TabularSystem
from savar.theory.ties.decay import flow_rate
from savar.theory.ties.diffusion import Diffusion

if TYPE_CHECKING:
    from savar.theory.ties.moments import SampledMoments

_REMEMBERED = 4
_SAMPLING = "Sampling the law under ties"


class TiedLaw(Law):
    """The stationary law of dZ = [g·C(γP·m(Z) − Z − δ⟨μ,Z⟩1) + growth·Z]dt + g·Σ_Δ^½ dW.

    m(Z)(x) is the least Z(x, u) over the optimal actions, and C = diag(rates). The moments are
    sampled, with fixed seeds, until the AMSE has a standard error of about 0.3%, or of up to 3%
    where that passes the work limit.
    """

    method = "limiting diffusion, simulated (tied actions)"
    system: TabularSystem

    def __init__(self, system: TabularSystem, exponent: float = 1.0) -> None:
        super().__init__(system, exponent)
        self._gaussian = GaussianLaw(system, exponent)
        self._identity = Measure("full", system.size)
        self._recent: dict[tuple[float, Measure], SampledMoments] = {}
        self._amses: dict[tuple[float, Measure], tuple[float, float]] = {}

    def __getstate__(self) -> dict[str, object]:
        """The samplers are large, and the same seeds rebuild them."""
        return vars(self) | {"_recent": {}}

    @cached_property
    def _flow_rate(self) -> float:
        return flow_rate(self.system)

    def decay(self, ignore_level: bool = False) -> float:
        """r: the noise-free flow's decay from the worst start."""
        if ignore_level or not self.system.has_level_mode:
            return self._flow_rate
        level = -float(self.system.row_sums.max())
        return min(level, self._flow_rate) if self.system.delta > 0 else level

    def rate(self, measure: Measure) -> Rate:
        return Rate(self.decay(measure.ignores_constants))

    def _sampled(self, gain: float, measure: Measure, pilot: bool = False) -> "SampledMoments":
        if self.margin(gain, measure) <= 0:
            raise InfiniteVarianceError("The variance is infinite.")
        from savar.theory.ties.sampling import FINAL, PILOT, sample_moments  # loads numba

        on_quotient = self.system.has_level_mode and measure.ignores_constants
        system = self.system.without_level() if on_quotient else self.system
        with progress_bar(_SAMPLING):
            diffusion = Diffusion(system, gain, self.growth, self._flow_rate, self._gaussian)
            return sample_moments(diffusion, measure, PILOT if pilot else FINAL)

    def _key(self, gain: float, measure: Measure) -> tuple[float, Measure]:
        return gain, self._identity if measure.is_identity else measure

    def _moments(self, gain: float, measure: Measure) -> "SampledMoments":
        if not self.growth and gain != 1:  # The gain then only sets the pace and the scale.
            return replace(self._moments(1.0, measure), multiple=gain)
        key = self._key(gain, measure)
        found = self._recent.get(key) or self._sampled(*key)
        self._recent = dict([*self._recent.items(), (key, found)][-_REMEMBERED:])
        return found

    def amse(self, gain: float, measure: Measure) -> tuple[float, float]:
        if self.margin(gain, measure) <= 0:
            return math.inf, 0.0
        if (key := self._key(gain, measure)) not in self._amses:
            moments = self._moments(gain, measure)
            self._amses[key] = moments.amse, moments.standard_error
        return self._amses[key]

    def mean(self, gain: float, measure: Measure) -> Floats:
        return self._moments(gain, measure).mean

    def covariance(self, gain: float, measure: Measure) -> Floats:
        remedy = "Use amse() or variances()."
        require_memory(4 * measure.n_outputs**2, "The covariance matrix", remedy)
        with progress_bar(_SAMPLING):
            return self._moments(gain, measure).second_moment.copy()

    def variances(self, gain: float, entries: Ints | slice = slice(None)) -> Floats:
        moments = self._moments(gain, self._identity)
        return (moments.variances + moments.mean**2)[entries]

    def sample(self, gain: float, measure: Measure, k: int, rng: np.random.Generator) -> Floats:
        entries = 3 * k * max(measure.size, measure.n_outputs)
        require_memory(entries, "These samples", "Ask for fewer.")
        with progress_bar(_SAMPLING):
            return self._moments(gain, measure).sample(k, rng)

    def best_gain(self, measure: Measure) -> tuple[float, bool]:
        threshold = self.threshold(measure)

        def pilot(gain: float) -> float:
            return self._sampled(gain, measure, pilot=True).amse

        with progress_bar("Seeking the best gain under ties"):
            # Paths are slowest near the threshold, so the search starts well above it.
            return minimize_sampled(pilot, threshold, 5 * threshold)


class HarmlessTies(Law):
    """Where actions tie out of the noise's reach, the law is still Gaussian. But the initial
    error decays at the rate of the slowest optimal policy, which is that of the `tied` law."""

    def __init__(self, gaussian: Law, tied: Law) -> None:
        super().__init__(gaussian.system, gaussian.exponent)
        self._gaussian, self._tied, self.method = gaussian, tied, gaussian.method

    def rate(self, measure: Measure) -> Rate:
        return self._tied.rate(measure)

    def amse(self, gain: float, measure: Measure) -> tuple[float, float]:
        if self.margin(gain, measure) <= 0:
            return math.inf, 0.0
        return self._gaussian.amse(gain, measure) if self.system.noise.any() else (0.0, 0.0)

    def covariance(self, gain: float, measure: Measure) -> Floats:
        return self._gaussian.covariance(gain, measure)

    def variances(self, gain: float, entries: Ints) -> Floats:
        return self._gaussian.variances(gain, entries)

    def best_gain(self, measure: Measure) -> tuple[float, bool]:
        gain, on_boundary = self._gaussian.best_gain(measure)
        if not on_boundary and self.margin(gain, measure) > 0:
            return gain, False
        return max(gain * on_boundary, 1 / self.rate(measure).value), True

    def optimal_amse(self, measure: Measure) -> tuple[float, float]:
        return self._gaussian.optimal_amse(measure)
