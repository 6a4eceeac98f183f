"""The theory's numbers over a grid of discount factors, δ and gains."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from savar.algorithms import QLearning
from savar.errors import ArgumentError, InfiniteVarianceError, SavarError
from savar.models.mdp import MDP
from savar.numerics.arrays import listed, number_in, require_memory
from savar.numerics.progress import progress_bar
from savar.problem.algorithms import Algorithm
from savar.problem.schedules import Schedule, as_schedule
from savar.simulation.dispatch import Workers
from savar.studies.linearize import linearize
from savar.theory.linearization import Linearization

Row = dict[str, Any]
Point = tuple[float | None, tuple[Algorithm, Row]]  # γ, and an algorithm with its swept options

_GAINS, _THUMB = ["rho_star", "min_gain", "optimal_gain"], ["rule_of_thumb", "rule_of_thumb_amse"]
_AT_THE_OPTIMUM = ["gamma", "delta", *_GAINS, "amse", "standard_error", *_THUMB]
_BY_GAIN = ["gamma", "delta", "gain", "amse", "standard_error", "decay_rate", *_GAINS]
_BY_GAIN += ["optimal_gain_amse", *_THUMB]


def sweep(
    mdp: MDP,
    algorithm: Algorithm | None = None,
    *,
    gamma: Any = None,
    delta: Any = None,
    gain: Any = None,
    error: Any = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each combination of the listed `gamma`, `gain` and options, for the step g/n.

    Parameters
    ----------
    mdp : MDP
    algorithm : Algorithm, optional
        Watkins' Q-learning by default.
    gamma, gain : list of float, optional
    delta : list of float, optional
        On Q-learning, 0 is Watkins' rule and anything else the relative one.
    error : str or weights, optional
        "full" by default, but "q" in a sweep over δ, where "full" would measure a different H in
        each row.
    workers, executor, progress
        As for `simulate`. They share out the points.
    **options : list
        For any other option of the algorithm or its rule, such as lam=[0, 0.5, 1].

    Returns
    -------
    DataFrame
        `amse` and `standard_error` are at the row's `gain` or, without one, at its `optimal_gain`.
        An infinite variance is inf, a number that cannot be had is NaN, and `note` gives the
        reason.

    Examples
    --------
    >>> import savar
    >>> table = savar.sweep(savar.examples.six_state(), gamma=[0.8, 0.99])
    >>> table.min_gain.round(6).tolist()
    [2.5, 50.0]
    """
    algorithm = QLearning() if algorithm is None else algorithm
    if not (isinstance(mdp, MDP) and isinstance(algorithm, Algorithm)):
        raise ArgumentError("sweep takes a savar.MDP, then a value such as savar.QLearning().")
    options = options if delta is None else {"delta": delta, **options}
    if gamma is None and gain is None and not options:
        raise ArgumentError("Nothing to sweep.", "Give a list as gamma=, delta= or gain=.")
    gammas: list[Any] = [number_in(value, "gamma", "[0, 1]") for value in _axis(gamma, "gamma")]
    axes = [_axis(values, name) for name, values in options.items()]
    schedules = [as_schedule(value) for value in _axis(gain, "gain")]
    size = math.prod(len(axis) or 1 for axis in (gammas, *axes, schedules))
    require_memory(100 * size, f"A table of {size:,} rows", "Sweep a coarser grid.")
    if error is None:
        error = "full" if delta is None else "q"

    settings = [dict(zip(options, values, strict=True)) for values in product(*axes)]
    variants = [(algorithm.with_options(**each) if each else algorithm, each) for each in settings]
    pool = Workers(1 if workers is None and executor is None else workers, executor)
    points, rows = list(product(gammas or [None], variants)), []
    with progress_bar("Sweeping", len(points), progress) as advance:
        for block in pool.map(partial(_rows_at, mdp, schedules, error), points):
            rows += block
            advance(1)
    if all(isinstance(row["note"], ArgumentError) for row in rows):
        raise rows[0]["note"]  # No point accepts the arguments, so the call itself is at fault.
    table = pd.DataFrame(rows, columns=_BY_GAIN if schedules else _AT_THE_OPTIMUM, dtype=float)
    for place, name in enumerate((name for name in options if name != "delta"), 2):
        table.insert(place, name, [row[name] for row in rows])
    table["error"] = error if isinstance(error, str) else "weighted"
    return table.assign(note=[str(row["note"]) for row in rows])


def _axis(values: Any, name: str) -> list[Any]:
    if not (items := listed(values, name)):
        raise ArgumentError(f"{name} is empty.", "List some values, or leave it out.")
    return [] if values is None else items


def _rows_at(mdp: MDP, schedules: list[Schedule], error: Any, point: Point) -> list[Row]:
    """One linearisation serves every gain."""
    gamma, (algorithm, options) = point
    mdp, lin = mdp if gamma is None else mdp.with_gamma(gamma), None
    shared: Row = {"gamma": mdp.gamma, "delta": algorithm.rule.delta, **options}
    with _noting_failure(shared, "optimal_gain_amse", "rule_of_thumb_amse"):
        lin = linearize(mdp, algorithm)
        shared |= {"min_gain": lin.threshold(error), "rho_star": lin.rho_star}
        best = lin.optimal_gain(error)
        shared |= {
            "optimal_gain": best.gain,
            "optimal_gain_amse": best.amse,
            "standard_error": best.standard_error,
            "rule_of_thumb": best.rule_of_thumb,
            "rule_of_thumb_amse": best.rule_of_thumb_amse,
            "note": " ".join(map(str, dict.fromkeys(best.findings + lin.findings))),
        }
    if not schedules:
        return [shared | {"amse": shared.get("optimal_gain_amse")}]
    return [shared | _at_gain(lin, schedule, error) for schedule in schedules]


def _at_gain(lin: Linearization | None, schedule: Schedule, error: Any) -> Row:
    row: Row = {"gain": schedule.gain, "standard_error": math.nan}
    if lin is None:
        return row
    with _noting_failure(row, "amse"):
        row["decay_rate"] = lin.decay_rate(schedule, error)
        if (limit := lin.limit(schedule, error)).rate < 1:
            row |= {"amse": math.inf, "note": lin.diagnose(schedule, error)[0]}
        else:
            row |= {"amse": limit.amse, "standard_error": limit.standard_error}
    return row


@contextmanager
def _noting_failure(row: Row, *errors: str) -> Iterator[None]:
    """A failure becomes the row's note. An infinite variance also fills the columns `errors`."""
    try:
        yield
    except InfiniteVarianceError as failure:
        row |= dict.fromkeys(errors, math.inf) | {"note": failure}
    except SavarError as failure:
        row["note"] = failure
