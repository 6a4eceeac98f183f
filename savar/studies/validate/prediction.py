"""What the theory claims about √n·error at the last step."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from savar.errors import ArgumentError, InfiniteVarianceError, TooLargeError
from savar.numerics.arrays import Floats, require_memory
from savar.problem.schedules import Geometric, Schedule
from savar.studies.forecast.reading import mean_and_error
from savar.theory.dense import DenseSystem
from savar.theory.limit import Limit
from savar.theory.linearization import Linearization

MAX_MATRIX_SIZE = 1500  # larger errors are judged by their size and mean alone
_NORMAL_95 = 1.959964
_QUANTILE_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Prediction:
    """`mean` and `second_moment` are None where the theory gives only n·MSE."""

    n_mse: float
    standard_error: float = 0.0
    mean: Floats | None = None
    second_moment: Any = None
    method: str = ""
    limit: Limit | None = None
    slope: float = -1.0  # of log MSE against log n

    @classmethod
    def of(cls, lin: Linearization, schedule: Schedule, n: int, error: Any) -> "Prediction":
        """The limit law, or the leading term of the MSE under a step that is slower than 1/n."""
        measure = lin.measure(error, norms=True)
        if isinstance(schedule, Geometric) and schedule.final == 0:
            return cls(math.inf, method="the steps have a finite sum", slope=0.0)
        if lin.amse(schedule, error) == math.inf:
            slope = 0.0 - lin.decay_rate(schedule, error)
            mean = None if lin.ties_matter or measure.norm else np.zeros(measure.n_outputs)
            with suppress(InfiniteVarianceError):
                n_mse = n * float(lin.mse(schedule, steps=n, error=error))
                return cls(n_mse, mean=mean, method="leading term of the MSE", slope=slope)
            return cls(math.inf, method="eigenvalue test", slope=slope)
        limit, matrix = lin.limit(schedule, error), None
        if measure.norm:
            return cls(limit.amse, limit.standard_error, method=limit.method)
        with suppress(TooLargeError):
            matrix = limit.covariance if measure.n_outputs <= MAX_MATRIX_SIZE else None
        return cls(limit.amse, limit.standard_error, limit.mean, matrix, limit.method, limit)

    def with_covariance(self, covariance: Any, size: int) -> "Prediction":
        """The same mean, with the user's Σ∞."""
        require_memory(size**2, "A covariance of this error", "Use error= with a few weights.")
        try:
            matrix = DenseSystem.checked(np.eye(size), covariance).noise_covariance
        except ArgumentError:
            raise ArgumentError(
                "covariance must be a symmetric, positive semidefinite matrix of shape "
                f"{(size, size)}.",
                "Give lim n·E[eeᵀ], for the error e.",
            ) from None
        size_and_shape = float(np.trace(matrix)), 0.0, self.mean, matrix
        return Prediction(*size_and_shape, method="the given covariance", slope=self.slope)

    def relative_spread(self) -> float:
        """The standard deviation of one run's squared error over its mean, if Gaussian; or 0."""
        if self.second_moment is None:
            return 0.0
        bias = 0.0 if self.mean is None else self.mean @ self.mean / self.n_mse
        return math.sqrt(2 * max(np.sum((self.second_moment / self.n_mse) ** 2) - bias**2, 0.0))

    def coverage(self, errors: Floats) -> tuple[float, float] | None:
        """The share of noisy entries inside their 95% interval, and its standard error."""
        if self.second_moment is None or self.mean is None:
            return None
        reach = _NORMAL_95 * np.sqrt(np.maximum(self.second_moment.diagonal() - self.mean**2, 0))
        low, high = self.mean - reach, self.mean + reach
        if self.limit is not None and self.mean.any():  # ties, so not Gaussian
            low, high = np.quantile(self.limit.sample(_QUANTILE_DRAWS), [0.025, 0.975], axis=0)
        noisy = high - low > 1e-6 * (high - low).max()
        inside = (low <= errors) & (errors <= high)
        return mean_and_error(inside[:, noisy].mean(axis=1)) if noisy.any() else None
