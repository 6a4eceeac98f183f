"""What is being validated, and its simulations."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from savar.numerics.arrays import Floats
from savar.numerics.random import Seed, child_seed
from savar.problem.measures import Measure
from savar.problem.problem import Problem
from savar.problem.schedules import Schedule
from savar.simulation.simulate import simulate
from savar.studies.validate.sample import ErrorSample
from savar.theory.linearization import Linearization

DEFAULT_STEPS = 10**6
FEWEST_DEFAULT_RUNS, DEFAULT_RUNS = 40, 500
MOST_ENTRIES = 2**23  # over all the runs, where savar chooses their number
ROUNDING = 1e-7  # relative to θ*; a step of 1/n stalls well above the last digit
_STREAMS = 2**21  # beyond the spawn keys that a user or a forecast takes


@dataclass(frozen=True, eq=False)
class Experiment:
    lin: Linearization
    schedule: Schedule
    n: int
    error: Any
    measure: Measure
    starts: Floats | None  # [start, i] in the user's sign: one for all runs, or one for each
    seed: Seed
    workers: dict[str, Any]  # `workers` and `executor`
    progress: bool | None

    @cached_property
    def rounding(self) -> float:
        """In one entry of √n·error."""
        sizes = self.measure.absolute()(np.abs(self.lin.theta_star))
        return ROUNDING * float(sizes.max()) * math.sqrt(self.n)

    def stream(self, purpose: int) -> np.random.SeedSequence:
        """A seed whose runs are unrelated to any others."""
        return child_seed(self.seed, _STREAMS + purpose)

    def simulate(
        self, steps: Any, runs: int | None, seed: Seed, starts: Floats | None
    ) -> ErrorSample:
        problem, keep = self.lin.problem, "last" if isinstance(self.error, str) else "all"
        assert problem is not None
        options = {"steps": steps, "runs": runs, "rng": seed, "theta0": starts, "keep": keep}
        options |= self.workers | {"progress": self.progress}
        made = simulate(problem.mdp, problem.algorithm, self.schedule, **options)
        errors = self.measure.terms(made.theta[:, -1] - self.lin.theta_star) * math.sqrt(self.n)
        diverged = int(made.diverged.sum())
        return ErrorSample(made.steps, made.mse(self.error), errors, diverged, made.theta, made)


def step_work(problem: Problem, schedule: Schedule) -> float:
    """In plain updates of a table."""
    return problem.algorithm.work(problem) * (3 if 0 < schedule.exponent < 1 else 1)


def default_steps(problem: Problem, schedule: Schedule) -> int:
    """A million, or a round number fewer where a step costs more than one update of a table."""
    return int(float(f"{max(DEFAULT_STEPS / step_work(problem, schedule), 100):.1g}"))


def default_runs(lin: Linearization) -> int:
    """Enough to tell a factor of 1.5 in one mode. Fewer do where there are many, or no noise."""
    if lin.problem and lin.problem.rule.noiseless:
        return 2
    affordable = MOST_ENTRIES // lin.system.size if lin.system.noise.any() else 0
    return min(max(affordable, FEWEST_DEFAULT_RUNS), DEFAULT_RUNS)
