"""The gallery. Every figure comes from fixed seeds, and needs no optional package."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure

from savar.errors import ArgumentError
from savar.numerics.progress import progress_bar
from savar.presentation.figures import control, exploration, laws, methods, relative
from savar.presentation.figures.canvas import DOTS_PER_INCH, STYLE, Effort

FIGURES: dict[str, Callable[[Effort], Figure]] = {
    draw.__name__.replace("_", "-"): draw
    for draw in (
        relative.eigenvalues,
        laws.gain_curve,
        relative.discount,
        methods.methods,
        laws.convergence_rates,
        relative.bellman_error,
        relative.span,
        laws.limit_law,
        laws.variances,
        laws.ties,
        laws.forecast,
        exploration.exploration,
        control.maximization_bias,
        control.n_step_sarsa,
    )
}


def make_figures(
    directory: str | PathLike[str], quick: bool = False, *, only: Iterable[str] | None = None
) -> list[Path]:
    """Write the figures, or `only` those named, as PNG files, and return their paths.

    `quick` draws the same figures from a few short runs. That tests the code, not the theory.
    """
    names = list(FIGURES) if only is None else [only] if isinstance(only, str) else list(only)
    if unknown := [name for name in names if name not in FIGURES]:
        raise ArgumentError(
            f"No figure is named {unknown[0]!r}.", f"Choose from {', '.join(FIGURES)}."
        )
    paths = [Path(directory, f"{name}.png") for name in names]
    Path(directory).mkdir(parents=True, exist_ok=True)
    with style.context(STYLE, after_reset=True), progress_bar("Drawing", len(names)) as advance:
        for name, path in zip(names, paths, strict=True):
            FIGURES[name](Effort(quick)).savefig(path, dpi=DOTS_PER_INCH)
            advance(1)
    return paths
