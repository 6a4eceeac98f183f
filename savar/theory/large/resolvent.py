"""Solves with zI − A, where A = γPS − I, on the states alone and with the level mode set aside."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.linalg import norm
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab, lgmres

from savar.errors import PrecisionError, TooLargeError
from savar.numerics.absorbing import AbsorbingChain
from savar.numerics.arrays import EPS, Floats
from savar.numerics.chains import communicating_classes, edges

CHEAP_ITERATIONS = 60  # of BiCGSTAB, with two products each
RESTART = 30
FAST_MIXING_ITERATIONS = 150
MAX_ITERATIONS = 900
MAX_SLOW_SOLVE = 10**7  # iterations times states; a slow chain takes thousands of solves
ALWAYS_FACTORED_STATES = 400
FEW_SUCCESSORS, LIGHT_WORK = 3, 2e9  # up to 3,000 states with two, and 2,500 with three
MAX_ELIMINATION_WORK = 5e9  # about that of a 300 × 300 grid

# (a block of columns, whether to transpose the matrix) -> the solution
Solve = Callable[[Floats, bool], Floats]


class Resolvent:
    """A = PS − I, where P already holds the discount and `absorption` is 1 − SP·1.

    With `has_level`, the absorption is even and 1 is an eigenvector. P is then replaced by
    P − κ·1⊗e_r, for κ = 1 − absorption and one recurrent state r. That moves the level's eigenvalue
    to −1 and changes nothing on the quotient by 1, so nothing here degrades as γ → 1.
    """

    def __init__(
        self, P: sparse.csr_array, S: sparse.csr_array, absorption: Floats, has_level: bool
    ) -> None:
        self.P, self.S, self.absorption, self.has_level = P, S, absorption, has_level
        self.M = S @ P
        self.size, self.n_states = P.shape
        self.kappa = 1 - float(absorption[0]) if has_level else 0.0

    @cached_property
    def anchor(self) -> int:
        """r: the recurrent state that is entered most."""
        if not self.has_level:
            return 0
        labels, closed = communicating_classes(self.M)
        return int(np.argmax(closed[labels] * (1 + self.M.sum(axis=0))))

    def step(self, matrix: sparse.csr_array, x: Floats, transposed: bool = False) -> Floats:
        """P·x or M·x with the level removed, or the same for the transpose."""
        if not transposed:
            product = matrix @ x
            if self.has_level:
                product -= self.kappa * x[self.anchor]
            return product
        product = matrix.T @ x
        if self.has_level:
            product[self.anchor] -= self.kappa * x.sum(axis=0)
        return product

    @cached_property
    def mixes_fast(self) -> bool:
        """Whether Krylov iteration is quick even without the help of the discount."""
        z = max(1e-6 - float(self.absorption.min()), -0.99)
        b = np.random.default_rng(0).standard_normal((self.n_states, 1))
        return self._iterate(z, b, False, 1e-8, FAST_MIXING_ITERATIONS) is not None

    @cached_property
    def _elimination_work(self) -> float:
        return float(np.sum(AbsorbingChain.from_moves(*edges(self.M), self.absorption).widths ** 2))

    @cached_property
    def factorizes(self) -> bool:
        """Whether solves use sparse LU rather than Krylov iteration."""
        if self.n_states <= ALWAYS_FACTORED_STATES:
            return True
        if self.M.nnz <= FEW_SUCCESSORS * self.n_states and self._elimination_work <= LIGHT_WORK:
            return True  # Its eigenvalues fill a wide disc, which slows iteration.
        return not self.mixes_fast and self._elimination_work <= MAX_ELIMINATION_WORK

    def at(self, z: float, tolerance: float) -> Solve:
        """(zI − A)⁻¹ on the pairs. `tolerance` is the residual that iteration may leave."""
        on_states = self._by_lu(z) if self.factorizes else self._by_iteration(z, tolerance)

        def solve(block: Floats, transposed: bool) -> Floats:
            if transposed:
                solution = self.S.T @ on_states(self.step(self.P, block, True), True)
            else:
                solution = self.step(self.P, on_states(self.S @ block, False))
            solution += block
            solution /= 1 + z
            return solution

        return solve

    def _by_lu(self, z: float) -> Solve:
        """Factorise the chain that stops on entering r, and put the rest back as rank one."""
        source, target, weight = edges(self.M)
        stops = (target == self.anchor) & self.has_level
        entering = np.bincount(source[stops], weight[stops], self.n_states)
        moves = source[~stops], target[~stops], weight[~stops]
        stopped = AbsorbingChain.from_moves(*moves, self.absorption + z + entering).sparse_factors
        u, v = self.kappa - entering.astype(float), np.eye(1, self.n_states, self.anchor)[0]
        right, left = stopped(u, False), stopped(v, True)

        def solve(block: Floats, transposed: bool) -> Floats:
            x = stopped(block, transposed)
            column, row = (left, u @ x) if transposed else (right, x[self.anchor])
            if self.has_level and row.any():
                x -= np.outer(column, row / (1 + right[self.anchor]))
            return x

        # For z below −absorption the stopped chain may be indefinite, and LU has no guarantee.
        b = np.random.default_rng(0).standard_normal((self.n_states, 1))
        x = solve(b, False)
        residual = b - (1 + z) * x + self.step(self.M, x)
        if not np.abs(residual).max() <= 1e-9 * np.abs(x).max():
            raise PrecisionError("Sparse LU loses its digits at this gain.", "Use a larger one.")
        return solve

    def _by_iteration(self, z: float, tolerance: float) -> Solve:
        most = int(np.clip(MAX_SLOW_SOLVE / self.n_states, FAST_MIXING_ITERATIONS, MAX_ITERATIONS))
        most = MAX_ITERATIONS if self.mixes_fast else most

        def solve(block: Floats, transposed: bool) -> Floats:
            if (x := self._iterate(z, block, transposed, tolerance, most)) is None:
                raise self._too_slow(most)
            return x

        return solve

    def _too_slow(self, iterations: int) -> PrecisionError | TooLargeError:
        if self.mixes_fast:
            return PrecisionError("This gain is too near the threshold.", "Use a larger one.")
        return TooLargeError(
            f"The optimal policy's chain on {self.n_states:,} states mixes too slowly for "
            f"{iterations} Krylov iterations, and sparse LU would take up to "
            f"{self._elimination_work:.0e} operations, where the limit is "
            f"{MAX_ELIMINATION_WORK:.0e}.",
            "Use a smaller gamma, a larger gain or a coarser model.",
        )

    def _iterate(
        self, z: float, block: Floats, transposed: bool, tolerance: float, iterations: int
    ) -> Floats | None:
        """BiCGSTAB takes all columns as one vector, and LGMRES any that it leaves. None if slow."""

        def times(x: Floats) -> Floats:
            columns = x.reshape(self.n_states, -1)
            return (1 + z) * x - self.step(self.M, columns, transposed).reshape(x.shape)

        def operator(size: int) -> LinearOperator:
            return LinearOperator((size, size), times, dtype=float)

        def converges(x: Floats, b: Floats) -> bool:
            directions: list[Floats] = []
            for _ in range((iterations - 2 * CHEAP_ITERATIONS) // RESTART):
                # Beside a slow mode x is large, and its rounding alone leaves this much.
                if norm(b - times(x)) <= 2 * tolerance + 20 * EPS * norm(x) < 1e-3:
                    return True
                options = {"rtol": tolerance, "inner_m": RESTART, "outer_v": directions}
                x[:] = lgmres(operator(len(b)), b, x, maxiter=1, **options)[0]
            return False

        sizes = norm(block, axis=0)
        B = block / np.where(sizes > 0, sizes, 1.0)
        # BiCGSTAB breaks down from a sparse first residual, which a dense guess prevents.
        guess = np.random.default_rng(1).uniform(-0.2, 0.2, B.size) / self.n_states**0.5
        with np.errstate(all="ignore"):
            options = {"rtol": 0.0, "atol": tolerance, "maxiter": CHEAP_ITERATIONS}
            X = bicgstab(operator(B.size), B.ravel(), guess, **options)[0].reshape(B.shape)
            X[:, ~(norm(B - times(X), axis=0) < 1)] = 0.0
        solved = all(converges(X[:, k], B[:, k]) for k in np.flatnonzero(sizes))
        return sizes * X if solved else None
