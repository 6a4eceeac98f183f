"""What every rule does with its target: read θ, count the clock, and take the step.

An *entry* indexes the table of values, and a *coordinate* indexes θ. They differ only with
features. The entry after the last pair is the terminal, which stays 0 unless it is learnt.
"""

from typing import Any, NamedTuple

import numpy as np

from savar.numerics.arrays import Floats
from savar.numerics.jit import Known, index, inlined, part
from savar.simulation.state import FLOATS_PER_LINE, per_run


@part
class Iterate(NamedTuple):
    """θ. Under the visits clock each coordinate has its count beside it, in the same cache line."""

    slots: np.ndarray  # [run, spacing × coordinate], padded to whole cache lines
    spacing: Known  # 2 with counts, or 1
    width: int  # how many coordinates

    def at(self, run: int, coordinate: int) -> float:
        return self.slots[run, self.spacing * coordinate]

    def add(self, run: int, coordinate: int, change: float) -> None:
        self.slots[run, self.spacing * coordinate] += change

    def assign(self, run: int, coordinate: int, value: float) -> None:
        self.slots[run, self.spacing * coordinate] = value

    def visits_to(self, run: int, coordinate: int) -> float:
        return self.slots[run, self.spacing * coordinate + 1]

    def visit(self, run: int, coordinate: int) -> None:
        self.slots[run, self.spacing * coordinate + 1] += 1.0

    def as_array(self) -> Floats:
        """[run, coordinate], outside kernels."""
        return self.slots[:, : self.spacing * self.width : self.spacing]

    def visits_array(self) -> Floats:
        """[run, coordinate], outside kernels, if the visits are kept."""
        return self.slots[:, 1 : self.spacing * self.width : self.spacing]


def iterate_from(theta: Floats, counted: bool, overhang: int) -> Iterate:
    """`overhang` coordinates past the end may be read, and are 0."""
    spacing = Known(2 if counted else 1)
    used = spacing * len(theta)
    size = used + spacing * overhang
    slots = np.zeros(size + -size % FLOATS_PER_LINE)
    slots[:used:spacing] = theta
    return Iterate(per_run(slots), spacing, len(theta))


@part
class Table(NamedTuple):
    """θ is the table itself."""

    theta: Iterate

    def value(self, run: int, entry: int) -> float:
        return self.theta.at(run, entry)

    def support(self, entry: int) -> range:
        """The coordinates on which this entry's feature and eligibility may be non-zero."""
        return range(entry, entry + 1)

    def feature(self, entry: int, coordinate: int) -> float:
        return 1.0

    def eligibility(self, entry: int, coordinate: int) -> float:
        return 1.0


@part
class Features(NamedTuple):
    """The table is Ψθ, and θ moves along a row of ζ."""

    theta: Iterate
    psi: np.ndarray  # [entry, coordinate]
    zeta: np.ndarray  # [entry, coordinate]
    block: np.ndarray  # [entry, 2] where the coordinates that it may use begin and end

    def value(self, run: int, entry: int) -> float:
        total = 0.0
        for coordinate in self.support(entry):
            total += self.psi[entry, coordinate] * self.theta.at(run, coordinate)
        return total

    def support(self, entry: int) -> range:
        return range(index(self.block[entry, 0]), index(self.block[entry, 1]))

    def feature(self, entry: int, coordinate: int) -> float:
        return self.psi[entry, coordinate]

    def eligibility(self, entry: int, coordinate: int) -> float:
        return self.zeta[entry, coordinate]


@part
class NoLevel(NamedTuple):
    """For rules that are not relative."""

    def current(self, run: int) -> float:
        return 0.0

    def follow(self, run: int, coordinate: int, change: float) -> None:
        pass

    def is_due(self, n: int) -> bool:
        return False

    def refresh(self, theta: Iterate, run: int) -> None:
        pass

    def start_from(self, theta: Floats) -> None:
        pass


@part
class Level(NamedTuple):
    """δ⟨μ,H⟩ as a running sum, recomputed at fixed steps so that rounding cannot build up."""

    total: np.ndarray  # [run]
    weights: np.ndarray  # [coordinate] δμ, or δΨᵀμ
    period: int  # a power of two

    def current(self, run: int) -> float:
        return self.total[run]

    def follow(self, run: int, coordinate: int, change: float) -> None:
        self.total[run] += self.weights[coordinate] * change

    def is_due(self, n: int) -> bool:
        return n & (self.period - 1) == 0

    def refresh(self, theta: Iterate, run: int) -> None:
        total = 0.0
        for coordinate in range(len(self.weights)):
            total += self.weights[coordinate] * theta.at(run, coordinate)
        self.total[run] = total

    def start_from(self, theta: Floats) -> None:
        """theta[run, coordinate], outside kernels."""
        self.total[:] = (theta * self.weights).sum(axis=1)


@inlined
def shift(table: Any, level: Any, run: int, coordinate: int, change: float) -> None:
    """Change one coordinate of θ, and the level with it."""
    table.theta.add(run, coordinate, change)
    level.follow(run, coordinate, change)


@inlined
def _note(slope: Any, table: Any, run: int, entry: int, weight: float) -> None:
    if slope is not None:
        for coordinate in table.support(entry):
            slope[run, coordinate] += weight * table.feature(entry, coordinate)


@inlined
def reset_slope(slope: np.ndarray, run: int, level_slope: np.ndarray) -> None:
    for coordinate in range(len(level_slope)):
        slope[run, coordinate] = level_slope[coordinate]


@part
class Learner(NamedTuple):
    """θ, and how it is stepped."""

    table: Any  # Table or Features
    level: Any  # NoLevel or Level
    clock: Any  # Clock or BlockClock
    gain: Any  # the method's; see gains.py
    slope: Any  # [run, coordinate] the temporal difference's gradient, or None if no gain needs it
    bound: float  # a temporal difference beyond this means divergence
    diverged: np.ndarray  # [run]

    def note(self, run: int, entry: int, weight: float) -> None:
        """Record that the temporal difference has the term weight × the entry's value."""
        _note(self.slope, self.table, run, entry, weight)

    def read(self, run: int, entry: int, weight: float) -> float:
        """One term of a temporal difference: weight × the entry's value."""
        self.note(run, entry, weight)
        return weight * self.table.value(run, entry)

    def record_visit(self, run: int, entry: int) -> None:
        """Count a visit to the entry."""
        self.clock.tick(self.table.theta, run, entry)

    def difference(self, run: int, entry: int, target: float) -> float:
        """Count a visit to the entry, and return target − δ⟨μ,H⟩ − its value."""
        self.record_visit(run, entry)
        return target - self.level.current(run) + self.read(run, entry, -1.0)

    def watch(self, run: int, amount: float) -> None:
        if abs(amount) > self.bound:
            self.diverged[run] = True

    def step(self, run: int, n: int, entry: int, amount: float) -> None:
        """Add α·amount, along the entry's eligibility vector."""
        self.watch(run, amount)
        for coordinate in self.table.support(entry):
            direction = self.table.eligibility(entry, coordinate)
            step = self.clock.rate(self.table.theta, run, n, coordinate) * amount
            self.gain.push(self.table, self.level, run, n, coordinate, direction, step)
        self.gain.commit(self.table, self.level, run, n)

    def update(self, run: int, n: int, entry: int, target: float) -> None:
        """Step the entry towards the target."""
        self.step(run, n, entry, self.difference(run, entry, target))

    def end(self, run: int, n: int, restarts: bool) -> None:
        """After all the updates of step n."""
        self.gain.finish(self.table, self.level, run, n)
        self.clock.end_step(run, restarts)
