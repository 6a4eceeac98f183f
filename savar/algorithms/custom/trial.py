"""A rule's first run, in the interpreter: it finds mistakes, and a debugger can follow it."""

import random
import traceback
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from types import FunctionType
from typing import Any

import numpy as np

from savar.algorithms.custom.source import mistake, thawed
from savar.algorithms.custom.tables import PairTable, Scalar, StateTable, Transition
from savar.algorithms.custom.wiring import Wiring, size_of, table_starts, values_of
from savar.errors import ArgumentError, SavarError
from savar.models.dynamics import Dynamics
from savar.numerics.arrays import Floats, Ints
from savar.problem.problem import Problem

MOST_OUTCOMES, MOST_STEPS = 200, 4
STEEPEST = 100  # a difference quotient beyond this may have met a jump
_CLASSES = {"pairs": PairTable, "states": StateTable, "scalar": Scalar}


def first_run(problem: Problem) -> float:
    """Run the rule at θ₀, and find its reach: how much a step changes with the entry it steps."""
    interpreter, values = Interpreter(problem), values_of(problem, problem.start)
    nudge, reach = size_of(problem, values) / 1024, 1.0
    for outcome in _some_outcomes(problem.dynamics, interpreter.wiring):
        steps = interpreter.steps(values, outcome)
        for entry in list(steps)[:MOST_STEPS]:
            moved = values.copy()
            moved[entry] -= nudge
            with suppress(ArgumentError):
                slope = abs(interpreter.steps(moved, outcome)[entry] - steps[entry]) / nudge
                reach = max(reach, slope if slope < STEEPEST else 1.0)
    return float(f"{reach:.3g}")


def _some_outcomes(dynamics: Dynamics, wiring: Wiring) -> Ints:
    """From all over the model, from each sort of state into each, and the one of highest ratio."""
    actions = np.append(np.diff(dynamics.pair_start), 0)
    leaves, enters = dynamics.pair_state[dynamics.outcome_pair], dynamics.next_state
    sorts = np.unique(actions[leaves] * (actions.max() + 1) + actions[enters], return_index=True)[1]
    spread = np.linspace(0, len(dynamics.cost) - 1, MOST_OUTCOMES).astype(np.intp)
    heaviest = dynamics.outcome_pair == wiring.ratio.argmax()
    return np.unique(np.concatenate([spread, sorts, np.flatnonzero(heaviest)[:MOST_STEPS]]))


class Interpreter:
    def __init__(self, problem: Problem) -> None:
        rule: Any = problem.rule
        self._rule, self._function, self._dynamics = rule, thawed(rule.copy), problem.dynamics
        self.wiring, self._starts = Wiring.of(problem), table_starts(problem)

    def steps(self, values: Floats, outcome: int, z: float = 0, seed: int = 0) -> dict[int, float]:
        """The amount for each entry, in rewards. A failure names the user's own line.

        `values` are costs, `z` is the standard noise in the cost, and `seed` varies the picks.
        """
        wiring, dynamics, function = self.wiring, self._dynamics, self._function
        steps = defaultdict[int, float](float)
        given = [
            _CLASSES[block.kind](block.name, wiring, 0.0 - values[first:end], first, steps)
            for block, (first, end) in zip(self._rule.blocks, pairwise(self._starts), strict=True)
        ]
        pair, ends = dynamics.outcome_pair[outcome], bool(dynamics.terminated[outcome])
        t = Transition(
            state=int(wiring.state[pair]),
            action=int(wiring.action[pair]),
            reward=0.0 - dynamics.cost[outcome] - z * dynamics.cost_std[outcome],
            next_state=int(wiring.number[dynamics.next_state[outcome]]),
            terminated=ends,
            gamma=np.float64(wiring.gamma),
            discount=np.float64(0 if ends else wiring.gamma),
            ratio=wiring.ratio[pair],
            _draw=random.Random(int(outcome) + seed).randrange,
        )
        try:
            with np.errstate(all="ignore"):
                returned = function(t, *given, **self._rule.options)
        except Exception as error:
            raise _at_the_users_line(function, error, t) from error
        if returned is not None:
            raise ArgumentError(
                f"{function.__name__} returns {returned}, and savar would ignore that.",
                f"Return nothing, and change θ with {given[0]._name}.step(…).",
                name="mistake in the rule",
            )
        return steps


def _at_the_users_line(function: FunctionType, error: Exception, t: Transition) -> ArgumentError:
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if frame.filename == function.__code__.co_filename][-1]
    cause = f"{type(error).__name__}: {str(error).rstrip('.')}."
    remedy = f"It came on the step from state {t.state} by action {t.action} to {t.next_state}."
    if isinstance(error, SavarError):
        cause, remedy = error.cause, error.remedy
    elif "read-only" in cause:
        cause = "A table's values and an option's are read-only."
        remedy = "Make a new array, as in q = q - 1, and change θ only by steps."
    return mistake(last.name, last.filename, last.lineno, cause, remedy)
