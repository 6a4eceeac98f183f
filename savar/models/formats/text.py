"""CSV and TSV files as columns. Every rule looks at a whole column, whatever its length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from savar.models.columns import Columns, Moves
from savar.models.entries import Entries, Values
from savar.models.formats import cells
from savar.models.formats.sheet import Sheet, distinct, per_cell
from savar.models.headings import Schema
from savar.models.labels import Labels, number_labels
from savar.numerics.arrays import Bools, Ints, one_of

_NUMBERS = ("probability", "cost_std", "cost", "reward")


def read_text(
    path: Path, schema: Schema, encoding: str, decimal: str | None, ignore: Sequence[str]
) -> "TextColumns":
    one_of(decimal, "decimal", (None, ".", ","))
    sheet = Sheet(path, encoding, schema)
    places = schema.places(sheet.headings, ["", *ignore])
    numbers = {name: places[name] for name in _NUMBERS if name in places}
    # A mark is in doubt unless the file proves it. Between commas or tabs, a point never is.
    doubtful = "" if decimal else ",." if sheet.delimiter == ";" else ","
    mark = decimal or ("," if sheet.delimiter == ";" else ".")
    whole = sheet.read(numbers.values(), mark)
    rows = _without_remarks(whole, list(numbers.values()))
    converted = _are_plain([whole[i][rows] for i in numbers.values()], mark in doubtful)
    if not converted:
        whole = sheet.read(numbers.values(), None)
    columns = TextColumns(
        {name: whole[place][rows] for name, place in places.items()},
        lambda row: sheet.line(whole, np.arange(len(whole[0]))[rows][row]),
    )
    for place in (i for i, heading in enumerate([*sheet.headings, ""]) if not heading):
        filled = per_cell(whole[place][rows], str.strip)
        # pandas and R write row numbers first, under no heading.
        if filled.any() and (place > 0 or len(distinct(whole[0][rows])[1]) < len(columns)):
            raise sheet.overlong(columns.locate(int(filled.argmax())))
    if not (converted or decimal):
        mark = columns.decimal_mark(list(numbers), doubtful)
    return replace(columns, decimal=mark)


def _without_remarks(whole: list[Any], numbers: list[int]) -> Bools | slice:
    """All rows but those that have no number, and are blank or begin with #."""
    idle = np.ones(len(whole[0]), dtype=bool)
    for column in (whole[place] for place in numbers):
        rest, converted = column[idle], column.dtype.kind in "iuf"
        idle[idle] = np.isnan(rest) if converted else ~per_cell(rest, cells.DIGIT.search)
    blank = ~np.any([per_cell(column[idle], str.strip) for column in whole], axis=0)
    idle[idle] = blank | per_cell(whole[0][idle], lambda text: text.lstrip().startswith("#"))
    return ~idle if idle.any() else slice(None)


def _are_plain(columns: list[Any], needs_proof: bool) -> bool:
    """Whether pandas read every number, and with a mark that cannot have meant thousands."""
    if any(column.dtype.kind not in "iuf" or np.isnan(column).any() for column in columns):
        return False
    marked = [np.abs(column) for column in columns if column.dtype.kind == "f"]
    return not (needs_proof and marked) or any(((x > 0) & (x < 1)).any() for x in marked)


@dataclass(frozen=True, eq=False, repr=False)
class TextColumns(Columns):
    """Columns of text, but for numbers that pandas has converted."""

    decimal: str = "."

    def texts(self, name: str) -> list[str]:
        """Each distinct cell of a column."""
        return distinct(self.cells[name])[1]

    def decimal_mark(self, names: Sequence[str], doubtful: str) -> str:
        """The mark that some number proves, or a point if no number holds a doubtful one."""
        for name in names:
            for cell in self.texts(name):
                if mark := cells.decimal_mark(cell, may_be_thousands=name != "probability"):
                    return mark
        for name in names:
            remedy = 'That may be thousands or decimals. Pass decimal="," or decimal=".".'
            self.refuse(name, per_cell(self.cells[name], set(doubtful).intersection), remedy)
        return "."

    def numbers(self, name: str, values: Values = None) -> Entries:
        if self.cells[name].dtype.kind in "iuf":
            return super().numbers(name)
        index, texts = distinct(self.cells[name])
        numbers: list[float | Fraction] = []
        for text in texts:
            try:
                numbers.append(cells.read_number(text, self.decimal))
            except (ValueError, ZeroDivisionError):
                remedy = f"Give a number, written like 0{self.decimal}25."
                self.refuse(name, index == len(numbers), remedy)
        return Entries.read(numbers, name)[index]

    def _as_flags(self, column: Any) -> Any:
        return per_cell(column, lambda text: cells.FLAGS.get(text.strip().lower(), -1), np.int8)

    def labels(self, *names: str, order: Any = None) -> tuple[Ints, Labels]:
        among, found = distinct(np.concatenate([self.cells[name] for name in names]))
        texts = list(map(cells.tidy, found))
        if order is None:
            numbers = cells.whole_numbers(texts)
            places, labels = number_labels(texts if numbers is None else np.array(numbers))
            places[[not text for text in texts]] = -1
            remedy = "Fill it in."
        else:
            known = {cell: x for x, cell in enumerate(cells.label_cells(order))}
            # A spreadsheet may drop the apostrophe that guards a label.
            places = np.array([known.get(text, known.get(f"'{text}", -1)) for text in texts])
            labels, remedy = order, "Use a label of the saved model, or remove the column savar."
        index = places[among].reshape(len(names), -1)
        for name, unknown in zip(names, index < 0, strict=True):
            self.refuse(name, unknown, remedy)
        return index, labels

    def moves(self, states: Any = None, actions: Any = None) -> Moves:
        moves = super().moves(states, actions)
        if states is None:
            self._check_spelling(*moves)
        return moves

    def _check_spelling(
        self, states: Labels, actions: Labels, state: Ints, action: Ints, next_state: Ints
    ) -> None:
        """Low and low pass as states if each is left and entered; as actions, if side by side."""
        remedy = "Elsewhere it is {!r}. Spell them alike or less alike, or delete the row."
        for twins in cells.lookalikes(states):
            for x, other in (twins[::-1], twins):
                left, entered = state == x, next_state == x
                self.refuse("state", left & ~entered.any(), remedy.format(states[other]))
                self.refuse("next_state", entered & ~left.any(), remedy.format(states[other]))
        for first, second in cells.lookalikes(actions):
            if set(state[action == first]) != set(state[action == second]):
                self.refuse("action", action == second, remedy.format(actions[first]))
