"""The Gaussian limit law: Lyapunov solutions whose accuracy is checked before they are given."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from scipy import linalg

from savar.errors import InfiniteVarianceError, PrecisionError, TooLargeError
from savar.numerics.arrays import Floats, Ints, require_memory
from savar.numerics.doubling import refine
from savar.numerics.eigenvalues import Complexes, Rate, eigenvalues, slowest, slowest_rate
from savar.numerics.lyapunov import SchurSolver
from savar.numerics.threads import dense_work
from savar.problem.measures import Measure
from savar.theory.covariance import BlockCovariance, Frame
from savar.theory.gain_search import minimize_gain
from savar.theory.law import Law, System
from savar.theory.reduction import Reduction, reduce
from savar.theory.tabular import TabularSystem

MAX_DENSE_STATES = 6000
_TRUSTED_ERROR = 1e-7  # for the Schur method's estimate, which is pessimistic
_PROMISED_ERROR = 1e-6
_REMEMBERED = 4

_Result = TypeVar("_Result")

# Given a solution and the error of each of its variances: the relative error of what is wanted.
_Demand = Callable[[BlockCovariance, Floats], float]

Part = tuple["GaussianLaw", Measure]


def require_dense(system: System, what: str, remedy: str) -> None:
    if isinstance(system, TabularSystem) and system.S.nnz > MAX_DENSE_STATES:
        raise TooLargeError(
            f"{what} needs dense matrices over {system.S.nnz:,} optimal pairs, and the limit is "
            f"{MAX_DENSE_STATES:,}.",
            remedy,
        )


class GaussianLaw(Law):
    """√n·θ̃ → N(0, Σ∞), where (gA + ½I)Σ∞ + Σ∞(gA + ½I)ᵀ + g²Σ_Δ = 0 and gA + ½I is Hurwitz.

    Under a slower step the same holds of n^(ρ/2)·θ̃, without the terms ½I.

    One Schur form serves every gain. Where its error estimate is too large for what was asked,
    the equation is solved again by doubling, and failing that a PrecisionError is raised.
    """

    method = "Lyapunov equation"

    def __init__(self, system: System, exponent: float = 1.0) -> None:
        super().__init__(system, exponent)
        self._recent: dict[tuple[str, float], Any] = {}

    @cached_property
    def _reduction(self) -> Reduction:
        return reduce(self.system)

    @cached_property
    def _schur(self) -> SchurSolver:
        return SchurSolver(self._reduction.excited.drift)

    @cached_property
    def _schur_frame(self) -> Frame:
        return Frame(self._reduction.excited, self._schur.basis)

    @cached_property
    def _quotient(self) -> "GaussianLaw":
        if not self.system.has_level_mode:
            return self
        return GaussianLaw(self.system.without_level(), self.exponent)

    def seen_by(self, measure: Measure) -> "GaussianLaw":
        """This law, on the quotient by the constants if they are a mode that `measure` ignores."""
        return self._quotient if not measure.is_identity and measure.ignores_constants else self

    def independent_parts(self, measure: Measure) -> list[Part]:
        """Laws, each with a measure, whose mean squares add up to that of `measure`."""
        return [(self.seen_by(measure), measure)]

    @cached_property
    def slowest_mode(self) -> Rate:
        """r = −max Re λ(A)."""
        if isinstance(self.system, TabularSystem) and self.system.has_chain_spectrum:
            return self.system.slowest_mode_by_chain()
        system = self._reduction
        with dense_work(system.drift.size):
            core = slowest_rate(system.drift, self._schur if system.excited is system else None)
        return slowest([core, Rate(float(system.rates.min(initial=math.inf)))])

    def rate(self, measure: Measure) -> Rate:
        return min(law.slowest_mode for law, _ in self.independent_parts(measure))

    def decay(self, ignore_level: bool = False) -> float:
        """r, on the quotient by the constants if `ignore_level` and they are a mode."""
        return (self._quotient if ignore_level else self).slowest_mode.value

    def eigenvalues(self) -> Complexes:
        system = self.system
        if isinstance(system, TabularSystem) and system.has_chain_spectrum:
            return system.eigenvalues_by_chain()
        with dense_work(system.size):
            if isinstance(system, TabularSystem) and system.delta:
                values = eigenvalues(system.A)
            else:
                core, rates = self._reduction.drift.matrix, self._reduction.rates
                values = np.append(eigenvalues(core), -rates[: system.size - len(core)])
        rightmost = values.real == values.real.max()
        return np.where(rightmost, -self.decay() + 1j * values.imag, values)

    def amse(self, gain: float, measure: Measure) -> tuple[float, float]:
        shift, parts = self.growth / gain, self.independent_parts(measure)
        try:
            trace = sum(law._solve(shift, _of_trace(seen)).trace(seen) for law, seen in parts)
        except InfiniteVarianceError:
            return math.inf, 0.0
        return gain * max(trace, 0.0), 0.0

    def variances(self, gain: float, entries: Ints | slice = slice(None)) -> Floats:
        return gain * self._solve(self.growth / gain, _of_each_variance).variances[entries]

    def covariance(self, gain: float, measure: Measure) -> Floats:
        shift = self.growth / gain
        entries = max(self.system.size, measure.n_outputs) ** 2
        require_memory(entries, "The covariance matrix", "Use amse() or variances().")
        if measure.is_identity:
            solution = self._solve(shift, _of_each_variance)
            with dense_work(len(solution.Z)):
                return gain * solution.matrix
        solution = self.seen_by(measure)._solve(shift, _of_trace(measure))
        covariance = gain * measure.of_covariance(solution.matrix)
        np.fill_diagonal(covariance, covariance.diagonal().clip(0))
        return covariance

    def best_gain(self, measure: Measure) -> tuple[float, bool]:
        """A search on Schur solutions is accepted if a checked solution confirms its end."""
        parts, threshold = self.independent_parts(measure), self.threshold(measure)
        size = min(law._reduction.excited.drift.size for law, _ in parts)

        def checked(gain: float) -> float:
            return self.amse(gain, measure)[0]

        def fast(gain: float) -> float:
            trace = sum(law._schur_solution(0.5 / gain).trace(seen) for law, seen in parts)
            return gain * trace if trace > 0 else math.inf

        def is_confirmed(gain: float, on_boundary: bool) -> bool:
            if all(law._by_schur(0.5 / gain, _of_trace(seen)) for law, seen in parts):
                return True
            if on_boundary or gain < 1.01 * threshold:
                return False  # there, rounding noise can fake a minimum
            near = 1.001 * gain, gain
            return all(math.isclose(fast(g), checked(g), rel_tol=1e-11) for g in near)

        with dense_work(size), np.errstate(all="ignore"):
            with suppress(PrecisionError):
                if size and is_confirmed(*(found := minimize_gain(fast, threshold))):
                    return found
            return minimize_gain(checked, threshold)

    def _remembered(self, kind: str, shift: float, compute: Callable[[], _Result]) -> _Result:
        """The AMSE, the variances and the covariance at one gain share one solution."""
        found = self._recent.get((kind, shift))
        if found is None:
            found = compute()
            self._recent = dict([*self._recent.items(), ((kind, shift), found)][-_REMEMBERED:])
        return found

    def _schur_solution(self, shift: float) -> BlockCovariance:
        solve = partial(BlockCovariance.by_schur, self._schur_frame, shift, self._schur)
        return self._remembered("schur", shift, solve)

    def _by_schur(self, shift: float, demand: _Demand) -> BlockCovariance | None:
        """The fast solution, if it is accurate. That also proves the excited modes stable."""
        error = self._remembered("error", shift, partial(self._schur.relative_error, shift))
        followers_decay = (self._reduction.rates * (1 - 1e-9) > shift).all()
        if not (error < _TRUSTED_ERROR and followers_decay):
            return None
        solution = self._schur_solution(shift)
        core_errors = np.full(len(solution.Z), error * np.linalg.norm(solution.Z))
        accurate = demand(solution, solution.variance_errors(core_errors)) < _TRUSTED_ERROR
        return solution if accurate else None

    def _solve(self, shift: float, demand: _Demand) -> BlockCovariance:
        system = self._reduction.excited
        if system is not self._reduction:
            self.require_stable(shift)  # a mode without noise still carries the initial error
        if system.drift.size == 0:
            empty = system.core_noise
            return BlockCovariance(Frame(system, empty), shift, empty, system.inputs.T)
        with dense_work(system.drift.size), np.errstate(all="ignore"):
            if solution := self._by_schur(shift, demand):
                return solution
            self.require_stable(shift)
            solve = partial(BlockCovariance.by_doubling, system, shift)
            solution, errors = self._remembered("doubling", shift, solve)
            error = demand(solution, errors)
        if not error < _PROMISED_ERROR:
            raise PrecisionError(
                f"Rounding would leave a relative error of {error:.0e} here: the value is a small "
                "difference of huge variances, or overflows.",
                'Use error="full", the relative rule under the visits clock, a smaller gamma, or '
                "more even sampling.",
            )
        return solution

    def require_stable(self, shift: float) -> None:
        """Raise InfiniteVarianceError unless A + shift·I is Hurwitz."""
        rate = self.slowest_mode
        if self.system.margin(rate, shift) <= 0:
            if not rate.is_accurate and rate.value + rate.error > shift:
                raise PrecisionError(
                    f"The slowest mode's rate is {rate.value:.3g} ± {rate.error:.1g}, too "
                    "ill-conditioned to tell whether this gain is above the threshold.",
                    "Use the optimal gain, which does not depend on it.",
                )
            raise InfiniteVarianceError("The variance is infinite.")

    def optimal_amse(self, measure: Measure) -> tuple[float, float]:
        parts = self.independent_parts(measure)
        return sum(float(np.sum(law.optimal_factor(seen) ** 2)) for law, seen in parts), 0.0

    def optimal_factor(self, measure: Measure) -> Floats:
        """F with FFᵀ = E·Σ*·Eᵀ, where Σ* = A⁻¹Σ_ΔA⁻ᵀ."""
        require_memory(self.system.size**2, "The optimal covariance", "Use a smaller model.")
        system = self.seen_by(measure)._reduction
        root, pools = self.system.noise_root(), len(system.pooling)
        forcing = np.concatenate([root[system.kept], system.pooling @ root[system.followers]])
        with dense_work(system.drift.size), np.errstate(all="ignore"):
            # Equal row norms stop the pivoting from mixing rare pairs with common ones.
            scale = np.abs(system.drift.matrix).sum(axis=1, keepdims=True)
            lu, pivots, _ = linalg.lapack.dgetrf(system.drift.matrix / scale)
            response, correction = refine(
                lambda Q: -linalg.lapack.dgetrs(lu, pivots, Q / scale)[0],
                lambda X: system.drift.times(X, 0.0),
                forcing,
            )
        if not np.linalg.norm(correction) <= _PROMISED_ERROR * np.linalg.norm(response) < math.inf:
            raise PrecisionError(
                "A is singular to working precision, so Σ* = A⁻¹Σ_ΔA⁻ᵀ does not exist.",
                "Remove redundant features or parameters.",
            )
        factor = np.empty_like(root)
        factor[system.kept] = response[: len(response) - pools]
        followers = system.times_inputs(response) + root[system.followers]
        factor[system.followers] = followers / system.rates[:, None]
        return measure(factor.T).T


def _of_each_variance(solution: BlockCovariance, errors: Floats) -> float:
    noisy = errors != 0
    return float(np.max(errors[noisy] / solution.variances[noisy].clip(0), initial=0.0))


def _of_trace(measure: Measure) -> _Demand:
    def relative_error(solution: BlockCovariance, errors: Floats) -> float:
        error = np.sum(measure.absolute()(np.sqrt(errors)) ** 2)
        trace = solution.trace(measure)
        least = solution.variances.min(where=solution.variances > 0, initial=math.inf)
        if abs(trace) <= error <= 1e-9 * least < math.inf:
            return 0.0  # the measure cancels the noise, as when two actions share all of it
        return float(error / np.maximum(trace, 0.0))

    return relative_error
