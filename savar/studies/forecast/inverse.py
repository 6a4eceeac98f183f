"""The n from which a forecast meets a target."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from savar.errors import ArgumentError, SavarError, TooLargeError
from savar.models.mdp import MDP
from savar.numerics.arrays import Floats, number_in
from savar.numerics.progress import progress_bar
from savar.problem.algorithms import Algorithm
from savar.problem.checkpoints import log_spaced
from savar.problem.problem import Problem
from savar.problem.schedules import Schedule
from savar.studies.forecast.forecaster import (
    MOST_ENTRIES,
    QUICK,
    Forecaster,
    Options,
    OutOfReachError,
    Precision,
)
from savar.studies.forecast.reading import CHANCE, TOLERANCE, Reading, mean_and_error
from savar.studies.forecast.route import Sample

MAX_STEPS = 10**60
POINTS_PER_DECADE = 12
FAILURES = 25  # the runs that should miss the optimal policy where its probability is the target
FEWEST_FAILURES = 2  # with fewer, the runs cannot tell that probability from 1
MOST_PROBABLE = 0.9999
NEAR = 0.1  # the limit holds once the forecast stays this close to it

# By how much the runs miss a target (0 or less if they meet it), and the standard error of that.
Miss = Callable[[Reading], tuple[float, float]]


class UnreachableTargetError(SavarError):
    """No number of samples meets the target with this algorithm and schedule."""


def samples_needed(
    mdp: MDP,
    algorithm: Algorithm,
    schedule: Any = None,
    *,
    p_optimal: float | None = None,
    mse: float | None = None,
    error: Any = "full",
    theta0: Any = None,
    effort: float = 1.0,
    rng: Any = 0,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> int:
    """The n from which `forecast` meets one target: an MSE, or P(the greedy policy is optimal).

    A target that is met early and then lost again does not count.

    Parameters
    ----------
    p_optimal, mse : float
        One of the two. A probability can be at most 0.9999.
    mdp, algorithm, schedule, error, theta0, effort, rng, workers, executor, progress
        As in `forecast`.

    Returns
    -------
    int
        In steps, so a synchronous rule draws d times as many samples.

    Raises
    ------
    UnreachableTargetError
        If no n will do.
    TooLargeError
        If the target is not met within the n that a forecast can vouch for, or is a probability
        too near 1 for the runs that the work allows.

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.six_state(gamma=0.8)
    >>> n = savar.samples_needed(mdp, savar.QLearning(), 5.0, mse=0.01, effort=0.1)
    >>> round(0.01 * n / savar.linearize(mdp, savar.QLearning()).amse(5.0))
    1
    """
    if (p_optimal is None) == (mse is None):
        raise ArgumentError("Give one target: either p_optimal= or mse=.")
    problem = Problem(mdp, algorithm, theta0)
    precision = Precision(p_optimal=1.0, least_runs=QUICK.least_runs)
    if mse is not None:
        name, target, figure, sign = "MSE", number_in(mse, "mse", "(0, inf)"), "mse", 1
    elif not problem.learns_policy:
        raise ArgumentError(f"{algorithm.name} learns no policy.", "Give mse= instead.")
    else:
        name, figure, sign = "probability of an optimal policy", "p_optimal", -1
        target = number_in(p_optimal, "p_optimal", f"(0, {MOST_PROBABLE}]")
        precision = Precision(mse=math.inf, least_runs=max(1024, int(FAILURES / (1 - target))))
    schedule = problem.schedule(schedule)
    options = Options.of(rng, effort, workers, executor)
    forecaster = Forecaster(problem, error, theta0, "steps", options)

    def miss(reading: Reading) -> tuple[float, float]:
        value, standard_error = getattr(reading, figure)
        return sign * (value - target), standard_error

    with progress_bar("Forecasting", wanted=progress):
        n, last = _met_from(forecaster, schedule, miss, precision)
    if n is not None:
        if mse is None:
            _require_enough_runs(len(last.optimal), target, problem.size)
        return n
    remedy = "Use a larger gain, as recommend() does, or an easier target."
    if schedule.exponent == 0:
        remedy = (
            "This step leaves a floor of error. Use one that falls as 1/k, or an easier target."
        )
    elif mse is None and problem.target not in ("Q*", "H*"):
        remedy = f"{algorithm.name} learns {problem.target}, not Q*. Use QLearning()."
    raise UnreachableTargetError(
        f"With α = {schedule.formula('k')}, the {name} does not reach {target:.6g}: after "
        f"{MAX_STEPS:.0e} steps it is {getattr(last, figure)[0]:.3g}.",
        remedy,
    )


def _require_enough_runs(runs: int, p_optimal: float, size: int) -> None:
    if runs * (1 - p_optimal) < FEWEST_FAILURES:
        most = math.floor(1e4 * (1 - 2 * FEWEST_FAILURES / runs)) / 1e4
        would_fit = 2 * FEWEST_FAILURES * size / (1 - p_optimal) <= MOST_ENTRIES
        raise TooLargeError(
            f"The work allows {runs:,} runs, which cannot tell the probability {p_optimal:g} "
            "from 1.",
            f"Ask for at most {most:g}{', or give a larger effort=' * would_fit}.",
        )


def asymptotic_from(forecaster: Forecaster, schedule: Schedule) -> float:
    """The n from which the MSE stays near its leading term: inf if never, NaN if out of reach."""
    if not forecaster.leading_term(schedule, 1.0):
        return math.inf

    def miss(reading: Reading) -> tuple[float, float]:
        limit = forecaster.leading_term(schedule, float(reading.steps.mean()))
        ratio, error = mean_and_error(reading.squares / limit)
        return abs(ratio - 1) - max(NEAR, CHANCE * error), 0.0

    try:
        n, _ = _met_from(forecaster, schedule, miss, Precision(p_optimal=1.0))
    except SavarError:
        return math.nan
    return math.inf if n is None else float(f"{n:.2g}")


def _met_from(
    forecaster: Forecaster, schedule: Schedule, miss: Miss, precision: Precision
) -> tuple[int | None, Reading]:
    """Where the target begins to hold for good, and the last reading of the runs that tell.

    A few runs find a horizon by which it has held for a decade. Then many find where it begins to.
    """
    reach = forecaster.first_run_work / forecaster.problem.algorithm.work(forecaster.problem)
    first, quick = 10 ** max(round(math.log10(reach)), 2), replace(QUICK, p_optimal=1.0)
    sample = forecaster.sample(schedule, log_spaced(1, first), quick)
    for horizon in (10 * first, 10**3 * first, 10**7 * first, MAX_STEPS, None):
        if _holds(sample, miss) and (found := _crossing(forecaster, sample, miss, precision)):
            return found
        if horizon is None or sample.route.points[-1] == MAX_STEPS:
            break
        try:  # Once runs have settled, any horizon costs the same.
            points = log_spaced(1, MAX_STEPS if sample.route.rescales else horizon)
            sample = forecaster.sample(schedule, points, quick)
        except OutOfReachError as refusal:  # The target may hold at the furthest n in sight.
            if refusal.reached > sample.route.points[-1]:
                with suppress(OutOfReachError):
                    sample = forecaster.sample(schedule, log_spaced(1, refusal.reached), quick)
            if miss(sample.last)[0] <= 0 and (
                found := _crossing(forecaster, sample, miss, precision)
            ):
                return found
            raise TooLargeError(
                f"With α = {schedule.formula('k')}, the target is not met within "
                f"{sample.route.points[-1]:,} {forecaster.unit}, which is as far as a forecast can "
                "vouch for.",
                "Use an easier target, or give a larger effort=, which simulates further.",
                name="out of reach",
            ) from None
    return None, sample.last


def _misses(sample: Sample, miss: Miss) -> tuple[Floats, Floats, Floats]:
    points = sample.route.points
    amounts, errors = np.array([miss(sample.readings[n]) for n in points]).T
    return np.array(points, dtype=float), amounts, errors


def _holds(sample: Sample, miss: Miss) -> bool:
    """Whether nothing in the last decade is against the target, and the error is not growing."""
    points, amounts, errors = _misses(sample, miss)
    recent = np.flatnonzero(points >= points[-1] / 10.5)
    before = sample.readings[sample.route.points[recent[0]]]
    growth, error = mean_and_error(sample.last.squares - before.squares)
    grows = growth > max(CHANCE * error, TOLERANCE * before.mse[0])
    return not grows and bool((amounts[recent] <= 2 * errors[recent]).all())


def _crossing(
    forecaster: Forecaster, quick: Sample, miss: Miss, precision: Precision
) -> tuple[int, Reading] | None:
    """Where precise runs last miss the target, unless they still do at the horizon."""
    points, amounts, _ = _misses(quick, miss)
    doubts = points[amounts > 0]
    end, horizon = 3 * int(doubts.max(initial=10)), quick.route.points[-1]
    for last in sorted({min(each, horizon) for each in (end, 10 * end, horizon)}):
        grid = log_spaced(1, last, POINTS_PER_DECADE)
        sample = forecaster.sample(quick.route.schedule, grid, precision, purpose=1)
        points, amounts, _ = _misses(sample, miss)
        if not (missed := np.flatnonzero(amounts > 0)).size:
            return 1, sample.last
        if (k := missed[-1]) + 1 < len(points):
            share = amounts[k] / (amounts[k] - amounts[k + 1])
            return math.ceil(points[k] * (points[k + 1] / points[k]) ** share), sample.last
    return None
