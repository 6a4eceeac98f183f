"""What each pair's noise adds to the AMSE, from the adjoint of the Lyapunov equation."""

import numpy as np
from scipy import sparse

from savar.errors import PrecisionError
from savar.numerics.arrays import Floats, require_memory
from savar.numerics.drift import Drift
from savar.numerics.lyapunov import SchurSolver
from savar.problem.measures import Measure
from savar.theory.tabular import TabularSystem


class NoiseWeights:
    """The w with AMSE = Σ wᵢ/πᵢ, for a table under the visits clock and a frozen policy.

    There A does not depend on π, and Σ_Δ = diag(σ²/π). So wᵢ = g·σᵢ²·Yᵢᵢ, where

        (A + s)ᵀY + Y(A + s) + EᵀE = 0,    s = 1/(2g).

    With A = UV − I, and U no wider than the number of states, only Z = UᵀYU needs a Lyapunov
    equation, whose drift is K = VU − I. One Schur form of Kᵀ serves every gain.
    """

    def __init__(self, system: TabularSystem, measure: Measure) -> None:
        self._seen = system.feeding(measure.reads | ~measure.reads.any())
        if not self._seen.all():
            system, measure = system.restricted(self._seen), measure.on(self._seen)
        if measure.ignores_constants and system.has_level_mode:
            system = system.without_level()
        U, V = _factors(system)
        self._sigma2, self.is_noisy = system.sigma2, bool(system.sigma2.any())
        self._schur = SchurSolver(Drift((V @ U).T - np.eye(U.shape[1])))
        # From here on, the core's coordinates are those of the Schur basis.
        U, self._V = U @ self._schur.basis, (V.T @ self._schur.basis).T
        self._direct, self._pulled = _gram(measure, U.T)
        self._forcing = self._pulled @ U

    def at_gain(self, gain: float) -> Floats:
        """[size] w for the step gain/n(x, u), which must be above the threshold."""
        shift = 0.5 / gain
        with np.errstate(all="ignore"):
            Z = self._schur.lyapunov(shift, self._forcing)
            across = self._resolvent(2 * shift - 1, self._pulled + Z @ self._V)  # UᵀY
            diagonal = (self._direct + 2 * np.vecdot(across.T, self._V.T)) / (2 - 2 * shift)
        return self._weights(gain * diagonal)

    def of_optimal_covariance(self) -> Floats:
        """[size] w for tr Σ*: Y = A⁻ᵀEᵀEA⁻¹, and −A⁻¹ = I − UK⁻¹V."""
        with np.errstate(all="ignore"):
            Z = self._resolvent(0.0, self._resolvent(0.0, self._forcing).T)
            through_core = 2 * self._resolvent(0.0, self._pulled) + Z @ self._V
        return self._weights(self._direct + np.vecdot(through_core.T, self._V.T))

    def _resolvent(self, shift: float, Q: Floats) -> Floats:
        """−(Kᵀ + shift)⁻¹·Q."""
        return self._schur.sylvester(np.full(Q.shape[1], shift), Q)

    def _weights(self, diagonal: Floats) -> Floats:
        if not diagonal.min() >= -1e-6 * diagonal.max() > -np.inf:
            raise PrecisionError(
                "Rounding swamps each pair's share of the variance at this gain.",
                "Use a smaller gamma, or the relative rule.",
            )
        weights = np.zeros(len(self._seen))
        weights[self._seen] = self._sigma2 * diagonal.clip(0)
        return weights


def _factors(system: TabularSystem) -> tuple[Floats, sparse.csr_array]:
    """Dense U and sparse V with UV = γPS − δ·1⊗μ."""
    size, n_states = system.P.shape
    require_memory(4 * size * n_states, "Each pair's share of the variance", "Use a smaller model.")
    U = np.column_stack([system.gamma * system.P.toarray(), np.full(size, -system.delta)])
    V = sparse.vstack([system.S, sparse.csr_array(system.mu[None])], format="csr")
    return (U, V) if system.delta else (U[:, :-1], system.S)


def _gram(measure: Measure, X: Floats) -> tuple[Floats, Floats]:
    """The diagonal of EᵀE, and X·EᵀE."""
    matrix = sparse.eye_array(measure.size) if measure.matrix is None else measure.matrix
    measured = measure(X)
    diagonal, product = (matrix * matrix).sum(axis=0), measured @ matrix
    if (shift := measure.shift) is not None:
        diagonal = diagonal + shift * (2 * matrix.sum(axis=0) + measure.n_outputs * shift)
        product = product + np.outer(measured.sum(axis=1), shift)
    return diagonal, product
