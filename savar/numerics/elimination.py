"""Gauss–Jordan elimination in compiled code, which rounds alike on every processor."""

import numpy as np

from savar.numerics.arrays import Floats
from savar.numerics.jit import kernel
from savar.numerics.progress import progress_bar


@kernel
def _eliminate(rows: Floats) -> None:
    """Turn [A | B] into [I | A⁻¹B], with partial pivoting."""
    size, width = rows.shape
    for k in range(size):
        pivot = k
        for i in range(k + 1, size):
            if abs(rows[i, k]) > abs(rows[pivot, k]):
                pivot = i
        leading, chosen, scale = rows[k, k:], rows[pivot, k:], 1 / rows[pivot, k]
        for j in range(width - k):
            entry = scale * chosen[j]
            chosen[j] = leading[j]
            leading[j] = entry
        for i in range(size):
            row, factor = rows[i, k:], rows[i, k]
            if i != k and factor != 0:
                for j in range(width - k):
                    row[j] -= factor * leading[j]


def reproducible_inverse(matrix: Floats) -> Floats:
    """LAPACK's last bits depend on the processor. These do not."""
    rows = np.ascontiguousarray(np.hstack([matrix, np.eye(len(matrix))]))
    with progress_bar("Inverting a matrix"):
        _eliminate(rows)
    return rows[:, len(matrix) :].copy()
