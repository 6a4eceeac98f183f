"""Forecasts at finite n, alone and beside simulation."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from savar.errors import ArgumentError, SavarError
from savar.numerics.arrays import Floats, one_of
from savar.presentation.plots import style
from savar.presentation.plots.curves import STEPS, draw_error, mark_divergence
from savar.presentation.plots.style import BLACK, BLUE, GREEN, ORANGE, PURPLE

if TYPE_CHECKING:
    from savar.studies.forecast import Forecast
    from savar.studies.validate import Validation

_POLICY_FIGURES = {
    "p_optimal": "Probability that the greedy policy is optimal",
    "value_loss": "Value that the greedy policy loses",
}
_LIMIT = {"color": BLACK, "linestyle": "--", "linewidth": 1, "label": "asymptotic formula"}
_STEPS_SHOWN = 10  # The first few steps would only stretch the axes.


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
    draw_error(ax, n, n * mse.mean[shown], n * mse.standard_error[shown], color=BLUE, label=label)
    with suppress(SavarError):  # too large, no MDP, or a blow-up: the runs still tell their story
        ahead = check.forecast
        with style.limits_within(ax, 1000):
            _draw_line(ax, n, n * ahead.mse[shown], color=ORANGE, linestyle="-.", label="forecast")
    if check.predicted_mse is not None:
        _draw_line(ax, n, n * check.predicted_mse[shown], **_LIMIT)
    mark_divergence(ax, check.steps, mse.mean, BLUE, "runs diverge from here on")
    title = f"Verdict: {check.verdict}"
    ylabel = style.error_name("n·MSE", check.error)
    return style.finish(ax, STEPS, ylabel, title=title, title_fontsize="small", alignment="left")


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
        draw_error(ax, n, mean, error, color=ORANGE, linewidth=2.5, label="forecast")
        with style.limits_within(ax, 30):
            _draw_parts(ax, forecast)
    else:
        ax.set_xscale("log")
        style.band(ax, n, mean, error, color=ORANGE, label="forecast")
        if quantity == "p_optimal":
            ax.set_ylim(-0.02, 1.02)
    ylabel = _POLICY_FIGURES.get(quantity) or style.error_name("MSE", forecast.error)
    return style.finish(ax, STEPS if forecast.unit == "steps" else "Episodes", ylabel)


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
