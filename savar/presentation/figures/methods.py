"""What averaging, acceleration and variance reduction buy in the limit, as γ → 1."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from savar.algorithms import (
    LSPI,
    Averaged,
    MatrixMomentum,
    Momentum,
    QLearning,
    RelativeQLearning,
    Speedy,
    VarianceReduced,
    Zap,
)
from savar.examples import six_state
from savar.presentation.figures.canvas import Effort, panels, slope_guide, with_one_legend
from savar.presentation.plots.style import BLACK, BLUE, GREEN, ORANGE, PURPLE, RED, SKY, finish
from savar.problem.algorithms import Algorithm, Rule
from savar.problem.sampling import IID
from savar.studies.defaults import choose_schedule
from savar.studies.linearize import linearize


def _methods_on(rule: Rule) -> list[tuple[Algorithm, dict[str, Any]]]:
    """Each with its line. Curves that coincide take turns to carry their marks."""

    def line(label: str, color: str, marker: str = "", turn: int = 0) -> dict[str, Any]:
        marks = {"marker": marker, "markevery": (turn, 8), "markersize": 5}
        return {"label": label, "color": color, "linewidth": 1.2} | marks

    return [
        (rule, line("plain, best step g/n(x,u)", BLUE, "o", 1)),
        (Momentum(rule), line("momentum, best step", BLUE, "x", 5)),
        (Speedy(rule), line("Speedy, η = 1", RED)),
        (Speedy(rule, 0.2), line("Speedy, η = 0.2", ORANGE)),
        (VarianceReduced(rule), line("variance-reduced", PURPLE)),
        (Averaged(rule, 0.05), line("averaged, 5% burn-in", SKY)),
        (Averaged(rule), line("averaged", BLACK, "s", 0)),
        (Zap(rule), line("Zap", BLACK, "^", 2) | {"markerfacecolor": GREEN}),
        (MatrixMomentum(rule), line("matrix momentum", BLACK, "D", 4) | {"markerfacecolor": "w"}),
        (LSPI(delta=rule.delta, sampling=rule.sampling), line("LSPI", BLACK, "+", 6)),
    ]


def methods(effort: Effort) -> Figure:
    figure, (both, *ratios) = panels(1, 3, (3.9, 4.5))
    horizons = np.geomspace(5, 1e4, 4 if effort.quick else 24)
    models = [six_state(1 - 1 / horizon) for horizon in horizons]
    cases = (
        (QLearning(sampling=IID()), "Watkins' rule, error in Q*", (25, 4e10)),
        (RelativeQLearning(sampling=IID()), "Relative rule, error in H*", (250, 7e6)),
    )
    for ax, (rule, title, place) in zip(ratios, cases, strict=True):
        optimum = [linearize(mdp, rule).optimal_amse() for mdp in models]
        for algorithm, line in _methods_on(rule):
            lins = [linearize(mdp, algorithm) for mdp in models]
            amse = np.array([lin.amse(choose_schedule(lin, None, "full")) for lin in lins])
            both.loglog(horizons, amse, **line | {"marker": ""})
            ax.loglog(horizons, amse / optimum, **line)
        both.text(*place, title.replace(", ", ",\n"), fontsize="small")
        ax.set(title=title, ylim=(0.9, 14))
        ax.set_yticks([1, 1.5, 2, 4, 10], ["1", "1.5", "2", "4", "10"])
        ax.set_yticks([], minor=True)
        finish(ax, "1/(1 − γ)", "AMSE ÷ the rule's tr Σ*")
    slope_guide(both, (5e2, 8e3), 8e10, 2, "slope 2", above=False)
    both.set_title("Every method, on both rules")
    finish(both, "1/(1 − γ)", "AMSE (limit of n·MSE)")
    return with_one_legend(figure, ncols=5)
