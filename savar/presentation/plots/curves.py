"""Errors against the number of steps: simulated, forecast, and the two side by side."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from savar.errors import ArgumentError, ModelError, NoTheoryError, SavarError
from savar.numerics.arrays import Floats, one_of
from savar.presentation.plots import style
from savar.presentation.plots.style import BLACK, BLUE, GREEN, ORANGE, PURPLE

if TYPE_CHECKING:
    from savar.simulation.runs import Runs
    from savar.studies.forecast import Forecast
    from savar.studies.validate import Validation

_UNITS = {"steps": "Steps n", "episodes": "Episodes"}
_STATISTICS = ("mse", "span", "max_error", "bellman_error")
_POLICY_FIGURES = {
    "p_optimal": "Probability that the greedy policy is optimal",
    "value_loss": "Value that the greedy policy loses",
}
_LIMIT = {"color": BLACK, "linestyle": "--", "linewidth": 1, "label": "asymptotic formula"}
_STEPS_SHOWN = 10  # The first few steps would only stretch the axes.


def learning_curve(
    runs: "Runs",
    statistic: str | None = None,
    *,
    error: Any = "full",
    ax: Axes | None = None,
    **line: Any,
) -> Axes:
    """A statistic's mean over runs, against n. Call it again on the same axes to compare runs.

    Parameters
    ----------
    runs : Runs
    statistic : {"mse", "span", "max_error", "bellman_error"}, optional
        The default is the MSE; for Q-iteration, the maximal error beside its contraction bound; and
        where there is no θ* to measure from, the Bellman error.
    error : str or weights
        The measure of the MSE.
    ax : Axes, optional
        The default is a new figure.
    **line
        For Matplotlib's `plot`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.six_state(gamma=0.8)
    >>> runs = savar.simulate(mdp, savar.QLearning(), 5.0, steps=1000, runs=50)
    >>> ax = savar.plots.learning_curve(runs)
    """
    style.require(runs, "Runs", "simulate")
    iterates = runs.problem.rule.noiseless
    one_of(statistic, "statistic", (*_STATISTICS, None))
    statistic = statistic or ("max_error" if iterates else _default_statistic(runs))
    estimate = runs.mse(error) if statistic == "mse" else getattr(runs, statistic)()
    ax = style.axes(ax)
    line = {"color": style.next_color(ax), "label": runs.problem.algorithm.name} | line
    _draw_error(ax, runs.steps, estimate.mean, estimate.standard_error, **line)
    if iterates and statistic == "max_error":
        bound = style.positive(runs.contraction_bound())
        with style.limits_within(ax, 30):
            ax.plot(runs.steps, bound, "--", color=line["color"], label="contraction bound")
    lost = f"{runs.diverged.sum():,} of {runs.n_runs:,} runs diverge, the first by here"
    _mark_divergence(ax, runs.steps, estimate.mean, line["color"], lost)
    ylabel = style.error_name("MSE", error) if statistic == "mse" else estimate.name
    return style.finish(ax, _UNITS[runs.unit], ylabel)


def validation(check: "Validation", *, ax: Axes | None = None) -> Axes:
    """n·MSE against n: the runs, the limit, and the finite-n forecast where there is one.

    Parameters
    ----------
    check : Validation
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.six_state(gamma=0.8)
    >>> check = savar.validate(mdp, savar.QLearning(), 5.0, steps=1000, runs=50)
    >>> ax = savar.plots.validation(check)
    """
    style.require(check, "Validation", "validate")
    ax = style.axes(ax)
    shown = check.steps >= (_STEPS_SHOWN if check.steps[-1] >= 100 * _STEPS_SHOWN else 0)
    n, mse = check.steps[shown], check.mse
    label = f"{check.n_runs:,} runs"
    _draw_error(ax, n, n * mse.mean[shown], n * mse.standard_error[shown], color=BLUE, label=label)
    with suppress(SavarError):  # too large, no MDP, or a blow-up: the runs still tell their story
        ahead = check.forecast
        with style.limits_within(ax, 1000):
            _draw_line(ax, n, n * ahead.mse[shown], color=ORANGE, linestyle="-.", label="forecast")
    if check.predicted_mse is not None:
        _draw_line(ax, n, n * check.predicted_mse[shown], **_LIMIT)
    _mark_divergence(ax, check.steps, mse.mean, BLUE, "runs diverge from here on")
    legend = {"title": f"Verdict: {check.verdict}", "title_fontsize": "small", "alignment": "left"}
    return style.finish(ax, "Steps n", style.error_name("n·MSE", check.error), **legend)


def forecast(forecast: "Forecast", quantity: str = "mse", *, ax: Axes | None = None) -> Axes:
    """A forecast against n: "mse", with its parts and its limit, "p_optimal" or "value_loss".

    Parameters
    ----------
    forecast : Forecast
    quantity : {"mse", "p_optimal", "value_loss"}
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.six_state(gamma=0.8)
    >>> ahead = savar.forecast(mdp, savar.QLearning(), 5.0, steps=[100, 1000], runs=50)
    >>> ax = savar.plots.forecast(ahead)
    """
    style.require(forecast, "Forecast", "forecast")
    one_of(quantity, "quantity", ("mse", *_POLICY_FIGURES))
    if quantity != "mse" and not forecast.problem.learns_policy:
        raise ArgumentError(
            f"{forecast.problem.rule.name} learns no policy.", 'Plot the quantity "mse".'
        )
    ax, n = style.axes(ax), forecast.steps
    mean, error = getattr(forecast, quantity), getattr(forecast, f"{quantity}_standard_error")
    if quantity == "mse":
        _draw_error(ax, n, mean, error, color=ORANGE, linewidth=2.5, label="forecast")
        with style.limits_within(ax, 30):
            _draw_parts(ax, forecast)
    else:
        ax.set_xscale("log")
        style.band(ax, n, mean, error, color=ORANGE, label="forecast")
        if quantity == "p_optimal":
            ax.set_ylim(-0.02, 1.02)
    ylabel = _POLICY_FIGURES.get(quantity) or style.error_name("MSE", forecast.error)
    return style.finish(ax, _UNITS[forecast.unit], ylabel)


def _draw_parts(ax: Axes, forecast: "Forecast") -> None:
    n = forecast.steps
    if not np.isnan(forecast.bias).all():  # as it is for "max" and "span"
        _draw_line(ax, n, forecast.bias, color=PURPLE, linewidth=1, label="its squared bias")
        _draw_line(ax, n, forecast.variance, color=GREEN, linewidth=1, label="its variance")
    if forecast.limit is not None:
        _draw_line(ax, n, forecast.limit, **_LIMIT)


def _draw_line(ax: Axes, n: Any, values: Floats, **line: Any) -> None:
    if ax.get_yscale() == "linear" or (values > 0).any():
        style.band(ax, n, values, 0.0, **line)


def _draw_error(ax: Axes, steps: Any, mean: Floats, standard_error: Any, **line: Any) -> None:
    """A band on logarithmic axes, unless the error is never positive and finite."""
    ax.set_xscale("log")
    if np.isfinite(style.positive(mean)).any():
        ax.set_yscale("log")
    style.band(ax, steps, np.where(np.isfinite(mean), mean, np.nan), standard_error, **line)


def _mark_divergence(ax: Axes, steps: Any, mean: Floats, color: Any, label: str) -> None:
    """A vertical line at the first checkpoint whose mean error is infinite, if there is one."""
    if np.isinf(mean).any():
        ax.axvline(steps[np.isinf(mean).argmax()], color=color, linestyle=":", label=label)


def _default_statistic(runs: "Runs") -> str:
    try:
        runs.problem.theta_star  # noqa: B018
    except (NoTheoryError, ModelError):
        return "bellman_error"
    return "mse"
