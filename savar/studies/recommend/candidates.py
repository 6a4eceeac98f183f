"""The schedules that are tried: a first step, and a gain, which is infinite for a constant step."""

import math
from dataclasses import dataclass

from savar.problem.schedules import Constant, Harmonic, Polynomial, Schedule


@dataclass(frozen=True)
class Family:
    """Constant steps, and g/(k + offset)^exponent, with a first step of at most `largest`."""

    exponent: float
    largest: float
    smallest: float
    has_constants: bool

    def schedule(self, gain: float, first_step: float) -> Schedule:
        """In three digits, so that it prints exactly."""
        first_step = min(max(first_step, self.smallest), self.largest)
        if gain == math.inf:
            return Constant(min(float(f"{first_step:.2g}"), self.largest))
        gain = float(f"{gain:.3g}")
        offset = max((gain / first_step) ** (1 / self.exponent) - 1, 0.0)
        unit = 10.0 ** (math.floor(math.log10(max(offset, 1.0))) - 2)
        offset = float(f"{math.ceil(round(offset / unit, 9)) * unit:.3g}")
        if self.exponent == 1:
            return Harmonic(gain, offset)
        return Polynomial(gain, self.exponent, offset)

    def constants(self) -> list[Schedule]:
        shares = (1, 0.5, 0.2, 0.05, 0.01) if self.has_constants else ()
        return [self.schedule(math.inf, share * self.largest) for share in shares]

    def around(self, gain: float) -> list[Schedule]:
        """A coarse net about a guess. At a finite budget the best gain is usually above it."""
        net = [(1, 1), (3, 1), (10, 1), (1 / 3, 1), (3, 0.1), (1, 0.03)]
        return [self.schedule(factor * gain, share * self.largest) for factor, share in net]

    def neighbors(self, schedule: Schedule, stride: float) -> list[Schedule]:
        """The gain and the first step are nearly independent in effect."""
        first, gain = float(schedule.at(1)), schedule.gain
        if isinstance(schedule, Constant):
            return [self.schedule(math.inf, first * each) for each in (stride, 1 / stride)]
        # Rounding leaves the first step a little short of what was asked for.
        first = self.largest if first > 0.98 * self.largest else first
        moves = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, -1)]
        return [self.schedule(gain * stride**i, first * stride ** (1.6 * j)) for i, j in moves]


def are_alike(one: Schedule, other: Schedule) -> bool:
    """Whether they differ only by the rounding of their digits."""
    pairs = (one.gain, other.gain), (one.at(1), other.at(1))
    return type(one) is type(other) and all(math.isclose(a, b, rel_tol=0.03) for a, b in pairs)
