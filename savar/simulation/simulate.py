"""Run an algorithm on a model, many times over."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from savar.errors import ArgumentError
from savar.models.mdp import MDP
from savar.numerics.arrays import (
    Floats,
    Ints,
    flag,
    one_of,
    read_only,
    require_memory,
    whole_number,
)
from savar.numerics.progress import progress_bar
from savar.numerics.random import as_seed
from savar.numerics.vectors import WIDTH
from savar.problem.algorithms import Algorithm
from savar.problem.checkpoints import checkpoints_of
from savar.problem.problem import Problem
from savar.simulation.batch import MAX_STEPS, Batch, Plan, plan_for
from savar.simulation.dispatch import Report, Workers, ignore
from savar.simulation.episodes import Episodes, blank_journal, blank_tallies
from savar.simulation.estimates import Moments
from savar.simulation.runs import Runs
from savar.simulation.state import bytes_per_run
from savar.simulation.statistics import Statistic, available_statistics

MAX_BATCHES = 256
MIN_BATCH_UPDATES = 2**24
MAX_BATCH_RUNS = 4096
MAX_BATCH_BYTES = 2**27


def simulate(
    mdp: MDP,
    algorithm: Algorithm,
    schedule: Any = None,
    *,
    steps: Any = None,
    episodes: Any = None,
    runs: int | None = None,
    rng: Any = 0,
    theta0: Any = None,
    keep: str = "all",
    frozen_policy: bool = False,
    workers: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Runs:
    """Independent runs of `algorithm`, with the iterates at some checkpoints.

    A run depends only on `rng` and its own index, not on `runs`, `workers` or `executor`.

    Parameters
    ----------
    mdp : MDP
    algorithm : Algorithm
    schedule : float or schedule, optional
        A gain g, for the step g/(k + offset), or a schedule such as Constant(0.1). The clock's
        count k starts at 1. An algorithm with its own gain, such as `Zap`, needs none.
    steps : int or list of int
        Transitions in a run (sweeps, if synchronous), with four checkpoints a decade; or an
        increasing list of checkpoints.
    episodes : int or list of int
        The same, counted in episodes, instead of `steps`. It fills in `Runs.episodes`.
    runs : int, optional
        By default one, or one for each row of `theta0`.
    rng : int, SeedSequence, Generator or None
        The seed, or a Generator to draw one from.
    theta0 : number, vector or table [x, u], optional
        Zero by default. With one more axis, the first, each run has its own.
    keep : {"all", "last", "summary"}
        Which iterates to keep. "summary" keeps none, and the statistics remain.
    frozen_policy : bool
        Replace the minimum over actions by the mean under the greedy policy of θ*, and hold the
        behaviour at its value there. The recursion is then linear.
    workers : int, optional
        Threads, one for each core by default.
    executor : concurrent.futures.Executor or Dask Client, optional
        To use instead of threads.
    progress : bool, optional
        Whether to show a bar on standard error. By default one appears after two seconds, in a
        terminal, or in a notebook that has ipywidgets.

    Returns
    -------
    Runs
        The iterates, and statistics of their error with standard errors.

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.six_state(gamma=0.8)
    >>> runs = savar.simulate(mdp, savar.QLearning(), 5.0, steps=[100, 1000], runs=20)
    >>> runs.theta.shape
    (20, 2, 18)
    """
    problem = Problem(mdp, algorithm, theta0)
    schedule, starts = problem.schedule(schedule), problem.initial_thetas(theta0)
    unit, points = checkpoints_of(problem, steps, episodes, MAX_STEPS)
    runs = len(starts) if runs is None else whole_number(runs, "runs")
    if len(starts) not in (1, runs):
        raise ArgumentError(
            f"theta0 has {len(starts):,} first iterates, for {runs:,} runs.", "Leave runs= out."
        )
    frozen_policy = flag(frozen_policy, "frozen_policy")
    pool, seed = Workers(workers, executor), as_seed(rng)
    first_kept = _first_kept(keep, runs, len(points), problem.size)

    plan_with = partial(
        plan_for,
        problem,
        schedule,
        starts,
        seed,
        points[-1],
        frozen_policy=frozen_policy,
        checkpoints=points,
    )
    plan = plan_with(blank_journal(points[-1]) if unit == "episodes" else None)
    statistics = {} if keep == "all" else available_statistics(problem)
    theta, sound, moments = _gather(
        _jobs(plan, starts, runs, points, first_kept, statistics), pool, progress
    )
    choices = partial(_count_choices, problem, plan_with, starts, runs, points[-1], pool.threads)
    return Runs(
        problem=problem,
        schedule=schedule,
        seed=seed,
        steps=read_only(np.array(points)),
        unit=unit,
        theta0=read_only(mdp.sign * (starts if len(starts) > 1 else starts[0]) + 0.0),
        frozen_policy=frozen_policy,
        keep=keep,
        _kept=read_only(theta),
        _sound=sound,
        _moments=moments,
        _episodes=Episodes(problem, moments, choices) if unit == "episodes" else None,
    )


def _count_choices(
    problem: Problem, plan_with: Any, starts: Floats, runs: int, episodes: int, threads: int
) -> Moments:
    jobs = _jobs(plan_with(blank_tallies(problem, episodes)), starts, runs, [episodes], 1, {})
    return _gather(jobs, Workers(threads), None)[2]["tallies"]


@dataclass(frozen=True, eq=False)
class _Job:
    """One batch, from the first step to the last."""

    plan: Plan
    runs: range
    theta0: Floats  # [run, i], or one row for all
    checkpoints: list[int]
    first_kept: int  # iterates are kept from this checkpoint on
    statistics: dict[str, Statistic]  # measured at every checkpoint

    @property
    def work(self) -> float:
        return self.checkpoints[-1] * len(self.runs)

    def compile(self) -> Batch:
        return self.plan.start(range(1), self.theta0[:1])

    def __call__(self, report: Report = ignore) -> tuple[Floats, Ints, dict[str, Moments]]:
        """The kept iterates in the user's sign, each run's sound checkpoints, and statistics."""
        problem, batch = self.plan.problem, self.plan.start(self.runs, self.theta0)
        kept = np.empty((len(self.runs), len(self.checkpoints) - self.first_kept, problem.size))
        sound = np.zeros(len(self.runs), dtype=np.intp)
        measured: dict[str, list[Moments]] = {name: [] for name in self.statistics}
        for index, checkpoint in enumerate(self.checkpoints, -self.first_kept):
            batch.advance_to(checkpoint, report)
            theta = batch.estimate(out=kept[:, index] if index >= 0 else None)
            sound += ~batch.machine.learner.diverged
            for name, statistic in self.statistics.items():
                measured[name].append(Moments.of(statistic(theta)))
        kept *= problem.mdp.sign
        kept += 0.0  # not −0
        moments = {name: Moments.stacked(series) for name, series in measured.items()}
        return kept, sound, moments | batch.moments()


def _first_kept(keep: str, runs: int, checkpoints: int, size: int) -> int:
    one_of(keep, "keep", ("all", "last", "summary"))
    kept = {"all": checkpoints, "last": 1, "summary": 0}[keep]
    require_memory(
        runs * kept * size,
        f"Keeping {runs:,} runs × {kept:,} checkpoints × {size:,} entries",
        'Use keep="summary", which keeps the statistics without the iterates.',
    )
    require_memory(runs, f"Recording which of {runs:,} runs diverge", "Ask for fewer runs.")
    require_memory(4 * checkpoints * size, "The mean iterates", "Ask for fewer checkpoints.")
    return checkpoints - kept


def _jobs(
    plan: Plan,
    starts: Floats,
    runs: int,
    points: list[int],
    first_kept: int,
    statistics: dict[str, Statistic],
) -> list[_Job]:
    """The split ignores the workers, so that sums over runs have the same bits everywhere."""
    problem, updates, kept = plan.problem, points[-1], len(points) - first_kept
    state = bytes_per_run(plan.machine) + 8 * problem.size * kept
    if plan.journal is not None:
        state += bytes_per_run(plan.journal)
        updates *= problem.dynamics.n_states
    updates *= math.ceil(problem.algorithm.work(problem))
    size = max(math.ceil(runs / MAX_BATCHES), MIN_BATCH_UPDATES // updates)
    group = min(WIDTH, math.ceil(runs / 2))
    room = MAX_BATCH_BYTES // (state + 32 * problem.table_size)
    size = max(1, min(group * math.ceil(size / group), room, MAX_BATCH_RUNS))
    batches = (range(first, min(first + size, runs)) for first in range(0, runs, size))
    return [
        _Job(plan, each, starts[each if len(starts) > 1 else [0]], points, first_kept, statistics)
        for each in batches
    ]


def _gather(
    jobs: list[_Job], workers: Workers, progress: bool | None
) -> tuple[Floats, Ints, dict[str, Moments]]:
    with (
        progress_bar("Simulating", sum(job.work for job in jobs), progress) as report,
        closing(workers.run(jobs, report)) as results,
    ):
        if len(jobs) == 1:  # Its iterates need no copy.
            (only,) = results
            return only
        last = jobs[-1]
        shape = last.runs.stop, len(last.checkpoints) - last.first_kept, last.plan.problem.size
        theta, sound = np.empty(shape), np.empty(last.runs.stop, dtype=np.intp)
        moments: dict[str, Moments] = {}
        for job, (*per_run, measured) in zip(jobs, results, strict=True):
            rows = slice(job.runs.start, job.runs.stop)
            theta[rows], sound[rows] = per_run
            for name, new in measured.items():
                moments[name] = moments[name] + new if name in moments else new
    return theta, sound, moments
