"""The solution of (A + s)X + X(A + s)ᵀ + Σ_Δ = 0 on a reduction, with its rounding error."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from savar.numerics.arrays import EPS, Floats, require_memory
from savar.numerics.doubling import DoublingSolver, refine
from savar.numerics.lyapunov import SchurSolver
from savar.problem.measures import Measure
from savar.theory.reduction import Reduction


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """A reduction's data in the coordinates of an orthonormal basis of its core."""

    reduction: Reduction
    basis: Floats

    @cached_property
    def core_noise(self) -> Floats:
        return self.basis.T @ self.reduction.core_noise @ self.basis

    @cached_property
    def inputs(self) -> Floats:
        return np.asfortranarray(self.reduction.times_inputs(self.basis))  # laid out as Yᵀ is

    @cached_property
    def _pooled_noise(self) -> Floats:
        return self.basis[len(self.reduction.kept) :].T @ self.reduction.pooled_noise

    def cross_forcing(self, Z: Floats) -> Floats:
        """Z·Lᵀ + W·Σ_Δ, on the followers' columns."""
        forcing = Z @ self.inputs.T
        if len(self.reduction.pooling):
            forcing += self._pooled_noise
        return forcing


@dataclass(frozen=True, eq=False, repr=False)
class BlockCovariance:
    """X in blocks. With Z = Cov(z) and Y_j = Cov(z, θ_j) for a follower j:

        (K + s)Z + Z(K + s)ᵀ + WΣ_ΔWᵀ = 0
        (K + 2s − r_j)·Y_j + Z·L_jᵀ + (WΣ_Δ)_j = 0
        (r_i + r_j − 2s)·X_ij = L_i·Y_j + L_j·Y_i + Σ_Δ,ij

    The diagonal never needs the d × d matrix.
    """

    frame: Frame
    shift: float
    Z: Floats
    Y: Floats

    @classmethod
    def by_schur(cls, frame: Frame, shift: float, solver: SchurSolver) -> "BlockCovariance":
        Z = solver.lyapunov(shift, frame.core_noise)
        shifts = 2 * shift - frame.reduction.rates
        if len(shifts) > len(Z) > 100 and not (len(frame.reduction.pooling) or np.ptp(shifts)):
            # One matrix serves all followers, and Z has fewer columns than Z·Lᵀ.
            return cls(frame, shift, Z, solver.sylvester(shifts[: len(Z)], Z) @ frame.inputs.T)
        Y = frame.cross_forcing(Z)
        return cls(frame, shift, Z, solver.sylvester(shifts, Y) if Y.size else Y)

    @classmethod
    def by_doubling(cls, reduction: Reduction, shift: float) -> tuple["BlockCovariance", Floats]:
        """With iterative refinement, which also gives the error of each variance."""
        drift, margins = reduction.drift, reduction.rates - shift
        frame = Frame(reduction, np.eye(drift.size))  # no other keeps the small variances apart
        solver = DoublingSolver(drift, shift, reduction.rates.max(initial=0.0))

        def lyapunov_operator(Z: Floats) -> Floats:
            product = drift.times(Z, shift)
            return product + product.T

        Z, correction = refine(solver.lyapunov, lyapunov_operator, reduction.core_noise)
        core_errors = np.abs(correction.diagonal()) + EPS * np.abs(Z.diagonal())
        Y, _ = refine(
            partial(solver.sylvester, margins),
            partial(drift.times, shift=shift - margins),
            frame.cross_forcing(Z),
        )
        solution = cls(frame, shift, Z, Y)
        errors = solution.variance_errors(core_errors)
        if Y.size:
            # A slow follower averages out its inputs' errors, as it does the inputs themselves.
            inputs = np.abs(reduction.inputs)
            terms = np.abs(solver.sylvester(margins, np.abs(Z) @ inputs.T)) + np.abs(solution.Y)
            relative = np.max(core_errors / np.abs(Z.diagonal()))
            filtered = relative * np.einsum("jk,kj->j", inputs, terms) / margins
            errors[reduction.followers] = np.fmin(errors[reduction.followers], filtered)
        return solution, np.maximum(errors, EPS * np.abs(solution.variances))

    @cached_property
    def variances(self) -> Floats:
        system = self.frame.reduction
        variances, kept = np.zeros(system.size), self.frame.basis[: len(system.kept)]
        variances[system.kept] = np.vecdot(kept @ self.Z, kept)
        noise = system.noise if system.noise.ndim == 1 else system.noise.diagonal()
        inflow = np.einsum("jk,kj->j", self.frame.inputs, self.Y) + noise / 2
        variances[system.followers] = inflow / (system.rates - self.shift)
        return variances

    @cached_property
    def matrix(self) -> Floats:
        system, basis = self.frame.reduction, self.frame.basis
        kept, followers, margins = system.kept, system.followers, system.rates - self.shift
        require_memory(system.size**2, "The covariance matrix", "Use amse() or variances().")
        X, Y = np.zeros((system.size, system.size)), basis @ self.Y
        among_kept, across = basis[: len(kept)] @ self.Z @ basis[: len(kept)].T, Y[: len(kept)]
        X[np.ix_(kept, kept)] = (among_kept + among_kept.T) / 2
        X[np.ix_(kept, followers)], X[np.ix_(followers, kept)] = across, across.T
        inflow = system.times_inputs(Y)
        inflow += np.diag(system.noise / 2) if system.noise.ndim == 1 else system.noise / 2
        X[np.ix_(followers, followers)] = (inflow + inflow.T) / (margins[:, None] + margins)
        return X

    def trace(self, measure: Measure) -> float:
        """tr(E·X·Eᵀ)."""
        weights, shift = measure.matrix, measure.shift
        if weights is None:
            trace = self.variances.sum()
        elif (weights != 0).sum(axis=1).max(initial=0) <= 1:
            trace = (weights**2 @ self.variances).sum()
        else:
            trace = (weights * (weights @ self.matrix)).sum()
        if shift is not None:
            with_shift = self.matrix @ shift
            trace += 2 * measure(with_shift).sum() - measure.n_outputs * (shift @ with_shift)
        return float(trace)

    def variance_errors(self, core_errors: Floats) -> Floats:
        """[d] the error of each variance, given those of the core's."""
        system = self.frame.reduction
        errors = EPS * np.abs(self.variances)
        errors[system.kept] += core_errors[: len(system.kept)]
        inherited = np.abs(system.inputs) @ np.sqrt(core_errors) / system.rates
        errors[system.followers] += inherited**2 * system.rates / (system.rates - self.shift)
        return errors
