"""θ*: the root of the mean update at which the flow dθ/dt = f̄(θ) comes to rest."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.integrate import BDF
from scipy.linalg import lapack
from scipy.sparse.linalg import bicgstab, splu

from savar.errors import NoTheoryError, PrecisionError
from savar.numerics.arrays import EPS, Floats
from savar.theory.derived.field import MeanField
from savar.theory.derived.slope import grows

MOST_STEPS = 3000
AT_REST = 1e-2  # of the way travelled, in a decade of time
FAR, LONG = 1e9, 1e60  # Beyond FAR times its scale, θ is followed only while that is easy.
EASY_STEPS, MOST_IN_A_DECADE = 60, 1000
_LOST_IN_ROUNDING = 8
_DENSE_SIZE, _CHORD_STEPS, _MOST_SWEEPS = 300, 30, 150


def reached_root(field: MeanField, start: Floats) -> Floats:
    """The root that the flow reaches from `start`. If it reaches none, an unstable one nearby."""
    with np.errstate(all="ignore"):
        if _vanishes(field, start):
            return start
        end, arrived = _follow(field, start)
        if arrived:
            return end
        root = _polished(field, start, 1e12 / (abs(field.rough_slope(start)).max() or 1.0), 50)
        if root is not None and grows(field.rough_slope(root).toarray()):
            return root
        if not np.isfinite(field.mean(end + 1e-3 * (end - start))).all():
            raise _no_root(
                f"it stops being finite on the way, where θ reaches {np.abs(end).max():.3g}",
                "If an exponential overflows, subtract the largest value from its argument first.",
            )
    if np.abs((end - start) / field.scales(start)).max() > FAR:
        if _is_pushed_back(field, end, end - start):
            raise PrecisionError(
                "The root of the mean update is so far out that rounding hides it: θ passes "
                f"{np.abs(end).max():.3g} on the way.",
                "Use a smaller gamma, or subtract the level from the values, as relative rules do.",
                name="lost digits",
            )
        raise _no_root("the flow runs off to infinity, or further than rounding can follow")
    raise _no_root("the flow never comes to rest, as when it circles or meets a jump")


@np.errstate(all="ignore")
def _is_pushed_back(field: MeanField, end: Floats, way: Floats) -> bool:
    """Whether the flow runs the other way, in each entry that it has moved, much further on."""
    heading = np.round(way / np.abs(way).max(), 3)
    far = end + 1e3 * np.abs(way).max() * heading
    back = -np.sign(heading) * field.mean(far)
    return bool((back > _LOST_IN_ROUNDING * EPS * field.terms(far))[heading != 0].all())


def _no_root(how: str, remedy: str = "Change the update or theta0, or simulate it.") -> Exception:
    cause = f"The mean update has no root that its flow reaches from the start: {how}."
    return NoTheoryError(cause, remedy, name="no root")


def _follow(field: MeanField, start: Floats) -> tuple[Floats, bool]:
    """Where the flow gets to, and whether that is a root. It is looked at once a decade."""

    def slope(_: float, theta: Floats) -> Any:
        A = field.rough_slope(theta)
        return A.toarray() if len(theta) <= _DENSE_SIZE else A

    scales = field.scales(start)
    flow = BDF(lambda _, theta: field.mean(theta), 0, start, LONG, atol=1e-6 * scales, jac=slope)
    flow.lu, flow.solve_lu = _solver, lambda solve, b: solve(b)
    looked, looked_at, before, heading = 0.0, 0, start, np.zeros_like(start)
    for step in range(MOST_STEPS):
        flow.step()
        theta = flow.y.copy()
        patience = EASY_STEPS if np.abs(theta / scales).max() > 2 * FAR else MOST_IN_A_DECADE
        if flow.status != "running" or step > looked_at + patience:
            break
        if flow.t < 10 * looked:
            continue
        near = AT_REST * np.abs((theta - start) / scales).max()
        if np.abs((theta - before) / scales).max() > near:
            heading = theta - before
        elif (root := _polished(field, theta, 1e3 * flow.t, 6)) is not None:
            if np.abs(heading / scales).max() > 1e-3 and _vanishes(field, root + heading):
                raise _no_root("it fades away along the flow, and never crosses zero")
            if np.abs((root - theta) / scales).max() <= near:
                return root, True
        looked, looked_at, before = flow.t, step, theta
    return flow.y, False


def _polished(field: MeanField, theta: Floats, time: float, iterations: int) -> Floats | None:
    """Long implicit steps of the flow. They are Newton's, yet keep whatever the flow conserves."""
    for _ in range(iterations):
        A = field.rough_slope(theta)
        is_last = _vanishes(field, theta, A)
        solve = _solver(sparse.eye_array(len(theta)) / time - A)
        step = solve(field.mean(theta))
        for _ in range(_CHORD_STEPS):  # At a kink the slope is off, and convergence slow.
            theta, last = theta + step, np.abs(step).max()
            step = solve(field.mean(theta))
            if not np.abs(step).max() < last:
                break
        if not np.isfinite(theta).all():
            break
        if is_last:
            return theta if _vanishes(field, theta, A) else None
    return None


def _solver(M: Any) -> Callable[[Floats], Floats]:
    """b ↦ M⁻¹b, or NaN. Iteration suits a chain that mixes fast, whose factors would be full."""
    if M.shape[0] <= _DENSE_SIZE:
        lu, pivots, _ = lapack.dgetrf(M.toarray() if sparse.issparse(M) else M)
        return lambda b: lapack.dgetrs(lu, pivots, b)[0]
    sizes, factors = np.ravel(abs(M).sum(axis=1)), list[Any]()
    M = sparse.csr_array(sparse.diags_array(1 / sizes) @ M)

    def solve(b: Floats) -> Floats:
        b = b / sizes
        if not 0 < (size := np.abs(b).max()) < np.inf:
            return b
        if not factors:
            x, failed = bicgstab(M, b / size, rtol=1e-8, maxiter=_MOST_SWEEPS)
            if not failed:
                return size * x
            try:
                factors.append(splu(M.tocsc()))
            except RuntimeError:
                return np.full_like(b, np.nan)
        return factors[0].solve(b)

    return solve


def _vanishes(field: MeanField, theta: Floats, A: sparse.csr_array | None = None) -> bool:
    rounding = field.rounding(theta, field.rough_slope(theta) if A is None else A)
    residual = np.abs(field.mean(theta))
    return bool((np.isfinite(residual) & (residual <= _LOST_IN_ROUNDING * rounding)).all())
