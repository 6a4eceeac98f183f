"""What the commands print. A user's labels reach the terminal only as plain text."""

import json
import math
import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from savar.errors import Finding
from savar.numerics.display import format_value
from savar.presentation.cli import options as o
from savar.presentation.sections import Section, members
from savar.printable import printable
from savar.problem.schedules import Schedule

_WIDEST = 100
# Control characters, and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Messages are written for Python. Options do the same as these keywords, and as the phrases below.
_KEYWORDS = {
    name: option.metavar
    for name, option in (o.MODEL | o.ERROR | o.OBJECTIVE | o.BUDGET | o.FORECAST).items()
    if name != "gamma"
} | {"clock": "CLOCK", "delta": "δ", "time_limit": "STEPS", "floor": "SHARE", "untried": "KIND"}
_ASSIGNMENT = re.compile(rf'\b({"|".join(_KEYWORDS)})=(?:"([\w-]+)"|(\d+(?:\.\d+)?))?')
_PHRASES = {
    "IID(": "--sampling iid",
    "Use g/n(x, u)": "--clock visits",
    "RelativeQLearning(": "--algorithm relative",
    " QLearning(": "--algorithm watkins",
    "Softmax": "--behavior softmax",
    "Polynomial(": "--exponent 0.7",
    "savar.estimate": "savar estimate",
    "simulate()": "savar simulate",
    "solve()": "savar solve",
    "recommend()": "savar recommend",
    "optimal_behavior()": "savar explore",
}


def plain(value: Any) -> str:
    return printable(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], format_value(value)))


def with_options(message: str) -> str:
    """A message, followed by the command line's spelling of what it suggests."""
    assigned = dict.fromkeys(_ASSIGNMENT.findall(message))
    found = [f"{o.flag(name)} {text or value or _KEYWORDS[name]}" for name, text, value in assigned]
    found += [option for phrase, option in _PHRASES.items() if phrase in message]
    return f"{message} (On the command line: {'; '.join(found)}.)" if found else message


def print_sections(sections: Iterable[Section]) -> None:
    sections = [section for section in sections if section]
    width = max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 40)
    print("\n\n".join("\n".join(_lines(section, width)) for section in sections), flush=True)


def _lines(section: Section, width: int) -> Iterator[str]:
    wrapped = partial(textwrap.fill, width=width, break_long_words=False, break_on_hyphens=False)
    indent = "  " if section.title else ""
    if section.title:
        yield section.title
    for paragraph in map(with_options, section.paragraphs):
        yield wrapped(plain(paragraph), initial_indent=indent, subsequent_indent=indent)
    if section.code:
        yield f"\n  {section.code}\n"
    names = [plain(name) for name, _ in section.rows]
    column = min(max(map(len, names), default=0), width // 2)
    for name, (_, value) in zip(names, section.rows, strict=True):
        lead = f"  {name:<{column}}  "
        yield wrapped(plain(value), initial_indent=lead, subsequent_indent=" " * (column + 4))
    cells = [[plain(cell) for cell in row] for row in section.table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield ("  " + "  ".join(map(str.ljust, row, widths))).rstrip()


def print_json(data: dict[str, Any]) -> None:
    print(json.dumps(_strict(data), indent=2, allow_nan=False, default=str), flush=True)


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif isinstance(value, Finding):
        value = asdict(value)
    elif isinstance(value, Schedule):
        common = members(value, "gain", "offset", "exponent")
        value = common | asdict(value) | {"formula": value.formula("k")}
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
