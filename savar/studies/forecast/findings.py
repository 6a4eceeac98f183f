"""What the runs say about rare pairs and rare outcomes."""

import numpy as np

from savar.errors import Finding
from savar.numerics.arrays import Floats, first_few
from savar.problem.measures import Measure
from savar.problem.problem import Problem
from savar.problem.sampling import EpsilonGreedy, Softmax, Trajectory
from savar.studies.forecast.route import Sample

FEW_VISITS = 5  # in a run
MATTERS = 0.1  # of the squared error
RARE = 0.01  # an outcome's probability
STAGES_PER_DECADE = 16
MOST_RARE_OUTCOMES = 16


def starved_pairs(problem: Problem, sample: Sample) -> tuple[Finding, ...]:
    """A finding if entries that get almost no visits hold much of the error at the end."""
    if sample.visits is None:
        return ()
    size, visits = problem.estimate_size, sample.visits / sample.runs
    starved = np.flatnonzero(visits[:size] < FEW_VISITS)
    share = sample.entry_squares[starved].sum() / (sample.entry_squares[:size].sum() or 1.0)
    if share < MATTERS:
        return ()
    worst = starved[np.argsort(-sample.entry_squares[starved], kind="stable")]
    names = first_few([problem.labels[entry] for entry in worst[:5]], total=len(worst))
    unvisited = np.count_nonzero(visits[:size] < 1)
    message = (
        f"{len(starved):,} of the {size:,} entries get fewer than {FEW_VISITS} visits in a run"
        + f", and {unvisited:,} fewer than one" * bool(unvisited)
        + f". They hold {share:.0%} of the squared error: {names}."
    )
    remedy = f"No step size cures that: {_more_visits(problem, visits)}."
    return (Finding("starved pairs", message, remedy),)


def _more_visits(problem: Problem, visits: Floats) -> str:
    exploration = problem.rule.exploration
    if visits.mean() < FEW_VISITS or not isinstance(problem.rule.sampling, Trajectory):
        return "use a larger budget"
    if isinstance(exploration, EpsilonGreedy | Softmax):
        how = (
            "a larger epsilon" if isinstance(exploration, EpsilonGreedy) else "a higher temperature"
        )
        return f"explore more, with {how} or an optimistic theta0, or use sampling=IID()"
    return "use a behavior that leads to them, start episodes near them, or use sampling=IID()"


def unseen_error(problem: Problem, measure: Measure, sample: Sample, n: int) -> float:
    """The standard error of the MSE that comes from outcomes too rare for the runs to show it."""
    return float(np.sqrt(_unseen_cumulant(problem, measure, sample, n, order=2) / sample.runs))


def unseen_mse(problem: Problem, measure: Measure, sample: Sample, n: int) -> float:
    """What such outcomes alone add to the MSE."""
    return _unseen_cumulant(problem, measure, sample, n, order=1)


def _unseen_cumulant(
    problem: Problem, measure: Measure, sample: Sample, n: int, order: int
) -> float:
    """Their own entries' part of the squared error's mean (order 1) or variance (order 2).

    At any visit, an outcome may move its entry by J = α·(its temporal difference), and later visits
    shrink J by exp(−Σα). By Campbell's theorem, the cumulant sums J^(2·order) over the
    expected hits, whether or not any run has met one.
    """
    dynamics, reading, power = problem.dynamics, sample.readings[n], 2 * order
    rare = np.flatnonzero(dynamics.probability < RARE)
    if sample.visits is None or not rare.size:
        return 0.0
    weights = dynamics.probability[rare] * problem.values.temporal_differences[rare] ** power
    largest = np.argsort(-weights)[:MOST_RARE_OUTCOMES]
    pairs, steps = dynamics.outcome_pair[rare[largest]], reading.steps.mean()
    by_kind = {"pairs": pairs, "states": dynamics.pair_state[pairs], "scalar": 0 * pairs}
    entries = by_kind[problem.rule.blocks[0].kind]
    visits = sample.visits[entries] / sample.runs * steps / sample.last.steps.mean()

    # [stage, outcome] from the end of the run back to its start, with α held at each stage's last
    shares = np.geomspace(1, 1 / steps, 2 + int(STAGES_PER_DECADE * np.log10(steps)))[:, None]
    counts = shares * (visits if problem.counts_visits else reading.least_count.mean())
    alpha = sample.route.schedule.at(1 + counts)
    if problem.algorithm.averages or problem.algorithm.inverts:
        alpha = np.minimum(alpha, 1 / (1 + visits))
    fading = -power * alpha * visits * np.diff(shares, axis=0, append=0)
    kept = np.exp(fading - fading.cumsum(axis=0)) * -np.expm1(-fading)
    moments = weights[largest] * (kept * alpha ** (power - 1)).sum(axis=0) / power
    moves = np.equal.outer(entries, np.arange(problem.size)).astype(float)
    return float(moments @ np.square(measure.terms(moves)).sum(axis=1) ** order)


def rare_outcomes(mse: float, unseen: float) -> tuple[Finding, ...]:
    if unseen <= MATTERS * 2 * mse:
        return ()
    message = (
        "Outcomes that few runs meet could add much to the MSE, and its standard error allows for "
        "them."
    )
    return (Finding("rare outcomes", message, "More runs= narrow it."),)
