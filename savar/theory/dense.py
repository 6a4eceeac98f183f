"""A linearisation that is kept as dense matrices."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from savar.errors import ArgumentError
from savar.numerics.arrays import EPS, Bools, Floats, finite_array, is_constant
from savar.numerics.chains import edges, reachable
from savar.numerics.drift import Drift
from savar.numerics.eigenvalues import Rate


@dataclass(frozen=True, eq=False, repr=False)
class DenseSystem:
    """θ̃ ← θ̃ + α·(Aθ̃ + Δ), where Δ has the long-run covariance `noise_covariance`."""

    A: Floats
    noise_covariance: Floats
    visit_rates: Floats | None = None  # π, where the step is counted by visits
    row_sums: Floats | None = None  # A·1, where it is known without cancellation
    feedback: tuple[Floats, Floats] | None = None  # (u, v): the drift is A − u·vᵀ
    correlation_time: float = 0.0  # steps over which Δ is far from white, where that is known
    linear_within: float = np.inf  # how far from θ* the update keeps this A and this noise

    @classmethod
    def checked(cls, A: Any, noise_covariance: Any) -> "DenseSystem":
        """From a user's matrices. A vector of variances stands for a diagonal covariance."""
        A = np.atleast_2d(finite_array(A, "A"))
        noise = finite_array(noise_covariance, "noise_covariance")
        noise = np.diag(np.atleast_1d(noise)) if noise.ndim < 2 else noise
        if A.size == 0 or A.shape != (len(A), len(A)) or noise.shape != A.shape:
            raise ArgumentError(
                f"A has shape {A.shape} and noise_covariance {noise.shape}.",
                "Give two square matrices of one size.",
            )
        if not _is_covariance(noise):
            raise ArgumentError(
                "noise_covariance must be symmetric and positive semidefinite.", "Give E[ΔΔᵀ]."
            )
        return cls(A, (noise + noise.T) / 2)

    @property
    def size(self) -> int:
        return len(self.A)

    @property
    def noise(self) -> Floats:
        """The diagonal of Σ_Δ."""
        return self.noise_covariance.diagonal()

    @cached_property
    def drift(self) -> Drift:
        return Drift(self.A, self.row_sums, self.feedback)

    def noise_root(self) -> Floats:
        return covariance_root(self.noise_covariance)

    def times(self, G: Floats) -> "DenseSystem":
        """The system under the matrix gain G."""
        sums = None if self.row_sums is None else G @ self.row_sums
        return DenseSystem(G @ self.A, G @ self.noise_covariance @ G.T, row_sums=sums)

    def scaled(self, factor: float | Floats) -> "DenseSystem":
        """The system whose steps, all or entry by entry, are this many times as large."""
        rows = np.reshape(factor, (-1, 1))
        sums = None if self.row_sums is None else factor * self.row_sums
        return DenseSystem(rows * self.A, rows * self.noise_covariance * factor, row_sums=sums)

    def at_exponent(self, exponent: float) -> "DenseSystem":
        """The system for the step g/k^exponent: a visit count k = πn scales it by π^(−exponent)."""
        return self if self.visit_rates is None else self.scaled(self.visit_rates ** (1 - exponent))

    def feeding(self, entries: Bools) -> Bools:
        """These entries, and all that their updates depend on."""
        return entries if entries.all() else reachable(*edges(self.A)[:2], entries)

    def restricted(self, kept: Bools) -> "DenseSystem":
        """The system on entries that depend on no others."""
        block, sums = np.ix_(kept, kept), None if self.row_sums is None else self.row_sums[kept]
        return DenseSystem(self.A[block], self.noise_covariance[block], row_sums=sums)

    @cached_property
    def has_level_mode(self) -> bool:
        """Whether the constant vector is an eigenvector of A."""
        if self.row_sums is not None:
            return is_constant(self.row_sums)
        return bool(np.ptp(self.A.sum(axis=1)) <= 8 * EPS * self.drift.norm)

    def without_level(self) -> "DenseSystem":
        return replace(self, feedback=self.drift.without_level(int(self.noise.argmin())).feedback)

    def margin(self, rate: Rate, shift: float) -> float:
        return rate.margin(shift)


@dataclass(frozen=True, eq=False, repr=False)
class PooledSystem(DenseSystem):
    """A = U·S − I, where row x of S [n, d] is a law on the pairs of state x. The noise is any."""

    S: sparse.csr_array = field(kw_only=True)

    def without_level(self) -> "PooledSystem":
        """A state's value is fed back, so that the drift keeps its form."""
        push = np.full(self.size, 2 * self.drift.norm)
        quietest = int((self.S.power(2) @ self.noise).argmin())
        return replace(self, feedback=(push, self.S[[quietest]].toarray()[0]))


def covariance_root(covariance: Floats) -> Floats:
    """R with RRᵀ = covariance. Working on correlations keeps the digits of small variances."""
    deviations, correlation = _correlation(covariance)
    values, vectors = np.linalg.eigh(correlation)
    return deviations[:, None] * vectors * np.sqrt(values * (values > len(values) * EPS))


def _correlation(covariance: Floats) -> tuple[Floats, Floats]:
    deviations = np.sqrt(np.abs(covariance.diagonal()))
    divisors = np.where(deviations > 0, deviations, deviations.max() or 1.0)
    return deviations, covariance / divisors / divisors[:, None]


def _is_covariance(matrix: Floats) -> bool:
    correlation = _correlation(matrix)[1]
    if np.count_nonzero(correlation) == np.count_nonzero(correlation.diagonal() > 0):
        return True
    try:
        np.linalg.cholesky(correlation + 1e-8 * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return bool(np.abs(correlation - correlation.T).max() < 1e-8)
