"""One way for every result to print, in a terminal and in a notebook."""

import html
import math
import textwrap
from typing import Any

from savar.printable import printable


def format_value(value: Any) -> str:
    """Six significant digits for a float; anything else as it prints."""
    if isinstance(value, float):
        return "infinite" if value == math.inf else f"{value:.6g}"
    return "none" if value is None else str(value)


def with_error(value: float, standard_error: float | None, digits: int = 3) -> str:
    """A figure that may be sampled, as in 0.182 ± 0.004."""
    if not value < math.inf:
        return "infinite" if value > 0 else "unknown"
    is_sampled = standard_error is not None and 0 < standard_error < math.inf
    return f"{value:.{digits}g}" + (f" ± {standard_error:.2g}" if is_sampled else "")


class Summary:
    """A result that prints as a sentence, then a table of named values."""

    def headline(self) -> str:
        """What the result says, in plain words."""
        raise NotImplementedError

    def rows(self) -> list[tuple[str, Any]]:
        """The numbers behind the headline, each with its name."""
        raise NotImplementedError

    def __repr__(self) -> str:
        rows = [(printable(name), printable(format_value(value))) for name, value in self.rows()]
        width = max((len(name) for name, _ in rows), default=0)
        lines = [f"  {name:<{width}}  {value}" for name, value in rows]
        return "\n".join([textwrap.fill(printable(self.headline()), 88), *lines])

    def _repr_html_(self) -> str:
        cells = "".join(
            f'<tr><th style="text-align:left">{html.escape(name)}</th>'
            f'<td style="text-align:left">{html.escape(format_value(value))}</td></tr>'
            for name, value in self.rows()
        )
        return f"<p>{html.escape(self.headline())}</p><table>{cells}</table>"
