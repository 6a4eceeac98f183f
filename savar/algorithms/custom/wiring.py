"""How the states and actions that a rule speaks of map onto a model's pairs.

A rule sees the model's own state numbers, so that they index the user's own arrays, and −1 for the
state after a terminating outcome. Arrays by state end in an item for −1.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from savar.errors import ArgumentError
from savar.numerics.arrays import Floats, Ints
from savar.problem.layout import policy_on_pairs
from savar.problem.problem import Problem
from savar.problem.sampling import IID


class Wiring(NamedTuple):
    gamma: float
    n_states: int
    state: Ints  # [pair]
    action: Ints  # [pair] among the state's feasible ones
    ratio: Floats  # [pair]
    number: Ints  # [live state + 1]
    place: Ints  # [state + 1] among the live ones; −1 for the others, which read as zeros
    first: Ints  # [state + 1] its first pair
    actions: Ints  # [state + 1] how many; 0 unless it is live

    @classmethod
    def of(cls, problem: Problem) -> "Wiring":
        dynamics = problem.dynamics

        def by_state(values: Ints, otherwise: int) -> Ints:
            spread = np.full(problem.mdp.n_states + 1, otherwise)
            spread[dynamics.states] = values
            return spread

        starts, owner = dynamics.pair_start, dynamics.pair_state
        return cls(
            gamma=float(problem.gamma),
            n_states=int(problem.mdp.n_states),
            state=dynamics.states[owner].astype(np.intp),
            action=np.arange(dynamics.n_pairs) - starts[owner],
            ratio=_ratio(problem),
            number=np.append(dynamics.states, -1).astype(np.intp),
            place=by_state(np.arange(dynamics.n_states), -1),
            first=by_state(starts[:-1], 0),
            actions=by_state(np.diff(starts), 0),
        )


def table_starts(problem: Problem) -> list[int]:
    """Each table's first entry among the values, and their end."""
    return list(accumulate(map(problem.rows, problem.rule.blocks), initial=0))


def values_of(problem: Problem, theta: Floats) -> Floats:
    """Of one table after the other, through its features if it has any."""
    return theta if problem.features is None else problem.bases()[0] @ theta


def size_of(problem: Problem, values: Floats | float = 0.0) -> float:
    """Of the largest of these values and the costs."""
    costs = np.abs(problem.dynamics.cost) + problem.dynamics.cost_std
    return float(max(np.abs(values).max(), costs.max() or 1.0))


def _ratio(problem: Problem) -> Floats:
    dynamics, policy = problem.dynamics, problem.rule.policy  # type: ignore[attr-defined]
    if policy is None:
        return np.ones(dynamics.n_pairs)
    target, behavior = policy_on_pairs(problem.mdp, policy), problem.behavior
    if isinstance(problem.rule.sampling, IID):
        drawn = dynamics.state_sum(problem.pi)[dynamics.pair_state]
        behavior = np.divide(problem.pi, drawn, out=target.copy(), where=drawn > 0)
    if (missed := np.flatnonzero((target > 0) & (behavior == 0))).size:
        raise ArgumentError(
            f"The target policy takes {problem.name_pairs(missed)}, and the sampling never does, "
            "so t.ratio cannot make up for it.",
            "Give each action of the target a positive probability in the behavior.",
        )
    return np.divide(target, behavior, out=np.zeros_like(target), where=target > 0)
