"""The user's names for states and actions."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np

from savar.errors import ModelError
from savar.numerics.arrays import (
    EPS,
    Bools,
    Floats,
    Ints,
    finite_array,
    first_few,
    listed,
    probabilities,
    require_memory,
)

Labels = Sequence[Any]


def checked_labels(labels: Any, count: int | None, name: str) -> Labels:
    """Distinct labels, `count` of them if that is known. None numbers them from 0."""
    if labels is None and count is not None:
        return range(count)
    if isinstance(labels, set | frozenset):
        raise ModelError(f"{name} is a set, which has no order.", "Give a list.")
    if not np.iterable(labels):
        raise ModelError(f"{name} is {labels!r}.", "Give a list of labels, or leave it out.")
    if isinstance(labels, range):
        require_memory((labels.stop - labels.start) // labels.step, f"The {name}", "Give fewer.")
    else:
        labels = tuple(x.item() if isinstance(x, np.generic) else x for x in listed(labels, name))
        try:
            repeated = [label for label, times in Counter(labels).items() if times > 1]
        except TypeError:
            raise ModelError(f"{name} must hold names, numbers or tuples of them.") from None
        if repeated:
            raise ModelError(f"{name} repeats {repeated[0]!r}.", "Give each its own label.")
    if count not in (None, len(labels)):
        raise ModelError(f"{name} has {len(labels)} labels, but the model has {count} {name}.")
    return labels


def find_states(wanted: Sequence[Any], states: Labels, name: str, kind: str = "states") -> Ints:
    """The indices of states given by label or as it prints, or by index if no label is a number."""
    if not wanted:
        return np.zeros(0, dtype=np.intp)
    index: dict[Any, int] = {label: x for x, label in enumerate(states)}
    printed = {str(label): x for x, label in enumerate(states)}
    if not any(isinstance(label, int | float) or str(label).isdecimal() for label in states):
        index |= {x: x for x in range(len(states))}
    found = []
    for label in wanted:
        is_label = _is_hashable(label) and not isinstance(label, bool | np.bool_)
        if (x := index[label] if is_label and label in index else printed.get(str(label))) is None:
            raise ModelError(
                f"{name} names {label!r}, which is not among the {kind}: {first_few(states)}."
            )
        found.append(x)
    return np.array(found, dtype=np.intp)


def name_states(states: Labels, which: Any) -> str:
    """The labels of the first few states in a mask or a list of indices, for a message."""
    indices = np.flatnonzero(which) if np.asarray(which).dtype == bool else which
    return first_few([states[x] for x in indices[:5]], total=len(indices))


def terminal_mask(terminal: Any, states: Labels) -> Bools:
    """[n] from one state, a list of them, or a mask. A list of states would not repeat 0 or 1."""
    wanted = [terminal] if _is_tuple_label(terminal, states) else listed(terminal, "terminal")
    flags = [x for x in wanted if isinstance(x, Real | np.bool_) and x in (0, 1)]
    fits = len(flags) == len(wanted) == len(states)
    if fits and (len(set(flags)) < len(flags) or isinstance(flags[0], bool | np.bool_)):
        return np.array(flags, dtype=bool)
    return np.bincount(find_states(wanted, states, "terminal"), minlength=len(states)) > 0


def start_law(start: Any, states: Labels) -> Floats:
    """[n] from a vector of probabilities, a mapping from state to probability, or one state."""
    if isinstance(start, Set):
        raise ModelError(
            "start is a set, which gives no probabilities.",
            "Give a dict from each state to its probability.",
        )
    if isinstance(start, str) or not np.iterable(start) or _is_tuple_label(start, states):
        state = start.item() if isinstance(start, np.ndarray) else start
        return 1.0 * (np.arange(len(states)) == find_states([state], states, "start"))
    law = finite_array(list(start.values()) if isinstance(start, Mapping) else start, "start")
    if isinstance(start, Mapping) and law.ndim == 1:
        law = np.bincount(find_states(list(start), states, "start"), law, len(states)).astype(float)
    elif isinstance(start, Mapping) or law.shape != (len(states),):
        raise ModelError(
            f"start has shape {law.shape}.",
            f"Give one probability for each of the {len(states)} states, a dict of them by state, "
            "or one state.",
        )
    rescaled = probabilities(law, "start")
    # A sum that is right up to rounding is left alone, so that a saved model loads bit for bit.
    return law if abs(law.sum() - 1) <= EPS * len(law) else rescaled


def _is_hashable(value: Any) -> bool:
    return (
        all(map(_is_hashable, value)) if isinstance(value, tuple) else isinstance(value, Hashable)
    )


def _is_tuple_label(value: Any, states: Labels) -> bool:
    return isinstance(value, tuple) and _is_hashable(value) and value in states


def number_labels(column: Any) -> tuple[Ints, Labels]:
    """The index of each entry of a column of labels, and the distinct labels.

    Whole numbers are sorted, and keep their places if they count from 0 or 1 with at most half
    skipped. Names come in the order of their first appearance.
    """
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu":
        first, last = int(column.min()), int(column.max())
        if first in (0, 1) and last <= 2 * len(column):
            index = np.subtract(column, first, dtype=np.intp, casting="unsafe")
            if 2 * np.count_nonzero(np.bincount(index)) >= last + 1 - first:
                return index, range(first, last + 1)
        distinct, index = np.unique(column, return_inverse=True)
        return index, tuple(distinct.tolist())
    places: dict[Any, int] = {}
    index = np.array([places.setdefault(label, len(places)) for label in column], dtype=np.intp)
    labels = checked_labels(places, len(places), "labels")
    if all(_is_whole(label) for label in labels):
        sorted_index, labels = number_labels(np.array(labels, dtype=np.int64))
        return sorted_index[index], labels
    return index, labels


def _is_whole(label: Any) -> bool:
    return type(label) in (int, float) and abs(label) < 2**63 and label == int(label)
