"""From observed transitions to the model that has their frequencies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from savar.errors import ModelError
from savar.models.entries import Entries
from savar.models.labels import Labels, name_states, terminal_mask
from savar.models.mdp import MDP
from savar.models.outcomes import OutcomeTable, run_starts
from savar.numerics.arrays import Bools, Floats, Ints

FEW_VALUES = 32  # a log with no more distinct rewards keeps each as an outcome of its own
_FIRST_ROWS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Transitions in the order in which they happened, in the user's sign."""

    states: Labels
    actions: Labels
    state: Ints
    action: Ints
    next_state: Ints
    value: Floats  # the cost or the reward
    sign: int  # +1 for costs, −1 for rewards
    terminated: Bools
    ends: Bools  # whether the episode stops here, for whatever reason

    def take(self, rows: Ints | Bools) -> "Log":
        columns: Any = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **columns)


def empirical_model(log: Log, gamma: Any, terminal: Any, time_limit: Any) -> tuple[MDP, Ints]:
    """The maximum-likelihood model, and the visits to each of its pairs.

    Two things that the log cannot tell are filled in, and the intervals trust neither. A state
    that is never left gets a stand-in pair with no visits, which pays the log's mean and goes on
    to its busiest state. That pair, and any pair seen once, gets the noise `target_spread`.
    """
    n = len(log.states)
    ends = terminal_mask([] if terminal is None else terminal, log.states)
    if ends.any():
        log = _ended_at(log, ends)
    _require_repeats(log)
    table, counts = _tally(log)
    left = np.bincount(table.state, counts, n)
    entered = np.bincount(table.next_state[~table.terminated], minlength=n) > 0
    never_left = np.flatnonzero(entered & (left == 0))
    if never_left.size:
        table, counts = _with_stand_ins(table, counts, never_left, int(left.argmax()))
    starts = run_starts(table.state, table.action)
    visits, outcomes = np.add.reduceat(counts, starts[:-1]), np.diff(starts)
    frequency = np.maximum(counts, 1) / np.maximum(visits, 1).repeat(outcomes)
    table = replace(table, probability=Entries(frequency))
    facts = {"terminal": ~entered & (left == 0), "start": _start_law(log), "time_limit": time_limit}
    facts["notes"] = _notes(log.states, visits, never_left)
    mdp = MDP.from_table(table, gamma=gamma, **facts)
    if (visits < 2).any():
        noise = target_spread(mdp, visits) or max(np.abs(log.value).max(), 1.0)
        cost_std = np.where((visits < 2).repeat(outcomes), noise, mdp.dynamics.cost_std)
        mdp = MDP.from_table(replace(table, cost_std=cost_std), gamma=gamma, **facts)
    return mdp, visits


def _notes(states: Labels, visits: Ints, never_left: Ints) -> list[str]:
    """What every study of the model repeats."""
    fewest = visits[visits > 0].min()
    notes = [f"Estimated from {visits.sum():,} transitions, with {fewest:,} at the rarest pair."]
    if never_left.size:
        notes.append(f"What follows state {name_states(states, never_left)} is a guess.")
    return notes


def target_variances(mdp: MDP) -> Floats:
    """[d] σ² = Var[cost + γ·V*(x′)] at each pair."""
    differences = mdp.optimal_values.temporal_differences
    return mdp.dynamics.expectation(differences**2 + mdp.dynamics.cost_std**2)


def target_spread(mdp: MDP, visits: Ints) -> float:
    """The standard deviation of cost + γ·V*(x′) at a pair drawn at random."""
    q = mdp.optimal_values.relative
    spread = float(np.sqrt(q.var() + np.mean(target_variances(mdp) * (visits > 1))))
    return spread if spread > 1e-12 * np.abs(mdp.dynamics.cost).max() else 0.0


def _ended_at(log: Log, terminal: Bools) -> Log:
    """Entering a terminal state ends the episode, and what the log does inside one is unused."""
    kept = ~terminal[log.state]
    if not kept.any():
        raise ModelError("Every row starts in a terminal state.", "List fewer in terminal=.")
    arrives = terminal[log.next_state]
    return replace(log, terminated=log.terminated | arrives, ends=log.ends | arrives).take(kept)


def _require_repeats(log: Log) -> None:
    for kind, labels in (("states", log.states), ("actions", log.actions)):
        if len(labels) > max(0.9 * len(log.state), _FIRST_ROWS):
            raise ModelError(
                f"The log's {len(log.state):,} rows have {len(labels):,} different {kind}, so "
                "almost nothing is seen twice.",
                f"If the {kind} are measurements, group them into bins.",
            )


def _tally(log: Log) -> tuple[OutcomeTable, Ints]:
    """The distinct outcomes in order, each with the mean and spread of its values, and counts."""
    key = log.state * len(log.actions) + log.action
    if len(log.states) ** 2 * len(log.actions) * FEW_VALUES >= 2**62:
        key = pd.factorize(key, sort=True)[0]
    key = 2 * (key * len(log.states) + log.next_state) + log.terminated
    if len(np.unique(log.value[:_FIRST_ROWS])) <= FEW_VALUES:
        which, values = pd.factorize(log.value, sort=True)
        if len(values) <= FEW_VALUES:
            key = key * len(values) + which
    outcome, keys = pd.factorize(key, sort=True)
    row = np.empty(len(keys), dtype=np.intp)  # one of each outcome's rows
    row[outcome] = np.arange(len(outcome))
    # Measured from a value of its own, a constant keeps every digit and has no variance at all.
    counts, origin = np.bincount(outcome), log.value[row]
    deviation = log.value - origin[outcome]
    shift = np.bincount(outcome, deviation) / counts
    variance = np.bincount(outcome, deviation**2) / counts - shift**2
    moves = log.state[row], log.action[row], log.next_state[row]
    return OutcomeTable(
        log.states,
        log.actions,
        *moves,
        Entries(counts.astype(float)),
        Entries(origin + shift),
        log.sign,
        terminated=log.terminated[row],
        cost_std=np.sqrt(np.maximum(variance, 0)),
    ), counts


def _with_stand_ins(
    table: OutcomeTable, counts: Ints, states: Ints, busiest: int
) -> tuple[OutcomeTable, Ints]:
    places = np.searchsorted(table.state, states)

    def extended(column: Any, entries: Any) -> Any:
        return np.insert(column, places, entries)

    values = table.value.floats
    return replace(
        table,
        state=extended(table.state, states),
        action=extended(table.action, table.action[0]),
        next_state=extended(table.next_state, busiest),
        value=Entries(extended(values, np.average(values, weights=counts))),
        terminated=extended(table.terminated, False),
        cost_std=extended(table.cost_std, 0.0),
    ), extended(counts, 0)


def _start_law(log: Log) -> Floats:
    """Where the log begins, restarts or jumps. Every row can be reached from there."""
    begins = np.append(True, log.ends[:-1] | (log.state[1:] != log.next_state[:-1]))
    return np.bincount(log.state[begins], minlength=len(log.states)) / np.count_nonzero(begins)
