"""Where a trajectory goes on the slippery cliff, before and after its behaviour is designed."""

from itertools import product

from matplotlib.figure import Figure

from savar.models.mdp import MDP
from savar.presentation.figures.canvas import Effort, panels
from savar.presentation.plots import visit_map
from savar.presentation.plots.style import number
from savar.studies.exploration import optimal_behavior

_ROWS, _COLUMNS = 4, 12
_START, _GOAL = 36, 47
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


def exploration(effort: Effort) -> Figure:
    figure, axes = panels(2, 1, (7.2, 2.5))
    design = optimal_behavior(slippery_cliff())
    titles = (
        f"Uniform behaviour: n·MSE → {number(design.present.amse / 1e6)} million",
        f"Designed behaviour: n·MSE → {number(design.amse / 1e6)} million",
    )
    for ax, title, present in zip(axes, titles, (True, False), strict=True):
        visit_map(design, present=present, ax=ax).set_title(title)
        for column, text in ((0, "start"), (5.5, "the cliff"), (_COLUMNS - 1, "goal")):
            ax.text(column, _ROWS - 1, text, ha="center", va="center", fontsize="small")
    axes[0].set_xlabel("")
    return figure


def slippery_cliff() -> MDP:
    """Gymnasium's CliffWalking with is_slippery: a move goes ahead, left or right, at random."""
    rows = []
    for state, action, veer in product(range(_START + 1), range(4), (-1, 0, 1)):
        down, right = _MOVES[(action + veer) % 4]
        row = min(max(state // _COLUMNS + down, 0), _ROWS - 1)
        cell = row * _COLUMNS + min(max(state % _COLUMNS + right, 0), _COLUMNS - 1)
        falls = _START < cell < _GOAL
        rows.append((state, action, 1 / 3, _START if falls else cell, 100 if falls else 1))
    cells = range(_ROWS * _COLUMNS)
    return MDP.from_outcomes(rows, gamma=0.99, start=_START, states=cells, grid=(_ROWS, _COLUMNS))
