"""The asymptotic error against the gain."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from savar.errors import InfiniteVarianceError, NoTheoryError, PrecisionError, TooLargeError
from savar.numerics.arrays import Floats, listed
from savar.numerics.progress import progress_bar
from savar.presentation.plots import style
from savar.presentation.plots.style import BLACK, BLUE, GREEN, ORANGE, RED, number
from savar.theory.gain import OptimalGain
from savar.theory.linearization import Linearization

if TYPE_CHECKING:
    from savar.simulation.runs import Runs

_QUICK_SIZE = 300  # up to here a solve takes milliseconds
_SIMULATED: dict[str, Any] = {"fmt": "o", "color": BLACK, "ms": 3.5, "capsize": 2, "zorder": 6}


@progress_bar("Tracing the curve")
def gain_curve(
    lin: Linearization,
    error: Any = "full",
    *,
    simulated: Sequence["Runs"] = (),
    ax: Axes | None = None,
) -> Axes:
    """AMSE against g, with the threshold, the optimum, the rule of thumb and tr Σ*.

    Parameters
    ----------
    lin : Linearization
    error : str or weights
    simulated : list of Runs
        Each adds a point: its gain, and n·MSE at its last step.
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> ax = savar.plots.gain_curve(savar.linearize(savar.examples.six_state(gamma=0.8)))
    """
    style.require(lin, "Linearization", "linearize")
    simulated = [style.require(each, "Runs", "simulate") for each in listed(simulated, "simulated")]
    xlabel = f"Gain g in the step {lin.step}"
    ylabel = style.error_name("AMSE", error) + " (limit of n·MSE)"
    if lin.problem and (lin.problem.algorithm.averages or lin.min_gain == 0):
        return style.explain(ax, _why_no_gain(lin, error), xlabel, ylabel)
    try:
        best = lin.optimal_gain(error)
    except InfiniteVarianceError as reason:
        return style.explain(ax, reason, xlabel, ylabel)
    ax = style.axes(ax)
    if best.amse == 0:
        return style.explain(ax, best.headline(), xlabel, ylabel)

    gains = _gains(best, [runs.schedule.gain for runs in simulated])
    amse, standard_error = np.transpose([_amse(best, gain) for gain in gains])
    ax.set(xscale="log", yscale="log")
    marks = {"marker": "."} if standard_error.any() else {}
    style.band(ax, gains, amse, standard_error, color=BLUE, label="theory", **marks)
    left = _mark_threshold(ax, best)
    _mark_choices(ax, best)
    floor = _mark_floor(ax, best)
    _mark_simulations(ax, simulated, error)
    ax.set_xlim(left, gains[-1])
    _frame(ax, best, floor)
    style.log_ticks(ax.xaxis)
    return style.finish(ax, xlabel, ylabel, loc="upper center", framealpha=0.9)


def _why_no_gain(lin: Linearization, error: Any) -> str:
    if lin.ties_matter:
        return "Actions tie, so averaging does not reach the rate 1/n at any gain."
    amse = number(lin.optimal_amse(error))
    return f"The AMSE does not depend on a gain. If the rule converges, it is tr Σ* = {amse}."


def _gains(best: OptimalGain, others: list[float]) -> Floats:
    """Evenly spaced in log(g − threshold), and few where each costs a simulation or a big solve."""
    excess, rule = best.gain - best.min_gain, best.rule_of_thumb
    right = max([10 * best.gain, *(1.5 * g for g in (rule, *others) if g < math.inf)])
    if best.standard_error:
        count, nearest = 11, excess / 6
    else:
        count, nearest = 80 if best.linearization.system.size <= _QUICK_SIZE else 14, excess / 12
    spaced = best.min_gain + np.geomspace(nearest, right - best.min_gain, count)
    finite_rule = [rule] if best.rule_of_thumb_amse < math.inf else []
    return np.union1d(spaced, [best.gain, *finite_rule])


def _amse(best: OptimalGain, gain: float) -> tuple[float, float]:
    try:
        limit = best.linearization.limit(gain, best.error)
    except (InfiniteVarianceError, PrecisionError):
        return math.nan, 0.0
    return limit.amse, limit.standard_error


def _mark_threshold(ax: Axes, best: OptimalGain) -> float:
    """Shade the gains with infinite variance, and return where the axis should start."""
    left = min(best.min_gain, best.rule_of_thumb) / 1.5
    ax.axvline(best.min_gain, color=RED, linestyle="--", linewidth=1)
    doubt = "may be " * best.min_gain_is_bound
    label = f"{doubt}infinite for g ≤ {number(best.min_gain)}"
    ax.axvspan(left, best.min_gain, color=RED, alpha=0.08, linewidth=0, label=label)
    return left


def _mark_choices(ax: Axes, best: OptimalGain) -> None:
    name = "optimum" if best.attained else "no optimum; use"
    label = f"{name} g = {number(best.gain)}"
    ax.plot(best.gain, best.amse, "*", color=RED, markersize=13, label=label, zorder=5)
    rule, cost = best.rule_of_thumb, best.rule_of_thumb_cost
    if cost < math.inf:
        label = f"rule of thumb g = {number(rule)}, which costs {number(cost)}×"
        ax.plot(rule, best.rule_of_thumb_amse, "D", color=ORANGE, ms=8, label=label, zorder=4)
    elif rule < math.inf:
        label = f"rule of thumb g = {number(rule)}"
        ax.axvline(rule, color=ORANGE, linestyle="-.", linewidth=1.2, label=label)


def _mark_floor(ax: Axes, best: OptimalGain) -> float:
    """Draw tr Σ*, where it exists, and return the lowest AMSE of the theory."""
    with suppress(NoTheoryError, PrecisionError, TooLargeError):
        if (floor := best.linearization.optimal_amse(best.error)) > 0:
            by_norm = best.linearization.measure(best.error, norms=True).norm
            label = "the lower bound, under Σ*" if by_norm else "tr Σ*, the best matrix gain"
            ax.axhline(floor, color=GREEN, linestyle=":", label=label)
            return floor
    return best.amse


def _frame(ax: Axes, best: OptimalGain, floor: float) -> None:
    """Cut off the pole at the threshold, which can span many decades, and leave the legend room."""
    marks = [line.get_ydata() for line in ax.lines if line.get_linestyle() == "None"]
    heights = style.positive(np.hstack(marks))
    bottom = min(floor, np.nanmin(heights), ax.dataLim.y0) / 1.3
    top = min(ax.dataLim.y1, max(100 * best.amse, np.nanmax(heights)))
    ax.set_ylim(bottom, top * (top / bottom) ** 0.4)


def _mark_simulations(ax: Axes, simulated: Sequence["Runs"], error: Any) -> None:
    points = []
    for runs in simulated:
        mse, n = runs.mse(error), runs.steps[-1]
        points.append((runs.schedule.gain, n * mse.mean[-1], n * mse.standard_error[-1]))
    if points:
        gains, means, errors = np.transpose(points)
        lost = np.isinf(means).sum()
        label = "simulation" + (f" ({lost} diverged)" if lost else "")
        reach = style.BAND_ERRORS * errors
        ax.errorbar(gains, style.positive(means), reach, label=label, **_SIMULATED)
