"""Where a sampling spends its visits, at present and as designed."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from savar.errors import ArgumentError
from savar.numerics.arrays import flag
from savar.presentation.plots import style
from savar.presentation.plots.style import BLUE, GREY, ORANGE

if TYPE_CHECKING:
    from savar.studies.exploration import Design

_QUANTITY = "Share of the visits"


def visit_shares(design: "Design", *, ax: Axes | None = None) -> Axes:
    """Each pair's share of the visits, under the present sampling and under the design.

    Parameters
    ----------
    design : Design
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> ax = savar.plots.visit_shares(savar.optimal_behavior(savar.examples.riverswim()))
    """
    style.require(design, "Design", "optimal_behavior")
    ax, problem = style.axes(ax), design.problem
    after = problem.per_pair(design.pi, "pi")
    pairs, labelled = np.arange(len(after)), len(after) <= style.MOST_LABELS
    size = 6 if labelled else 3
    ax.set_yscale("log")
    ax.set_ymargin(0.2)  # room for the legend
    if design.present.pi is not None:
        before = style.positive(problem.per_pair(design.present.pi, "pi"))
        ax.vlines(pairs, before, after, color=GREY, linewidth=0.8 if labelled else 0.2)
        ax.plot(pairs, before, "o", color=ORANGE, ms=size, fillstyle="none", label="present")
    ax.plot(pairs, after, "o", color=BLUE, ms=size, label="designed")
    style.name_places(ax, len(pairs), lambda pair: problem.name_pairs([pair]))
    xlabel = "State" if problem.evaluates_policy else "(State, action)"
    return style.finish(ax, xlabel if labelled else "Entry of θ", _QUANTITY)


def visit_map(design: "Design", *, present: bool = False, ax: Axes | None = None) -> Axes:
    """Each cell's share of the visits on a grid model, under the design or the present sampling.

    The two maps have one colour scale. Cells that are never visited are grey.

    Parameters
    ----------
    design : Design
    present : bool
        Whether to draw the present sampling, and not the design.
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> ax = savar.plots.visit_map(savar.optimal_behavior(savar.examples.gridworld(3)))
    """
    style.require(design, "Design", "optimal_behavior")
    present = flag(present, "present")
    grid = design.problem.mdp.grid
    if grid is None:
        raise ArgumentError(
            "A map needs a model on a grid.",
            "Build the MDP with grid=(rows, columns), or use visit_shares.",
        )
    ax = style.axes(ax)
    if present and design.present.pi is None:
        return style.explain(ax, "The present sampling has no long-run law.", "Column", "Row")
    tables = [pi for pi in (design.pi, design.present.pi) if pi is not None]
    maps = style.positive([pi.reshape(*grid, -1).sum(axis=-1) for pi in tables])
    norm = LogNorm(np.nanmin(maps), np.nanmax(maps))
    return style.grid_map(ax, maps[int(present)], norm, label=_QUANTITY)
