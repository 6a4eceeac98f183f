"""Where in the table the asymptotic variance lies."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from savar.errors import ArgumentError, InfiniteVarianceError
from savar.numerics.arrays import Floats
from savar.presentation.plots import style
from savar.presentation.plots.style import BLUE, GREY, MOST_LABELS, ORANGE
from savar.theory.linearization import Linearization

_QUANTITY = "Limit of n·E[error²]"
_MOST_LINEAR_RANGE = 30
_ROUNDING = 1e-24  # of the largest variance; a logarithmic axis leaves out what is smaller


def variance_by_pair(lin: Linearization, gain: Any = None, *, ax: Axes | None = None) -> Axes:
    """The diagonal of Σ∞: a labelled bar for each entry of θ or, past 50 entries, a dot.

    Parameters
    ----------
    lin : Linearization
    gain : float, optional
        The default is the optimal one.
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> lin = savar.linearize(savar.examples.six_state(gamma=0.8))
    >>> ax = savar.plots.variance_by_pair(lin)
    """
    style.require(lin, "Linearization", "linearize")
    xlabel, problem = "Entry of θ", lin.problem
    variances = _variances_or_reason(lin, gain)
    ax = style.axes(ax)
    if isinstance(variances, str):
        return style.explain(ax, variances, xlabel, _QUANTITY)
    entries, shown = np.arange(len(variances)), _visible(variances)
    if _is_wide(variances):
        ax.set_yscale("log")
        if not shown.all():
            style.note(ax, f"zero, and not shown: {(~shown).sum():,}")
    else:
        shown[:] = True
    for label, color, chosen in _groups(lin):
        x, y = entries[chosen & shown], variances[chosen & shown]
        if len(x) and len(entries) <= MOST_LABELS:
            ax.bar(x, y, color=color, label=label)
        elif len(x):
            ax.plot(x, y, ".", color=color, markersize=3, label=label)
    style.name_places(ax, len(entries), (lambda entry: problem.labels[entry]) if problem else None)
    is_table = problem and problem.features is None and problem.rule.blocks[-1].reported
    if problem and is_table and len(entries) <= MOST_LABELS:
        xlabel = "State" if problem.evaluates_policy else "(State, action)"
    ax.set_ymargin(0.25)  # room for the legend
    if ax.get_yscale() == "linear":
        ax.set_ylim(bottom=0)
    return style.finish(ax, xlabel, _QUANTITY, loc="upper right", ncols=2)


def variance_map(lin: Linearization, gain: Any = None, *, ax: Axes | None = None) -> Axes:
    """The diagonal of Σ∞ on the cells of a grid model, summed over each cell's actions.

    Terminal cells and those that cannot be reached are grey.

    Parameters
    ----------
    lin : Linearization
    gain : float, optional
        The default is the optimal one.
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> ax = savar.plots.variance_map(savar.linearize(savar.examples.gridworld(3)))
    """
    style.require(lin, "Linearization", "linearize")
    problem = lin.problem
    if problem is None or problem.mdp.grid is None or problem.features is not None:
        raise ArgumentError(
            "A map needs a table on a grid.",
            "Build the MDP with grid=(rows, columns), or use variance_by_pair.",
        )
    variances = _variances_or_reason(lin, gain)
    ax = style.axes(ax)
    if isinstance(variances, str):
        return style.explain(ax, variances, "Column", "Row")
    dynamics = problem.dynamics
    by_state = problem.table(variances)
    if not problem.evaluates_policy:
        by_state = dynamics.state_sum(by_state[: dynamics.n_pairs])
    cells = np.full(problem.mdp.n_states, np.nan)
    cells[dynamics.states] = by_state
    norm, extend = Normalize(), "neither"
    if _is_wide(by_state):
        least = by_state[_visible(by_state)].min()
        norm, extend = LogNorm(least), "min" if by_state.min() < least else "neither"
        cells = np.maximum(cells, least / 2)
    label = f"{_QUANTITY}, summed over actions"
    return style.grid_map(ax, cells.reshape(problem.mdp.grid), norm, extend=extend, label=label)


def _variances_or_reason(lin: Linearization, gain: Any) -> Floats | str:
    try:
        if gain is None and lin.min_gain > 0:
            gain = lin.optimal_gain().gain
        variances = lin.variances(gain)
    except InfiniteVarianceError as reason:
        return str(reason)
    return variances if variances.any() else "The updates have no noise at θ*, so Σ∞ = 0."


def _visible(variances: Floats) -> Any:
    return variances > _ROUNDING * variances.max()


def _is_wide(variances: Floats) -> bool:
    return bool(variances.max() > _MOST_LINEAR_RANGE * variances[_visible(variances)].min())


def _groups(lin: Linearization) -> list[tuple[str | None, str, Any]]:
    """A name, a colour and a mask for the optimal actions and the others, where θ has any."""
    problem = lin.problem
    if problem is None or problem.features is not None or problem.evaluates_policy:
        return [(None, BLUE, np.ones(lin.system.size, dtype=bool))]
    optimal = np.tile(problem.with_terminal(problem.greedy_policy) > 0, problem.rule.tables)
    rest = lin.system.size - len(optimal)  # of tables other than the estimate
    best, other = np.pad(optimal, (0, rest)), np.pad(~optimal, (0, rest))
    groups = [("other action", BLUE, other), ("optimal action", ORANGE, best)]
    return [*groups, ("other tables", GREY, ~(best | other))]
