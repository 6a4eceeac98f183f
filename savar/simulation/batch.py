"""A batch of runs, taken from one checkpoint to the next."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from savar.errors import TooLargeError
from savar.numerics.arrays import Floats, Ints
from savar.numerics.jit import specialize
from savar.numerics.random import Seed, streams
from savar.numerics.vectors import WIDTH
from savar.problem.problem import Problem
from savar.problem.schedules import Schedule
from savar.simulation.assembly import Assembly, spans_of
from savar.simulation.dispatch import Report
from savar.simulation.estimates import Moments
from savar.simulation.loop import Machine, advance, advance_episodes
from savar.simulation.sampling import Words
from savar.simulation.state import aligned, replicate

SLICE_SECONDS = 0.02  # a compiled call is not lengthened once it takes this long
MAX_STEPS = 2**53  # a float counts exactly up to here
MAX_EPISODE_STEPS = 10**8
DIVERGENCE_FACTOR = 1e6


@dataclass(frozen=True, eq=False)
class Plan:
    """What all the batches of a simulation share."""

    problem: Problem
    machine: Machine
    seed: Seed
    journal: Any  # of one run, if the checkpoints count episodes; otherwise None
    limits: Floats  # [size] an entry of θ beyond its limit has diverged
    marks: list[int]  # where a burn-in ends

    def start(self, runs: range, theta0: Floats) -> "Batch":
        """Fresh state for these runs, from theta0[run, i]. The first call compiles the loop."""
        return (_StepBatch if self.journal is None else _EpisodeBatch)(self, runs, theta0)


def plan_for(
    problem: Problem,
    schedule: Schedule,
    theta0: Floats,
    seed: Seed,
    length: int,
    journal: Any = None,
    *,
    frozen_policy: bool = False,
    keeps_visits: bool = False,
    checkpoints: Sequence[int] = (),
) -> Plan:
    """For runs of up to `length` steps, or episodes if they keep a journal.

    With a burn-in there are estimates only at `length`, and at these `checkpoints`.
    """
    horizon = int(length) if journal is None else MAX_STEPS
    bound = _divergence_bound(problem, theta0, horizon)
    parts = Assembly(problem, schedule, min(horizon, MAX_STEPS), bound, frozen_policy, keeps_visits)
    marks = {int(problem.algorithm.burn_in * each) for each in (*checkpoints, length)} - {0}
    return Plan(problem, parts.machine(), seed, journal, _limits(problem, bound), sorted(marks))


def _divergence_bound(problem: Problem, theta0: Floats, steps: int) -> float:
    """Far beyond any value that the costs and θ₀ can add up to within the horizon."""
    dynamics = problem.dynamics
    horizon = steps if problem.gamma == 1 else 1 / (1 - problem.gamma)
    if problem.algorithm.scalar_gain:  # Others can reach θ* in one jump.
        horizon = min(horizon, steps)
    cost, terms = (np.abs(dynamics.cost) + dynamics.cost_std).max(), np.abs(theta0).max(axis=0)
    if problem.features is not None:
        terms = np.abs(problem.bases()[0] * terms)
    return float(DIVERGENCE_FACTOR * (cost * horizon + terms.max()))


def _limits(problem: Problem, bound: float) -> Floats:
    """[size] the value of each entry of θ that would alone put the table at the bound."""
    if problem.features is None:
        return np.full(problem.size, bound)
    sizes = np.abs(problem.bases()[0]).max(axis=0)
    return np.divide(bound, sizes, out=np.full(problem.size, np.finfo(float).max), where=sizes > 0)


class Batch:
    """Compiled calls are kept short, so that progress shows and Ctrl-C is prompt."""

    steps: Ints  # [run] taken so far
    loop: Any

    def __init__(self, plan: Plan, runs: range, theta0: Floats) -> None:
        self.plan = plan
        self.machine = replicate(plan.machine, len(runs))
        self.streams = aligned(streams(plan.seed, runs.start, len(runs)))
        self.room = aligned(np.zeros(len(Words._fields) * WIDTH, dtype=np.uint64))
        self.places = np.r_[tuple(spans_of(plan.problem))]  # of θ, in the kernel's own θ
        self.slice, self.checkpoint = 16, 0
        self.marks = deque(plan.marks)
        self.burnt: dict[int, tuple[Floats, Ints]] = {}  # the mean and the steps, at each mark
        learner = self.machine.learner
        learner.table.theta.as_array()[:, self.places] = theta0
        learner.level.start_from(learner.table.theta.as_array())

    def advance_to(self, checkpoint: int, report: Report) -> None:
        while self.marks and self.marks[0] <= checkpoint:
            self._advance_to(mark := self.marks.popleft(), report)
            self.burnt[mark] = self._reported(), self.steps.copy()
        self._advance_to(checkpoint, report)
        self.checkpoint = checkpoint

    def _advance_to(self, checkpoint: int, report: Report) -> None:
        raise NotImplementedError

    def _run(self, *arguments: Any) -> Any:
        with self.plan.problem.rule.watched(self.plan.problem, self.iterates):
            return self.loop(self.machine, self.streams, self.room, *arguments)

    def _reported(self) -> Floats:
        learner = self.machine.learner
        with np.errstate(over="ignore", invalid="ignore"):
            return learner.gain.estimate(learner.table.theta.as_array(), self.steps)

    def moments(self) -> dict[str, Moments]:
        return {}

    def iterates(self) -> Floats:
        """[run, i] the iterates that take the steps, in costs."""
        return self.machine.learner.table.theta.as_array()[:, self.places]

    def visits(self) -> Floats | None:
        """[run, i] the updates of each entry so far, if they are kept."""
        learner = self.machine.learner
        if not learner.clock.keeps_visits:
            return None
        return learner.table.theta.visits_array()[:, self.places]

    def means(self) -> dict[int, tuple[Floats, Ints]]:
        """The mean of all iterates so far, with their number: now, and at each burn-in's end."""
        kept = self.burnt | {self.checkpoint: (self._reported(), self.steps)}
        return {mark: (mean[:, self.places], steps) for mark, (mean, steps) in kept.items()}

    def clock_count(self) -> Floats:
        """[run] the episodes that have ended, if the clock counts them, or else the steps."""
        clock = self.machine.learner.clock
        return clock.episode - 1 if clock.by_episodes else self.steps.astype(float)

    def estimate(self, out: Floats | None = None) -> Floats:
        """[run, i] what each run reports now, in costs; NaN once it has diverged."""
        learner, wide = self.machine.learner, self._reported()
        if mark := int(self.plan.problem.algorithm.burn_in * self.checkpoint):
            self.burnt = {each: kept for each, kept in self.burnt.items() if each >= mark}
            mean, steps = self.burnt[mark]
            with np.errstate(over="ignore", invalid="ignore"):
                wide = wide + (wide - mean) * (steps / (self.steps - steps))[:, None]
        theta = np.take(wide, self.places, axis=1, out=out, mode="clip")
        limits = self.plan.limits
        learner.diverged[~((-limits <= theta) & (theta <= limits)).all(axis=1)] = True
        theta[learner.diverged] = np.nan
        return theta

    def _adapt_slice(self, began: float) -> None:
        """After a call that used a whole slice."""
        if time.perf_counter() - began < SLICE_SECONDS:
            self.slice *= 4


class _StepBatch(Batch):
    def __init__(self, plan: Plan, runs: range, theta0: Floats) -> None:
        super().__init__(plan, runs, theta0)
        self.steps = np.zeros(len(runs), dtype=np.intp)
        self.loop = specialize(advance, self.machine, self.streams, self.room, 0, 0)

    def _advance_to(self, checkpoint: int, report: Report) -> None:
        while (done := int(self.steps[0])) < checkpoint:
            end = checkpoint
            if not self.machine.learner.diverged.all():
                end, began = min(done + self.slice, checkpoint), time.perf_counter()
                self._run(done, end)
                if end - done == self.slice:
                    self._adapt_slice(began)
            self.steps[:] = end
            report((end - done) * len(self.steps))


class _EpisodeBatch(Batch):
    def __init__(self, plan: Plan, runs: range, theta0: Floats) -> None:
        super().__init__(plan, runs, theta0)
        self.journal = replicate(plan.journal, len(runs))
        self.steps = self.journal.steps
        self.stalled = 0  # steps since an episode last ended
        self.loop = specialize(
            advance_episodes, self.machine, self.streams, self.room, self.journal, 0, 0
        )

    def _advance_to(self, checkpoint: int, report: Report) -> None:
        journal = self.journal
        while True:
            before, began = journal.episode.sum(), time.perf_counter()
            arrived = self._run(journal, checkpoint, self.slice)
            report(int(journal.episode.sum() - before))
            if arrived:
                return
            self.stalled = self.stalled + self.slice if journal.episode.sum() == before else 0
            self._adapt_slice(began)
            if self.stalled > MAX_EPISODE_STEPS:
                raise TooLargeError(
                    f"An episode has gone on for over {MAX_EPISODE_STEPS:,} steps, and may never "
                    "end.",
                    "Use Trajectory(time_limit=...), or give steps= instead of episodes=.",
                )

    def moments(self) -> dict[str, Moments]:
        return self.journal.moments(self.plan.problem.mdp.sign)
