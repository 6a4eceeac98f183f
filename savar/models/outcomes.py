"""A model as a list of outcomes: as it is given, and once it has been checked."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from savar.errors import ModelError
from savar.models.dynamics import Dynamics
from savar.models.entries import Entries, Objects
from savar.models.labels import Labels, name_states
from savar.numerics.arrays import EPS, ROUNDED_SUM_TOLERANCE, Bools, Floats, Ints, read_only

LARGEST_VALUE = 1e100  # variances hold its square, over (1 − γ)² and more


@dataclass(frozen=True, eq=False, repr=False)
class OutcomeTable:
    """Unchecked outcomes in any order, in the user's sign. Every source of models makes one."""

    states: Labels
    actions: Labels
    state: Ints
    action: Ints
    next_state: Ints
    probability: Entries
    value: Entries  # the cost or the reward
    sign: int  # +1 for costs, −1 for rewards
    terminated: Any = False  # for each outcome, or one value for all
    cost_std: Any = 0.0  # likewise
    locate: Callable[[int], str] | None = None  # where a row came from, such as "line 7"
    layout: str = ""  # what to check when the probabilities make no sense

    def __post_init__(self) -> None:
        for name in ("terminated", "cost_std"):
            object.__setattr__(self, name, np.broadcast_to(getattr(self, name), self.state.shape))

    def name_row(self, row: int) -> str:
        pair = f"state {self.states[self.state[row]]}, action {self.actions[self.action[row]]}"
        return f"{pair} ({self.locate(row)})" if self.locate else pair

    def refuse(self, bad: Bools, column: Floats, what: str, remedy: str) -> None:
        """Raise an error about the first bad row, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            raise ModelError(
                f"The {what} of going to state {self.states[self.next_state[row]]} from "
                f"{self.name_row(row)} is {column[row]:g}.",
                remedy,
            )


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes:
    """Every outcome of positive probability, by state and then action, in the sign of costs.

    Terminal states and infeasible actions have none. Indices are the model's.
    """

    state: Ints
    action: Ints
    next_state: Ints
    probability: Floats
    cost: Floats
    cost_std: Floats
    terminated: Bools
    given_probability: Objects | None  # exact entries, before they are normalised
    exact_cost: Objects | None  # Fractions or SymPy expressions, if the model was given any

    def __post_init__(self) -> None:
        _lock(self)

    def __len__(self) -> int:
        return len(self.state)

    @cached_property
    def exact_probability(self) -> Objects | None:
        """Like `exact_cost`, None if the model was given only floats."""
        if self.given_probability is None:
            return None
        starts = run_starts(self.state, self.action)
        totals = np.add.reduceat(self.given_probability, starts[:-1])
        totals[[not isinstance(total, numbers.Rational) for total in totals]] = 1
        return read_only(self.given_probability / np.repeat(totals, np.diff(starts)))

    def restricted_to(self, kept: Bools, start: Floats, labels: Labels) -> Dynamics:
        """The dynamics on a set of non-terminal states that only termination leaves."""
        states = np.flatnonzero(kept)
        rows = np.flatnonzero(kept[self.state])
        taken = slice(None) if len(rows) == len(self) else rows
        state, action = self.state[taken], self.action[taken]
        outcome_start = run_starts(state, action)
        renumbered = (np.cumsum(kept) - 1)[self.next_state[taken]]
        dynamics = Dynamics(
            labels=labels,
            states=states,
            start=start[states],
            pair_start=run_starts(state[outcome_start[:-1]]),
            pair_action=action[outcome_start[:-1]],
            outcome_start=outcome_start,
            next_state=np.where(self.terminated[taken], len(states), renumbered),
            probability=self.probability[taken],
            cost=self.cost[taken],
            cost_std=self.cost_std[taken],
            outcome_rows=rows,
        )
        _lock(dynamics)
        return dynamics


def _lock(record: Any) -> None:
    for field in fields(record):
        if isinstance(array := getattr(record, field.name), np.ndarray):
            read_only(array)


def run_starts(*keys: Ints) -> Ints:
    """Where each run of equal keys begins, and then the length."""
    begins = np.zeros(len(keys[0]) + 1, dtype=bool)
    for key in keys:
        begins[1:-1] |= key[1:] != key[:-1]
    begins[0] = begins[-1] = True
    return np.flatnonzero(begins)


def checked_outcomes(table: OutcomeTable, terminal: Bools) -> Outcomes:
    """Validate, sort and normalise. What a terminal state or an infeasible pair lists is unused."""
    key = table.state * len(table.actions) + table.action
    used, happens = ~terminal[table.state], table.probability.floats != 0
    infeasible = happens & (table.value.floats == table.sign * np.inf)
    if infeasible.any():
        used &= ~np.isin(key, key[infeasible])
    positive = used & happens
    _check_entries(table, used, positive)
    _check_every_state_acts(table, used, terminal)

    rows = np.flatnonzero(used)
    if (key[1:] < key[:-1]).any():
        rows = rows[np.argsort(key[rows], kind="stable")]
    probability = _normalized(table, rows, run_starts(key[rows]))
    if not positive.all():
        rows, probability = rows[positive[rows]], probability[positive[rows]]
    next_state, value = table.next_state[rows], table.value[rows]
    return Outcomes(
        state=table.state[rows],
        action=table.action[rows],
        next_state=next_state,
        probability=probability,
        cost=table.sign * value.floats + 0.0,
        cost_std=table.cost_std[rows],
        terminated=terminal[next_state] | table.terminated[rows],
        given_probability=table.probability[rows].exact,
        exact_cost=value.exact if value.exact is None or table.sign > 0 else -value.exact,
    )


def _check_entries(table: OutcomeTable, used: Bools, positive: Bools) -> None:
    probability, value = table.probability.floats, table.value.floats
    valid = (probability >= 0) & (probability <= 1 + ROUNDED_SUM_TOLERANCE)
    table.refuse(
        used & ~valid,
        probability,
        "probability",
        f"Give a number in [0, 1]. {table.layout}".strip(),
    )
    if table.probability.exact is not None and (vanishes := used & ~positive).any():
        vanishes[vanishes] = table.probability.exact[vanishes] != 0
        remedy = "Choose nominal values that make it positive, or write 0."
        table.refuse(vanishes, probability, "nominal probability", remedy)
    table.refuse(
        positive & ~(np.abs(value) <= LARGEST_VALUE),
        value,
        "cost" if table.sign > 0 else "reward",
        f"Give a number within ±{LARGEST_VALUE:g}, or {table.sign * np.inf} if the action is "
        "infeasible.",
    )
    bad = positive & ~((table.cost_std >= 0) & (table.cost_std <= LARGEST_VALUE))
    table.refuse(bad, table.cost_std, "cost_std", "Give a finite standard deviation, 0 or more.")


def _check_every_state_acts(table: OutcomeTable, used: Bools, terminal: Bools) -> None:
    if terminal.all():
        raise ModelError(
            "Every state is terminal, so there is nothing to learn.", "Leave one that is not."
        )
    stuck = ~terminal
    stuck[table.state[used]] = False
    if stuck.any():
        raise ModelError(
            f"No action is feasible in state {name_states(table.states, stuck)}.",
            "Give it one, or list it in terminal=.",
        )


def _normalized(table: OutcomeTable, rows: Ints, starts: Ints) -> Floats:
    probability, counts = table.probability.floats[rows], np.diff(starts)
    totals = np.add.reduceat(probability, starts[:-1])
    excess = np.abs(totals - 1)
    if excess.max() > ROUNDED_SUM_TOLERANCE * (1 + 1e-9):
        pair = int(np.argmax(excess > ROUNDED_SUM_TOLERANCE))
        raise ModelError(
            f"The probabilities of {table.name_row(rows[starts[pair]])} sum to {totals[pair]:.6g}.",
            f"Make them sum to 1, to within {ROUNDED_SUM_TOLERANCE:g}. {table.layout}".strip(),
        )
    # Sums that are right up to rounding are left alone, so that a saved model loads bit for bit.
    totals[excess <= EPS * counts] = 1
    return probability if (totals == 1).all() else probability / np.repeat(totals, counts)
