"""Zap and stochastic Newton–Raphson: the matrix gain −Â⁻¹, at O(d²) a step."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from savar.algorithms.zap.inverse import Inverse, inverse_per_run
from savar.numerics.arrays import Floats
from savar.numerics.elimination import reproducible_inverse
from savar.numerics.jit import part
from savar.simulation.assembly import Assembly
from savar.simulation.gains import otherwise_plain
from savar.simulation.learner import reset_slope
from savar.simulation.state import per_run

WARM_UP_VISITS = 100  # for each coordinate, before Â begins to forget
PRIOR_WEIGHT = 0.1  # of each imagined sample; more slows the start, and less makes it wild
PRIOR_RIDGE = 1e-11  # relative to the prior's diagonal, like the next
LEAST_RIDGE = 1e-12


@part
@otherwise_plain
class Newton(NamedTuple):
    """Â += β·(z·slopeᵀ − Â), then θ −= step·Â⁻¹z. Only Â⁻¹ is kept (Sherman and Morrison).

    β = max(1/(n + 1), 1/(n + offset)^exponent). The first steps are thus Newton–Raphson's, which
    remove the initial error at once, where Zap's own would leave it to fade as 1/n.
    """

    inverse: Inverse
    pushed_step: np.ndarray  # [run]
    last_step: np.ndarray  # [run] Â forgets once a step, whether it makes many updates or none
    slope: np.ndarray  # the learner's
    offset: float
    exponent: float

    def push(self, table: Any, level: Any, run: int, n: int, at: int, z: float, step: float) -> Any:
        self.pushed_step[run] = step
        self.inverse.add_column(run, at, z)

    def commit(self, table: Any, level: Any, run: int, n: int) -> None:
        inverse, slope = self.inverse, self.slope[run]
        beta = max(1 / (n + 1), (n + self.offset) ** -self.exponent)
        elapsed = n - self.last_step[run]
        kept = 1 - beta if elapsed == 1 else (1 - beta) ** elapsed
        self.last_step[run] = n
        inverse.finish_column(run)
        column, product = inverse.columns[run, inverse.waiting[run]], 0.0
        for i in range(len(slope)):
            product += slope[i] * column[i]
        pivot = kept + beta * product
        if abs(pivot) < kept / 2:  # This sample would take Â too near to a singular matrix.
            beta, pivot = 0.0, kept
        step = self.pushed_step[run] / pivot
        for i in range(len(slope)):
            table.theta.add(run, i, -step * column[i])
        level.refresh(table.theta, run)  # quicker than following every coordinate
        inverse.subtract_outer(run, slope, beta / pivot, kept)
        reset_slope(self.slope, run, inverse.level_slope)


def inverse_of_prior(parts: Assembly) -> tuple[Floats, Floats]:
    """Â₀⁻¹, and the size of Â₀'s diagonal. Â₀ holds an imagined sample for each entry, which leads
    anywhere with equal probability.

    It is exact on constants, so it does not hold back the slow mode as γ → 1, which a plain ridge
    would. Where the terminal is held at 0, the samples end the episode instead. Entries of θ that
    are equal but for rounding decide the greedy action, so every bit counts, and BLAS has no part.
    """
    problem = parts.problem
    ends = problem.dynamics.episodic and not problem.learns_terminal
    onward = 0.0 if ends else problem.gamma
    if problem.features is None:  # Â₀ = u·vᵀ − diag(u)
        u = parts.widened(np.full(problem.size, PRIOR_WEIGHT))
        v = parts.widened(onward / problem.size - problem.level_weights)
        scale = _nonzero(u * (v - 1))
        diagonal = -1 / (u + PRIOR_RIDGE * scale)
        pivot = math.fsum([1.0, *(v * diagonal * u)])
        return np.diag(diagonal) - np.outer(diagonal * u / pivot, v * diagonal), scale
    psi, zeta = problem.bases()
    slopes = onward * psi.mean(axis=0) - problem.level_weights - psi
    prior = sparse.csr_array(zeta.T) @ slopes * (PRIOR_WEIGHT * problem.size / len(psi))
    scale = _nonzero(prior.diagonal())
    return reproducible_inverse(prior - np.diag(PRIOR_RIDGE * scale)), scale


def _nonzero(diagonal: Floats) -> Floats:
    return np.where(diagonal != 0, np.abs(diagonal), 1.0)


def newton(parts: Assembly, exponent: float) -> Newton:
    initial = parts.matrix_per_run()
    initial[:], scale = inverse_of_prior(parts)
    return Newton(
        inverse=inverse_per_run(initial, -parts.level_weights, 1 / (LEAST_RIDGE * scale)),
        pushed_step=per_run(0.0),
        last_step=per_run(0, np.int64),
        slope=parts.slope,
        offset=(WARM_UP_VISITS * parts.width) ** (1 / exponent),
        exponent=exponent,
    )
