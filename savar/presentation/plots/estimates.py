"""What a log says about Q and about the gain."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from savar.presentation.plots import style
from savar.presentation.plots.gains import gain_curve
from savar.presentation.plots.style import BLUE, GREEN, GREY, ORANGE, PURPLE

if TYPE_CHECKING:
    from savar.studies.estimate import Fit
    from savar.studies.estimate.gain import EstimatedGain


def q_intervals(fit: "Fit", level: float = 0.95, *, ax: Axes | None = None) -> Axes:
    """Each pair's Q with its interval. One that is unbounded runs off the axes, dotted."""
    table, ax = fit.table(level), style.axes(ax)
    places, few = np.arange(len(table)), len(table) <= style.MOST_LABELS
    q, low, high = table[["q", "low", "high"]].to_numpy().T
    best, decided = table[["best", "decided"]].to_numpy().T
    bounded = np.isfinite(high - low)
    groups = [
        ("other action", BLUE, ~best),
        ("best", GREEN, best & decided),
        ("best, undecided", ORANGE, best & ~decided),
    ]
    for label, color, chosen in groups:
        if chosen.any():
            shown = chosen & bounded
            ax.vlines(places[shown], low[shown], high[shown], color, lw=1.5 if few else 0.4)
            ax.plot(places[chosen], q[chosen], "o", color=color, ms=4 if few else 1.5, label=label)
    if not bounded.all():
        bottom, top = ax.get_ylim()
        low, high = np.clip([low[~bounded], high[~bounded]], bottom, top)
        ax.vlines(places[~bounded], low, high, GREY, "dotted", lw=0.8, label="unbounded", zorder=0)
    style.name_places(ax, len(table), lambda i: f"({table['state'][i]}, {table['action'][i]})")
    xlabel = "(State, action)" if few else "Pair, by state and then action"
    legend = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4, "columnspacing": 1}
    return style.finish(ax, xlabel, f"Q, with {float(level) * 100:g}% intervals", **legend)


def estimated_gain(found: "EstimatedGain", *, ax: Axes | None = None) -> Axes:
    """The empirical model's gain curve, with the gain to use and the optimum's interval."""
    ax = gain_curve(found.empirical.linearization, found.empirical.error, ax=ax)
    if not ax.has_data():
        return ax
    label = f"{found.level * 100:g}% interval of the optimum"
    ax.axvspan(*found.interval, color=PURPLE, alpha=0.15, linewidth=0, label=label)
    ax.axvline(found.gain, color=PURPLE, label=f"use g = {style.number(found.gain)}")
    bottom, top = ax.get_ylim()
    ax.set_ylim(top=top * (top / bottom) ** 0.2)  # room for a longer legend
    return style.finish(ax, ax.get_xlabel(), ax.get_ylabel(), loc="upper right", framealpha=0.9)
