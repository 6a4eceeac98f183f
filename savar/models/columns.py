"""A table as named columns of labels, numbers and flags."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from savar.errors import ArgumentError, ModelError
from savar.models.entries import Entries, Values
from savar.models.headings import Schema
from savar.models.labels import Labels, checked_labels, find_states, number_labels
from savar.numerics.arrays import Bools, Ints, first_few, listed

Moves = tuple[Labels, Labels, Ints, Ints, Ints]  # states, actions, and each row's x, u and x′


@dataclass(frozen=True, eq=False, repr=False)
class Columns:
    """Cells under their standard names, each column read on request as what it should hold."""

    cells: Mapping[str, Any]
    locate: Callable[[int], str]  # where a row came from, such as "line 7"
    layout: str = ""  # what to check when the cells make no sense

    def __post_init__(self) -> None:
        if len(self) == 0:
            raise ModelError("There are no rows.", "Give at least one.")
        if any(len(column) != len(self) for column in self.cells.values()):
            raise ModelError(
                "The columns differ in length.", "Give each row an entry in every one."
            )

    def __len__(self) -> int:
        return len(self.cells["state"])

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    @property
    def value_name(self) -> str:
        return "cost" if "cost" in self else "reward"

    @property
    def sign(self) -> int:
        """+1 for costs, −1 for rewards."""
        return 1 if "cost" in self else -1

    def check_goal(self, maximize: bool | None) -> None:
        if maximize not in (None, self.sign < 0):
            raise ArgumentError(
                f"maximize={maximize} does not go with a {self.value_name} column.",
                "Leave it out: the heading says which it is.",
            )

    def one_model(self, select: Any) -> Self:
        """The rows whose `idoutcome` is `select`: that column numbers the models of an ensemble."""
        if "idoutcome" not in self:
            refuse_selection(select)
            return self
        (index,), labels = self.labels("idoutcome")
        models = {str(labels[k]): k for k in np.unique(index)}
        if select is None and len(models) == 1:
            return self
        if select is None or str(select) not in models:
            raise ModelError(
                f"The column idoutcome tells {len(models):,} models apart: {first_few([*models])}.",
                f"Keep the rows of one, or load the file with select={next(iter(models))}.",
            )
        rows = np.flatnonzero(index == models[str(select)])
        cells = {name: column[rows] for name, column in self.cells.items()}
        return replace(self, cells=cells, locate=lambda row: self.locate(rows[row]))

    def staying_where_blank(self, rows: Bools) -> Self:
        """These columns with the state in place of a blank next state, in those rows."""
        state, next_state = self.cells["state"], self.cells["next_state"]
        blank = rows.copy()
        blank[rows] = [_is_blank(cell) for cell in next_state[rows].tolist()]
        if not blank.any():
            return self
        filled = np.where(blank, state, next_state.astype(object))
        return replace(self, cells={**self.cells, "next_state": filled})

    def refuse(self, name: str, bad: Bools, remedy: str) -> None:
        """Raise an error about the first bad cell of a column, if there is one."""
        if bad.any():
            cell = self.cells[name][row := int(bad.argmax())]
            text = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
            shown = repr(text[:60]) if text else "missing"
            raise ModelError(f"The {name} in {self.locate(row)} is {shown}.", remedy) from None

    def numbers(self, name: str, values: Values = None) -> Entries:
        """[row], which may hold NaN and infinities."""
        column = self.cells[name]
        return Entries.read(column.tolist() if column.dtype == object else column, name, values, 1)

    def flags(self, name: str) -> Bools:
        """[row], all false if there is no such column."""
        if name not in self:
            return np.zeros(len(self), dtype=bool)
        flags = self._as_flags(self.cells[name])
        self.refuse(name, (flags != 0) & (flags != 1), "Give true or false.")
        return flags == 1

    def _as_flags(self, column: Any) -> Any:
        if column.dtype.kind in "biuf":
            return column
        return np.array([flag if np.isscalar(flag) and flag in (0, 1) else -1 for flag in column])

    def labels(self, *names: str, order: Any = None) -> tuple[Ints, Labels]:
        """[column, row] indices into the labels that these columns share, which `order` fixes."""
        parts, kind = [self.cells[name] for name in names], f"{names[0]}s"
        whole = all(part.dtype.kind == "i" for part in parts)
        column = np.concatenate(parts, dtype=None if whole else object)
        counted = whole and isinstance(order, range) and order.step == 1
        if counted and order.start <= column.min() and column.max() < order.stop:
            return column.astype(np.intp).reshape(len(names), -1) - order.start, order
        try:
            index, labels = number_labels(column)
        except TypeError:
            raise ModelError(f"The {kind} must be names, numbers or tuples of them.") from None
        index = index.reshape(len(names), -1)
        printed: dict[str, Any] = {}
        for x, label in enumerate(() if whole else labels):
            if _is_blank(label):
                where = self.locate(int((index == x).any(axis=0).argmax()))
                raise ModelError(f"One of the {kind} is missing in {where}.", "Fill it in.")
            if (twin := printed.setdefault(str(label), label)) is not label and order is None:
                raise ModelError(
                    f"The {kind} include {twin!r} and {label!r}.", "Give them one type."
                )
        if order is None:
            return index, labels
        order, used = checked_labels(order, None, kind), np.unique(index)
        places = np.zeros(len(labels), dtype=np.intp)
        places[used] = find_states([labels[x] for x in used], order, "A row", kind)
        return places[index], order

    def moves(self, states: Any = None, actions: Any = None) -> Moves:
        """`states` and `actions` fix the order of the labels."""
        (state, next_state), states = self.labels("state", "next_state", order=states)
        (action,), actions = self.labels("action", order=actions)
        return states, actions, state, action, next_state


def refuse_selection(select: Any) -> None:
    if select is not None:
        raise ModelError("There is no idoutcome column to select a model by.", "Drop select=.")


def _is_blank(label: Any) -> bool:
    return not label if isinstance(label, str | bytes) else str(label) in ("None", "nan", "<NA>")


def columns_of(
    source: Any, schema: Schema, maximize: bool = False, ignore: Sequence[str] = ()
) -> Columns:
    """From named columns, dicts or tuples. A tuple holds a reward if `maximize`, or else a cost."""
    layout = ""
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if not (hasattr(source, "columns") or isinstance(source, Mapping)):
        if not np.iterable(source):
            raise ModelError(f"The rows are {source!r}.", "Give a list of them, or a DataFrame.")
        rows = [
            row._asdict() if hasattr(row, "_asdict") else row for row in listed(source, "of rows")
        ]
        if rows and all(isinstance(row, Mapping) for row in rows):
            source = _columns_of_dicts(rows, schema)
        else:
            source, layout = _columns_of_tuples(rows, schema, "reward" if maximize else "cost")
    cells = {name: _vector(column, name) for name, column in schema.named(source, ignore).items()}
    return Columns(cells, lambda row: f"row {row}", layout)


def _vector(column: Any, name: str) -> Any:
    if isinstance(column, str | Mapping | set) or not np.iterable(column):
        raise ModelError(f"The column {name} is a {type(column).__name__}.", "Give a list.")
    if np.ma.is_masked(column):
        raise ModelError(f"{name} has masked entries.", "Say what they are with .filled().")
    if hasattr(column, "__array__") and getattr(column, "ndim", 0) == 1:
        return np.asarray(column)
    return np.fromiter(listed(column, name), dtype=object)


def _columns_of_dicts(rows: list[Any], schema: Schema) -> dict[Any, list[Any]]:
    headings = dict.fromkeys(key for row in rows for key in row)
    absent = {key: 0 if schema.name_of(key) in schema.optional else None for key in headings}
    return {key: [row.get(key, absent[key]) for row in rows] for key in headings}


def _columns_of_tuples(
    rows: list[Any], schema: Schema, value_name: str
) -> tuple[dict[str, Iterable[Any]], str]:
    names = [value_name if name == "cost" else name for name in schema.order]
    least = len(schema.required) + 1
    shape = f"({', '.join(names[:least])}), and optionally {' and '.join(names[least:])}"
    for place, row in enumerate(rows):
        is_row = isinstance(row, tuple | list) or (hasattr(row, "__array__") and np.ndim(row) == 1)
        if not (is_row and least <= len(row) <= len(names)):
            raise ModelError(f"Row {place} is {row!r}.", f"Give {shape}.")
    width = max(map(len, rows), default=least)
    return {
        name: [row[i] if i < len(row) else 0 for row in rows]
        for i, name in enumerate(names[:width])
    }, f"A row is {shape}."
