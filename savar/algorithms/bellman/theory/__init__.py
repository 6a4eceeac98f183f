"""The linearisation of a rule that updates one entry from one transition."""

import numpy as np

from savar.algorithms.bellman.theory.features import feature_system
from savar.errors import ModelError
from savar.models.solve import endless_states
from savar.numerics.arrays import Floats
from savar.problem.problem import Problem
from savar.theory.assumptions import check_coverage, check_sampling
from savar.theory.law import System
from savar.theory.tabular import TabularSystem


def one_step_system(problem: Problem) -> System:
    """On a table, B = −(I − γPS + δ·1⊗μ), where S holds the policy that it bootstraps from."""
    check_assumptions(problem)
    if problem.features is not None and problem.eligibility is not None:
        return feature_system(problem, problem.features, problem.eligibility)
    return TabularSystem.of(problem, outcome_variance(problem) * (not problem.rule.noiseless))


def outcome_variance(problem: Problem) -> Floats:
    """[d] Var[cost + γ·V(x′)], where the temporal differences have mean zero."""
    dynamics = problem.dynamics
    return dynamics.expectation(problem.values.temporal_differences**2 + dynamics.cost_std**2)


def check_assumptions(problem: Problem) -> None:
    """Raise a named error unless the iterates settle at θ* with steady visit rates."""
    check_sampling(problem)
    if problem.features is None:
        _check_termination(problem)
    check_coverage(problem)


def _check_termination(problem: Problem) -> None:
    if problem.gamma < 1 or not problem.dynamics.episodic or problem.rule.softness:
        return
    endless = np.flatnonzero(endless_states(problem.dynamics, problem.values.optimal))
    if endless.size:
        raise ModelError(
            "At gamma = 1 a greedy policy can go on for ever from the states "
            f"{problem.name_states(endless)}, so the Bellman equation has many solutions, and "
            f"{problem.rule.name} can stop at a wrong one.",
            "Use gamma < 1, or make each step cost.",
        )
