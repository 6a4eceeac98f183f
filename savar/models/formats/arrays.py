"""The model that the arrays in an .npz or .mat file describe."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from savar.errors import ArgumentError, ModelError
from savar.models.adapters import by_state_and_action
from savar.models.columns import Columns, columns_of, refuse_selection
from savar.models.formats.containers import as_list, read_mat, read_npz
from savar.models.formats.saved import HEADER_NAME, read_saved
from savar.models.headings import OUTCOMES, Schema
from savar.models.labels import Labels
from savar.models.outcomes import OutcomeTable
from savar.models.tables import table_from_arrays, table_from_columns
from savar.numerics.arrays import names_in

AXES = ("state", "action", "next_state")
_FACTS = ("gamma", "terminal", "start", "states", "actions")
_NEEDED = ": a model has the transitions P, and either R (rewards) or cost"
_MATRICES = Schema(
    required=("P",),
    optional=("cost_std", *_FACTS),
    spellings={
        "P": "p t q transition transitions",
        "reward": "rewards",
        "cost": "c costs",
        "gamma": "discount beta",
    },
    hints={"P": _NEEDED, "the reward or the cost": _NEEDED},
    noun="array",
)
_VECTORS = replace(OUTCOMES, optional=(*OUTCOMES.optional, *_FACTS), spellings=_MATRICES.spellings)


def read_arrays(
    path: Path, axes: str | None, ignore: Sequence[str], select: Any
) -> tuple[OutcomeTable, dict[str, Any]]:
    """The outcomes in savar's own .npz, in named columns, or in P with a reward or cost."""
    matlab = path.suffix.lower() == ".mat"
    with path.open("rb") as file:
        arrays = read_mat(file, ignore) if matlab else read_npz(file)
    arrays = {name: array for name, array in arrays.items() if name not in ignore}
    if complex_ones := [name for name, array in arrays.items() if array.dtype.kind == "c"]:
        raise ModelError(f"{complex_ones[0]} holds complex numbers.", "Give real ones.")
    if "next_state" in map(OUTCOMES.name_of, arrays) and HEADER_NAME not in arrays:
        return _table_of_columns(_VECTORS.named(arrays), select, first=int(matlab))
    refuse_selection(select)
    if HEADER_NAME in arrays:
        return read_saved(arrays.pop(HEADER_NAME).tobytes(), _columns(arrays, 0), by_index=True)
    return _table_of_matrices(_MATRICES.named(arrays), axes, first=int(matlab))


def _columns(arrays: dict[str, Any], first: int) -> Columns:
    vectors = {
        name: np.ravel(array) if _is_numeric(array) else as_list(array)
        for name, array in arrays.items()
    }
    return replace(columns_of(vectors, OUTCOMES), locate=lambda row: f"entry {row + first}")


def _is_numeric(array: Any) -> bool:
    return not sparse.issparse(array) and array.dtype.kind in "biuf"


def _table_of_columns(
    arrays: dict[str, Any], select: Any, first: int
) -> tuple[OutcomeTable, dict[str, Any]]:
    """Vectors with an entry for each outcome, and any facts about the whole model beside them."""
    facts = {name: arrays.pop(name) for name in _FACTS if name in arrays}
    columns = _columns(arrays, first)
    ends = as_list(facts["terminal"]) if "terminal" in facts else []
    if len(ends) == len(columns) > 1 and all(end in (0, 1) for end in ends):
        raise ModelError(
            "terminal has a 0 or a 1 for each outcome.",
            "Rename it to terminated, or list the terminal states in it.",
        )
    states, actions = (as_list(facts[x]) if x in facts else None for x in ("states", "actions"))
    for name, labels in (("state", states), ("next_state", states), ("action", actions)):
        if labels and isinstance(labels[0], str) and _is_numeric(columns.cells[name]):
            names = dict(enumerate(labels, first))
            cells = np.array([names.get(x, str(x)) for x in columns.cells[name].tolist()], object)
            columns = replace(columns, cells={**columns.cells, name: cells})
    table = table_from_columns(columns.one_model(select), states, actions)
    return table, _facts(facts, table.states, first if states else 0)


def _table_of_matrices(
    arrays: dict[str, Any], axes: str | None, first: int
) -> tuple[OutcomeTable, dict[str, Any]]:
    """`first` is the number of the first state: MATLAB counts from 1."""
    if arrays["P"].dtype.kind not in "biufO":
        raise ModelError(f"P holds {arrays['P'].dtype}.", "Give real numbers.")
    order: tuple[int, ...] = (0, 2, 1) if first else (1, 0, 2)  # if P is a matrix for each action
    if arrays["P"].dtype == object:
        P = by_state_and_action(arrays["P"].ravel(), "P")
    elif arrays["P"].ndim == 2:
        arrays = _stacked_by_state(arrays, axes)
        P = sparse.csr_array(arrays["P"])
    else:
        order = _axis_order(arrays["P"].shape, axes)
        P = arrays["P"].transpose(order)
    n = P.shape[-1]
    shape = (n, P.shape[0] // max(n, 1)) if sparse.issparse(P) else P.shape[:2]
    cost, reward, std = (
        _like_transitions(arrays.get(name), name, shape, order)
        for name in ("cost", "reward", "cost_std")
    )
    states, actions = (
        as_list(arrays[name]) if name in arrays else range(first, first + count)
        for name, count in zip(("states", "actions"), shape, strict=True)
    )
    table = table_from_arrays(P, cost, reward, std, states, actions, None)
    layout = "Check the order of the axes, and pass it as axes=."
    return replace(table, layout=layout), _facts(arrays, table.states, first)


def _facts(arrays: dict[str, Any], states: Labels, first: int) -> dict[str, Any]:
    """gamma, terminal and start. MATLAB may give a named state by its number, counted from 1."""
    facts: dict[str, Any] = {}
    names = dict(enumerate(states, first)) if first and isinstance(states[0], str) else {}
    for name in {"gamma", "terminal", "start"} & arrays.keys():
        vector = as_list(arrays[name])
        if names and name != "gamma" and len(vector) < len(states):
            vector = [names.get(x, str(x)) if type(x) is int else x for x in vector]
        single = len(vector) == 1 and (name == "gamma" or (name == "start" and len(states) > 1))
        facts[name] = vector[0] if single else vector
    return facts


def _stacked_by_state(arrays: dict[str, Any], axes: str | None) -> dict[str, Any]:
    """P has a row for each pair. Put them, and any rewards like them, in the order x·U + u."""
    shape = arrays["P"].shape
    if shape[0] == shape[1] or shape[1] <= 1 or shape[0] % shape[1]:
        return arrays  # there is only one order, or the shape is refused later
    order = None if axes is None else _named_order(axes)
    if order == (0, 1, 2):
        return arrays
    if order != (1, 0, 2):
        raise ModelError(
            f"P has shape {shape}, which leaves the order of its rows open.",
            'Pass axes="state,action,next_state" if they go state by state, or '
            '"action,state,next_state" if it stacks a matrix for each action.',
        )
    rows = np.arange(shape[0]).reshape(-1, shape[1]).T.ravel()
    return {
        name: sparse.csr_array(array)[rows] if array.shape == shape else array
        for name, array in arrays.items()
    }


def _named_order(axes: str) -> tuple[int, ...]:
    names = [OUTCOMES.name_of(name) for name in ",".join(names_in(axes, "axes")).split(",")]
    if len(names) != 3 or set(names) != set(AXES):
        raise ArgumentError(f'axes must put "{",".join(AXES)}" in some order, not {axes!r}.')
    return tuple(names.index(name) for name in AXES)


def _axis_order(shape: tuple[int, ...], axes: str | None) -> tuple[int, ...]:
    """Where the state, the action and the next state are among the axes of P."""
    if len(shape) != 3:
        raise ModelError(f"P has shape {shape}.", f"Give it three axes: {', '.join(AXES)}.")
    if axes is not None:
        return _named_order(axes)
    orders = [o for o in ((0, 1, 2), (1, 0, 2), (0, 2, 1)) if shape[o[0]] == shape[o[2]]]
    if not orders:
        raise ModelError(f"P has shape {shape}, but two of its axes must each count the states.")
    if len(orders) > 1 and shape[0] > 1:
        raise ModelError(
            f"P has shape {shape}, which leaves the order of its axes open.",
            'Pass axes="state,action,next_state", or "action,state,next_state" (pymdptoolbox), '
            'or "state,next_state,action" (MATLAB).',
        )
    return orders[0]


def _like_transitions(array: Any, name: str, shape: tuple[int, int], order: tuple[int, ...]) -> Any:
    """Three axes follow those of P. Two are [state, action], unless only the reverse fits."""
    if array is None or sparse.issparse(array):
        return array
    if array.dtype == object:
        return by_state_and_action(array.ravel(), name)
    if array.ndim == 3:
        return array.transpose(order)
    if array.size == 1:
        return array.reshape(())
    if array.size == shape[0] == max(array.shape, default=0):
        return np.broadcast_to(array.reshape(-1, 1), shape)
    return array.T if array.shape == shape[::-1] != shape else array
