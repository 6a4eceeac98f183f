"""What the text in one cell of a table means."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any

from savar.errors import ModelError
from savar.models.formats.writing import guarded
from savar.models.labels import Labels

DIGIT = re.compile("[0-9]")
OTHER_MARK = {".": ",", ",": "."}
FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "0,0", ""), False
)

_INVISIBLE = str.maketrans("\u00a0", " ", "\u200b\ufeff")
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}(?=([.,]0{1,2})?$)")
_PLAIN_WHOLES = re.compile("(?:(?:0|[1-9][0-9]{0,17}) )*+")
_DECIMAL = re.compile(r"[+-]?[0-9]{1,15}(\.[0-9]+)?")
_SAVETXT = re.compile(r"-?[0-9]\.[0-9]{18}e\+0[0-9]")  # how numpy.savetxt writes every number
_SPACE_IN_NUMBER = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")


def tidy(cell: str) -> str:
    """Without the differences that a reader cannot see: outer spaces, and how accents are coded."""
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFC", cell.translate(_INVISIBLE).strip())


def label_cells(labels: Labels) -> list[str]:
    """The text for each label."""
    cells: dict[str, Any] = {}
    for label in labels:
        cell = guarded(tidy(label)) if isinstance(label, str) else tidy(str(label))
        if cell in cells or not cell or "\0" in cell:
            raise ModelError(
                f"A text file would lose the label {label!r}, which is blank or prints like "
                "another.",
                "Rename it, or save as .npz.",
            )
        cells[cell] = label
    return list(cells)


def whole_numbers(cells: Sequence[str]) -> list[int] | None:
    """The cells as integers, if all are written like 7, 07 or 7.0, and 07 is not there beside 7."""
    if _PLAIN_WHOLES.fullmatch(" ".join(cells) + " ") and " " not in "".join(cells):
        return list(map(int, cells))
    digits = []
    for cell in cells:
        if match := _WHOLE.match(cell):
            digits.append(match[0])
        elif _SAVETXT.fullmatch(cell) and float(cell).is_integer():
            digits.append(str(int(float(cell))))
        else:
            return None
    numbers = list(map(int, digits))
    return numbers if len(set(numbers)) == len(set(digits)) else None


def lookalikes(labels: Labels) -> Iterator[tuple[int, int]]:
    """The first few pairs of names of which one may be a slip, or be put out of use by a #."""
    first: dict[str | float, int] = {}
    names = labels if isinstance(labels[0], str) else ()
    folded = (unicodedata.normalize("NFKC", name).casefold() for name in names)  # full-width too
    texts = (name.replace(" ", "").rstrip(".").lstrip("#") for name in folded)
    looks = (float(text) if _DECIMAL.fullmatch(text) else text for text in texts)
    pairs = ((first.setdefault(look, i), i) for i, look in enumerate(looks))
    return islice(((x, i) for x, i in pairs if x != i), 100)


def decimal_mark(cell: str, may_be_thousands: bool) -> str | None:
    """The decimal mark that a number proves the file to use. 1,250 proves none."""
    place = max(cell.rfind("."), cell.rfind(","))
    if place < 0:
        return None
    mark = cell[place]
    if cell.count(mark) > 1:
        return OTHER_MARK[mark]
    grouped = may_be_thousands and re.fullmatch(_grouped(mark), _plain(cell))
    return None if grouped else mark


def read_number(cell: str, decimal: str) -> float | Fraction:
    """A number such as −1,5, 10 000, 1,250.5, 70% or 1/3. Anything else is a ValueError."""
    text, thousands = _plain(cell), OTHER_MARK[decimal]
    if "/" in text:
        return Fraction(text)
    percent = text.endswith("%")
    text = text.removesuffix("%").strip()
    if thousands in text and not re.fullmatch(rf"{_grouped(thousands)}(\{decimal}\d*)?", text):
        raise ValueError(cell)
    text = text.replace(thousands, "").replace(decimal, ".")
    return float(f"{text}e-2" if percent else text)


def _plain(cell: str) -> str:
    return _SPACE_IN_NUMBER.sub("", tidy(cell)).replace("−", "-")


def _grouped(mark: str) -> str:
    return rf"[+-]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+"
