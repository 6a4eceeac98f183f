"""Finding the table in a delimited text file, and having pandas read it."""

import codecs
import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from savar.errors import ArgumentError, ModelError
from savar.models.headings import Schema
from savar.numerics.arrays import Ints

DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 100
_SHORT = "S8"  # cells of under eight bytes are kept so, which spares a Python string for each

# From 3.1 pandas rounds decimals correctly by default, and deprecates the option.
_ROUNDS_CORRECTLY = np.lib.NumpyVersion(pd.__version__) >= "3.1.0"
_PRECISION: dict[str, Any] = {} if _ROUNDS_CORRECTLY else {"float_precision": "round_trip"}


class Sheet:
    """The rows under the line that names the most columns."""

    def __init__(self, path: Path, encoding: str, schema: Schema) -> None:
        try:
            "".encode(encoding)
        except (LookupError, TypeError, ValueError):
            remedy = 'Give one like "cp1252".'
            raise ArgumentError(f"{encoding!r} is not an encoding.", remedy) from None
        # As plain "utf-8", pandas would hand short cells over as bytes that it has not checked.
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        self.path, self.encoding = path, "utf-8-sig" if is_utf8 else encoding
        with self._opened() as file:
            lines = list(islice(file, MOST_TITLE_LINES))
        self.skipped, self.delimiter, self.headings = _find_headings(lines, schema)
        # Given a path, pandas reads on every core, but a quote in a title could swallow rows.
        self._by_path = self.skipped == 1 and lines[0].count('"') % 2 == 0 and "\n" in lines[0]

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                yield file
        except UnicodeError:
            raise ModelError(
                f"The file is not {self.encoding.removesuffix('-sig')} text.",
                'Save it as CSV UTF-8, or pass its encoding, like encoding="cp1252" or "utf-16".',
            ) from None

    def read(self, numbers: Collection[int], decimal: str | None) -> list[Any]:
        """A vector of text for each column, and a spare one for overlong rows.

        Given a `decimal`, pandas converts each column in `numbers` that holds nothing else.
        """
        texts = [i for i in range(len(self.headings) + 1) if i not in numbers]
        types = dict.fromkeys(texts, _SHORT) | dict.fromkeys(() if decimal else numbers, "object")
        columns = self._parse(types, decimal)
        long = [i for i in texts if columns[i].view(np.uint8)[7::8].any()]
        return self._parse(types | dict.fromkeys(long, "object"), decimal) if long else columns

    def _parse(self, types: dict[int, Any], decimal: str | None) -> list[Any]:
        places = range(len(self.headings) + 1)
        with self._opened() as file, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            for _ in range(self.skipped):
                file.readline()
            try:
                frame = pd.read_csv(
                    self.path.resolve() if self._by_path else file,
                    skiprows=int(self._by_path),
                    encoding=self.encoding,
                    sep=self.delimiter,
                    names=places,
                    index_col=False,
                    dtype=types,
                    decimal=decimal or ".",
                    keep_default_na=False,
                    na_values={i: [""] for i in places if i not in types},
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    **_PRECISION,
                )
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                raise self._misshapen(str(error)) from None
        return [np.asarray(frame[i], dtype=types.get(i)) for i in places]

    def _misshapen(self, complaint: str) -> ModelError:
        unseen = 0 if self._by_path else self.skipped  # lines that pandas did not count
        if quote := re.search(r"starting at row (\d+)", complaint):
            line = unseen + int(quote[1]) + 1
            return ModelError(
                f"A quotation mark in line {line} is never closed.", "Close or remove it."
            )
        found = re.search(r"in line (\d+)", complaint)
        return self.overlong(f"line {unseen + int(found[1]) if found else self.skipped + 1}")

    def line(self, columns: list[Any], record: int) -> str:
        """Where a row of `read` begins. Quoted cells above it may span lines."""
        above = (column[:record] for column in columns if column.dtype.kind in "SO")
        breaks = sum(per_cell(column, lambda text: text.count("\n"), int).sum() for column in above)
        return f"line {self.skipped + record + breaks + 1}"

    def overlong(self, where: str) -> ModelError:
        return ModelError(
            f"There is a cell under no heading in {where}.",
            "Name its column or remove it, and put quotes around any cell that holds "
            f"{self.delimiter!r}.",
        )


def distinct(column: Any) -> tuple[Ints, list[str]]:
    """The index of each cell among the distinct ones, and their texts by first appearance."""
    if column.dtype == _SHORT:
        index, found = pd.factorize(column.view(np.uint64), size_hint=1024)
        return index, list(map(bytes.decode, found.view(_SHORT).tolist()))
    index, found = pd.factorize(column, use_na_sentinel=False)
    texts = (x.decode() if isinstance(x, bytes) else str(x) if x == x else "" for x in found)
    return index, list(texts)


def per_cell(column: Any, function: Callable[[str], Any], dtype: type = bool) -> Any:
    """[row] a function of each cell, which sees each distinct text once."""
    index, texts = distinct(column)
    return np.fromiter(map(function, texts), dtype)[index]


def _find_headings(lines: list[str], schema: Schema) -> tuple[int, str, list[str]]:
    """The number of lines down to the headings, the delimiter, and the headings."""
    if not "".join(lines).strip():
        raise ModelError("The file is empty.", "Give a line of headings, and the rows under it.")
    most, found = 2, None
    for number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            headings = [cell.strip("# \t") for cell in cells]  # numpy.savetxt writes a # first
            if (known := len({schema.name_of(cell) for cell in headings} - {None})) > most:
                most, found = known, (number, delimiter, headings)
        if most > len(schema.required) and not line.startswith("#"):
            break
    if found is None:
        raise ModelError(
            "No line names the columns.",
            f"Put the headings {', '.join(schema.required)} and reward (or cost) above the rows, "
            "with commas, semicolons or tabs between them.",
        )
    return found
