"""What a rule is handed once it is compiled: `t` and the tables, as in tables.py.

Each of them is a `Scene` under a type of its own. Outside the user's function values are costs.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import overload, overload_attribute, overload_method

from savar.algorithms.custom.program import Program, View, opened, pointer, run_program
from savar.algorithms.custom.stage import Scene, Stage
from savar.errors import ArgumentError
from savar.numerics.jit import INLINED, index, inlined
from savar.numerics.random import below, split

_OVERLOAD: dict[str, Any] = {"jit_options": INLINED, "strict": False}
_PULL = 2.0**-12
_PICKS = 4  # the split of a step's word that they use
_NO_SUCH_ENTRY = "The rule reads or steps a state or an action that the model does not have."
_REMEDY = "Q[x] has a value for each feasible action of x, so keep u below len(Q[x])."


@inlined
def perform(program: Program, scene: Scene, word: Any, fresh: bool) -> None:
    """Add the rule's steps to those on the stage.

    Its picks are the digits of `word` if that is `fresh`, and otherwise of words split from it.
    """
    stage, tally = scene.stage, scene.stage.tally[0]
    # The linearised rule is f(θ*) + (f(θ* + ε·θ̃) − f(θ*))/ε, which takes two passes.
    for second in range(2 if stage.linearized else 1):
        tally.word, tally.branches = word, 1.0 if fresh else np.inf
        if stage.linearized:
            tally.pull = second * _PULL
        run_program(program, scene, stage.numbers)
        for step in range(tally.steps if stage.linearized else 0):
            stage.amounts[step] *= 1 / _PULL if second else _PULL - 1


@inlined
def _start(stage: Stage, block: int) -> int:
    return index(stage.starts[block]) if block else 0


@inlined
def _read(scene: Scene, entry: int) -> float:
    stage, value = scene.stage, scene.table.value(scene.run, index(entry))
    if stage.probes:
        tally, at = stage.tally[0], stage.read_of[index(entry)]
        if at >= tally.reads or stage.seen[at] != entry:
            stage.seen[tally.reads], stage.read_of[entry] = entry, tally.reads
            tally.reads += 1
        value += stage.nudges[index(entry)]
    if stage.linearized:
        value = stage.limit_values[entry] + stage.tally[0].pull * (
            value - stage.limit_values[entry]
        )
    return -value


@inlined
def _step(stage: Stage, entry: int, amount: float) -> None:
    if entry < 0:
        return
    amount = np.float64(amount)
    steps, at = stage.tally[0].steps, stage.step_of[index(entry)]
    if at < steps and stage.stepped[at] == entry:
        stage.amounts[at] -= amount
    else:
        stage.stepped[index(steps)], stage.amounts[index(steps)] = entry, -amount
        stage.step_of[index(entry)] = steps
        steps += 1
    stage.tally[0].steps = steps


@inlined
def _row(stage: Stage, block: int, x: int) -> tuple[int, int]:
    """A state's first entry in a table of pairs, and how many it has."""
    if stage.even and np.uint64(x) < np.uint64(stage.wiring.n_states):
        return _start(stage, block) + stage.even * index(x), index(stage.even)
    if not -1 <= x < stage.wiring.n_states:
        raise ArgumentError(_NO_SUCH_ENTRY, _REMEDY)
    if stage.even:
        return 0, 0
    return _start(stage, block) + stage.wiring.first[x], stage.wiring.actions[x]


@inlined
def _pair(stage: Stage, block: int, x: int, u: int) -> int:
    """Its entry, or −1 where the state reads as zeros."""
    first, actions = _row(stage, block, x)
    if np.uint64(u) < np.uint64(actions):
        return index(first + index(u))
    if actions:
        raise ArgumentError(_NO_SUCH_ENTRY, _REMEDY)
    return -1


@inlined
def _state(stage: Stage, block: int, x: int) -> int:
    if not -1 <= x < stage.wiring.n_states:
        raise ArgumentError(_NO_SUCH_ENTRY, _REMEDY)
    place = stage.wiring.place[x]
    return -1 if place < 0 else _start(stage, block) + place


@inlined
def _best(scene: Scene, block: int, x: int) -> tuple[float, int]:
    first, actions = _row(scene.stage, block, x)
    if actions == 0:
        return 0.0, 0
    best, action = _read(scene, first), 0
    for u in range(1, scene.stage.even or actions):
        value = _read(scene, first + u)
        best, action = (value, u) if value > best else (best, action)
    return best, action


@inlined
def _laid_out(table: Any, block: int, x: int) -> tuple[Any, int]:
    """Where the state's values now are, and how many."""
    scene = opened(table)
    stage = scene.stage
    first, actions = _row(stage, block, x)
    for entry in range(first, first + actions):
        stage.rows[index(entry)] = _read(scene, entry)
    held = stage.rows[index(first) :] if actions else stage.zeros
    return pointer(held.ctypes), actions or len(stage.zeros)


@inlined
def _ends(scene: Scene) -> bool:
    return not scene.stage.even and scene.next_state == len(scene.stage.wiring.number) - 1


_TRANSITION = {
    "state": lambda s: (
        index(np.uint32(s.pair) // np.uint32(s.stage.even))
        if s.stage.even
        else s.stage.wiring.state[s.pair]
    ),
    "action": lambda s: (
        index(np.uint32(s.pair) % np.uint32(s.stage.even))
        if s.stage.even
        else s.stage.wiring.action[s.pair]
    ),
    "reward": lambda s: -s.cost,
    "next_state": lambda s: s.next_state if s.stage.even else s.stage.wiring.number[s.next_state],
    "terminated": lambda s: _ends(s),
    "gamma": lambda s: s.stage.wiring.gamma,
    "discount": lambda s: 0.0 if _ends(s) else s.stage.wiring.gamma,
    "ratio": lambda s: s.stage.wiring.ratio[s.pair],
}


def _attribute(name: str, getter: Callable[[Scene], Any]) -> None:
    getter = inlined(getter)

    @overload_attribute(View, name, **_OVERLOAD)
    def attribute(t: Any) -> Any:
        return (lambda t: getter(opened(t))) if t.kind == "transition" else None


for _name, _getter in _TRANSITION.items():
    _attribute(_name, _getter)


@overload_method(View, "pick", **_OVERLOAD)
def _pick(t: Any, n: Any) -> Any:
    def pick(t: Any, n: int) -> int:
        if n < 1:
            raise ArgumentError("t.pick is given a number below 1.", "Give it at least one choice.")
        tally = opened(t).stage.tally[0]
        word = split(tally.word, _PICKS) if tally.branches == np.inf else tally.word
        choice, tally.word = below(word, n)
        tally.branches *= n
        return choice

    return pick


@overload(operator.getitem, **_OVERLOAD)
def _getitem(table: Any, where: Any) -> Any:
    if not isinstance(table, View):
        return None
    block = table.block

    def of_state(table: Any, where: int) -> float:
        entry = _state(opened(table).stage, block, where)
        return 0.0 if entry < 0 else _read(opened(table), entry)

    def of_pair(table: Any, where: tuple[int, int]) -> float:
        entry = _pair(opened(table).stage, block, where[0], where[1])
        return 0.0 if entry < 0 else _read(opened(table), entry)

    if isinstance(where, types.BaseTuple):
        indices: Any = where
        return of_pair if all(isinstance(each, types.Integer) for each in indices) else None
    return of_state if table.kind == "states" and isinstance(where, types.Integer) else None


@overload(operator.getitem, jit_options=INLINED | {"_nrt": True}, strict=False)
def _getrow(table: Any, where: Any) -> Any:
    """The array owns no memory, so it costs no allocation and no reference count."""
    if not (isinstance(table, View) and table.kind == "pairs" and isinstance(where, types.Integer)):
        return None
    block = table.block
    return lambda table, where: carray(*_laid_out(table, block, where))


@overload_method(View, "max", **_OVERLOAD)
def _max(table: Any, x: Any) -> Any:
    block = table.block
    return lambda table, x: _best(opened(table), block, x)[0]


@overload_method(View, "argmax", **_OVERLOAD)
def _argmax(table: Any, x: Any) -> Any:
    block = table.block
    return lambda table, x: _best(opened(table), block, x)[1]


@overload_attribute(View, "value", **_OVERLOAD)
def _value(table: Any) -> Any:
    block = table.block
    return lambda table: _read(opened(table), _start(opened(table).stage, block))


@overload_method(View, "step", **_OVERLOAD)
def _step_method(table: Any, *arguments: Any) -> Any:
    block = table.block

    def of_pair(table: Any, *arguments: Any) -> None:
        stage, (x, u, amount) = opened(table).stage, arguments
        _step(stage, _pair(stage, block, x, u), amount)

    def of_state(table: Any, *arguments: Any) -> None:
        stage, (x, amount) = opened(table).stage, arguments
        _step(stage, _state(stage, block, x), amount)

    def of_scalar(table: Any, *arguments: Any) -> None:
        stage, (amount,) = opened(table).stage, arguments
        _step(stage, _start(stage, block), amount)

    return {"pairs": of_pair, "states": of_state, "scalar": of_scalar}[table.kind]
