"""The law of the mean of the iterates after the first b·n."""

import math
from itertools import islice

import numpy as np
from scipy import linalg, special

from savar.errors import Finding, NoTheoryError
from savar.numerics.arrays import Floats, require_memory
from savar.numerics.eigenvalues import Rate
from savar.numerics.exponential import doubling_steps
from savar.numerics.threads import dense_work
from savar.problem.measures import Measure
from savar.theory.gaussian import GaussianLaw
from savar.theory.law import Law
from savar.theory.optimal import OptimalLaw
from savar.theory.selection import LawSelector


def averaged_law(
    laws: LawSelector, measure: Measure, exponent: float, burn_in: float
) -> tuple[Law, Measure]:
    if exponent <= 0.5:
        raise NoTheoryError(
            "A step that falls no faster than 1/√n can leave a bias that outweighs the variance "
            "of the average, so that has no limit law.",
            "Use Polynomial(gain, 0.7), or forecast().",
        )
    steps, seen = laws.plain(measure, exponent)
    if exponent == 1:
        return HarmonicAverage(steps, burn_in, laws.ties_matter), seen
    if laws.ties_matter:
        return AveragedBias(steps, burn_in), seen
    return OptimalLaw(laws.plain(measure)[0], 1 / (1 - burn_in), steps), seen


class _Average(Law):
    """It has a limit wherever the iterates do."""

    def __init__(self, steps: Law, burn_in: float) -> None:
        super().__init__(steps.system, steps.exponent)
        self._steps, self._burn_in = steps, burn_in

    def rate(self, measure: Measure) -> Rate:
        return self._steps.rate(measure)

    def amse(self, gain: float, measure: Measure) -> tuple[float, float]:
        amse, standard_error = self._steps.amse(gain, measure)
        if amse in (0, math.inf):
            return amse, 0.0
        own = float(np.trace(self.covariance(gain, measure)))
        return own, standard_error * own / amse

    def best_gain(self, measure: Measure) -> tuple[float, bool]:
        return self._steps.best_gain(measure)[0], True

    def why_no_optimum(self, min_gain: float, gain: float) -> Finding:
        return Finding(
            "averaging needs a polynomial step",
            "No gain is optimal: the average of iterates with the step g/n has a covariance above "
            f"Σ* at every g, and an infinite one up to g = {min_gain:.6g}. The gain {gain:.6g} is "
            "the plain rule's best.",
            "For Σ*, use a polynomial step, such as Polynomial(1, 0.7).",
        )


class HarmonicAverage(_Average):
    """Under the step g/n, E[θ̃_t·θ̃_sᵀ] = (t/s)^(gA)·Σ/s for s ≤ t, with Σ the plain rule's.

    So Σ∞ = (KΣ + ΣKᵀ)/(1 − b)², where K = ∫ (1 − b·e^τ)·e^(gAτ) dτ from 0 to log(1/b).
    Without a burn-in, K = −(gA)⁻¹.
    """

    method = "Lyapunov equation, averaged"

    def __init__(self, steps: Law, burn_in: float, ties_matter: bool) -> None:
        super().__init__(steps, burn_in)
        self._ties_matter = ties_matter

    def covariance(self, gain: float, measure: Measure) -> Floats:
        if self._ties_matter:
            raise NoTheoryError(
                "Optimal actions tie, and savar has no law for the average of a g/n step there.",
                "Use the plain rule, or forecast().",
            )
        system, b, size = self.system, self._burn_in, self.system.size
        require_memory(16 * size**2, "The law of an averaged g/n step", "Use a Polynomial step.")
        if measure.ignores_constants and system.has_level_mode:
            system = system.without_level()
        whole = GaussianLaw(system).covariance(gain, Measure("full", size))
        F, identity = gain * system.drift.matrix, np.eye(size)
        with dense_work(size):
            late = b * _integral(F + identity, math.log(1 / b)) if b else 0.0
            half = np.linalg.solve(F, late - (1 - b) * identity) @ whole  # K, by parts, times Σ
        return measure.of_covariance(half + half.T) / (1 - b) ** 2


def _integral(F: Floats, end: float) -> Floats:
    """∫ e^(Fτ) dτ from 0 to `end`, even where F is singular."""
    core = np.flatnonzero((F - np.diag(F.diagonal())).any(axis=0))
    doublings = max(math.frexp(128 * end * linalg.norm(F, np.inf))[1], 0)
    h = math.ldexp(end, -doublings)
    steps = doubling_steps(h * F, h * np.eye(len(F))[:, core], core)
    integral = np.diag(end * special.exprel(end * F.diagonal()))
    integral[:, core] = next(islice(steps, doublings, None)).held
    return integral


class AveragedBias(_Average):
    """Under ties and the step g/n^ρ, only the iterates' mean is left. It falls as n^(−ρ/2)."""

    method = "mean of the limiting diffusion (tied actions)"

    def mean(self, gain: float, measure: Measure) -> Floats:
        power, b = 1 - self.exponent / 2, self._burn_in
        return self._steps.mean(gain, measure) * (1 - b**power) / (power * (1 - b))

    def covariance(self, gain: float, measure: Measure) -> Floats:
        require_memory(measure.n_outputs**2, "The covariance matrix", "Use fewer weights.")
        return np.outer(mean := self.mean(gain, measure), mean)

    def sample(self, gain: float, measure: Measure, k: int, rng: np.random.Generator) -> Floats:
        return np.tile(self.mean(gain, measure), (k, 1))

    def why_slow(self) -> Finding:
        return Finding(
            "averaging under ties",
            "Tied actions bias the iterates by the root of the step, and averaging keeps that "
            f"bias: the MSE falls as n^−{self.exponent:.3g}, not as 1/n.",
            "Use the plain rule with a Harmonic step.",
        )
