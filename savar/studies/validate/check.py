"""`validate`: gather the runs and the prediction, and have them judged."""

from typing import Any

import numpy as np

from savar.errors import ArgumentError
from savar.models.mdp import MDP
from savar.numerics.arrays import Floats, listed, moderate_array, read_only, whole_number
from savar.numerics.progress import progress_bar
from savar.numerics.random import as_seed
from savar.problem.algorithms import Algorithm
from savar.problem.checkpoints import checkpoints
from savar.simulation.batch import MAX_STEPS
from savar.simulation.dispatch import Workers
from savar.studies.defaults import choose_schedule, needs_no_step
from savar.studies.linearize import linearize
from savar.studies.validate.comparison import squared_bias
from savar.studies.validate.experiment import Experiment, default_runs, default_steps
from savar.studies.validate.prediction import Prediction
from savar.studies.validate.result import Validation
from savar.studies.validate.sample import ErrorSample
from savar.studies.validate.verdict import Judge
from savar.theory.linearization import Linearization


def validate(
    mdp: MDP | Linearization,
    algorithm: Algorithm | None = None,
    schedule: Any = None,
    *,
    steps: Any = None,
    runs: int | None = None,
    rng: Any = 0,
    error: Any = "full",
    theta0: Any = None,
    iterates: Any = None,
    covariance: Any = None,
    linearization: Linearization | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Validation:
    """Hold the predicted law of the error against many runs, and give a verdict.

    The size of the error, its bias and its whole covariance are tested. If they differ, runs that
    leap at a very large n tell "not yet asymptotic" from "disagrees". A step slower than g/n is
    held against the leading term of its MSE.

    Parameters
    ----------
    mdp : MDP or Linearization
        A Linearization without a model needs `iterates`.
    algorithm : Algorithm, optional
    schedule : float or schedule, optional
        By default, the optimal gain.
    steps, runs : int, optional
        By default 500 runs of a million steps, or fewer where steps are costly. `steps` may be a
        list of checkpoints.
    theta0 : float or array, optional
        The first iterate, or one for each run.
    iterates : array, optional
        From your own implementation: [run, i] after `steps` steps, or [run, k, i] at a list of
        steps. They are held against the algorithm at the same n, so give the schedule and the
        `theta0` that made them.
    covariance, linearization : optional
        A prediction to test in place of savar's own.
    rng, error, workers, executor, progress
        As in `simulate` and `Linearization.limit`.

    Returns
    -------
    Validation

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.six_state(gamma=0.999)
    >>> savar.validate(mdp, savar.RelativeQLearning(), steps=10**5, runs=300).verdict
    'agrees'
    """
    lin = mdp if isinstance(mdp, Linearization) else linearize(mdp, algorithm, theta0=theta0)
    if lin is mdp and algorithm is not None:
        raise ArgumentError("A Linearization takes no algorithm.", "Name the step: schedule=….")
    if iterates is None and lin.problem is None:
        raise ArgumentError("Without an MDP there is nothing to simulate.", "Give iterates=.")
    if iterates is not None and schedule is None and not needs_no_step(lin):
        raise ArgumentError("iterates needs schedule=, the step that made them.")
    if iterates is not None and steps is None:
        raise ArgumentError("iterates needs steps=, the number of steps that made them.")
    Workers(workers, executor)  # which refuses bad ones, even if nothing is simulated
    starts, seed, measure = _starts(lin, theta0), as_seed(rng), lin.measure(error, norms=True)
    with progress_bar("Predicting", wanted=progress):
        schedule = choose_schedule(lin, schedule, error)
        if steps is None and lin.problem:
            steps = default_steps(lin.problem, schedule)
        points = np.array(checkpoints(listed(steps, "steps"), "steps", MAX_STEPS))
        n, pool = int(points[-1]), {"workers": workers, "executor": executor}
        experiment = Experiment(lin, schedule, n, error, measure, starts, seed, pool, progress)
        claim, theory = _predictions(experiment, covariance, linearization)

    n_starts = 1 if starts is None else len(starts)
    if iterates is None:
        runs = default_runs(lin) if runs is None and n_starts == 1 else runs
        sample = experiment.simulate(steps, runs, seed, starts)
    else:
        sample = ErrorSample.of_iterates(iterates, points, lin, measure)
        count = len(sample.errors)
        if runs is not None and whole_number(runs, "runs") != count:
            raise ArgumentError(f"iterates holds {count:,} runs.", "Leave runs= out.")
        if n_starts not in (1, count):
            raise ArgumentError(
                f"theta0 has {n_starts:,} first iterates, and iterates {count:,} runs.",
                "Give one for all runs, or one for each.",
            )
    return _result(Judge(experiment, sample, claim, theory))


def _starts(lin: Linearization, theta0: Any) -> Floats | None:
    if theta0 is None:
        return None
    if lin.problem:
        return lin.problem.mdp.sign * lin.problem.initial_thetas(theta0)
    starts, size = moderate_array(theta0, "theta0"), lin.system.size
    rows = starts[:, None] if size == starts.ndim == 1 else np.atleast_2d(starts)
    if starts.ndim and (rows.shape[1:] != (size,) or rows.size == 0):
        raise ArgumentError(
            f"theta0 has shape {starts.shape}.", f"Give {size} numbers, or as many for each run."
        )
    return np.broadcast_to(rows, (len(rows), size))


def _predictions(run: Experiment, covariance: Any, other: Any) -> tuple[Prediction, Prediction]:
    """The one to test, and savar's own."""
    theory, size = Prediction.of(run.lin, run.schedule, run.n, run.error), run.lin.system.size
    if other is None and covariance is None:
        return theory, theory
    if other is None:  # A norm has no covariance, and is refused here.
        return theory.with_covariance(covariance, run.lin.measure(run.error).n_outputs), theory
    if covariance is not None:
        raise ArgumentError("Give one prediction: either covariance= or linearization=.")
    if not isinstance(other, Linearization) or other.system.size != size:
        raise ArgumentError(f"linearization must be a Linearization with {size} parameters.")
    return Prediction.of(other, run.schedule, run.n, run.error), theory


def _result(judge: Judge) -> Validation:
    experiment, sample, claim = judge.experiment, judge.sample, judge.claim
    (verdict, reason), found, slope = judge.ruling(), judge.comparison, judge.slope
    reference, shape = judge.reference, found.shape if found else None
    covered = claim.coverage(sample.errors) if found else None
    leading = claim.n_mse / sample.n * (sample.steps / sample.n) ** judge.theory.slope
    return Validation(
        verdict=verdict,
        reason=reason,
        observed=sample.n_mse[0],
        standard_error=sample.n_mse[1],
        expected=reference.n_mse[0] if reference else None,
        expected_error=reference.n_mse[1] if reference else None,
        late=judge.late[0] if judge.late else None,
        late_error=judge.late[1] if judge.late else None,
        shape_distance=shape.difference if shape else None,
        shape_p_value=shape.p_value if shape else None,
        coverage=covered[0] if covered else None,
        coverage_error=covered[1] if covered else None,
        slope=slope.value if slope else None,
        slope_error=slope.error if slope else None,
        slope_from=slope.since if slope else None,
        predicted=claim.n_mse,
        predicted_error=claim.standard_error,
        method=claim.method,
        bias=None if sample.diverged or experiment.measure.norm else squared_bias(sample.errors),
        predicted_bias=None if claim.mean is None else float(claim.mean @ claim.mean),
        predicted_slope=judge.theory.slope,
        steps=sample.steps,
        mse=sample.mse,
        predicted_mse=leading if claim.n_mse < np.inf else None,
        errors=read_only(sample.errors),
        linearization=experiment.lin,
        schedule=experiment.schedule,
        error=experiment.error,
        theta0=experiment.starts,
        seed=experiment.seed,
        runs=((reference and reference.sample) or sample).runs,
    )
