"""The solver of (I − Q)x = b, for a substochastic Q. The structure of Q picks the method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from savar.errors import TooLargeError
from savar.numerics.arrays import EPS, Bools, Floats, Ints, is_constant

SMALL = 160  # states; up to here dense arithmetic beats the overhead of sparse matrices
WIDEST_CUT = 3000  # states; elimination fills in a dense block about this wide
HUB_DEGREE = 200


def edges(P: Any) -> tuple[Ints, Ints, Floats]:
    """The row, column and value of each non-zero entry of a dense or sparse matrix, by row."""
    if not sparse.issparse(P):
        P = np.asarray(P)
        source, target = np.nonzero(P)
        return source, target, P[source, target]
    P = sparse.csr_array(P)
    source, kept = np.repeat(np.arange(P.shape[0]), np.diff(P.indptr)), P.data != 0
    return source[kept], P.indices[kept].astype(np.intp), P.data[kept]


def discounted_sum(M: Any, decay: float, values: Floats, transpose: bool = False) -> Floats:
    """Σ_k (decay·M)ᵏ·values, or the same with Mᵀ, for a substochastic M whose series converges."""
    if decay == 0 or M.nnz == 0:
        return values
    absorption = np.maximum(1 - decay * M.sum(axis=1), 0)
    return AbsorbingChain.from_moves(*edges(decay * M), absorption).solve(values, transpose)


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbingChain:
    """I − Q, given by the moves of Q and by `absorption` = 1 − Q·1.

    The diagonal is the sum of what leaves a state, so no digit is lost when Q·1 is near 1.
    """

    source: Ints  # sorted
    target: Ints
    weight: Floats
    absorption: Floats  # [n]

    @classmethod
    def from_moves(
        cls, source: Ints, target: Ints, weight: Floats, absorption: Floats
    ) -> "AbsorbingChain":
        """Moves may repeat. Those that stay put, or go to state n, are left out."""
        moves = (source != target) & (target < len(absorption))
        return cls(source[moves], target[moves], weight[moves], absorption)

    @property
    def size(self) -> int:
        return len(self.absorption)

    @cached_property
    def diagonal(self) -> Floats:
        return self.absorption + np.bincount(self.source, self.weight, self.size)

    @cached_property
    def moves(self) -> sparse.csr_array:
        """Q without its diagonal."""
        starts = np.append(0, np.bincount(self.source, minlength=self.size).cumsum())
        return sparse.csr_array((self.weight, self.target, starts), (self.size, self.size))

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return sparse.diags_array(self.diagonal, format="csr") - self.moves

    def dense_moves(self) -> Floats:
        n = self.size
        flat = np.bincount(self.source * n + self.target, self.weight, n * n)
        return flat.astype(float, copy=False).reshape(n, n)

    @cached_property
    def _hubs(self) -> Bools:
        """The states with very many links. Eliminated last, they add one row and column each."""
        return np.bincount(np.append(self.source, self.target), minlength=self.size) > HUB_DEGREE

    @cached_property
    def _without_hubs(self) -> "AbsorbingChain":
        local = ~(self._hubs[self.source] | self._hubs[self.target])
        moves = self.source[local], self.target[local], self.weight[local]
        return AbsorbingChain(*moves, np.ones(self.size))

    @cached_property
    def widths(self) -> Floats:
        """[n] the rows of a narrow envelope, which elimination fills in with Σ width² work."""
        widths = np.zeros(self.size)
        if self._is_triangular or np.diff(self.moves.indptr).max() <= 1:
            return widths
        graph = self._without_hubs.moves + self._without_hubs.moves.T
        place = np.argsort(sparse.csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
        rows, columns = graph.nonzero()
        np.maximum.at(widths, rows, (place[rows] - place[columns]).astype(float))
        return widths + self._hubs.sum()

    @property
    def can_factorize(self) -> bool:
        """Whether elimination stays affordable, as on grids and queues but not random graphs."""
        return self.size <= WIDEST_CUT or bool(self.widths.max() < WIDEST_CUT)

    @property
    def _is_triangular(self) -> bool:
        return bool((self.source < self.target).all())

    def solve(self, b: Floats, transpose: bool = False) -> Floats:
        """(I − Q)⁻¹·b for a vector or columns: by LU if that is affordable, else by iteration."""
        if self.can_factorize:
            return self.factors(b, transpose)
        if (x := self.by_sweeps(b, 100 * EPS, transpose)) is not None:
            return x
        x = np.apply_along_axis(self.by_krylov, 0, b, 1e-13, 100, transpose)
        residual = b - (self.matrix.T if transpose else self.matrix) @ x
        if not np.abs(residual).max() <= 1e-11 * np.abs(x).max():
            raise TooLargeError(
                f"The chain has {self.size:,} states, too interlinked to eliminate, and mixes too "
                "slowly to iterate.",
                "Use a smaller model, a smaller lam, or IID().",
            )
        return x

    def by_sweeps(
        self, b: Floats, tolerance: float, transpose: bool = False, graded: bool = False
    ) -> Floats | None:
        """Σ Qᵏ·b, or None unless its terms fall fast.

        Where Q·1 is constant, the constant part sums in closed form. That spreads the rounding of
        large entries over tiny ones, so it is left undone if b is `graded`.
        """
        Q = self._step.T if transpose else self._step
        shifts = not (transpose or graded) and is_constant(self.absorption)
        term, total, size = b, np.zeros(b.shape), np.abs(b).max()
        while (np.abs(term).max(axis=0) > tolerance * np.abs(b).max(axis=0)).any():
            for _ in range(8):
                total += term
                term = Q @ term
            if shifts:
                total += (level := term.mean(axis=0)) / self.absorption[0]
                term -= level
            before, size = size, np.abs(term).max()
            if size > 0.5 * before:
                return None
        return total

    @cached_property
    def _step(self) -> sparse.csr_array:
        return self.moves + sparse.diags_array(1 - self.diagonal, format="csr")

    def by_krylov(
        self, b: Floats, tolerance: float, rounds: int, transpose: bool = False
    ) -> Floats:
        """As near as this many rounds of LGMRES get."""
        size, matrix = np.abs(b).max() or 1.0, self.matrix.T if transpose else self.matrix
        return size * sparse.linalg.lgmres(matrix, b / size, rtol=tolerance, maxiter=rounds)[0]

    @cached_property
    def factors(self) -> Callable[..., Floats]:
        """`solve(b, transpose=False)`, by LU. Its result is not finite if I − Q is singular.

        The transpose is factorised: its columns are diagonally dominant, so the pivots stay on the
        diagonal and every other step adds terms of one sign. Tiny entries keep their digits.
        """
        n = self.size
        if n > WIDEST_CUT or (n > SMALL and len(self.weight) <= 0.02 * n * n):
            return self.sparse_factors

        # A pivot may equal an entry below it. Tilting the rows keeps rounding from swapping them.
        tilt, matrix = 1 - 1e-9 * np.arange(n), -self.dense_moves()
        matrix.flat[:: n + 1] = self.diagonal
        dense, pivots, _ = lapack.dgetrf((matrix * tilt).T, overwrite_a=True)

        def tilted(b: Floats, transpose: bool = False) -> Floats:
            if transpose:
                return lapack.dgetrs(dense, pivots, (tilt * b.T).T)[0]
            return (tilt * lapack.dgetrs(dense, pivots, b, 1)[0].T).T

        return tilted

    @cached_property
    def sparse_factors(self) -> Callable[..., Floats]:
        """The same by sparse LU, whose pivots stay put even where some absorption is negative."""
        lu = partial(sparse.linalg.splu, diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        matrix, method = self.matrix.T, "NATURAL" if self._is_triangular else "MMD_AT_PLUS_A"
        order: Any = slice(None)
        place = order
        if self._hubs.any() and not self._is_triangular:  # Minimum degree takes n² steps on a hub.
            order = np.lexsort((lu(self._without_hubs.matrix.T, method).perm_c, self._hubs))
            matrix, method, place = matrix[order][:, order], "NATURAL", np.argsort(order)
        try:
            solve = lu(matrix, method).solve
        except RuntimeError:
            return lambda b, transpose=False: np.full(b.shape, np.nan)
        return lambda b, transpose=False: solve(b[order], "N" if transpose else "T")[place]


def subtraction_free_inverse(moves: Floats, absorption: Floats) -> Floats:
    """(I − Q)⁻¹ with every entry to full relative accuracy. The diagonal of `moves` is ignored.

    This is Grassmann–Taksar–Heyman elimination by halves: watched only on the second half, the
    chain is again an absorbing chain, whose moves and absorption are sums of products.
    """
    if len(absorption) == 1:
        return 1 / absorption[:, None]
    half = len(absorption) // 2
    across, back = moves[:half, half:], moves[half:, :half]
    first = subtraction_free_inverse(moves[:half, :half], absorption[:half] + across.sum(axis=1))
    arrival, stay = first @ across, back @ first
    second = subtraction_free_inverse(
        moves[half:, half:] + back @ arrival, absorption[half:] + stay @ absorption[:half]
    )
    corner = arrival @ second
    inverse = np.empty_like(moves)
    inverse[:half, :half], inverse[:half, half:] = first + corner @ stay, corner
    inverse[half:, :half], inverse[half:, half:] = second @ stay, second
    return inverse
