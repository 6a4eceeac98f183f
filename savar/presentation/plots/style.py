"""The colours and marks that every plot shares."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, MaxNLocator

from savar.errors import ArgumentError

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#666666"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK)

BAND_ERRORS = 2
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
LONGEST_LABEL, MOST_LABELS = 28, 50


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(6.4, 4.2), layout="constrained")
    if not isinstance(ax, Axes):
        raise ArgumentError(f"ax must be one of Matplotlib's Axes, not a {type(ax).__name__}.")
    return ax


def require(result: Any, kind: str, call: str) -> Any:
    """`result`, which must be of this class. It goes by name, so that plots load no simulator."""
    if all(each.__name__ != kind for each in type(result).__mro__):
        raise ArgumentError(
            f"This plot takes a {kind}, not a {type(result).__name__}.",
            f"Give what {call}() returns.",
        )
    return result


def finish(ax: Axes, xlabel: str, ylabel: str, **legend: Any) -> Axes:
    """Label the axes, and add a legend if anything has a name."""
    ax.set_xlabel(xlabel, **PLAIN_TEXT)
    ax.set_ylabel(ylabel, **PLAIN_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(**{"fontsize": "small", "loc": "best", "edgecolor": "none"} | legend)
    return ax


def explain(ax: Axes | None, reason: object, xlabel: str, ylabel: str) -> Axes:
    """Say why there is nothing to draw."""
    ax = axes(ax)
    centered: dict[str, Any] = {"transform": ax.transAxes, "ha": "center", "va": "center"}
    ax.text(0.5, 0.5, textwrap.fill(str(reason), 36), fontsize="small", **centered, **PLAIN_TEXT)
    if not ax.has_data():
        ax.set(xticks=[], yticks=[])
    return finish(ax, xlabel, ylabel)


def note(ax: Axes, text: str) -> None:
    """A line in the legend, without a mark."""
    ax.plot([], [], " ", label=textwrap.fill(text, 44))


def shortened(label: str) -> str:
    """A user's label on one line of bounded length."""
    line = " ".join(label.split())
    half = LONGEST_LABEL // 2
    return line if len(line) <= LONGEST_LABEL else f"{line[:half]}…{line[1 - half :]}"


def name_places(ax: Axes, count: int, name: Callable[[int], str] | None) -> None:
    """Label the places 0, 1, … on the x-axis: by name if they are few, and else by number."""
    if name and count <= MOST_LABELS:
        labels = [shortened(name(place)) for place in range(count)]
        size = min(8.0, 260 / count)  # points, so that the labels just fit side by side
        ax.set_xticks(range(count), labels, rotation=90, fontsize=size, **PLAIN_TEXT)
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def grid_map(ax: Axes, cells: Any, norm: Any, **colorbar: Any) -> Axes:
    """A colour for each cell, and grey for NaN."""
    ax.figure.colorbar(ax.imshow(cells, cmap="viridis", norm=norm), ax=ax, **colorbar)
    ax.set_facecolor("0.85")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return finish(ax, "Column", "Row")


def number(value: float) -> str:
    """Three or more digits, with a true minus sign."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value + 0.0:.3g}"
    return text.replace("-", "−")


def error_name(quantity: str, error: Any) -> str:
    """An axis label that names the error measure."""
    if not isinstance(error, str):
        return f"{quantity}, weighted"
    measures = {"full": "", "q": " of Q", "centered": ", centred", "gaps": " of the gaps"}
    measures |= {"max": ", maximum norm", "max-q": " of Q, maximum norm", "span": ", span"}
    return quantity + measures.get(error, " of one table")


def next_color(ax: Axes) -> str:
    """The first colour of the palette that no line on these axes has yet."""
    used = [line.get_color() for line in ax.lines]
    return min(PALETTE, key=used.count)


def positive(values: Any) -> Any:
    """NaN in place of whatever a logarithmic axis cannot show."""
    values = np.asarray(values, dtype=float)
    return np.where(np.isfinite(values) & (values > 0), values, np.nan)


def band(ax: Axes, x: Any, mean: Any, standard_error: Any, *, color: Any, **line: Any) -> None:
    """A curve, shaded to two standard errors. Set a logarithmic scale before the call."""
    reach = BAND_ERRORS * np.asarray(standard_error)
    low = mean - reach
    if ax.get_yscale() == "log":
        mean = positive(mean)
        low = np.maximum(low, mean / 10)  # A band that reaches zero would have no lower edge.
    if np.isfinite(mean).sum() == 1:
        line.setdefault("marker", "o")
    ax.plot(x, mean, color=color, **line)
    if (reach > 0).any():
        ax.fill_between(x, low, mean + reach, color=color, alpha=0.25, linewidth=0)


@contextmanager
def limits_within(ax: Axes, factor: float) -> Iterator[None]:
    """Let the curves drawn in this block stretch a logarithmic y-axis by at most `factor`."""
    bottom, top = ax.get_ylim()
    yield
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log" and (low < bottom / factor or high > top * factor):
        ax.set_ylim(max(low, bottom / factor), min(high, top * factor))


def log_ticks(axis: Any) -> None:
    """Plain ticks at 1, 2 and 5 times a power of ten, where the axis spans few decades."""
    low, high = axis.get_view_interval()
    if high / low < 500 and low > 1e-3 and high < 1e4:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(LogFormatterSciNotation(labelOnlyBase=True))
