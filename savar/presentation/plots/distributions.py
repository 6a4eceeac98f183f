"""The simulated law of √n·error in one entry of θ, against its limit."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from savar.errors import ArgumentError, InfiniteVarianceError, NoTheoryError
from savar.numerics.arrays import Floats, whole_number
from savar.presentation.plots import style
from savar.presentation.plots.style import BLACK, BLUE, RED, SKY
from savar.studies.linearize import linearize

if TYPE_CHECKING:
    from savar.simulation.runs import Runs

_DRAWS_PER_RUN = 10  # so that the limit's own sampling error is small beside that of the runs
_FEWEST_DRAWS, _MOST_DRAWS = 10_000, 100_000
_MOST_POINTS = 2000


class _Marginal:
    """One entry: what the runs that did not diverge show, and what theory expects."""

    gaussian: Any = None  # the Lyapunov equation's law, which is wrong where there are `draws`
    draws: Floats | None = None  # from the limit under ties

    def __init__(self, runs: "Runs", entry: int | None) -> None:
        problem = style.require(runs, "Runs", "simulate").problem
        if runs.unit != "steps":
            raise ArgumentError("√n·error needs a count of steps.", "Simulate with steps=.")
        errors = runs.theta[~runs.diverged, -1] - problem.mdp.sign * problem.theta_star
        if entry is None:
            entry = int(np.square(errors).sum(axis=0).argmax())
        elif (entry := whole_number(entry, "entry", least=0)) >= problem.size:
            raise ArgumentError(f"entry is {entry}.", f"Give an index of θ, below {problem.size}.")
        self.name = style.shortened(problem.labels[entry])
        self.observed = np.sqrt(runs.steps[-1]) * errors[:, entry]
        lost = runs.diverged.sum()
        self.notes = [f"{lost:,} runs diverged, and are left out."] if lost else []
        try:
            self._find_limit(runs, np.eye(1, problem.size, entry))
        except InfiniteVarianceError:
            is_harmonic = runs.schedule.exponent == 1
            reason = "the variance is infinite" if is_harmonic else "the step is not g/n"
            self.notes.append(f"No limit law: {reason}.")
        except NoTheoryError:
            self.notes.append("No limit law is known.")

    def _find_limit(self, runs: "Runs", weights: Floats) -> None:
        lin = linearize(runs.problem.mdp, runs.problem.algorithm)
        if runs.schedule.exponent < 1 and lin.decay_rate(runs.schedule) < 1:
            raise InfiniteVarianceError("√n·error has no limit under this step.")
        tied = lin.ties_matter and not runs.frozen_policy and lin.limit(runs.schedule, weights)
        if variance := lin.frozen().limit(runs.schedule, weights).amse:
            self.gaussian = stats.norm(scale=np.sqrt(variance))
        if tied and tied.amse:
            count = min(max(_DRAWS_PER_RUN * runs.n_runs, _FEWEST_DRAWS), _MOST_DRAWS)
            self.draws = tied.sample(count)[:, 0]
        elif not variance:
            self.notes.append("No noise reaches this entry, so its limit is 0.")


def histogram(runs: "Runs", entry: int | None = None, *, ax: Axes | None = None) -> Axes:
    """√n·(θ − θ*) at the last step, under the density of its limit.

    Where ties matter, the textbook Gaussian is drawn beside the true law.

    Parameters
    ----------
    runs : Runs
    entry : int, optional
        An index into θ. The default is the entry with the largest error.
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.six_state(gamma=0.8)
    >>> runs = savar.simulate(mdp, savar.QLearning(), 5.0, steps=1000, runs=50)
    >>> ax = savar.plots.histogram(runs)
    """
    marginal = _Marginal(runs, entry)
    ax, xlabel, observed = style.axes(ax), f"√n·error at {marginal.name}", marginal.observed
    if len(observed) == 0:
        return style.explain(ax, f"All {runs.n_runs:,} runs diverged.", xlabel, "Density")
    bins = int(np.clip(np.sqrt(len(observed)), 5, 50))
    # Runs without noise differ by rounding at most, which is too narrow to divide into bins.
    width = max(np.ptp(observed), 1e-6 * np.abs(observed).max()) or 1.0
    edges = observed.min() + np.linspace(0, width * (1 + 1e-9), bins + 1)
    ax.hist(observed, edges, density=True, color=SKY, label=f"{len(observed):,} runs")
    if marginal.gaussian is not None:
        reach = 4 * marginal.gaussian.std()
        x = np.linspace(min(-reach, edges[0]), max(reach, edges[-1]), 300)
        if marginal.draws is None:
            ax.plot(x, marginal.gaussian.pdf(x), color=BLACK, label="limit law")
        else:
            ax.plot(x, marginal.gaussian.pdf(x), "--", color=RED, label="textbook Gaussian")
    if marginal.draws is not None:
        x = np.linspace(marginal.draws.min(), marginal.draws.max(), 200)
        ax.plot(x, stats.gaussian_kde(marginal.draws)(x), color=BLACK, label="limit law with ties")
    for text in marginal.notes:
        style.note(ax, text)
    ax.set_ymargin(0.3)  # room for the legend
    ax.locator_params(nbins=5)
    return style.finish(ax, xlabel, "Density", loc="upper right")


def qq(runs: "Runs", entry: int | None = None, *, ax: Axes | None = None) -> Axes:
    """The quantiles of √n·(θ − θ*) at the last step, against those of its limit.

    If the runs follow the limit, each point lies in the band with probability 0.95.

    Parameters
    ----------
    runs : Runs
    entry : int, optional
        An index into θ. The default is the entry with the largest error.
    ax : Axes, optional
        The default is a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.six_state(gamma=0.8)
    >>> runs = savar.simulate(mdp, savar.QLearning(), 5.0, steps=1000, runs=50)
    >>> ax = savar.plots.qq(runs)
    """
    marginal = _Marginal(runs, entry)
    ax, count = style.axes(ax), len(marginal.observed)
    labels = "Quantile of the limit law", f"Quantile of √n·error at {marginal.name}"
    if count == 0 or (marginal.gaussian is None and marginal.draws is None):
        return style.explain(ax, " ".join(marginal.notes), *labels)

    def quantile(probability: Floats) -> Floats:
        if marginal.draws is None:
            return marginal.gaussian.ppf(probability)
        return np.quantile(marginal.draws, probability)

    ranks = np.linspace(1, count, min(count, _MOST_POINTS)).round().astype(int)
    order_statistic = stats.beta(ranks, count + 1 - ranks)
    low, middle, high = (quantile(order_statistic.ppf(p)) for p in (0.025, 0.5, 0.975))
    ax.fill_between(middle, low, high, color="0.85", linewidth=0, label="95% pointwise band")
    ax.plot(middle, middle, color=BLACK, linewidth=0.8)
    observed = np.sort(marginal.observed)[ranks - 1]
    ax.plot(middle, observed, ".", color=BLUE, markersize=3, label=f"{count:,} runs")
    for text in marginal.notes:
        style.note(ax, text)
    ax.locator_params(nbins=5)
    return style.finish(ax, *labels, loc="upper left")
