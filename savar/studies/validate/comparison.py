"""Tests of a sample of √n·error. A difference counts if it is both significant and large."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from savar.numerics.arrays import Floats
from savar.studies.forecast.reading import mean_and_error
from savar.studies.validate.prediction import Prediction
from savar.studies.validate.sample import squared_norms

LEVEL = 1e-4  # the chance that one test objects to a sample from the predicted law
TOLERANCE = 0.1  # on n·MSE, and on the bias's share of it
SHAPE_TOLERANCE = 0.15  # on the whitened covariance, in the Frobenius norm
RANK_TOLERANCE = 0.03  # on the chance that a run of one sample exceeds a run of the other
_FAINT = 0.01  # directions with less than this share of the largest variance count for less
_AXES = 30


class Test(NamedTuple):
    difference: float
    p_value: float
    tolerance: float
    symptom: str  # if it objects

    def objects(self, slack: float = 1.0) -> bool:
        return self.p_value < LEVEL and self.difference > slack * self.tolerance


class Comparison(NamedTuple):
    """A sample beside a prediction. None marks a test that the prediction does not allow."""

    bias: Test | None  # of ‖mean − predicted mean‖², as a share of the MSE
    size: Test  # of the larger n·MSE, in excess of the smaller
    shape: Test | None  # of the relative distance between the whitened second moments
    is_precise: bool  # whether an error of a factor 1.5 is ruled out, by 2.5 standard errors

    def objection(self, slack: float = 1.0) -> str:
        """The first, if there is any with the tolerances multiplied by `slack`."""
        tests = self.bias, self.size, self.shape
        return next((test.symptom for test in tests if test and test.objects(slack)), "")


def compare(errors: Floats, prediction: Prediction) -> Comparison:
    """Hold errors[run, entry] against a finite, positive prediction.

    Their mean square is taken to have a gamma law, with its own spread or a Gaussian's if larger.
    """
    runs, spread = len(errors), prediction.relative_spread()
    ratio, error = mean_and_error(squared_norms(errors) / prediction.n_mse)
    sampling = max(error / (ratio or 1.0), spread / math.sqrt(runs))
    noise = math.hypot(sampling, prediction.standard_error / prediction.n_mse)
    k, excess = max(noise, 1e-6) ** -2, excess_of(ratio, 1.0)
    p = float(2 * min(special.gammainc(k, k * ratio), special.gammaincc(k, k * ratio)))
    symptom = f"The gap to the limit is too wide to be the chance of {runs:,} runs."
    return Comparison(
        bias=None if prediction.mean is None else _bias_test(errors, prediction.mean),
        size=Test(excess, p, TOLERANCE, symptom),
        shape=_shape_test(errors, prediction.second_moment) if spread else None,
        is_precise=math.log1p(excess) + 2.5 * noise < math.log(1.5),
    )


def excess_of(first: float, second: float) -> float:
    """By what share the larger of two sizes exceeds the smaller."""
    low, high = sorted((first, second))
    return 0.0 if low == high else high / low - 1 if low else math.inf


def squared_bias(errors: Floats, center: Floats | float = 0.0) -> float:
    """‖E[error] − center‖², less what the noise of a sample mean adds to it."""
    mean, runs = errors.mean(axis=0), len(errors)
    variance = max(squared_norms(errors).mean() - mean @ mean, 0.0)
    return max(float(np.sum((mean - center) ** 2) - variance / max(runs - 1, 1)), 0.0)


def _bias_test(errors: Floats, mean: Floats) -> Test:
    """The p-value takes all the variance to lie in one direction, which is the worst case."""
    runs, excess, mse = len(errors), squared_bias(errors, mean), squared_norms(errors).mean()
    variance, share = max(mse - squared_bias(errors), 0.0), float(excess / mse) if mse else 0.0
    p = float(special.fdtrc(1, runs - 1, 1 + runs * excess / variance)) if variance else 0.0
    symptom = f"A bias that the limit does not have makes up {share:.0%} of the MSE."
    return Test(share, p, TOLERANCE, symptom)


def _whitening(second_moment: Floats) -> tuple[Floats, Floats]:
    """W and t, such that error·W has the second moment diag(t), with t near 1 unless faint."""
    values, vectors = np.linalg.eigh(second_moment)
    values = np.maximum(values, 0)
    padded = values + _FAINT * values[-1]
    return vectors / np.sqrt(padded), values / padded


def _shape_test(errors: Floats, second_moment: Floats) -> Test:
    """U, the mean of ⟨yyᵀ − T, zzᵀ − T⟩ over distinct runs y and z, estimates ‖E[yyᵀ] − T‖².

    For Gaussian y, runs·U tends to Σ_{i≤j} 2·tᵢtⱼ·(χ²₁ − 1). One χ² with the same first three
    cumulants gives the p-value, widened if the runs have heavier tails. This needs no more runs
    than entries.
    """
    W, t = _whitening(second_moment)
    y, runs = errors @ W, len(errors)
    total, squares = y.T @ y - runs * np.diag(t), squared_norms(y)
    own = squares**2 - 2 * (y**2 @ t) + t @ t
    U = (np.sum(total**2) - own.sum()) / (runs * (runs - 1))
    second = 2 * (np.sum(t**2) ** 2 + np.sum(t**4))
    third = 4 * (np.sum(t**3) ** 2 + np.sum(t**6))
    freedom = second**3 / third**2
    kurtosis = np.mean((squares / (squares.mean() or 1.0)) ** 2) / (1 + 2 * (t @ t) / t.sum() ** 2)
    heaviness = max(own.mean() / (t.sum() ** 2 + t @ t), kurtosis, 1.0)
    p = special.chdtrc(freedom, max(freedom + runs * U / heaviness * second / third, 0.0))
    symptom = "The covariance does not have the limit's shape."
    return Test(math.sqrt(max(U, 0.0) / (t @ t)), float(p), SHAPE_TOLERANCE, symptom)


def predictions_differ(claim: Prediction, other: Prediction) -> bool:
    """Whether they are further apart than half of what a sample is allowed."""
    shift = 0.0 if claim.mean is None or other.mean is None else claim.mean - other.mean
    if excess_of(claim.n_mse, other.n_mse) > TOLERANCE / 2:
        return True
    if np.sum(np.square(shift)) > TOLERANCE / 2 * claim.n_mse:
        return True
    if claim.second_moment is None or other.second_moment is None or claim.n_mse == 0:
        return False
    W, t = _whitening(claim.second_moment)
    distance = np.linalg.norm(W.T @ other.second_moment @ W - np.diag(t)) / np.linalg.norm(t)
    return bool(distance > SHAPE_TOLERANCE / 2)


def samples_differ(first: Floats, second: Floats, rounding: float) -> bool:
    """In their MSE, or by rank: in the norm, and along the principal axes of both together.

    They may have any tails. Runs of `second` that diverged count only by their number.
    """
    from scipy.stats import mannwhitneyu

    lost, runs = ~np.isfinite(squared_norms(second)), len(first)
    if sizes_differ(np.zeros(runs), 1.0 * lost):
        return True
    pooled = np.vstack([first, second := second[~lost]])
    if lost.all() or np.ptp(pooled, axis=0).max() <= rounding:
        return False
    squares = squared_norms(pooled)
    if max(np.ptp(first, axis=0).max(), np.ptp(second, axis=0).max()) <= rounding:  # no chance
        return bool(np.sum((first[0] - second[0]) ** 2) > TOLERANCE**2 / 4 * squares.max())
    floor = rounding**2 * first.shape[1]
    if sizes_differ(squares[:runs] + floor, squares[runs:] + floor):
        return True
    _, lengths, axes = np.linalg.svd(pooled[:: math.ceil(len(pooled) / 1000)], full_matrices=False)
    along = pooled @ axes[lengths > 0.01 * lengths[0]][:_AXES].T
    features = np.column_stack([np.sqrt(squares), along, np.abs(along - np.median(along, axis=0))])
    features = np.round(features / (rounding or 1e-9 * np.abs(features).max()))
    features = features[:, np.ptp(features, axis=0) > 1]
    if not features.size:
        return False
    test = mannwhitneyu(features[:runs], features[runs:], method="asymptotic")
    effect = np.abs(test.statistic / (runs * len(second)) - 0.5)
    return bool(((test.pvalue < LEVEL / features.shape[1]) & (effect > RANK_TOLERANCE)).any())


def sizes_differ(first: Floats, second: Floats, tolerance: float = TOLERANCE) -> bool:
    """Whether the means of two sets of non-negative values differ, by more than the tolerance.

    The test is Chernoff's bound on a random split of all the values leaving `first` as far from
    the mean, which is about ten times the true chance. Unlike a t-test, it is not misled where one
    set has missed a rare, large value.
    """
    if excess_of(first.mean(), second.mean()) <= tolerance:
        return False
    pooled = np.concatenate([first, second])
    values = (pooled - pooled.mean()) / np.ptp(pooled)
    values /= values.std()
    total, share = values[: len(first)].sum(), len(first) / len(pooled)

    def log_bound(log_t: float) -> float:
        t = math.copysign(math.exp(log_t), total)
        return np.logaddexp(math.log1p(-share), math.log(share) + t * values).sum() - t * total

    return bool(optimize.minimize_scalar(log_bound, bounds=(-12, 4)).fun < math.log(3 * LEVEL))
