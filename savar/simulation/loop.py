"""The compiled loop. Every rule runs through it, as a sampler, a kernel and a learner."""

from typing import Any, NamedTuple

import numpy as np

from savar.numerics.jit import inlined, part
from savar.numerics.random import coming_word, next_word
from savar.numerics.vectors import WIDTH, Vector, load, spread, store
from savar.simulation.sampling import Words


@part
class Machine(NamedTuple):
    sampler: Any  # from sampling.py
    rule: Any  # with `learn`
    learner: Any


@inlined
def _next_words(stream: np.ndarray, room: np.ndarray, lane: int, like: Vector) -> None:
    """Put the Words of one lane, or of a vector of them, at the start of each half of `room`."""
    own, coming = next_word(stream, lane, like), coming_word(stream, lane, like)
    store(room, 0, own)
    store(room, WIDTH, coming)


@inlined
def _step(machine: Machine, journal: Any, room: np.ndarray, runs: range, n: int) -> None:
    """One step of a group of runs, whose Words are in `room`. With a journal, each has its own n.

    A step waits on memory that the one before it chose. So the runs take each phase of a step
    together, and the processor overlaps the waits. A full group chooses in one vector.
    """
    sampler, rule, learner = machine
    first, lanes = np.uint64(runs.start), runs.stop - runs.start
    if lanes == WIDTH:
        sampler.decide(first, load(room, 0, spread(0.0)))
    for lane in range(lanes % WIDTH):
        sampler.decide(first + np.uint64(lane), room[lane])
    for lane in range(lanes):
        sampler.prepare(first + np.uint64(lane), room[lane])
    for lane in range(lanes):
        run, own_words = first + np.uint64(lane), Words(room[lane], room[WIDTH + lane])
        if journal is None:
            sampler.transition(rule, learner, run, n, own_words)
        else:
            journal.steps[run] = n = journal.steps[run] + 1
            journal.record(run, sampler.transition(rule, learner, run, n, own_words))
        if learner.level.is_due(n):
            learner.level.refresh(learner.table.theta, run)


@inlined
def _group(machine: Machine, streams: np.ndarray, group: int, begins: bool) -> range:
    """Its runs, which have drawn their first step."""
    first = group * WIDTH
    lanes = min(WIDTH, len(machine.learner.diverged) - first)
    for lane in range(lanes if begins else 0):
        machine.sampler.begin(np.uint64(first + lane), coming_word(streams[group], lane, 0.0))
    return range(first, first + lanes)


def advance(machine: Machine, streams: np.ndarray, room: np.ndarray, done: int, end: int) -> None:
    """Take every run from step `done` to step `end`."""
    for group in range(len(streams)):
        runs, stream = _group(machine, streams, group, done == 0), streams[group]
        for n in range(done + 1, end + 1):
            _next_words(stream, room, 0, spread(0.0))
            _step(machine, None, room, runs, n)


def advance_episodes(
    machine: Machine, streams: np.ndarray, room: np.ndarray, journal: Any, end: int, budget: int
) -> bool:
    """Take every run to the end of this many episodes. False if `budget` steps were too few."""
    for group in range(len(streams)):
        runs = _group(machine, streams, group, journal.steps[group * WIDTH] == 0)
        stream, spare = streams[group], 1
        while spare > 0:  # A step ends at most one episode, so `spare` steps overshoot in no run.
            spare = end
            for run in runs:
                spare = min(spare, end - journal.episode[run])
            for _ in range(min(spare, max(budget // WIDTH, 1))):
                _next_words(stream, room, 0, spread(0.0))
                _step(machine, journal, room, runs, 0)
                budget -= WIDTH
            if budget <= 0:
                return False
        for late in runs:  # The others catch up with the first to arrive.
            while journal.episode[late] < end:
                if (budget := budget - 1) < 0:
                    return False
                _next_words(stream, room, late - runs.start, 0.0)
                _step(machine, journal, room, range(late, late + 1), 0)
    return True
