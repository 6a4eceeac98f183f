"""The moments of the limit law, pooled over independent batches."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from savar.numerics.arrays import Floats
from savar.theory.dense import covariance_root
from savar.theory.ties.diffusion import PathBatch, Sampler


@dataclass(frozen=True, eq=False, repr=False)
class SampledMoments:
    """`coarse` repeats the first of the `batches` with steps twice as long, under the same noise.

    The change in the AMSE between the two is extrapolated to steps of length zero (Richardson),
    and scales every second moment. All errors but `standard_error` are relative to the AMSE.
    """

    sampler: Sampler
    batches: list[PathBatch]
    coarse: list[PathBatch]
    multiple: float = 1.0  # of second moments

    @cached_property
    def _replicates(self) -> Floats:
        return _replicates(self.batches)

    @cached_property
    def _size(self) -> float:
        return float(np.abs(self._replicates).mean()) or 1.0

    @cached_property
    def _corrections(self) -> Floats:
        changes = _replicates(self.batches[: len(self.coarse)]) - _replicates(self.coarse)
        return self.sampler.extrapolation * changes / self._size

    @cached_property
    def scale(self) -> float:
        return self.multiple * max(1 + float(self._corrections.mean()), 0.0)

    @cached_property
    def sampling_error(self) -> float:
        return _standard_error(self._replicates / self._size)

    @cached_property
    def correction_error(self) -> float:
        """The sampling error of the extrapolation."""
        return _standard_error(self._corrections)

    def step_error(self, margin: float = 0.0) -> float:
        """The order of convergence is known only roughly, so a third of the correction is in doubt.

        `margin` first takes that many standard errors off the correction.
        """
        return (abs(float(self._corrections.mean())) - margin * self.correction_error) / 3

    @property
    def error(self) -> float:
        errors = self.sampling_error, self.correction_error, self.step_error()
        return math.hypot(*errors, self.sampler.least_error)

    @property
    def amse(self) -> float:
        return self.scale * max(float(self._replicates.mean()), 0.0)

    @property
    def standard_error(self) -> float:
        return self.error * self.scale * float(np.abs(self._replicates).mean())

    @cached_property
    def mean(self) -> Floats:
        return math.sqrt(self.scale) * np.mean([batch.mean for batch in self.batches], axis=0)

    @cached_property
    def variances(self) -> Floats:
        """About the mean. A control variate can take a tiny one below zero; the sum is kept."""
        variances = self.scale * self.sampler.covariance(self.batches, diagonal=True)
        kept = variances.clip(0)
        return kept * max(variances.sum(), 0) / kept.sum() if kept.any() else kept

    @cached_property
    def second_moment(self) -> Floats:
        """E[ZZᵀ], with the negative eigenvalues of sampling error taken out of the correlations."""
        covariance = self.sampler.covariance(self.batches, diagonal=False)
        varies = covariance.diagonal() > 0
        root = covariance_root(covariance * np.outer(varies, varies))
        sizes = np.vecdot(root, root)
        root *= np.sqrt(self.variances / np.where(sizes > 0, sizes, np.inf))[:, None]
        return root @ root.T + np.outer(self.mean, self.mean)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return math.sqrt(self.scale) * self.sampler.sample(self.batches, count, rng)


def _replicates(batches: list[PathBatch]) -> Floats:
    """Independent values of the AMSE, to first order about the pooled mean."""
    mean = np.mean([batch.mean for batch in batches], axis=0)
    return np.concatenate([b.variance + (2 * b.mean - mean) @ mean + b.scatter for b in batches])


def _standard_error(values: Floats) -> float:
    return float(np.std(values, ddof=1)) / math.sqrt(len(values))
