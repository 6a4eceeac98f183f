"""What the algorithm really gives at this n, to hold another implementation's iterates against."""

import math
from typing import Any, NamedTuple

import numpy as np

from savar.errors import SavarError
from savar.numerics.arrays import HUGE, Floats
from savar.numerics.progress import progress_bar
from savar.problem.schedules import Schedule
from savar.studies.forecast.forecaster import Forecaster, Options, Precision
from savar.studies.forecast.reading import mean_and_error
from savar.studies.validate.comparison import compare, samples_differ, sizes_differ
from savar.studies.validate.experiment import MOST_ENTRIES, Experiment, default_runs, step_work
from savar.studies.validate.prediction import Prediction
from savar.studies.validate.sample import ErrorSample, squared_norms
from savar.theory.dense import covariance_root

USUAL_WORK, MOST_WORK = 2e9, 2e10  # of savar's own runs, in plain updates; beyond it they leap
RUNS_FOR_EACH = 8  # of the given runs, so that savar's add little noise of their own
MOST_RUNS = 2**14
LEAP_TOLERANCE = 0.2
WHITE = 0.02  # the noise's correlation time, as a share of the iterates' memory
_STEP_CHANGE = 0.03  # the most that α falls by, over steps that share one value of it
_SHORT = 1 / 32  # Σα·‖A‖ over steps that a second-order expansion covers


class Reference(NamedTuple):
    name: str
    n_mse: tuple[float, float]  # with its standard error
    differs: bool  # from the iterates
    sample: ErrorSample | None = None  # savar's own runs
    law: Prediction | None = None  # the recursion's


def reference_for(experiment: Experiment, given: ErrorSample) -> Reference | None:
    """None where n is too large to forecast, or no linear recursion describes a chain yet."""
    problem, starts, n = experiment.lin.problem, experiment.starts, experiment.n
    if problem is None:
        return _recursion(experiment, given)
    work, runs = n * step_work(problem, experiment.schedule), len(given.errors)
    fewest = min(max(runs, default_runs(experiment.lin)), MOST_RUNS)
    if work * max(fewest, 1 if starts is None else len(starts)) > MOST_WORK:
        return _forecast(experiment, problem, given)
    wanted = min(RUNS_FOR_EACH * runs, USUAL_WORK / work, MOST_ENTRIES / problem.size, MOST_RUNS)
    runs = max(fewest, int(wanted))
    if starts is not None and len(starts) > 1:
        starts = np.tile(starts, (math.ceil(runs / len(starts)), 1))
        runs = len(starts)
    own = experiment.simulate(n, runs, experiment.stream(0), starts)
    differs = samples_differ(given.errors, own.errors, experiment.rounding)
    return Reference(f"savar's own {runs:,} runs", own.n_mse, differs, own)


def _forecast(experiment: Experiment, problem: Any, given: ErrorSample) -> Reference | None:
    """A forecast keeps only the size of each run's error."""
    options = Options.of(experiment.seed, 0.25, **experiment.workers)
    forecaster = Forecaster(problem, experiment.error, experiment.starts, "steps", options)
    try:
        with progress_bar("Forecasting", wanted=experiment.progress):
            ahead = forecaster.sample(experiment.schedule, [given.n], Precision(0.03, 1.0))
    except SavarError:
        return None
    ours, floor = given.n * ahead.last.squares, experiment.rounding**2 * given.errors.shape[1]
    differs = sizes_differ(squared_norms(given.errors) + floor, ours + floor, LEAP_TOLERANCE)
    return Reference("a forecast", mean_and_error(ours), differs)


def _recursion(experiment: Experiment, given: ErrorSample) -> Reference | None:
    lin, schedule, n, measure = experiment.lin, experiment.schedule, given.n, experiment.measure
    if (origin := _origin(experiment, given)) is None:
        return None
    name, first, errors = origin
    with progress_bar("Iterating", wanted=experiment.progress), np.errstate(all="ignore"):
        counts = range(first + 1, n + 1)
        mean, covariance = moments_after(lin.A, lin.noise_covariance, schedule, errors, counts)
        mean, covariance = math.sqrt(n) * measure(mean), n * measure.of_covariance(covariance)
        second = covariance + np.outer(mean, mean)
    if not np.abs(second).max() < HUGE**2:
        return None
    law = Prediction(float(np.trace(second)), 0.0, mean, second)
    if measure.norm:  # Its mean square takes a Gaussian law.
        normals = np.random.default_rng(experiment.stream(0)).normal(size=(MOST_RUNS, len(mean)))
        draws = mean + normals @ covariance_root(covariance).T
        law = Prediction(*mean_and_error(squared_norms(measure.norm_of(draws))))
    if law.n_mse > experiment.rounding**2 * len(mean):
        differs = bool(compare(given.errors, law).objection())
    else:
        differs = np.abs(given.errors).max() > 2 * experiment.rounding * len(mean)
    size = law.n_mse, law.standard_error
    return Reference(f"the linear recursion from {name}", size, differs, law=law)


def _origin(experiment: Experiment, given: ErrorSample) -> tuple[str, int, Floats] | None:
    """A step from which the runs are a linear recursion in white noise, and their errors then."""
    lin, schedule, n = experiment.lin, experiment.schedule, given.n
    system: Any = lin.system
    if system.correlation_time * max(schedule.at(n) * np.abs(lin.eigenvalues).max(), 1 / n) > WHITE:
        return None
    origins = [] if experiment.starts is None else [("theta0", 0, experiment.starts)]
    if (k := given.earlier()) is not None:
        first = int(given.steps[k])
        origins.append((f"the iterates at step {first:,}", first, given.theta[:, k]))
    for name, first, starts in origins or [("θ* (no theta0 was given)", 0, lin.theta_star[None])]:
        errors = starts - lin.theta_star
        squares = np.mean(errors**2, axis=0) + schedule.at(first + 1) ** 2 * system.noise
        if math.sqrt(squares.max()) <= system.linear_within:
            return name, first, errors
    return None


def moments_after(
    A: Floats, noise: Floats, schedule: Schedule, errors: Floats, counts: range
) -> tuple[Floats, Floats]:
    """Of θ̃ ← θ̃ + α·(Aθ̃ + Δ) after the steps k in `counts`, from a random one of errors[start, i].

    m ← (I + αA)·m and C ← (I + αA)·C·(I + αA)ᵀ + α²Σ_Δ, in blocks, so the work grows as log n.
    """
    mean, norm = errors.mean(axis=0), np.linalg.norm(A, 2)
    covariance = (errors - mean).T @ (errors - mean) / len(errors)
    k = counts.start
    while left := counts.stop - k:
        power, first = left.bit_length() - 1, schedule.at(k)
        if first * left * norm > 1e-12:  # Otherwise the steps have all but stopped.
            while schedule.at(k + 2**power - 1) < (1 - _STEP_CHANGE) * first:
                power -= 1
        alpha = schedule.at(k + (2**power - 1) / 2)
        halvings = math.ceil(math.log2(max(alpha * norm * 2**power / _SHORT, 1.0)))
        flow, added = _block(alpha * A, alpha**2 * noise, power, min(halvings, power))
        mean, covariance = flow @ mean, flow @ covariance @ flow.T + added
        k += 2**power
    return mean, covariance


def _block(drift: Floats, noise: Floats, power: int, halvings: int) -> tuple[Floats, Floats]:
    """F^m and Σ_{j<m} F^j·noise·F^jᵀ, for F = I + drift and m = 2^power."""
    steps = 2.0 ** (power - halvings)
    pairs, cross = steps * (steps - 1) / 2, drift @ noise
    flow = np.eye(len(drift)) + steps * drift + pairs * drift @ drift
    added = steps * noise + pairs * (cross + cross.T)
    for _ in range(halvings):
        flow, added = flow @ flow, added + flow @ added @ flow.T
    return flow, added
