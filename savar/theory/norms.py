"""The limit of the maximum norm and of the span, which no Lyapunov equation gives."""

import math

import numpy as np

from savar.errors import TooLargeError
from savar.numerics.progress import progress_bar
from savar.problem.measures import Measure
from savar.theory.gain_search import NEAREST, minimize_sampled
from savar.theory.law import Law

MOST_ENTRIES = 6000
_FEWEST_DRAWS, _MOST_DRAWS, _ENTRIES_DRAWN = 2000, 40_000, 4 * 10**6


def amse_of(law: Law, gain: float, measure: Measure) -> tuple[float, float]:
    """The limit's mean square in the measure's norm, and its standard error.

    Any norm but the Euclidean is averaged over seeded draws. The sum of squares has a known mean
    and follows the norm closely, so it is a control variate.
    """
    require_few_entries(measure)
    total, total_error = law.amse(gain, measure)
    if not measure.norm or total in (0, math.inf):
        return total, total_error
    count = int(np.clip(_ENTRIES_DRAWN // measure.n_outputs, _FEWEST_DRAWS, _MOST_DRAWS))
    with progress_bar("Drawing from the limit law"):
        draws = law.sample(gain, measure, count, np.random.default_rng(0)) / math.sqrt(total)
    squares, control = measure.norm_of(draws)[:, 0] ** 2, np.vecdot(draws, draws) - 1
    # A law without spread, such as a bias alone, leaves the control nothing to explain.
    slope = np.cov(control, squares)[0, 1] / control.var() if control.std() > 1e-9 else 0.0
    adjusted = squares - slope * control
    sampling_error = total * adjusted.std(ddof=2) / math.sqrt(count)
    amse = total * float(adjusted.mean())
    return amse, math.hypot(sampling_error, total_error * amse / total)


def best_gain_of(law: Law, measure: Measure, has_shape: bool) -> tuple[float, bool]:
    """`Law.best_gain` in that norm. `has_shape`: whether the gain changes more than the scale."""
    require_few_entries(measure)
    (gain, on_boundary), threshold = law.best_gain(measure), law.threshold(measure)
    if not (measure.norm and has_shape and 0 < threshold < gain):
        return gain, on_boundary
    with progress_bar("Seeking the best gain"):
        nearest = NEAREST * min(gain / threshold - 1, 1.0)
        return minimize_sampled(lambda g: amse_of(law, g, measure)[0], threshold, gain, nearest)


def method_of(law: Law, measure: Measure) -> str:
    return f"draws from the limit law: {law.method}" if measure.norm else law.method


def require_few_entries(measure: Measure) -> None:
    if measure.norm and (size := max(measure.size, measure.n_outputs)) > MOST_ENTRIES:
        raise TooLargeError(
            f'The limit of the "{measure.name}" error needs a dense matrix over {size:,} entries, '
            f"and the limit is {MOST_ENTRIES:,}.",
            'Use error="full" or "centered", or forecast().',
        )
