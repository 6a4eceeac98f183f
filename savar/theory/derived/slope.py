"""A = ∂f̄(θ*) by differences, with a test for kinks and a measure of the digits that are left."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from savar.errors import NoTheoryError, PrecisionError
from savar.numerics.arrays import EPS, Bools, Floats
from savar.theory.derived.field import MeanField

RATIO = 8.0
STEPS = RATIO ** -np.arange(13, 1, -1)  # relative to the scale of θ, finest first
PROMISED_ERROR = 1e-6
_SLACK = 6  # roundings that a one-sided slope may be off by
_FAR_ROUNDING = 8  # a long move shows errors that stay the same along a short one
_OBLIQUE_STEP, _PROBES = 2.0**-28, 4


@dataclass(frozen=True, eq=False, repr=False)
class Slope:
    A: Floats
    row_sums: Floats  # A·1, to more digits than its terms have
    rounding: Floats  # [d] the error of the mean update at θ*


@dataclass(frozen=True, eq=False, repr=False)
class _Derivatives:
    value: Floats
    error: Floats
    step: Floats  # at which it was taken
    kink: Floats  # how far apart the slopes on the two sides are, or 0


def slope_at(field: MeanField, root: Floats) -> Slope:
    """The Jacobian at a root. It is unstable, or all that follows from it has six digits."""
    with np.errstate(all="ignore"):
        rounding = field.rounding(root, field.rough_slope(root))
        scales = 2.0 ** np.ceil(np.log2(field.scales(root)))  # so that θ + h is exact
        A, error, kinked, straight = _along_axes(field, root, scales, rounding)
        kinked |= _hidden_kinks(field, root, straight, rounding, A, error)
        row_sums, sum_error = _row_sums(field, root, scales.min(), rounding, A, error)
        A = sparse.csr_array(A + sparse.diags_array(row_sums - A.sum(axis=1)))
        slope = Slope(A.toarray(), row_sums, rounding)
        blur, lost = _relative_errors(field, root, slope, _plausible(error, sum_error))
    if kinked.any() and not PROMISED_ERROR / 100 < blur < 0.1:  # else a bend can pass for a kink
        raise NoTheoryError(
            f"The mean update of {field.name_entries(np.flatnonzero(kinked).tolist())} has a kink "
            "or a jump at θ*, as a maximum has where values tie, so the limit is not the Gaussian "
            "of a Lyapunov equation.",
            "Smooth the update there, or simulate it.",
            name="kink",
        )
    if not kinked.any() and (max(blur, lost) <= PROMISED_ERROR or grows(slope.A)):
        return slope
    if kinked.any() or max(blur, lost) < 0.1:
        raise PrecisionError(
            "Rounding in the update leaves fewer than six digits of its limit law: the slowest "
            "mode is a small difference of large slopes, or a kink lies very near θ*.",
            "Use a smaller gamma, or subtract the level from the values, as relative rules do.",
            name="lost digits",
        )
    raise NoTheoryError(
        "The root of the mean update is not isolated, as far as rounding can tell: along some "
        "direction nothing pulls θ back, so there is no limit law.",
        "Pin that direction, as by a relative term or independent features, or simulate it.",
        name="no isolated root",
    )


def grows(A: Floats) -> bool:
    """Whether a mode grows faster than any error of a differenced A could make it."""
    return bool(np.linalg.eigvals(A).real.max() > 1e-5 * np.abs(A).max())


def _derivatives(up: Floats, down: Floats, steps: Floats, rounding: Floats) -> _Derivatives:
    """From the changes [step, n] on either side, at the longest step that the shorter confirm.

    Each side's slope lies in an interval that rounding sets, which narrows as the step grows.
    Curvature or a kink at last leaves the intervals with no point in common (Lepski's rule).
    """
    right, left = (
        (RATIO * side[:-1] - side[1:]) / (RATIO - 1) for side in (up / steps, -down / steps)
    )
    central = (up - down) / (2 * steps)
    central = (RATIO**2 * central[:-1] - central[1:]) / (RATIO**2 - 1)
    error = rounding / steps[:-1]
    low = np.maximum.accumulate(np.maximum(left, right) - _SLACK * error)
    high = np.minimum.accumulate(np.minimum(left, right) + _SLACK * error)
    confirmed = (low <= high).sum(axis=0)

    def at(values: Floats, level: np.ndarray) -> Floats:
        return values[level.clip(0, len(values) - 1), np.arange(len(level))]

    value, error = at(central, confirmed - 1), at(error, confirmed - 1)
    # The sides of a kink are as far apart at every step. Those of a curve part as the step grows.
    gap, later_gap = at(right - left, confirmed - 1), at(right - left, confirmed + 1)
    kink = np.where(np.abs(gap - later_gap) <= 2 * _SLACK * error, np.abs(later_gap), 0.0)
    kink[confirmed == len(central)], kink[confirmed == 0] = 0.0, np.inf
    return _Derivatives(np.where(np.abs(value) > error, value, 0.0), error, rounding / error, kink)


def _along_axes(
    field: MeanField, root: Floats, scales: Floats, rounding: Floats
) -> tuple[sparse.csr_array, sparse.csr_array, Bools, Floats]:
    """A, its errors, the rows that have kinks, and a short move of each entry that meets none."""
    steps = np.outer(STEPS, scales)
    changes = field.differences(root, np.vstack([steps, -steps]))
    rows, columns = sum(map(abs, changes), sparse.eye_array(len(root))).nonzero()
    up, down = np.split(np.array([change[rows, columns] for change in changes]), 2)
    found = _derivatives(up, down, steps[:, columns], rounding[rows])
    sizes = np.bincount(rows, np.nan_to_num(np.abs(found.value)) * scales[columns], len(root))
    kinked = found.kink * scales[columns] > 0.1 * PROMISED_ERROR * sizes[rows]
    straight = _OBLIQUE_STEP * scales
    np.fmin.at(straight, columns, found.step)
    value = np.nan_to_num(found.value, posinf=0.0, neginf=0.0)
    A, error = (
        sparse.csr_array((each, (rows, columns))) for each in (value, found.error * (value != 0))
    )
    return A, error, np.isin(np.arange(len(root)), rows[kinked]), straight


def _hidden_kinks(
    field: MeanField,
    root: Floats,
    straight: Floats,
    rounding: Floats,
    A: sparse.csr_array,
    error: sparse.csr_array,
) -> Bools:
    """A kink can hide from the axes, as where one table picks among another's equal values."""
    center, kinked = field.mean(root), np.zeros(len(root), dtype=bool)
    moves = straight * np.random.default_rng(0).uniform(-1, 1, (_PROBES, len(root)))
    for move in *moves, *-moves:
        first, second = (field.mean(root + k * move) - center for k in (1 / RATIO, 1))
        change = (RATIO**2 * first - second) / (RATIO - 1)
        kinked |= ~(np.abs(change - A @ move) <= _SLACK * (RATIO * rounding + error @ np.abs(move)))
    return kinked


def _row_sums(
    field: MeanField,
    root: Floats,
    scale: float,
    rounding: Floats,
    A: sparse.csr_array,
    error: sparse.csr_array,
) -> tuple[Floats, Floats]:
    """A·1 and its error. A common shift moves no value past another, so its step can be long."""
    center, steps = field.mean(root), scale * np.append(STEPS, [1 / RATIO, 1])[:, None]
    up, down = (np.array([field.mean(root + h) - center for h in side]) for side in (steps, -steps))
    found, summed = _derivatives(up, down, steps, _FAR_ROUNDING * rounding), error.sum(axis=1)
    # The diagonal will take up the difference, and must be large enough to bear it.
    bears = np.abs(A.diagonal()) >= 1e-3 * abs(A).sum(axis=1)
    better = (found.kink == 0) & (found.error <= summed) & bears
    sums = np.where(better, found.value, A.sum(axis=1))
    errors = np.where(better, found.error, summed)
    if better.all() and (sums - errors).max() <= (sums + errors).min():
        sums[:] = np.median(sums)  # the constants are a mode, which some measures ignore
    return sums, errors + EPS * np.abs(A.diagonal())


def _plausible(error: sparse.csr_array, sum_error: Floats) -> sparse.csr_array:
    """A matrix that the error of A could be."""
    change = error.copy()
    change.data *= np.random.default_rng(0).uniform(-1, 1, error.nnz)
    return change + sparse.diags_array(sum_error - change.sum(axis=1))


def _relative_errors(
    field: MeanField, root: Floats, slope: Slope, dA: sparse.csr_array
) -> tuple[float, float]:
    """That of θ*, and that of A⁻¹, which moves with the errors of both A and θ*."""
    sizes, scales = np.abs(slope.A).sum(axis=1, keepdims=True), field.scales(root)
    lu, pivots, singular = lapack.dgetrf(slope.A / sizes)
    if singular or not sizes.all():
        return np.inf, np.inf

    def solve(columns: Floats) -> Floats:
        return lapack.dgetrs(lu, pivots, columns / sizes)[0]

    def size(columns: Floats) -> np.floating:
        return np.abs(columns / scales[:, None]).max()

    signs = np.random.default_rng(0).uniform(-1, 1, (len(root), _PROBES))
    root_error = solve(slope.rounding[:, None] * signs)
    # If A still steers back from a million such errors away, then it changes by less over one.
    far = root_error / PROMISED_ERROR
    back = solve(np.array([field.mean(root + move) for move in far.T]).T)
    errors = size(solve(dA @ root_error)), size(back - far) * PROMISED_ERROR**2
    worst = size(root_error), np.max(errors) / size(root_error)
    return tuple(np.nan_to_num(worst, nan=np.inf).tolist())
