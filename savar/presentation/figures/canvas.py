"""What the figures share: their look, and how much they simulate."""

from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from savar.models.mdp import MDP
from savar.problem.algorithms import Algorithm
from savar.simulation.runs import Runs
from savar.simulation.simulate import simulate

DOTS_PER_INCH = 150
STYLE = {"font.size": 10, "axes.titlesize": 10.5, "axes.titlelocation": "left"}

_QUICK_STEPS = 10**4
_QUICK_RUNS = 32


@dataclass(frozen=True)
class Effort:
    quick: bool

    def steps(self, full: int) -> int:
        return min(full, _QUICK_STEPS) if self.quick else full

    def runs(self, full: int) -> int:
        return min(full, _QUICK_RUNS) if self.quick else full

    def simulate(
        self, mdp: MDP, algorithm: Algorithm, gain: Any, *, steps: int, runs: int, **options: Any
    ) -> Runs:
        steps, runs = self.steps(steps), self.runs(runs)
        return simulate(mdp, algorithm, gain, steps=steps, runs=runs, **options)


def panels(
    rows: int, columns: int, size: tuple[float, float] = (4.8, 3.8), **options: Any
) -> tuple[Figure, Any]:
    """A figure that pyplot does not know of, and its axes. `size` is a panel's, in inches."""
    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def with_one_legend(figure: Figure, title: str | None = None, ncols: int | None = None) -> Figure:
    """For panels that share their curves: a legend below, and one label on an axis they share."""
    for ax in figure.axes:
        if legend := ax.get_legend():
            legend.remove()
        if len(ax.get_shared_y_axes().get_siblings(ax)) > 1:
            ax.label_outer()
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    ncols = ncols or len(labels)
    figure.legend(
        handles, labels, loc="outside lower center", ncols=ncols, frameon=False, title=title
    )
    return figure


def slope_guide(
    ax: Axes, x: tuple[float, float], end: float, slope: float, label: str, above: bool = True
) -> None:
    """A labelled straight line on logarithmic axes, which ends at the height `end`."""
    start = end * (x[0] / x[1]) ** slope
    ax.plot(x, (start, end), color="black", linewidth=0.8)
    rightward = (slope > 0) != above
    ax.annotate(
        label,
        ((x[0] * x[1]) ** 0.5, (start * end) ** 0.5),
        xytext=(2 if rightward else -2, 2 if above else -2),
        textcoords="offset points",
        ha="left" if rightward else "right",
        va="bottom" if above else "top",
        fontsize="small",
    )
