"""Algorithms side by side, each at its own best gain."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd

from savar.errors import (
    ArgumentError,
    InfiniteVarianceError,
    NoTheoryError,
    SavarError,
)
from savar.models.mdp import MDP
from savar.numerics import arrays
from savar.numerics.arrays import whole_number
from savar.numerics.progress import progress_bar
from savar.problem.algorithms import Algorithm
from savar.problem.problem import Problem
from savar.problem.sampling import Synchronous
from savar.problem.schedules import Schedule
from savar.studies.defaults import choose_schedule
from savar.studies.forecast.findings import unseen_error
from savar.studies.forecast.forecaster import Forecaster, Options, Precision
from savar.studies.forecast.inverse import MAX_STEPS
from savar.studies.forecast.reading import mean_and_error
from savar.studies.linearize import linearize
from savar.studies.recommend.search import Search
from savar.theory.linearization import Linearization

Row = dict[str, Any]
Linearize = Callable[[Algorithm], Linearization]

MEASURES = ("q", "centered", "gaps")
NORMS = {"max": "max-q", "span": "span"}  # each column's measure; a relative rule's is of Q too
DEFAULT_BUDGET = 10**6
BURN_IN = 0.1  # It adds a ninth to the variance, and removes the start, which can cost far more.
PRECISION = Precision(mse=0.1, p_optimal=1.0, least_runs=64)
ROW_WORK = 7e8  # plain updates, over the runs of a row that only simulation takes to the budget
FEWEST_RUNS = 4
_TEXT = ("algorithm", "target", "method", "schedule", "clock")
_NUMBERS = ("gain", *MEASURES, "optimal_q", *(f"{name}_standard_error" for name in MEASURES))


def compare(
    mdp: MDP,
    algorithms: Any,
    *,
    budget: Any = None,
    error: str = "q",
    runs: int | None = None,
    effort: float = 1.0,
    rng: Any = 0,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """A row for each algorithm, at the gain that is best for `error`.

    Parameters
    ----------
    mdp : MDP
    algorithms : list of Algorithm
        At a budget, an average leaves out the first tenth of its steps, unless some algorithm in
        the list has a `burn_in` of its own.
    budget : int, optional
        Without one, the figures are limits. With one, or if a row has no known limit, every row is
        forecast at the budget (by default 10⁶ samples) under its recommended schedule.
    error : str
        The measure that each step is chosen for.
    runs, effort, rng, workers, executor, progress
        As for `forecast`.

    Returns
    -------
    DataFrame
        The columns "q", "centered" and "gaps" hold n·MSE from the row's own "target", where n
        counts samples, d of them to a synchronous step. "optimal_q" is the algorithm's tr Σ* for
        "q". With error="max" or "span", that norm has a column too, and "optimal_max" or
        "optimal_span" is its lower bound. "note" explains whatever is missing.

    Examples
    --------
    >>> import savar
    >>> rules = [savar.QLearning(), savar.Zap(savar.QLearning())]
    >>> table = savar.compare(savar.examples.six_state(gamma=0.8), rules)
    >>> (table.q / table.optimal_q).round(2).tolist()
    [1.55, 1.0]
    """
    listed = _checked(mdp, algorithms, error)
    precision = replace(PRECISION, runs=Precision.of(runs).runs)
    options = Options.of(rng, effort, workers, executor)
    with progress_bar("Comparing", len(listed), progress) as advance:

        def table(method: str, fill: Any, *arguments: Any) -> pd.DataFrame:
            rows = []
            for each in listed:
                rows.append(_row(fill, mdp, each, error, *arguments))
                advance(fill is _at_budget)
            return _table(rows, listed, method, error)

        if budget is None:
            with suppress(NoTheoryError):
                linearized = cache(partial(linearize, mdp))
                _require_limits(listed, linearized)
                return table("n·MSE in the limit", _in_the_limit, linearized)
        budget = (
            DEFAULT_BUDGET if budget is None else whole_number(budget, "budget", most=MAX_STEPS)
        )
        if not any(each.burn_in for each in listed):
            listed = [
                each.with_options(burn_in=BURN_IN) if each.averages else each for each in listed
            ]
        return table(f"n·MSE simulated at n = {budget:,}", _at_budget, budget, precision, options)


def _checked(mdp: MDP, algorithms: Any, error: str) -> list[Algorithm]:
    given = arrays.listed(algorithms, "algorithms")
    if not isinstance(mdp, MDP):
        raise ArgumentError(f"mdp must be a savar.MDP, not {type(mdp).__name__}.")
    if not given or not all(isinstance(each, Algorithm) for each in given):
        raise ArgumentError(
            f"algorithms must be a list of values such as savar.QLearning(), not {algorithms!r}."
        )
    if not (isinstance(error, str) and error in (*MEASURES, *NORMS)):
        raise ArgumentError(
            f'error must be "q", "centered", "gaps", "max" or "span", not {error!r}.'
        )
    return given


def _require_limits(algorithms: list[Algorithm], linearized: Linearize) -> None:
    """Most rows with no limit show it at once, before the others' limits are computed in vain."""
    for algorithm in algorithms:
        try:
            linearized(algorithm)
        except NoTheoryError:
            raise
        except SavarError:
            continue  # Its row will say why.


def _row(fill: Any, mdp: MDP, algorithm: Algorithm, error: str, *options: Any) -> Row:
    row: Row = {"notes": []}
    try:
        problem = Problem(mdp, algorithm)
        row["target"] = "Q*" if problem.target == "H*" and mdp.gamma < 1 else problem.target
        row["clock"], error = problem.clock, NORMS.get(error, error)
        measures = _measures(problem, row, error)
        fill(row, problem, measures, error if error in measures else "centered", *options)
    except SavarError as failure:
        if fill is _in_the_limit and isinstance(failure, NoTheoryError):
            raise
        row["notes"].append(str(failure))
    return row


def _measures(problem: Problem, row: Row, error: str) -> list[str]:
    """Those that the algorithm has."""
    found = []
    for name in dict.fromkeys((*MEASURES, error)):
        try:
            found.append(problem.measure(name, norms=True).name)
        except ArgumentError as failure:
            row["notes"].append(failure.cause)
    return found


def _samples_per_step(problem: Problem) -> int:
    return problem.dynamics.n_pairs if isinstance(problem.rule.sampling, Synchronous) else 1


def _record_schedule(row: Row, schedule: Schedule) -> None:
    row |= {"schedule": schedule.formula("k"), "gain": schedule.gain}


def _record_optimum(row: Row, problem: Problem, measures: list[str], linearized: Linearize) -> None:
    for name in (name for name in ("q", *NORMS.values()) if name in measures):
        try:
            optimum = linearized(problem.rule).optimal_amse(name)
            row[f"optimal_{name}"] = _samples_per_step(problem) * optimum
        except SavarError as failure:
            row["notes"].append(str(failure))


def _in_the_limit(
    row: Row, problem: Problem, measures: list[str], error: str, linearized: Linearize
) -> None:
    lin, samples = linearized(problem.algorithm), _samples_per_step(problem)
    schedule = choose_schedule(lin, None, error)
    _record_schedule(row, schedule)
    if problem.rule.noiseless:  # it converges geometrically, without noise
        row |= dict.fromkeys([*measures, *(f"{name}_standard_error" for name in measures)], 0.0)
        row |= {f"optimal_{name}": 0.0 for name in measures}
        return
    for name in measures:
        try:
            limit = lin.limit(schedule, name)
            row[name] = samples * limit.amse
            row[f"{name}_standard_error"] = samples * limit.standard_error
        except InfiniteVarianceError as failure:
            row[name] = math.inf
            row["notes"].append(str(failure))
    _record_optimum(row, problem, measures, linearized)


def _at_budget(
    row: Row,
    problem: Problem,
    measures: list[str],
    error: str,
    budget: int,
    precision: Precision,
    options: Options,
) -> None:
    samples = _samples_per_step(problem)
    if (steps := budget // samples) == 0:
        raise ArgumentError(f"One synchronous step takes {samples:,} samples.", "Raise the budget.")
    if burn_in := problem.algorithm.burn_in:
        row["notes"].append(f"The average leaves out the first {100 * burn_in:.3g}% of the steps.")
    others = [name for name in measures if name != error]
    forecast = partial(Forecaster, problem, error, None, "steps", options, others)
    forecaster, run_work = forecast(), steps * problem.algorithm.work(problem)
    planner, affordable = forecaster.planner, options.effort * ROW_WORK / run_work
    if affordable < precision.least_runs and not (planner.leaps or planner.linearization):
        # Only simulation gets there, so the row has fewer runs, and a wider standard error.
        forecaster = forecast(fewest_runs=FEWEST_RUNS)
        if not precision.runs:
            precision = replace(precision, runs=max(int(affordable), FEWEST_RUNS))
            row["notes"].append(f"These are {precision.runs} runs. For more, give runs=.")
    sample = Search(forecaster, steps, None, brief=True).best(precision)
    _record_schedule(row, sample.route.schedule)
    squares = sample.last.squares, *sample.last.other_squares.T
    for name, each in zip((error, *others), squares, strict=True):
        (mse, spread), n = mean_and_error(each), float(steps * samples)
        unseen = unseen_error(problem, problem.measure(name, norms=True), sample, steps)
        row[name], row[f"{name}_standard_error"] = n * mse, n * max(spread, unseen)
    _record_optimum(row, problem, measures, partial(linearize, problem.mdp))


def _table(rows: list[Row], algorithms: list[Algorithm], method: str, error: str) -> pd.DataFrame:
    names = [each.name for each in algorithms]
    for row, algorithm in zip(rows, algorithms, strict=True):
        name = algorithm.name if names.count(algorithm.name) == 1 else repr(algorithm)
        row |= {"algorithm": name, "method": method, "note": " ".join(dict.fromkeys(row["notes"]))}
    forms = ("{}", "{}_standard_error", "optimal_{}") if error in NORMS else ()
    extra = {form.format(NORMS[error]): form.format(error) for form in forms}
    table = pd.DataFrame(rows, columns=[*_TEXT, *_NUMBERS, *extra, "note"])
    table = table.astype(dict.fromkeys([*_NUMBERS, *extra], float))
    return table.fillna(dict.fromkeys(_TEXT, "")).rename(columns=extra)
