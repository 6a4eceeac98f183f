"""The AMSE, the optimal gain and chosen variances of a large model, from sparse solves."""

import math
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from savar.errors import InfiniteVarianceError, PrecisionError, TooLargeError
from savar.numerics.arrays import Floats, Ints
from savar.numerics.eigenvalues import Rate, RateBound
from savar.numerics.progress import progress_bar
from savar.problem.measures import Measure
from savar.theory.gain_search import minimize_gain, minimize_sampled
from savar.theory.gaussian import MAX_DENSE_STATES, GaussianLaw, require_dense
from savar.theory.large.adi import ADI, InverseResponse, is_stable
from savar.theory.large.bounds import ChainBounds, Interval
from savar.theory.large.probes import Prober, Trace, TraceValue, variances_of
from savar.theory.large.resolvent import Resolvent
from savar.theory.law import Law
from savar.theory.tabular import TabularSystem

PROBE_TOLERANCE = 1e-5
EXACT_TOLERANCE = 1e-11
MAX_REFINEMENTS = 4
MAX_VARIANCE_ENTRIES = 10**8  # pairs asked for, times the pairs of the model
_NEAREST = 1e-3  # an optimum this near the threshold, relative to it, counts as on it

_with_progress = progress_bar("Probing a large model")


class ProbedLaw(Law):
    """Σ∞ = g·X, where (A + sI)X + X(A + sI)ᵀ + Σ_Δ = 0 for s = growth/g, without dense matrices.

    All pairs must have one rate, as under the visits clock. It acts as a factor of the gain, so
    the solves take it as 1. A trace found for one gain is kept, and serves every larger gain at
    which it stays accurate.
    """

    system: TabularSystem

    def __init__(self, system: TabularSystem, exponent: float = 1.0) -> None:
        super().__init__(system, exponent)
        self._pace, self._unit = float(system.rates[0]), system.with_rates(np.ones(system.size))
        self._dense = GaussianLaw(system, exponent)
        self._traces: list[tuple[Measure, Trace]] = []
        self._shown_stable = -math.inf

    @cached_property
    def _resolvent(self) -> Resolvent:
        system = self._unit
        absorption = system.S @ system.absorption
        return Resolvent(system.gamma * system.P, system.S, absorption, system.has_level_mode)

    @cached_property
    def _bounds(self) -> ChainBounds:
        S, factorizes = self.system.S, self._resolvent.factorizes
        return ChainBounds(S @ self.system.P, S @ self.system.termination, factorizes)

    @property
    def method(self) -> str:  # type: ignore[override]
        solves = "sparse LU" if self._resolvent.factorizes else "Krylov solves"
        mixing = "fast" if self._resolvent.mixes_fast else "slow"
        return f"random probes, ADI with {solves} ({mixing} mixing)"

    @_with_progress
    def chain_gap(self) -> Rate:
        """1 − ρ*."""
        low, high = self._bounds.first if self.system.termination.any() else self._bounds.second
        return RateBound.between(1 - high, 1 - low)

    def rate(self, measure: Measure) -> Rate:
        return RateBound.between(*self._rates(measure))

    @_with_progress
    def _rates(self, measure: Measure) -> Interval:
        system, ignore_level = self._unit, measure.ignores_constants
        level = -float(system.row_sums[0]) if system.has_level_mode and not ignore_level else 1.0
        slow = fast = 1.0
        if system.gamma and (ignore_level or system.delta or not system.has_level_mode):
            low, high = self._bounds.second if system.has_level_mode else self._bounds.first
            slow, fast = (1 - system.gamma + system.gamma * (1 - rho) for rho in (high, low))
        return self._pace * min(slow, level), self._pace * min(fast, level)

    def _thresholds(self, measure: Measure) -> Interval:
        """A gain above which the variance is finite, and one up to which it is not."""
        safe, infinite = (self.growth / r if r > 0 else math.inf for r in self._rates(measure))
        return safe, infinite

    def _shift(self, gain: float) -> float:
        return self.growth / (gain * self._pace)

    @_with_progress
    def margin(self, gain: float, measure: Measure) -> float:
        """Between the bounds on the threshold, the gain is shown to be stable, or refused."""
        low, high = (self.system.margin(Rate(r), self.growth / gain) for r in self._rates(measure))
        if low > 0 or high <= 0 or self._shift(gain) <= self._shown_stable:
            return high
        if is_stable(self._resolvent, self._shift(gain)):
            self._shown_stable = self._shift(gain)
            return high
        safe, infinite = self._thresholds(measure)
        raise PrecisionError(
            f"At this size the threshold is only known to be at least {infinite:.6g}, and the "
            f"gain {gain:.6g} cannot be shown to exceed it.",
            f"Any gain above {safe:.6g} is safe." if safe < math.inf else "Use a larger gain.",
        )

    def _adi(self, gain: float, tolerance: float = PROBE_TOLERANCE) -> ADI:
        return ADI(self._resolvent, self._shift(gain), tolerance)

    def _trace(self, measure: Measure, least_gain: float, gain: float) -> Trace:
        """A new trace that is accurate at `gain`, and can be read from `least_gain` up."""
        trace = Prober(self._unit, measure).accurate(self._adi(least_gain), self._shift(gain))
        self._traces.append((measure, trace))
        return trace

    def _reused(self, traces: list[Trace], gain: float, pilot: bool = False) -> TraceValue | None:
        values = (each.at(self._shift(gain)) for each in traces if self._shift(gain) <= each.shift)
        return next((value for value in values if value.is_accurate(pilot)), None)

    @_with_progress
    def amse(self, gain: float, measure: Measure) -> tuple[float, float]:
        """tr(E·Σ∞·Eᵀ) to 1%, or inf, and its standard error."""
        if self.margin(gain, measure) <= 0:
            return math.inf, 0.0
        kept = [trace for other, trace in self._traces if _same(measure, other)]
        value = self._reused(kept, gain) or self._trace(measure, gain, gain).at(self._shift(gain))
        return gain * self._pace * value.trace, gain * self._pace * value.standard_error

    @_with_progress
    def covariance(self, gain: float, measure: Measure) -> Floats:
        require_dense(self.system, "The covariance matrix", "Use amse(), or variances(pairs=…).")
        return self._dense.covariance(gain, measure)

    @_with_progress
    def variances(self, gain: float, entries: Ints) -> Floats:
        """To about eight digits."""
        system, full = self._unit, Measure("full", self.system.size)
        if len(entries) == system.size and system.S.nnz <= MAX_DENSE_STATES:
            return self._dense.variances(gain, entries)
        if len(entries) > (most := max(MAX_VARIANCE_ENTRIES // system.size, 1)):
            raise TooLargeError(
                f"Each variance takes its own solve, and on {system.size:,} pairs the limit is "
                f"{most:,} of them, not {len(entries):,}.",
                "Choose some with pairs=, or use amse().",
            )
        if self.margin(gain, full) <= 0:
            raise InfiniteVarianceError("The variance is infinite.")
        return gain * self._pace * variances_of(system, self._adi(gain, EXACT_TOLERANCE), entries)

    @_with_progress
    def optimal_amse(self, measure: Measure) -> tuple[float, float]:
        if self._rates(measure)[1] <= 0:
            raise PrecisionError("A is singular, so Σ* does not exist.", "Use gamma < 1.")
        inverse = InverseResponse(self._resolvent, 0.0, PROBE_TOLERANCE)
        value = Prober(self._unit, measure).accurate(inverse, 0.0).at(0.0)
        return value.trace, value.standard_error

    @_with_progress
    def best_gain(self, measure: Measure) -> tuple[float, bool]:
        """A few probes find it roughly. One accurate trace from just below then covers it."""
        gain, on_boundary = self._pilot_optimum(measure)
        if on_boundary:
            return gain, True
        for _ in range(MAX_REFINEMENTS):
            least = self.safe_gain_below(gain, measure)
            trace = self._trace(measure, least, gain)
            gain, at_edge = minimize_gain(partial(self._read, trace), least, gain, 1e-4)
            if at_edge:
                gain = least
            elif trace.at(self._shift(gain)).is_accurate(pilot=True):
                return gain, False
        raise PrecisionError(
            f"The AMSE still falls as the gain drops to {gain:.6g}, near gains that cannot be "
            "shown to exceed the threshold.",
            f"Any above {self.threshold(measure):.6g} is safe: compare some by amse().",
        )

    def _read(self, trace: Trace, gain: float) -> float:
        return gain * trace.at(self._shift(gain)).trace

    def safe_gain_below(self, gain: float, measure: Measure) -> float:
        safe, threshold = self._thresholds(measure)
        least = gain - 0.2 * (gain - threshold)
        if gain > 1.05 * safe:
            return max(least, (gain + safe) / 2)
        with suppress(PrecisionError):
            if self.margin(least, measure) > 0:
                return least
        least = (gain + safe) / 2 if gain > safe else 0.97 * gain + 0.03 * threshold
        self.margin(least, measure)
        return least

    def _first_gain(self, threshold: float, safe: float) -> float:
        """One over the slowest time scale, the optimum of that mode alone, or else a safe gain."""
        gain = max(2 * threshold, 1 / (self._pace * self._adi(math.inf).slowest_scale))
        if safe < 3 * gain:
            return max(gain, 2 * safe)
        if safe < math.inf and not is_stable(self._resolvent, self._shift(gain)):
            return 2 * safe
        return gain

    def _pilot_optimum(self, measure: Measure) -> tuple[float, bool]:
        safe, threshold = self._thresholds(measure)
        start, prober = self._first_gain(threshold, safe), Prober(self._unit, measure)
        traces: list[Trace] = []

        def amse_where_known(gain: float) -> float:
            try:
                if self.margin(gain, measure) <= 0:
                    return math.inf
                if not (value := self._reused(traces, gain, pilot=True)):
                    traces.append(prober.pilot(self._adi(gain)))
                    value = traces[-1].at(self._shift(gain))
            except PrecisionError:
                if gain >= start:
                    raise
                return math.inf
            return gain * value.trace

        if not 1.01 * threshold < safe < start:
            return minimize_sampled(amse_where_known, threshold, start, _NEAREST)
        # Gains that are not known to be safe are slow to try, so they wait until they are needed.
        gain, is_near_safe = minimize_sampled(amse_where_known, safe, start, 0.05)
        if not is_near_safe:
            return gain, False
        return minimize_sampled(amse_where_known, threshold, 1.05 * safe, _NEAREST, spacing=1 / 8)


def _same(first: Measure, second: Measure) -> bool:
    """Whether two measures are one map, as shown by their values at a random vector."""
    vector = np.random.default_rng(0).standard_normal(first.size)
    return np.array_equal(first(vector), second(vector))
