"""Step-size schedules: α as a function of the clock's count k = 1, 2, …"""

import numbers
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from savar.errors import ArgumentError, NoTheoryError
from savar.numerics.arrays import number_in


class _Power:
    """α = gain/(k + offset)^exponent."""

    gain: float
    exponent: float
    offset: float | None

    def at(self, k: Any) -> Any:
        """α at these counts."""
        k = k if np.isscalar(k) else np.asarray(k)
        return self.gain / (k + (self.offset or 0.0)) ** self.exponent

    def in_the_limit(self) -> Self:
        """The schedule as asymptotic theory sees it."""
        return self


class _Decaying(_Power):
    def __post_init__(self) -> None:
        object.__setattr__(self, "gain", number_in(self.gain, "gain", "(0, inf)"))
        if self.offset is not None:
            object.__setattr__(self, "offset", number_in(self.offset, "offset", "[0, inf)"))

    def with_default_offset(self, step_scale: float) -> Self:
        """With the offset that keeps α·step_scale < 1 from the first step on."""
        try:
            offset = (self.gain * step_scale) ** (1 / self.exponent)
        except OverflowError:
            raise ArgumentError(
                f"No offset brings the first step of {self} below 1.",
                "Use a smaller gain, or give offset=.",
            ) from None
        return replace(self, offset=offset)  # type: ignore[type-var]

    def formula(self, count: str = "n") -> str:
        """The step as a Python expression in the clock's count."""
        base = f"({count} + {self.offset:.6g})" if self.offset else count
        power = "" if self.exponent == 1 else f" ** {self.exponent:.6g}"
        return f"{self.gain:.6g} / {base}{power}"


@dataclass(frozen=True)
class Harmonic(_Decaying):
    """α = gain/(k + offset). The offset tames the first steps and does not change Σ∞.

    Parameters
    ----------
    gain : float
        g. Wherever a schedule is taken, a bare number g stands for Harmonic(g).
    offset : float, optional
        It defaults to gain·(1 + δ), with δ = 0 for rules that are not relative. That is doubled for
        a relative rule under the global clock if μ rests on very rarely visited entries.

    Examples
    --------
    >>> import savar
    >>> savar.Harmonic(2.0, offset=3).at(7)
    0.2
    """

    gain: float
    offset: float | None = None
    exponent: ClassVar[float] = 1.0  # type: ignore[misc]


@dataclass(frozen=True)
class Polynomial(_Decaying):
    """α = gain/(k + offset)^exponent, with 0 < exponent < 1.

    Parameters
    ----------
    gain, exponent : float
    offset : float, optional
        By default, one that keeps the first step from overshooting.

    Examples
    --------
    >>> import savar
    >>> savar.Polynomial(1.0, 0.5, offset=0).at(100)
    0.1
    """

    gain: float
    exponent: float
    offset: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "exponent", number_in(self.exponent, "exponent", "(0, 1)"))


@dataclass(frozen=True)
class Constant(_Power):
    """α = alpha at every step.

    Parameters
    ----------
    alpha : float
        The step. `Linearization.stationary` gives the error that it leaves.

    Examples
    --------
    >>> import savar
    >>> savar.Constant(0.1).at(1000)
    0.1
    """

    alpha: float
    exponent: ClassVar[float] = 0.0  # type: ignore[misc]
    offset: ClassVar[float] = 0.0  # type: ignore[misc]

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", number_in(self.alpha, "alpha", "(0, inf)"))

    @property
    def gain(self) -> float:  # type: ignore[override]
        return self.alpha

    def formula(self, count: str = "n") -> str:
        """The step as a Python expression."""
        return f"{self.alpha:.6g}"


@dataclass(frozen=True)
class Geometric:
    """max(floor, start·rate^k) after k ticks of the clock: a step, or `EpsilonGreedy`'s ε.

    The first value is `start`. With `clock="episodes"` this is the usual
    `alpha = max(floor, alpha * rate)` at the end of each episode.

    Parameters
    ----------
    start : float
        The first value.
    rate : float
        The factor for each tick, in (0, 1].
    floor : float
        The least value, from 0 up to `start`.

    Examples
    --------
    >>> [float(Geometric(1.0, 0.5, floor=0.2).at(k)) for k in (1, 2, 3, 4)]
    [1.0, 0.5, 0.25, 0.2]
    """

    start: float
    rate: float
    floor: float = 0.0
    exponent: ClassVar[float] = 0.0
    offset: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", number_in(self.start, "start", "(0, inf)"))
        object.__setattr__(self, "rate", number_in(self.rate, "rate", "(0, 1]"))
        object.__setattr__(self, "floor", number_in(self.floor, "floor", f"[0, {self.start!r}]"))

    @property
    def gain(self) -> float:
        return self.start

    @property
    def final(self) -> float:
        """The value in the long run."""
        return self.start if self.rate == 1 else self.floor

    def at(self, k: Any) -> Any:
        """The value at these counts."""
        return np.maximum(self.floor, self.start * self.rate ** np.subtract(k, 1.0))

    def in_the_limit(self) -> Constant:
        """The schedule as asymptotic theory sees it."""
        if self.final == 0:
            raise NoTheoryError(
                "Steps that fall geometrically to 0 have a finite sum, so the iterates stop short "
                "of θ* and have no limit law.",
                "Give the step a floor, or use forecast().",
            )
        return Constant(self.final)

    def formula(self, count: str = "n") -> str:
        """The step as a Python expression in the clock's count."""
        decay = f"{self.start:.6g} * {self.rate!r} ** ({count} - 1)"
        return f"max({self.floor:.6g}, {decay})" if self.floor else decay


Schedule = Harmonic | Polynomial | Constant | Geometric


def as_schedule(schedule: Any) -> Schedule:
    """A bare number g means Harmonic(g)."""
    if isinstance(schedule, Schedule):
        return schedule
    if isinstance(schedule, numbers.Real):
        return Harmonic(schedule)  # type: ignore[arg-type]
    raise ArgumentError(
        f"A schedule is a gain, Harmonic, Polynomial, Constant or Geometric, not {schedule!r}.",
        "linearize(mdp, algorithm).optimal_gain().gain is the best gain in the limit.",
    )
