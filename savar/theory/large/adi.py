"""The response x(t) = e^((A + sI)t)·v to a vector, and its energy ∫‖E·x(t)‖² dt, by ADI.

A step with the pole p > 0 solves U = ((p − s)I − A)⁻¹R and sets R ← R − 2p·U, starting from R = v.
Then √(2p)·U is the coefficient of x(t) on one more function of an orthonormal basis of L²(0, ∞),
and R starts the part of the response that is still missing.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from savar.errors import PrecisionError
from savar.numerics.arrays import EPS, Floats, require_memory
from savar.theory.large.resolvent import Resolvent, Solve

MAX_STEPS = 400
POLE_RATIO = 3.0
# For each of four Gaussian vectors, an unstable mode's share is below this with probability 1e-3.
CERTIFYING_NORM = 1e-3

Linear = Callable[[Floats], Floats]
Step = tuple[float, Floats] | None  # a pole p and its U, if one is solved already


def squared_norms(block: Floats) -> Floats:
    return np.einsum("ij,ij->j", block, block)


def _share(part: Floats, whole: Floats) -> float:
    return float(np.max(part / np.where(whole > 0, whole, 1.0)))


@dataclass(frozen=True, eq=False)
class Expansion:
    """The responses to a block of vectors at the shift s, reduced to what every lower shift needs.

    Lowering the shift by Δ multiplies x(t) by e^(−Δt), and so only reweights the Gram matrices.
    """

    shift: float
    poles: Floats  # [k]
    gram: Floats  # [vectors, k, k] of the observed coefficients
    missing: Floats  # [vectors] an estimate of the energy that is left out

    @classmethod
    def of(
        cls, shift: float, poles: list[float], seen: list[Floats], missing: Floats
    ) -> "Expansion":
        stacks = (np.stack([block[:, j] for block in seen]) for j in range(len(missing)))
        return cls(shift, np.array(poles), np.array([Y @ Y.T for Y in stacks]), missing)

    def _weights(self, damping: float) -> Floats:
        """∫e^(−2·damping·t)·φφᵀ dt, where the basis obeys φ′ = −Lφ and φ(0) = √(2p)."""
        start = np.outer(np.sqrt(2 * self.poles), np.sqrt(2 * self.poles))
        upper = np.triu(start, 1) + np.diag(self.poles + damping)
        weights, scale, _ = lapack.dtrsyl(upper, upper, start, trana="T")
        return weights / scale

    def energies(self, shift: float) -> tuple[Floats, Floats]:
        """Each vector's energy at a shift no higher than this one, and the error of truncation."""
        if shift == self.shift:
            return np.trace(self.gram, axis1=1, axis2=2), self.missing
        weights = self._weights(self.shift - shift)
        # What is missing is orthogonal to the basis, so it meets only what damping moves out of it.
        moved_out = self._weights(2 * (self.shift - shift)) - weights @ weights
        cross = np.sqrt(self.missing) * np.sqrt(np.abs(np.tensordot(self.gram, moved_out)))
        return np.tensordot(self.gram, weights), self.missing + 2 * cross


class ADI:
    """Responses at one shift s. `tolerance` is the share of the energy that a last step may add."""

    def __init__(self, resolvent: Resolvent, shift: float, tolerance: float) -> None:
        self.resolvent, self.shift, self.tolerance = resolvent, shift, tolerance
        self._solvers: dict[float, Solve] = {}

    def solver(self, pole: float) -> Solve:
        if pole not in self._solvers:
            # What iteration leaves in a slow mode is divided by that mode's rate.
            residual = max(self.tolerance / 100 * min(self.slowest_scale, 1.0), 1e-14)
            self._solvers[pole] = self.resolvent.at(pole - self.shift, residual)
        return self._solvers[pole]

    def pole_for(self, rate: float) -> float:
        """The pole whose step takes the whole of a mode with the eigenvalue −rate."""
        return rate - self.shift

    @cached_property
    def slowest_scale(self) -> float:
        """About the smallest modulus of an eigenvalue of A + sI, or 1/(the longest transient)."""
        solve = self.resolvent.at(-self.shift, 1e-5)
        x = np.random.default_rng(0).standard_normal((self.resolvent.size, 1))
        for _ in range(5):
            x = solve(x / np.linalg.norm(x), False)
        scale = 1 / float(np.linalg.norm(x))
        if not scale > 100 * EPS / math.sqrt(self.tolerance):
            raise PrecisionError(
                "The slowest mode is too near to neutral at this gain for the digits of floating "
                "point.",
                "Use a larger gain, or a smaller gamma.",
            )
        return scale

    @cached_property
    def poles(self) -> list[float]:
        """From the slowest time scale to that of the pairs that feed nothing."""
        slowest, fastest = self.slowest_scale, 1 - self.shift
        count = math.ceil(math.log(max(fastest / slowest, 1.0), POLE_RATIO)) + 1
        return np.geomspace(fastest, slowest, count).tolist()

    def steps(
        self, residual: Floats, observe: Linear, transposed: bool, energy: Floats
    ) -> Iterator[tuple[float, Floats, Floats]]:
        """(pole, observed coefficient, missing energy) for each step, until nothing is left.

        Each step takes the pole that gained most when it was last used. `residual` is overwritten.
        """
        gains = {pole: np.full((2, len(energy)), np.inf) for pole in self.poles}
        totals, peak = np.stack([energy, 0 * energy]), squared_norms(residual)
        for _ in range(MAX_STEPS):
            pole = max(gains, key=lambda p: _share(gains[p], totals))
            root = math.sqrt(2 * pole)
            coefficient = self.solver(pole)(residual, transposed)
            coefficient *= root
            residual -= root * coefficient
            seen, left = observe(coefficient), squared_norms(residual)
            gains[pole] = np.stack([squared_norms(seen), squared_norms(coefficient)])
            totals, peak = totals + gains[pole], np.maximum(peak, left)
            if not np.isfinite(totals).all():
                raise PrecisionError("The variance overflows at this gain.", "Use a larger one.")
            missing = np.sum([gain[0] for gain in gains.values()], axis=0)
            yield pole, seen, missing
            if max(_share(missing, totals[0]), _share(left, peak)) <= self.tolerance:
                return
        raise PrecisionError(
            f"The response has not died out after {MAX_STEPS} steps, the limit: the chain is "
            "nearly periodic or has long transients.",
            "Use a larger gain, or a smaller gamma.",
        )

    @np.errstate(all="ignore")
    def respond(
        self, block: Floats, observe: Linear, transposed: bool = False, first_step: Step = None
    ) -> tuple[Expansion, list[Floats]]:
        """The expansion, and its observed coefficients."""
        poles, seen, residual = [], [], np.array(block, order="C")
        energy = np.zeros(block.shape[1])
        if first_step:
            pole, solution = first_step
            residual -= 2 * pole * solution
            poles, seen = [pole], [observe(math.sqrt(2 * pole) * solution)]
            energy = squared_norms(seen[0])
        for step in self.steps(residual, observe, transposed, energy):
            pole, coefficient, missing = step
            poles.append(pole)
            seen.append(coefficient)
            require_memory(len(seen) * coefficient.size, "One response", "Use a smaller model.")
        return Expansion.of(self.shift, poles, seen, missing), seen

    def pull_back(self, expansion: Expansion, seen: list[Floats], unobserve: Linear) -> Floats:
        """The transpose of `respond`, applied to its own coefficients."""
        total = np.zeros((self.resolvent.size, seen[0].shape[1]))
        for pole, coefficient in zip(expansion.poles[::-1], seen[::-1], strict=True):
            source = math.sqrt(2 * pole) * unobserve(coefficient) - 2 * pole * total
            total += self.solver(pole)(source, True)
        return total


def is_stable(resolvent: Resolvent, shift: float) -> bool:
    """Whether A + sI is seen to be Hurwitz; a true answer is wrong with probability 1e-12.

    No step shrinks an unstable mode, so random vectors could not die out if there were one.
    """
    adi = ADI(resolvent, shift, CERTIFYING_NORM**2 / (1e3 * resolvent.size))
    residual = np.random.default_rng(2).standard_normal((resolvent.size, 4))
    with suppress(PrecisionError), np.errstate(all="ignore"):
        for _ in adi.steps(residual, lambda block: block, False, np.zeros(4)):
            largest = math.sqrt(squared_norms(residual).max())
            if not CERTIFYING_NORM <= largest < 1e9:  # past 1e9, rounding could hide the mode
                return largest < CERTIFYING_NORM
    return False


class InverseResponse(ADI):
    """The response A⁻¹v, whose energies add up to tr Σ*."""

    def pole_for(self, rate: float) -> float:
        return 0.0

    def respond(
        self, block: Floats, observe: Linear, transposed: bool = False, first_step: Step = None
    ) -> tuple[Expansion, list[Floats]]:
        seen = [observe(first_step[1] if first_step else self.solver(0.0)(block, transposed))]
        return Expansion.of(self.shift, [0.0], seen, np.zeros(block.shape[1])), seen

    def pull_back(self, expansion: Expansion, seen: list[Floats], unobserve: Linear) -> Floats:
        return self.solver(0.0)(unobserve(seen[0]), True)
