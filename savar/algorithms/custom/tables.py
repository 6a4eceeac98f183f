"""What a rule is handed in the interpreter, where its mistakes can be put in plain words.

compiled.py has the same objects for the compiler.
"""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from savar.algorithms.custom.wiring import Wiring
from savar.errors import ArgumentError
from savar.numerics.arrays import Floats, read_only


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


@dataclass(frozen=True)
class Transition:
    """`t`: one sampled step, in the sign of rewards."""

    state: int
    action: int  # an index into Q[state]
    reward: float
    next_state: int  # −1 after a terminating outcome
    terminated: bool
    gamma: float
    discount: float  # γ, or 0 on a terminating outcome
    ratio: float  # target ÷ behaviour probability of the action
    _draw: Callable[[int], Any] = field(repr=False)

    def pick(self, n: int) -> int:
        """One of 0, …, n − 1, uniformly. The theory sums over them."""
        if not (_is_whole(n) and n >= 1):
            raise ArgumentError(f"t.pick is given {n!r}.", "Give a whole number from 1 up.")
        return self._draw(int(n))

    def __getattr__(self, name: str) -> Any:
        raise ArgumentError(
            f"The transition has no {name}.",
            "It has state, action, reward, next_state, terminated, gamma, discount, ratio and "
            "pick(n).",
        )


class _Table:
    """Reads see θ as it was before the transition. Steps are added up, and not taken."""

    _uses: ClassVar[str]
    _indices: ClassVar[int]

    def __init__(self, name: str, wiring: Wiring, values: Floats, first: int, steps: Any) -> None:
        """`steps` gathers those of all tables, and this one's entries start at `first`."""
        values = read_only(values)
        vars(self).update(_name=name, _wiring=wiring, _values=values, _first=first, _steps=steps)

    def __repr__(self) -> str:
        return f"{type(self).__name__} {self._name} = {self._values}"

    def _misuse(self, what: str) -> ArgumentError:
        uses = self._uses.replace("$", self._name)
        return ArgumentError(f"{self._name} is a {type(self).__name__}, and {what}.", uses)

    def _state(self, x: Any) -> int:
        if not (_is_whole(x) and -1 <= x < self._wiring.n_states):
            raise self._misuse(f"{x!r} is not one of the {self._wiring.n_states} states")
        return int(x)

    def _entry(self, *indices: Any) -> int | None:
        """None for a state that reads as zeros and takes no steps."""
        raise NotImplementedError

    def _read(self, *indices: Any) -> float:
        if len(indices) != self._indices:
            raise self._misuse(f"is not read with {len(indices)} indices")
        return np.float64(0) if (entry := self._entry(*indices)) is None else self._values[entry]

    def step(self, *where_and_amount: Any) -> None:
        """Add α·amount to an entry, or along its features."""
        if len(where_and_amount) != self._indices + 1:
            raise self._misuse(f"its step takes {self._indices + 1}, not {len(where_and_amount)}")
        *where, amount = where_and_amount
        if not isinstance(amount, numbers.Real | np.bool_):
            raise self._misuse(f"the amount of a step is one real number, not {amount!r}")
        if not np.isfinite(float(amount)):
            raise ArgumentError(
                f"{self._name} is stepped by {amount}.",
                "Look for an overflow or a division by zero, or give another theta0.",
            )
        if (entry := self._entry(*where)) is not None:
            self._steps[self._first + entry] += float(amount)

    def __getitem__(self, where: Any) -> Any:
        return self._read(*where) if isinstance(where, tuple) else self._read(where)

    def __setitem__(self, where: Any, value: Any) -> None:
        raise self._misuse("changes only by steps, which savar multiplies by α")

    __setattr__ = __setitem__

    def __getattr__(self, name: str) -> Any:
        raise self._misuse(f"has no {name}")

    def _as_whole(self, *_: Any, **__: Any) -> Any:
        raise self._misuse("is neither a number nor an array")

    __iter__ = __len__ = __float__ = __neg__ = __add__ = __sub__ = __mul__ = _as_whole
    __array__ = __radd__ = __rsub__ = __rmul__ = __truediv__ = __array_ufunc__ = _as_whole


class PairTable(_Table):
    """A table of a `savar.rule` with an entry for each feasible pair. This is the default.

    `Q[x, u]` is one value and `Q[x]` those of x's feasible actions, with `Q.max(x)` and
    `Q.argmax(x)`. `Q.step(x, u, amount)` adds α·amount.

    Examples
    --------
    >>> import savar
    >>> @savar.rule
    ... def watkins(t, Q: savar.PairTable):
    ...     target = t.reward + t.discount * Q.max(t.next_state)
    ...     Q.step(t.state, t.action, target - Q[t.state, t.action])
    """

    _uses = "Use $[x, u], $[x], $.max(x), $.argmax(x) and $.step(x, u, amount)."
    _indices = 2

    def _entry(self, *indices: Any) -> int | None:
        x, u = self._state(indices[0]), indices[1]
        actions = self._wiring.actions[x]
        if not (_is_whole(u) and (actions == 0 or 0 <= u < actions)):
            raise self._misuse(f"{u!r} is not one of the {actions} actions of state {x}")
        return int(self._wiring.first[x] + u) if actions else None

    def __getitem__(self, where: Any) -> Any:
        if isinstance(where, tuple):
            return self._read(*where)
        wiring, x = self._wiring, self._state(where)
        if wiring.actions[x] == 0:
            return read_only(np.zeros(wiring.actions.max()))
        return self._values[wiring.first[x] :][: wiring.actions[x]]

    def max(self, x: int) -> float:
        """The greatest of the state's values."""
        return self[self._state(x)].max()

    def argmax(self, x: int) -> int:
        """The first action that has it."""
        return int(self[self._state(x)].argmax())


class StateTable(_Table):
    """A table of a `savar.rule` with an entry for each state: `V[x]`, `V.step(x, amount)`.

    Examples
    --------
    >>> import savar
    >>> @savar.rule
    ... def td(t, V: savar.StateTable):
    ...     V.step(t.state, t.reward + t.discount * V[t.next_state] - V[t.state])
    """

    _uses = "Use $[x] and $.step(x, amount)."
    _indices = 1

    def _entry(self, *indices: Any) -> int | None:
        place = int(self._wiring.place[self._state(indices[0])])
        return None if place < 0 else place


class Scalar(_Table):
    """One number that a `savar.rule` learns: `rho.value`, `rho.step(amount)`.

    Examples
    --------
    >>> import savar
    >>> @savar.rule
    ... def mean_reward(t, rho: savar.Scalar):
    ...     rho.step(t.reward - rho.value)
    """

    _uses = "Use $.value and $.step(amount)."
    _indices = 0

    def _entry(self, *indices: Any) -> int:
        return 0

    @property
    def value(self) -> float:
        return self._read()
