"""The searches for the gain that minimises the AMSE: one where it is exact, and one where it is
sampled."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import optimize

from savar.errors import PrecisionError

# An optimum this near the threshold, relative to it, counts as on it: if exact, and if sampled.
_BOUNDARY, NEAREST = 1e-6, 1 / 32
_ORIGIN = 1000.0  # Brent's tolerance is relative, and this far from 0 it is as good as absolute
_STEEPEST_RISE = 1.0  # in log AMSE between neighbours, over which a cubic still follows the curve
_LEAST_STRIDE = 1 / 32


def minimize_gain(
    amse_of_gain: Callable[[float], float],
    min_gain: float,
    start: float | None = None,
    tolerance: float = 1e-6,
) -> tuple[float, bool]:
    """Minimise a unimodal AMSE over g > min_gain, to this relative tolerance in g.

    Returns the gain, and whether the infimum lies at the threshold. In that case the gain is
    2·min_gain. The AMSE may be infinite below the optimum.

    Brent's method runs on log AMSE against log(g − min_gain), where one mode's g²/(g − min_gain)
    is symmetric and nearly a parabola.
    """
    unit = (start or 2 * min_gain) - min_gain
    failures: dict[float, PrecisionError] = {}

    def gain_at(u: float) -> float:
        return min_gain + unit * math.exp(u - _ORIGIN)

    @cache
    def log_amse(u: float) -> float:
        try:
            return np.log(amse_of_gain(gain_at(u)))
        except PrecisionError as error:
            # Near an ill-conditioned threshold the AMSE is too large to compute, and too large
            # to matter. That holds as long as the search ends well away from such gains.
            failures[u] = error
            if len(failures) > 12:
                raise
            return math.inf

    with np.errstate(divide="ignore", invalid="ignore"):
        floor = _ORIGIN + np.log(_BOUNDARY * min_gain / unit)
        low, best, high = _ORIGIN - 0.7, _ORIGIN, _ORIGIN + 0.7
        while log_amse(low) < log_amse(best) and low > floor:
            low, best, high = max(low - 2 * (best - low), floor), low, best
        while -math.inf < log_amse(best) >= log_amse(high) and log_amse(low) >= log_amse(best):
            low, best, high = best, high, high + min(2 * (high - best), 5.0)
            if high > _ORIGIN + 200:
                raise PrecisionError("No gain has an AMSE that can be computed.", "Use forecast().")
        # With γ near 1, rounding blurs the threshold by more than the floor allows.
        blurred = best < floor + 4 and log_amse(low) == math.inf
        if blurred or not log_amse(low) > log_amse(best):
            return 2 * min_gain, True
        found = optimize.minimize_scalar(log_amse, (low, best, high), tol=tolerance / _ORIGIN)
    for u, error in failures.items():
        if abs(u - found.x) < 0.01:
            raise error
    return gain_at(found.x), False


def minimize_sampled(
    amse: Callable[[float], float],
    threshold: float,
    start: float,
    nearest: float = NEAREST,
    spacing: float = 1.0,
) -> tuple[float, bool]:
    """The same for a sampled AMSE, whose optimum is on the threshold if within `nearest` of it.

    A pattern search brackets it among points `spacing` octaves of g − threshold apart, and a cubic
    through four values of log AMSE places it. Points so far apart keep sampling error out of the
    slope. Values cost most near the threshold, and may be infinite where they are not known.
    """
    floor = math.log2(nearest * threshold / (start - threshold))

    def gain_at(octave: float) -> float:
        return threshold + (start - threshold) * 2**octave

    @cache
    def height(octave: float) -> float:
        return math.log(max(amse(gain_at(octave)), 1e-300)) if octave >= floor else math.inf

    best, stride, moves = 0.0, spacing, 0
    while (width := abs(stride)) >= _LEAST_STRIDE:
        if height(best) <= height(best + stride) and height(best - stride) <= height(best):
            stride = -stride
        if height(best + stride) < height(best):
            best, moves = best + stride, moves + 1
            stride *= 2 if moves >= 3 else 1
            continue
        if width <= spacing and best - width < floor:
            return 2 * threshold, True
        rise = max(height(best - width), height(best + width)) - height(best)
        if width <= spacing and rise <= _STEEPEST_RISE:
            octaves = [best + width * k for k in (-1, 0, 1, 2)]
            cubic = np.polynomial.Polynomial.fit(octaves, [*map(height, octaves)], 3)
            between = best + width * np.linspace(-1, 1, 401)
            return gain_at(float(between[np.argmin(cubic(between))])), False
        stride, moves = stride / 2, 0
    raise PrecisionError(
        f"The AMSE still falls as the gain drops to {gain_at(best):.6g}, near gains that cannot be "
        "shown to exceed the threshold.",
        "Compare some larger gains by amse().",
    )
