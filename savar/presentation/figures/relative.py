"""Watkins' rule against relative Q-learning, after Devraj's talk on uniformly bounded variance."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from savar.algorithms import QLearning, RelativeQLearning
from savar.examples import six_state
from savar.models.mdp import MDP
from savar.presentation import plots
from savar.presentation.figures.canvas import Effort, panels, slope_guide, with_one_legend
from savar.presentation.plots.style import BLACK, BLUE, GREEN, ORANGE, PURPLE, RED, finish
from savar.problem.schedules import Harmonic
from savar.studies.linearize import linearize
from savar.studies.sweep import sweep
from savar.theory.linearization import Linearization

WATKINS, RELATIVE = QLearning(), RelativeQLearning()
LARGE_DISCOUNTS = 0.999, 0.9999
STEPS, RUNS = 10**6, 256
_DRAWS = 50_000

_LARGE, _SMALL = "g = 1/(1 − γ)", "g = 1/(1 − ρ*γ)"
_WATKINS_LARGE_GAIN = {"color": BLUE, "label": f"Watkins, {_LARGE}"}
_WATKINS_SMALL_GAIN = {"color": BLUE, "label": f"Watkins, {_SMALL}", "ls": "--", "zorder": 3}
_RELATIVE_LARGE_GAIN = {"color": ORANGE, "label": f"relative, {_LARGE}", "ls": "--"}
_RELATIVE_SMALL_GAIN = {"color": ORANGE, "label": f"relative, {_SMALL}"}
_LEGEND_TITLE = "The step is g/n(x,u), with an offset"


def eigenvalues(effort: Effort) -> Figure:
    mdp = six_state(gamma=0.9)
    watkins, relative = linearize(mdp, WATKINS), linearize(mdp, RELATIVE)
    figure, (chain, left, right) = panels(1, 3, (4.0, 4.3), width_ratios=(3, 4, 4))
    plots.chain_eigenvalues(watkins, ax=chain).set_title(r"The optimal chain $P_{\phi^*}$")
    plots.eigenvalues(watkins, ax=left).set_title("Watkins' $A_q$, γ = 0.9")
    plots.eigenvalues(relative, ax=right).set_title("Relative $A_h$, γ = 0.9, δ = 1")
    before = mdp.gamma - 1
    after = before - RELATIVE.delta
    arrow = {"arrowstyle": "->", "shrinkB": 7}
    left.annotate("λ₁ = −(1 − γ)", (before, 0), (before - 0.12, 0.2), ha="center", arrowprops=arrow)
    for ax, place, fill in (
        (left, before, "full"),
        (right, before, "none"),
        (right, after, "full"),
    ):
        ax.plot(place, 0, "o", color=ORANGE, fillstyle=fill, markersize=6, zorder=4)
    arc = {"arrowstyle": "->", "shrinkA": 4, "shrinkB": 4, "connectionstyle": "arc3,rad=0.4"}
    right.annotate("", (after, 0), (before, 0), arrowprops=arc)
    right.text(-1.42, 0.17, "λ₁ = −(1 − γ + δ)")
    for ax in (left, right):
        ax.set(xlim=(-1.45, 0.1), ylim=(-0.45, 0.45))
    for ax in figure.axes:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), fontsize="small", frameon=False)
    return figure


def discount(effort: Effort) -> Figure:
    figure, (left, right) = panels(1, 2)
    _against_horizon(left)
    _against_mixing(right)
    return figure


def _against_horizon(ax: Axes) -> None:
    horizon, marked = np.geomspace(10, 1e5, 33), 16
    curves = []
    for rule, error, line in (
        (RELATIVE, "q", {"color": RED, "label": "Q* recovered from the relative rule"}),
        (WATKINS, "q", {"color": BLUE, "label": "Q* by Watkins' rule"}),
        (RELATIVE, "full", {"color": ORANGE, "label": "H* by the relative rule"}),
    ):
        curves.append(sweep(six_state(), rule, gamma=1 - 1 / horizon, error=error).amse)
        ax.loglog(horizon, curves[-1], **line)
    x, recovered, direct = horizon[marked], curves[0][marked], curves[1][marked]
    arrow = {"arrowstyle": "<->", "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", (x, recovered), (x, direct), arrowprops=arrow)
    text = f"{recovered / direct:.0f}× at γ = {1 - 1 / x:g}"
    ax.text(x / 1.1, recovered * 1.2, text, ha="right", fontsize="small")
    slope_guide(ax, (3e3, 7e4), 6e12, 2, "slope 2", above=False)
    ax.set_title("Six states, each at its best step g/n(x,u)")
    finish(ax, "1/(1 − γ)", "AMSE (limit of n·MSE)")


def sticky_pair(switch: float, cost_gap: float) -> MDP:
    """Two states that swap with probability `switch`, so that ρ* = 1 − 2·switch.

    The second state costs `cost_gap` more, the second action 1 more, and costs have unit noise.
    """
    moves = np.array([[1 - switch, switch], [switch, 1 - switch]])
    cost = np.add.outer([0, cost_gap], [0, 1])
    return MDP(np.stack([moves, moves], axis=1), cost, cost_std=1.0, gamma=0.99999)


def _against_mixing(ax: Axes) -> None:
    for cost_gap, color, label in (
        (1.0, PURPLE, "the states' costs differ: the noise grows too"),
        (0.0, GREEN, "the states' costs are equal: the noise is fixed"),
    ):
        lins = [linearize(sticky_pair(p, cost_gap), RELATIVE) for p in np.geomspace(0.5, 5e-4, 25)]
        gains = [lin.rule_of_thumb for lin in lins]
        amse = [lin.amse(gain) for lin, gain in zip(lins, gains, strict=True)]
        ax.loglog(gains, amse, color=color, label=label)
    slope_guide(ax, (70, 700), 6e9, 3, "slope 3")
    slope_guide(ax, (70, 700), 2e6, 2, "slope 2", above=False)
    ax.set(title="The relative rule on two sticky states, γ = 0.99999", ylim=(None, 1e12))
    finish(ax, "1/(1 − ρ*γ), which is also the gain", "AMSE (limit of n·MSE)", loc="upper left")


def bellman_error(effort: Effort) -> Figure:
    figure, axes = panels(1, 2, (4.8, 4.0), sharey=True)
    for ax, gamma in zip(axes, LARGE_DISCOUNTS, strict=True):
        mdp = six_state(gamma)
        large, small = (linearize(mdp, rule).rule_of_thumb for rule in (WATKINS, RELATIVE))
        for rule, gain, line in (
            (WATKINS, large, _WATKINS_LARGE_GAIN),
            (WATKINS, small, _WATKINS_SMALL_GAIN),
            (RELATIVE, large, _RELATIVE_LARGE_GAIN),
            (RELATIVE, small, _RELATIVE_SMALL_GAIN),
        ):
            # The rules' default offsets differ. Both take the larger, so that only the rule does.
            step = Harmonic(gain, offset=gain * (1 + RELATIVE.delta))
            runs = effort.simulate(mdp, rule, step, steps=STEPS, runs=RUNS)
            plots.learning_curve(runs, "bellman_error", ax=ax, **line)
        ax.set(title=f"γ = {gamma}, from 0", xlim=(10, runs.steps[-1]))
    return with_one_legend(figure, title=_LEGEND_TITLE)


def span(effort: Effort) -> Figure:
    figure, axes = panels(2, 2, (4.8, 3.5), sharex=True, sharey=True)
    for column, gamma in zip(axes.T, LARGE_DISCOUNTS, strict=True):
        mdp = six_state(gamma)
        lin = linearize(mdp, WATKINS)
        large, small = lin.rule_of_thumb, linearize(mdp, RELATIVE).rule_of_thumb
        relative = effort.simulate(mdp, RELATIVE, small, steps=STEPS, runs=RUNS)
        n = relative.steps
        limits = [_mean_span(lin, gain) / np.sqrt(n) for gain in (large, small)]
        starts = {"0": 0.0, "the mean of Q*": lin.theta_star.mean()}
        for ax, (start, theta0) in zip(column, starts.items(), strict=True):
            for gain, line in ((large, _WATKINS_LARGE_GAIN), (small, _WATKINS_SMALL_GAIN)):
                runs = effort.simulate(mdp, WATKINS, gain, steps=STEPS, runs=RUNS, theta0=theta0)
                plots.learning_curve(runs, "span", ax=ax, **line)
            plots.learning_curve(relative, "span", ax=ax, **_RELATIVE_SMALL_GAIN)
            for limit, label in zip(limits, ("limit law at each gain", None), strict=True):
                ax.plot(n, limit, ":", color=BLACK, linewidth=1.2, label=label, zorder=4)
            ax.set(title=f"γ = {gamma}, Watkins from {start}", xlim=(10, n[-1]), ylim=(0.6, 2e3))
    return with_one_legend(figure, title=_LEGEND_TITLE)


def _mean_span(lin: Linearization, gain: float) -> float:
    """lim √n·E[span]. At one gain it is the same for both rules."""
    return float(np.ptp(lin.limit(gain, "centered").sample(_DRAWS), axis=1).mean())
