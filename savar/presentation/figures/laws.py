"""What theory predicts, beside what simulation shows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from savar.algorithms import QLearning, RelativeQLearning
from savar.examples import gridworld, six_state
from savar.models.mdp import MDP
from savar.presentation import plots
from savar.presentation.figures.canvas import Effort, panels, slope_guide, with_one_legend
from savar.presentation.plots.style import BLUE, ORANGE, number
from savar.problem.algorithms import Algorithm
from savar.simulation.runs import Runs
from savar.studies.linearize import linearize
from savar.studies.validate import validate

_SIX_STATE_CASES = (
    ("Watkins, γ = 0.8", 0.8, QLearning()),
    ("Relative, γ = 0.99", 0.99, RelativeQLearning()),
)


def _from_the_limit(effort: Effort, mdp: MDP, rule: Algorithm, gain: float, **options: Any) -> Runs:
    """Runs that start at θ*, so that no initial error hides the limit law."""
    theta0 = linearize(mdp, rule).theta_star
    return effort.simulate(mdp, rule, gain, theta0=theta0, keep="last", **options)


def gain_curve(effort: Effort) -> Figure:
    figure, axes = panels(1, 2, (5.0, 4.2))
    spreads = (1.1, 1.35, 2, 3.5, 6), (0.52, 0.62, 1.3, 2.5, 5)
    for ax, (title, gamma, rule), multiples in zip(axes, _SIX_STATE_CASES, spreads, strict=True):
        mdp = six_state(gamma)
        lin = linearize(mdp, rule)
        gains = lin.optimal_gain().gain * np.array(multiples)
        simulated = [
            _from_the_limit(effort, mdp, rule, gain, steps=10**6, runs=400, rng=seed)
            for seed, gain in enumerate(gains)
        ]
        plots.gain_curve(lin, simulated=simulated, ax=ax).set_title(f"{title}, runs from θ*")
    return figure


def convergence_rates(effort: Effort) -> Figure:
    figure, axes = panels(1, 2, sharey=True)
    for ax, gamma in zip(axes, (0.8, 0.9), strict=True):
        mdp = six_state(gamma)
        lin = linearize(mdp)
        for gain, color, name in (
            (1.0, ORANGE, "step 1/n(x,u): theory gives the slope −2(1 − γ)"),
            (lin.rule_of_thumb, BLUE, "step g/n(x,u) with g = 1/(1 − γ): theory gives −1"),
        ):
            runs = effort.simulate(mdp, QLearning(), gain, steps=10**7, runs=128)
            plots.learning_curve(runs, ax=ax, color=color, label=name)
            n, rate, slow = runs.steps[-1], lin.decay_rate(gain), gain < lin.min_gain
            end = runs.mse().mean[-1] * (2.5 if slow else 0.3)
            slope_guide(ax, (n / 300, n), end, -rate, f"slope {number(-rate)}", above=slow)
        ax.set(title=f"Watkins, γ = {gamma}, from 0", xlim=(10, n))
    return with_one_legend(figure)


def limit_law(effort: Effort) -> Figure:
    figure, axes = panels(2, 3, (3.7, 3.3))
    for row, (title, gamma, rule) in zip(axes, _SIX_STATE_CASES, strict=True):
        mdp = six_state(gamma)
        lin = linearize(mdp, rule)
        runs = _from_the_limit(effort, mdp, rule, lin.rule_of_thumb, steps=10**6, runs=2000)
        variances = lin.variances(runs.schedule)
        plots.histogram(runs, int(variances.argmin()), ax=row[0])
        plots.histogram(runs, int(variances.argmax()), ax=row[1])
        plots.qq(runs, int(variances.argmax()), ax=row[2])
        row[0].set_title(f"{title}, g = {number(lin.rule_of_thumb)}")
    return figure


def variances(effort: Effort) -> Figure:
    figure, (left, right) = panels(1, 2, (5.2, 4.2), width_ratios=(6, 5))
    relative, grid = linearize(six_state(), RelativeQLearning()), linearize(gridworld(8))
    plots.variance_by_pair(relative, ax=left)
    left.set_title(f"Six states, relative rule, g = {number(relative.optimal_gain().gain)}")
    plots.variance_map(grid, ax=right)
    right.set_title(f"Gridworld, Watkins, g = {number(grid.optimal_gain().gain)}")
    for text, cell in (("start", 0), ("goal", 7)):
        right.text(cell, cell, text, ha="center", va="center", fontsize="x-small")
    return figure


def twin_actions() -> MDP:
    """Two states that cost 0 and 1, a fair coin for the next, and two identical actions."""
    return MDP(np.full((2, 2, 2), 0.5), cost=[[0, 0], [1, 1]], gamma=0.8)


def ties(effort: Effort) -> Figure:
    figure, (left, right) = panels(1, 2)
    runs = _from_the_limit(effort, twin_actions(), QLearning(), 5.0, steps=10**5, runs=5000)
    plots.histogram(runs, 0, ax=left).set_title("Twin actions: Watkins, γ = 0.8, g = 5, from θ*")
    plots.qq(runs, 0, ax=right).set_title("The same runs against the law with ties")
    return figure


def forecast(effort: Effort) -> Figure:
    figure, axes = panels(1, 2, (5.0, 4.0))
    cases = {
        "Six states, γ = 0.8": six_state(gamma=0.8),
        "A 4×4 gridworld with ties": gridworld(4, symmetric=True),
    }
    for ax, (title, mdp) in zip(axes, cases.items(), strict=True):
        gain = linearize(mdp).optimal_gain().gain
        steps, runs = effort.steps(10**6), effort.runs(500)
        check = validate(mdp, QLearning(), gain, steps=steps, runs=runs)
        plots.validation(check, ax=ax)
        ax.set_title(f"{title}: Watkins, g = {number(gain)}")
    return figure
