"""The model as a compiled rule sees it, and room for what the rule does."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from savar.algorithms.custom.program import numbers_in
from savar.algorithms.custom.wiring import Wiring, values_of
from savar.numerics.jit import Known, part
from savar.problem.problem import Problem

_TALLY = np.dtype(
    [("steps", "p"), ("reads", "p"), ("word", "u8"), ("branches", "d"), ("pull", "d")], align=True
)


@part
class Stage(NamedTuple):
    """The model as a user's function sees it, and room for what it does on one transition.

    The function is no part of it, so that all rules share what is compiled here.
    """

    numbers: np.ndarray  # the options that are numbers
    starts: np.ndarray  # [table] its first entry
    wiring: Wiring
    even: Known  # how many actions each state has, if pair = even·state + action; otherwise 0
    zeros: np.ndarray  # [most actions]
    rows: np.ndarray  # [entry] where Q[x] is laid out
    tally: np.ndarray  # [1]
    stepped: np.ndarray  # [step] its entry. Steps on one entry are added up.
    amounts: np.ndarray  # [step]
    step_of: np.ndarray  # [entry] valid only if `stepped` confirms it
    probes: bool  # whether reads are listed, and nudged
    seen: np.ndarray  # [read] its entry
    read_of: np.ndarray  # [entry]
    nudges: np.ndarray  # [entry]
    linearized: bool  # whether the rule is replaced by its tangent at θ*
    limit_values: np.ndarray  # [entry]


def stage_for(
    problem: Problem,
    starts: list[int],
    *,
    probes: bool,
    linearized: bool = False,
    unrolled: bool = False,
    own: Callable[[np.ndarray], np.ndarray] = lambda room: room,
) -> Stage:
    """`starts` has each table's first entry, and their end. `own` marks what is written to.

    `unrolled` makes it faster, but compiles it again for each number of actions.
    """
    rule: Any = problem.rule
    wiring, width = Wiring.of(problem), starts[-1]
    actions = wiring.actions[:-1]
    even = unrolled and actions.min() == actions.max() and not problem.dynamics.episodic

    limit_values = np.zeros(width * linearized)
    if linearized:  # A kernel's tables have gaps between them.
        sizes = [problem.rows(block) for block in rule.blocks]
        places = np.concatenate([starts[k] + np.arange(size) for k, size in enumerate(sizes)])
        limit_values[places] = values_of(problem, problem.theta_star)

    def room(dtype: Any, size: int = width) -> np.ndarray:
        return own(np.zeros(size, dtype))

    return Stage(
        numbers=np.array(numbers_in(rule.options), float),
        starts=np.array(starts, np.uint32),
        wiring=wiring,
        even=Known(actions[0] if even else 0),
        zeros=np.zeros(actions.max()),
        rows=room(float),
        tally=room(_TALLY, 1),
        stepped=room(np.uint32),
        amounts=room(float),
        step_of=room(np.uint32),
        probes=probes,
        seen=room(np.uint32),
        read_of=room(np.uint32),
        nudges=room(float),
        linearized=linearized,
        limit_values=limit_values,
    )


class Scene(NamedTuple):
    stage: Stage
    table: Any  # has value(run, entry)
    run: int
    pair: int
    cost: float
    next_state: int  # among the live ones, and after them if the episode ends
