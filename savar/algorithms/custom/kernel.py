"""A user's rule in the simulation loop."""

from typing import Any, NamedTuple

import numpy as np

from savar.algorithms.custom.compiled import perform
from savar.algorithms.custom.program import Program
from savar.algorithms.custom.stage import Scene, Stage, stage_for
from savar.algorithms.custom.wiring import size_of
from savar.errors import TooLargeError
from savar.numerics.jit import index, part
from savar.simulation.assembly import Assembly
from savar.simulation.sampling import Move
from savar.simulation.state import per_batch

NUDGE = 2.0**-26
STEEPEST = 1e4  # a difference quotient beyond this has met a jump
MOST_SLOPES = 2**20


@part
class Custom(NamedTuple):
    """The steps are held until the function returns, so every read sees θ as it was."""

    program: Program
    stage: Stage

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        stage = self.stage
        stage.tally[0].steps = 0
        scene = Scene(stage, learner.table, run, move.pair, move.cost, move.next_state)
        perform(self.program, scene, move.word, False)
        for step in range(stage.tally[0].steps):
            entry = index(stage.stepped[step])
            learner.record_visit(run, entry)
            learner.step(run, n, entry, stage.amounts[step])


@part
class Differentiated(NamedTuple):
    """Also notes each step's gradient, by running the function again for each entry it read.

    The nudges add up. So where values tie, the slopes are those of one of them, not the sum of all.
    """

    program: Program
    stage: Stage
    taken: np.ndarray  # [read × step] the amounts, once that many of the reads are nudged
    unit: float  # the size of the costs

    def learn(self, learner: Any, run: int, n: int, move: Move) -> None:
        stage, tally = self.stage, self.stage.tally[0]
        scene = Scene(stage, learner.table, run, move.pair, move.cost, move.next_state)
        tally.steps = tally.reads = steps = reads = nudged = 0
        size = self.unit
        while nudged <= reads:
            perform(self.program, scene, move.word, False)
            if nudged == 0:
                steps, reads = tally.steps, tally.reads
                if (reads + 1) * steps > len(self.taken):
                    raise TooLargeError("The rule has too many slopes.", "Use a scalar gain.")
                for read in range(reads):
                    size = max(size, abs(learner.table.value(run, index(stage.seen[read]))))
            for step in range(steps):
                self.taken[nudged * steps + step], stage.amounts[step] = stage.amounts[step], 0.0
            if nudged < reads:
                stage.nudges[stage.seen[nudged]] = -NUDGE * size
            nudged += 1
        for read in range(reads):
            stage.nudges[stage.seen[read]] = 0.0
        for step in range(steps):
            for read in range(reads):
                at = read * steps + step
                slope = (self.taken[at] - self.taken[at + steps]) / (NUDGE * size)
                if 0 < abs(slope) < STEEPEST:
                    learner.note(run, index(stage.seen[read]), slope)
            entry = index(stage.stepped[step])
            learner.record_visit(run, entry)
            learner.step(run, n, entry, self.taken[step])


def kernel(parts: Assembly) -> Any:
    problem, probes = parts.problem, parts.problem.algorithm.uses_jacobian
    options = {"probes": probes, "linearized": parts.frozen_policy, "unrolled": not probes}
    stage = stage_for(problem, parts.starts, own=per_batch, **options)
    if not probes:
        return Custom(Program.of(problem.rule), stage)
    taken = per_batch(np.zeros(min(MOST_SLOPES, (parts.starts[-1] + 1) ** 2)))
    return Differentiated(Program.of(problem.rule), stage, taken, size_of(problem))
