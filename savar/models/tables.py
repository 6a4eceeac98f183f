"""From arrays and from rows to a table of outcomes."""

from typing import Any

import numpy as np
from scipy import sparse

from savar.errors import ModelError
from savar.models.columns import Columns
from savar.models.entries import Entries, Values
from savar.models.labels import checked_labels, name_states
from savar.models.outcomes import OutcomeTable
from savar.numerics.arrays import Bools, Ints, require_memory
from savar.numerics.chains import edges


def table_from_arrays(
    P: Any, cost: Any, reward: Any, cost_std: Any, states: Any, actions: Any, values: Values
) -> OutcomeTable:
    """P[x,u,x′], or sparse with row x·U + u, with a cost or reward by pair or by outcome."""
    if (cost is None) == (reward is None):
        raise ModelError("Give either cost= (to minimise) or reward= (to maximise), and not both.")
    shape, pair, next_state, probability = _transitions(P, values)
    # A row of zeros stays as one outcome, so that it is reported unless it is infeasible.
    empty = np.flatnonzero(np.bincount(pair, minlength=shape[0] * shape[1]) == 0)
    pair, next_state = np.append(pair, empty), np.append(next_state, empty // shape[1])
    exact: Any = None if probability.exact is None else np.append(probability.exact, 0 * empty)
    probability = Entries(np.append(probability.floats, 0 * empty), exact)

    state, action = np.divmod(pair, shape[1])
    index = state, action, next_state
    name, given, sign = ("cost", cost, 1) if reward is None else ("reward", reward, -1)
    value = _per_outcome(given, name, shape, index, values)
    probability.floats[(probability.floats == 0) & (sign * value.floats == np.inf)] = 1
    std = _per_outcome(0 if cost_std is None else cost_std, "cost_std", shape, index, values)
    return OutcomeTable(
        checked_labels(states, shape[0], "states"),
        checked_labels(actions, shape[1], "actions"),
        *index,
        probability,
        value,
        sign,
        cost_std=std.floats,
        layout="The axes are P[state, action, next state]; an infinite cost marks an infeasible "
        "action.",
    )


def _transitions(P: Any, values: Values) -> tuple[tuple[int, int, int], Ints, Ints, Entries]:
    if sparse.issparse(P):
        if P.ndim != 2 or 0 in P.shape or P.shape[0] % P.shape[1]:
            raise ModelError(
                f"A sparse P has shape {P.shape}.",
                "It needs a column for each state, and a row x·U + u for each state x and each "
                "of U actions u.",
            )
        require_memory(P.shape[0], "The table of pairs", "Use MDP.from_outcomes.")
        n, (pair, next_state, entries) = P.shape[1], edges(P)
        return (n, P.shape[0] // n, n), pair, next_state, Entries.read(entries, "P")
    if isinstance(P, list | tuple) and any(sparse.issparse(matrix) for matrix in P):
        raise ModelError(
            "P is a list of sparse matrices.", "For one per action, use MDP.from_mdptoolbox."
        )
    dense = Entries.read(P, "P", values)
    shape = dense.shape
    if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
        swapped = len(shape) == 3 and shape[1] == shape[2] > 0
        raise ModelError(
            f"P has shape {shape}, but its axes must be [state, action, next state].",
            "For P[action, state, next state], use MDP.from_mdptoolbox." * swapped,
        )
    state, action, next_state = index = dense.nonzero()
    return (shape[0], shape[1], shape[2]), state * shape[1] + action, next_state, dense[index]


def _per_outcome(
    given: Any,
    name: str,
    shape: tuple[int, int, int],
    index: tuple[Ints, Ints, Ints],
    values: Values,
) -> Entries:
    """Look up each outcome (x, u, x′) in a number, [x,u], [x,u,x′] or [x·U + u, x′]."""
    (n, n_actions, _), (state, action, next_state) = shape, index
    is_sparse = sparse.issparse(given) and given.ndim == 2
    entries = sparse.csr_array(given) if is_sparse else Entries.read(given, name, values)
    if entries.shape == ():
        return entries.broadcast_to(state.shape)
    lookups = {
        (n * n_actions, n): (state * n_actions + action, next_state),
        (n, n_actions): (state, action),
        shape: index,
    }
    if entries.shape not in lookups:
        raise ModelError(
            f"{name} has shape {entries.shape}.",
            f"With {n} states and {n_actions} actions, give [state, action] of shape {shape[:2]} "
            f"or [state, action, next state] of shape {shape}.",
        )
    return Entries.read(entries[lookups[entries.shape]], name)


def table_from_columns(
    columns: Columns, states: Any = None, actions: Any = None, values: Values = None
) -> OutcomeTable:
    """One outcome a row. `states` and `actions` fix the order of the labels."""
    columns = columns.one_model(None)
    return OutcomeTable(
        *columns.moves(states, actions),
        columns.numbers("probability", values),
        columns.numbers(columns.value_name, values),
        columns.sign,
        terminated=columns.flags("terminated"),
        cost_std=columns.numbers("cost_std", values).floats if "cost_std" in columns else 0.0,
        locate=columns.locate,
        layout=columns.layout,
    )


def dropped_values(table: OutcomeTable, terminal: Bools) -> list[str]:
    """A note on the rewards or costs that are listed for terminal states, and never paid."""
    if not terminal.any():
        return []
    value = table.value.floats
    lost = terminal[table.state] & (table.probability.floats != 0) & (value != 0)
    states = np.unique(table.state[lost & np.isfinite(value)])
    note = (
        f"State {name_states(table.states, states)} is terminal, so it is worth 0, and the "
        f"{'costs' if table.sign > 0 else 'rewards'} listed for it are dropped."
    )
    return [note] if states.size else []


def implied_terminals(
    table: OutcomeTable, terminal: Bools, start: Any, absorbing_ends: bool
) -> tuple[Bools, list[str]]:
    """Add the terminal states that a list of outcomes implies, with a note on any guess.

    Where outcomes are marked as terminating, these are the states that nothing else enters and no
    episode starts in. Otherwise they are the states with no rows and, if `absorbing_ends`, those
    that stay put at no cost.
    """
    n, happens = len(table.states), table.probability.floats != 0

    def among(states: Ints) -> Bools:
        return np.bincount(states, minlength=n) > 0

    listed = among(table.state)
    acts = (table.next_state != table.state) | (table.value.floats != 0) | (table.cost_std != 0)
    idle = ~among(table.state[acts & happens]) & (among(table.state[happens]) | ~listed)
    if not table.terminated.any():
        guessed = (idle if absorbing_ends and not terminal.any() else ~listed) & ~terminal
        noted = guessed & (listed | among(table.next_state))
        note = (
            f"Taken as terminal: state {name_states(table.states, noted)} (no rows"
            f"{', or absorbing with zero reward or cost' * absorbing_ends})."
        )
        return terminal | guessed, [note] if noted.any() else []
    leads = happens & ~(terminal | idle)[table.state]
    continued = among(table.next_state[leads & ~table.terminated])
    if (dangling := continued & ~listed & ~terminal).any():
        raise ModelError(
            f"State {name_states(table.states, dangling)} has no rows, but an outcome that is not "
            "marked terminated leads there.",
            "Mark that outcome, or add the state's rows.",
        )
    ends_only = among(table.next_state[leads & table.terminated]) & ~continued
    return terminal | ~listed | (ends_only & (idle if start is None else start == 0)), []
