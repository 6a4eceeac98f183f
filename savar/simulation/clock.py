"""The step size, in a kernel."""

import math
from typing import Any, NamedTuple

import numpy as np

from savar.numerics.jit import part
from savar.problem.schedules import Constant, Geometric, Schedule
from savar.simulation.state import per_batch, per_run

MEMO_SIZE = 2**16
_MEMO = np.dtype([("k", np.float64), ("alpha", np.float64)], align=True)


@part
class Clock(NamedTuple):
    """α at the count k: the entry's visits, the episode's number, or the step n.

    Harmonic and constant steps share one compiled loop, and the others a second.
    """

    keeps_visits: bool
    by_visits: bool
    by_episodes: bool
    episode: np.ndarray  # [run] the number of the current one, kept only if it sets the step
    rational: bool  # whether α is gain/(pace·k + offset): a harmonic step, or a constant one
    gain: float
    pace: float
    offset: float
    exponent: float
    log_rate: float
    floor: float
    last_count: float  # from which the step stays as it is
    memo: np.ndarray  # [k mod MEMO_SIZE] α, since a power is slow and the runs meet the same k

    def tick(self, theta: Any, run: int, entry: int) -> None:
        if self.keeps_visits:
            theta.visit(run, entry)

    def end_step(self, run: int, restarts: bool) -> None:
        if self.by_episodes:
            self.episode[run] += restarts

    def step_at(self, k: float) -> float:
        if self.rational:
            return self.gain / (self.pace * k + self.offset)
        if self.exponent:
            return self.gain / (k + self.offset) ** self.exponent
        return max(self.floor, self.gain * math.exp(self.log_rate * (min(k, self.last_count) - 1)))

    def rate(self, theta: Any, run: int, n: int, coordinate: int) -> float:
        if self.by_visits:
            return self.remembered(theta.visits_to(run, coordinate))
        return self.remembered(self.episode[run] if self.by_episodes else float(n))

    def remembered(self, k: float) -> float:
        """`step_at` a whole count."""
        if self.rational:
            return self.step_at(k)
        k = min(k, self.last_count)
        memo = self.memo[np.int64(k) & (MEMO_SIZE - 1)]
        if memo.k != k:
            memo.k, memo.alpha = k, self.step_at(k)
        return memo.alpha


@part
class BlockClock(NamedTuple):
    """A clock of their own for the coordinates from `first` up to `stop`."""

    others: Any
    own: Clock
    first: int
    stop: int
    keeps_visits: bool
    by_episodes: bool
    episode: np.ndarray  # its own clock's

    def tick(self, theta: Any, run: int, entry: int) -> None:
        if self.keeps_visits:
            theta.visit(run, entry)

    def end_step(self, run: int, restarts: bool) -> None:
        self.others.end_step(run, restarts)
        self.own.end_step(run, restarts)

    def rate(self, theta: Any, run: int, n: int, coordinate: int) -> float:
        if self.first <= coordinate < self.stop:
            return self.own.rate(theta, run, n, coordinate)
        return self.others.rate(theta, run, n, coordinate)


def clock_for(schedule: Schedule, counts: str, keeps_visits: bool = False) -> Clock:
    """`counts` is "visits", "global" or "episodes". Visits are kept if asked for, or needed."""
    constant = isinstance(schedule, Constant)
    rational = constant or schedule.exponent == 1
    keeps_visits |= counts == "visits" and not constant
    log_rate, floor, last_count = 0.0, 0.0, math.inf
    if isinstance(schedule, Geometric):
        log_rate, floor = math.log(schedule.rate), max(schedule.floor, 1e-200 * schedule.start)
        last_count = 2 + math.log(floor / schedule.gain) // log_rate if log_rate else 1.0
    memo = np.empty(0 if rational else MEMO_SIZE, _MEMO)
    memo["k"] = -1
    return Clock(
        keeps_visits=keeps_visits,
        by_visits=keeps_visits and counts == "visits",
        by_episodes=counts == "episodes",
        episode=per_run(1.0),
        rational=rational,
        gain=schedule.gain,
        pace=0.0 if constant else 1.0,
        offset=1.0 if constant else schedule.offset or 0.0,
        exponent=schedule.exponent,
        log_rate=log_rate,
        floor=floor,
        last_count=last_count,
        memo=per_batch(memo),
    )
