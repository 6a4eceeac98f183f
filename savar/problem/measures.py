"""Error measures: a linear map E and a norm, with MSE = E‖E·θ̃‖²."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from savar.errors import ArgumentError
from savar.numerics.arrays import EPS, Bools, Floats, moderate_array

# The measures that are no sum of squares, each with the nearest that is one.
NORMS = {"max": "full", "max-q": "q", "span": "centered"}


@dataclass(frozen=True, eq=False, repr=False)
class Measure:
    """E = `matrix` + 1⊗`shift`. None stands for the identity, and for no shift."""

    name: str
    size: int  # of θ
    matrix: Any = None  # [k, size], sparse or dense
    shift: Floats | None = None  # [size]
    norm: str | None = None  # "max" or "span"; None is the Euclidean norm

    @classmethod
    def centered(cls, size: int) -> "Measure":
        return cls("centered", size, shift=np.full(size, -1 / size))

    @classmethod
    def from_weights(cls, weights: Any, size: int) -> "Measure":
        """Each row of `weights` is one combination of θ̃; a vector is a single row."""
        if sparse.issparse(weights):
            moderate_array(sparse.csr_array(weights).data, "error")
            matrix = sparse.csr_array(weights, dtype=float)
        else:
            matrix = np.atleast_2d(moderate_array(weights, "error"))
        if matrix.ndim != 2 or matrix.shape[1] != size:
            raise ArgumentError(
                f"The error weights have shape {matrix.shape}.",
                f"Give a vector of length {size}, or a matrix with {size} columns and a row for "
                "each combination.",
            )
        return cls("weighted", size, matrix)

    @property
    def is_identity(self) -> bool:
        return self.matrix is None and self.shift is None

    @property
    def n_outputs(self) -> int:
        return self.size if self.matrix is None else self.matrix.shape[0]

    @cached_property
    def ignores_constants(self) -> bool:
        """Whether E·1 = 0, up to the rounding of the weights."""
        ones = np.ones(self.size)
        return bool((np.abs(self(ones)) <= 64 * EPS * self.absolute()(ones)).all())

    @property
    def reads(self) -> Bools:
        """[size] the entries of θ that have any weight."""
        read = np.ones(self.size) if self.matrix is None else abs(self.matrix).sum(axis=0)
        return (read > 0) | (self.shift is not None and self.shift != 0)

    def on(self, entries: Bools) -> "Measure":
        """The same map on these entries of θ, which must be all that it reads."""
        if self.reads[~entries].any():
            raise ArgumentError(
                "This error reads a table on a faster time scale, which has no limit law at this "
                "one.",
                "Give those entries the weight 0.",
            )
        matrix = sparse.eye_array(self.size, format="csr") if self.matrix is None else self.matrix
        shift = None if self.shift is None else self.shift[entries]
        return replace(self, size=int(entries.sum()), matrix=matrix[:, entries], shift=shift)

    def absolute(self) -> "Measure":
        """The same map with every term made positive: the scale of its rounding errors."""
        matrix = None if self.matrix is None else abs(self.matrix)
        shift = None if self.shift is None else np.abs(self.shift)
        return Measure(self.name, self.size, matrix, shift)

    def __call__(self, errors: Floats) -> Floats:
        """E applied along the last axis: [..., size] to [..., k]."""
        measured = errors
        if self.matrix is not None:
            flat = self.matrix @ errors.reshape(-1, self.size).T
            measured = flat.T.reshape(*errors.shape[:-1], self.n_outputs)
        return measured if self.shift is None else measured + (errors @ self.shift)[..., None]

    def norm_of(self, measured: Floats) -> Floats:
        """Values whose squares add up to the squared error: [..., k] as it is, or [..., 1]."""
        if self.norm is None:
            return measured
        if self.norm == "span":
            return np.ptp(measured, axis=-1, keepdims=True)
        return np.abs(measured).max(axis=-1, keepdims=True)

    def terms(self, errors: Floats) -> Floats:
        """`norm_of` E·θ̃."""
        return self.norm_of(self(errors))

    def of_covariance(self, covariance: Floats) -> Floats:
        """E·Σ·Eᵀ."""
        if self.is_identity:
            return covariance
        measured = self(self(covariance).T)
        return (measured + measured.T) / 2


def require_sum_of_squares(error: Any) -> None:
    """Refuse a norm where only a covariance is at hand."""
    if isinstance(error, str) and error in NORMS:
        raise ArgumentError(
            f'This needs an error that is a sum of squares, and "{error}" is not one.',
            f'Use error="{NORMS[error]}" here. amse() and forecast() take "{error}".',
        )


def without_model(error: Any, size: int, norms: bool) -> Measure:
    """The measure of this name, or of a user's weights, where θ is just a vector."""
    if not norms:
        require_sum_of_squares(error)
    if not isinstance(error, str):
        return Measure.from_weights(error, size)
    if error not in ("full", "centered", "max", "span"):
        raise ArgumentError(
            f'Without an MDP, error is "full", "centered", "max", "span" or weights: {error!r}.'
        )
    linear = Measure(error, size) if error in ("full", "max") else Measure.centered(size)
    return replace(linear, name=error, norm=error if error in NORMS else None)
