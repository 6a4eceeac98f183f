"""A user's rule on many outcomes at once, over all of its picks and over the noise in the cost."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from savar.algorithms.custom.compiled import perform
from savar.algorithms.custom.program import Program
from savar.algorithms.custom.stage import Scene, Stage, stage_for
from savar.algorithms.custom.trial import Interpreter
from savar.algorithms.custom.wiring import table_starts, values_of
from savar.errors import ArgumentError, TooLargeError
from savar.numerics.arrays import EPS, Floats, Ints, require_memory
from savar.numerics.jit import index, part, specialize
from savar.numerics.quadrature import gaussian_nodes
from savar.problem.problem import Problem

MOST_BRANCHES = 2**12
REPLAYS = 100  # of a transition that has failed, each with other picks
FAR_NOISE = 8.0  # in standard deviations
INSIDE = 2.0**-30  # how far into a branch's interval its word lies


@part
class Values(NamedTuple):
    costs: np.ndarray  # [entry]

    def value(self, run: int, entry: int) -> float:
        return self.costs[entry]


class _Cases(NamedTuple):
    pair: np.ndarray
    cost: np.ndarray
    next_state: np.ndarray
    nudged: np.ndarray  # an entry
    nudge: np.ndarray


class _Record(NamedTuple):
    """Filled as far as it has room. `counts` says how many branches, steps and reads there were."""

    case: np.ndarray  # [branch]
    weight: np.ndarray  # [branch]
    step_end: np.ndarray  # [branch]
    stepped: np.ndarray  # [step]
    amount: np.ndarray  # [step]
    read_end: np.ndarray  # [branch]
    seen: np.ndarray  # [read]
    counts: np.ndarray

    @classmethod
    def blank(cls, branches: int, steps: int, reads: int) -> "_Record":
        case, step_end, read_end = np.empty((3, branches), np.intp)
        stepped, seen, counts = (np.empty(size, np.intp) for size in (steps, reads, 3))
        weight, amount = np.empty(branches), np.empty(steps)
        return cls(case, weight, step_end, stepped, amount, read_end, seen, counts)


def _record(program: Program, stage: Stage, table: Values, cases: _Cases, out: _Record) -> None:
    """A branch is one sequence of picks. Their words are intervals that tile [0, 1)."""
    tally, branches, steps, reads = stage.tally[0], 0, 0, 0
    for case in range(len(cases.pair)):
        out.counts[0] = case  # should it fail
        scene = Scene(stage, table, 0, cases.pair[case], cases.cost[case], cases.next_state[case])
        stage.nudges[cases.nudged[case]], point = cases.nudge[case], INSIDE
        while point < 1:
            tally.steps = tally.reads = 0
            perform(program, scene, np.uint64(point * 2.0**64), True)
            if tally.branches > MOST_BRANCHES:
                raise TooLargeError(
                    "The rule's picks on one transition have over 4,096 results to sum over.",
                    "Pick less, or simulate it.",
                )
            point += 1 / tally.branches
            for step in range(min(tally.steps, len(out.amount) - steps)):
                out.stepped[steps + step] = stage.stepped[step]
                out.amount[steps + step] = stage.amounts[step]
            for read in range(min(tally.reads, len(out.seen) - reads)):
                out.seen[reads + read] = index(stage.seen[read])
            steps, reads = steps + tally.steps, reads + tally.reads
            if branches < len(out.case):
                out.case[branches], out.weight[branches] = case, 1 / tally.branches
                out.step_end[branches], out.read_end[branches] = steps, reads
            branches += 1
        stage.nudges[cases.nudged[case]] = 0.0
    out.counts[0], out.counts[1], out.counts[2] = branches, steps, reads


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """All that can happen in each of some cases. A case is an outcome, perhaps with a nudge."""

    n_cases: int
    case: Ints  # [event]
    weight: Floats  # [event] its probability, given the case
    steps: sparse.csr_array  # [event, entry] with an explicit zero for a step of 0
    reads: sparse.csr_array  # [event, entry]

    def mean(self, per_event: Any) -> Any:
        """[case, …] from [event, …]."""
        entries = self.weight, (self.case, np.arange(len(self.case)))
        return sparse.csr_array(entries, (self.n_cases, len(self.case))) @ per_event

    def total(self, amounts: Floats, case_weights: Floats) -> Floats:
        """[entry] the weighted sum of a number for each step."""
        weights = np.repeat(case_weights[self.case] * self.weight, np.diff(self.steps.indptr))
        totals = np.bincount(self.steps.indices, weights * amounts, self.steps.shape[1])
        return totals.astype(float, copy=False)


class Sweep:
    """Entries are the values of the tables, one after the other, in the sign of costs."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._dynamics = problem, problem.dynamics
        starts = table_starts(problem)
        self.width = starts[-1]
        self._program = Program.of(problem.rule)
        self._stage = stage_for(problem, starts, probes=True)
        self._room = np.array([1.0, 1.0, 8.0])  # for each case, as `_Record.counts`
        self._mix = np.random.default_rng(0).uniform(1, 2, self.width)
        self._compiled: Any = None

    def events(self, values: Floats, outcomes: Ints, *nudging: Any) -> Events:
        """Over the noise in the cost too. `nudging` is as in `run`."""
        if not self._dynamics.cost_std.any():
            return self.run(values, outcomes, 0.0, *nudging)
        cases, z, weights = self.nodes(values, outcomes, *nudging)
        found = self.run(values, outcomes[cases], z, *(each[cases] for each in nudging))
        weight = found.weight * weights[found.case]
        return replace(found, n_cases=len(outcomes), case=cases[found.case], weight=weight)

    def nodes(self, values: Floats, outcomes: Ints, *nudging: Any) -> tuple[Ints, Floats, Floats]:
        """Cases, values of the standard noise in the cost, and weights that average over it."""

        def summary(cases: Ints, z: Floats) -> Floats:
            found = self.run(values, outcomes[cases], z, *(each[cases] for each in nudging))
            return found.mean(found.steps @ self._mix)

        std = self._dynamics.cost_std[outcomes]
        size = np.abs(values).max() + np.abs(self._dynamics.cost).max() + 8 * std.max()
        return gaussian_nodes(summary, std > 0, 2 * EPS * size)

    def run(self, values: Floats, outcomes: Ints, z: Any, nudged: Any = 0, by: Any = 0) -> Events:
        """At these values of the noise, with the entry `nudged[case]` moved by `by[case]`."""
        dynamics, table = self._dynamics, Values(np.array(values, float))
        indices = dynamics.outcome_pair[outcomes], dynamics.next_state[outcomes], nudged
        pair, next_state, nudged = (np.full(len(outcomes), each, np.intp) for each in indices)
        cost = dynamics.cost[outcomes] + z * dynamics.cost_std[outcomes]
        cases = _Cases(pair, cost, next_state, nudged, np.full(len(outcomes), by, float))
        while True:
            room = np.ceil(self._room * len(outcomes)).astype(np.intp)
            require_memory(room.sum(), "The rule's reads and steps", "Use a smaller model.")
            out = _Record.blank(*room)
            arguments = self._program, self._stage, table, cases, out
            self._compiled = self._compiled or specialize(_record, *arguments)
            try:
                self._compiled(*arguments)
            except TooLargeError:
                raise
            except Exception as error:
                case = out.counts[0]
                self._replay(values, outcomes[case], np.broadcast_to(z, cost.shape)[case])
                raise _unplaced(self._problem, error) from error
            if (out.counts <= room).all():
                break
            self._room = np.maximum(self._room, 1.25 * out.counts / len(outcomes))
        branches, steps, reads = out.counts

        def by_branch(data: Floats, entries: Ints, ends: Ints) -> sparse.csr_array:
            starts = np.append(0, ends[:branches])
            return sparse.csr_array((data, entries[: len(data)], starts), (branches, self.width))

        return Events(
            len(outcomes),
            out.case[:branches],
            out.weight[:branches],
            by_branch(out.amount[:steps], out.stepped, out.step_end),
            by_branch(np.ones(reads), out.seen, out.read_end),
        )

    def _replay(self, values: Floats, outcome: int, z: float) -> None:
        """Compiled code cannot say where it failed, so the interpreter goes over it again."""
        interpreter = Interpreter(self._problem)
        for seed in range(REPLAYS):
            interpreter.steps(values, outcome, z, seed)


@contextmanager
def watched(problem: Problem, iterates: Callable[[], Floats]) -> Iterator[None]:
    """If a run fails, find a transition on which the rule fails at some run's θ."""
    try:
        yield
    except TooLargeError:
        raise
    except Exception as error:
        sweep, every = Sweep(problem), np.arange(len(problem.dynamics.cost))
        with suppress(TooLargeError):
            for z, theta in product((0.0, -FAR_NOISE, FAR_NOISE), iterates()):
                sweep.run(values_of(problem, theta), every, z)
        raise _unplaced(problem, error) from error


def _unplaced(problem: Problem, error: Exception) -> ArgumentError:
    return ArgumentError(
        f"{problem.rule.name} fails once it is compiled, with {error!r}.",
        "Check the indices that depend on θ, on the reward or on a pick.",
        name="mistake in the rule",
    )
