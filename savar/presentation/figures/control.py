"""Two experiments on episodes, after Sutton and Barto's example 6.7 and figure 7.4."""

from itertools import count, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from savar import examples
from savar.algorithms import SARSA, DoubleQLearning, QLearning
from savar.models.mdp import MDP
from savar.numerics.arrays import Bools
from savar.presentation.figures.canvas import Effort, panels
from savar.presentation.plots.style import BLACK, BLUE, GREY, ORANGE, band, finish
from savar.problem.sampling import EpsilonGreedy, Trajectory
from savar.problem.schedules import Constant
from savar.simulation.runs import Runs
from savar.simulation.simulate import simulate

_EPSILON = _ALPHA = 0.1
_GRID, _START, _GOAL = (5, 7), (2, 1), (2, 5)
_MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


def maximization_bias(effort: Effort) -> Figure:
    figure, ax = panels(1, 1, (6.4, 4.0))
    mdp, sampling = examples.maximization_bias(), Trajectory(EpsilonGreedy(_EPSILON))
    size = effort.runs(10_000)
    for rule, color in ((QLearning, BLUE), (DoubleQLearning, ORANGE)):
        algorithm = rule(sampling=sampling)
        runs = simulate(mdp, algorithm, Constant(_ALPHA), episodes=300, runs=size)
        left = runs.episodes.chosen("A", "left")
        episodes = 1 + np.arange(len(left.mean))
        band(ax, episodes, left.mean, left.standard_error, color=color, label=algorithm.name)
    ax.axhline(_EPSILON / 2, color=BLACK, linestyle="--", linewidth=1, label="optimal: ε/2 = 5%")
    ax.set(title="Maximisation bias, ε = α = 0.1", xlim=(0, 300), ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    finish(ax, "Episode", "Runs that go left from A")
    return figure


def n_step_sarsa(effort: Effort) -> Figure:
    figure, axes = panels(1, 3, (3.8, 3.2), sharey=True)
    mdp = _open_field()

    def episode(n: int, seed: int) -> Runs:
        return simulate(mdp, SARSA(_EPSILON, n), Constant(_ALPHA), episodes=1, rng=seed)

    # Until the first reward every rule walks at random, so a seed gives them all the same path.
    seed = next(seed for seed in count() if _is_legible(episode(1, seed)))
    taken = episode(1, seed).episodes.visits.mean[0] > 0
    _draw_arrows(axes[0], mdp, taken, GREY, f"The {taken.sum()} actions of one episode")
    for ax, n in zip(axes[1:], (1, 10), strict=True):
        changed = episode(n, seed).theta[0, -1] != 0
        _draw_arrows(ax, mdp, changed, BLUE, f"{n}-step SARSA changes {changed.sum()} of them")
        ax.label_outer()
    return figure


def _open_field() -> MDP:
    """A grid with sure moves, whose only reward is 1 for reaching the goal."""
    start, goal = (int(np.ravel_multi_index(cell, _GRID)) for cell in (_START, _GOAL))
    rows = []
    for (x, cell), (u, move) in product(enumerate(np.ndindex(_GRID)), enumerate(_MOVES)):
        y = int(np.ravel_multi_index(cell + move, _GRID, mode="clip"))
        rows.append((x, u, 1, y, int(y == goal)))
    return MDP.from_outcomes(rows, gamma=0.95, maximize=True, start=start, terminal=[goal])


def _is_legible(runs: Runs) -> bool:
    """Whether the episode is short, and takes no action twice."""
    visits = runs.episodes.visits.mean[0]
    return bool(visits.max() == 1 and 14 <= visits.sum() <= 20)


def _draw_arrows(ax: Axes, mdp: MDP, chosen: Bools, color: str, title: str) -> None:
    for state, action in mdp.pairs[chosen]:
        cell, move = np.array(divmod(state, _GRID[1]))[::-1], _MOVES[action][::-1]
        tail = cell + 0.22 * move + 0.1 * move[::-1] * (-1, 1)  # keep right, so opposites part
        arrow = {"arrowstyle": "-|>", "color": color, "linewidth": 1.6, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(tail + 0.56 * move), tuple(tail), arrowprops=arrow)
    for letter, (row, column) in (("S", _START), ("G", _GOAL)):
        ax.text(column, row, letter, ha="center", va="center", fontweight="bold")
    rows, columns = _GRID
    ax.set(title=title, xlabel="Column", ylabel="Row", aspect="equal")
    ax.set(xticks=range(columns), yticks=range(rows))
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    ax.set_xticks(np.arange(columns) + 0.5, minor=True)
    ax.set_yticks(np.arange(rows) + 0.5, minor=True)
    ax.grid(which="minor", color="0.85")
    ax.tick_params(which="both", length=0)
