"""The errors of many runs, whether savar or the user made them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from savar.errors import ArgumentError
from savar.numerics.arrays import HUGE, Floats, Ints
from savar.problem.measures import Measure
from savar.simulation.estimates import Estimate, Moments
from savar.simulation.runs import Runs
from savar.theory.linearization import Linearization


class FittedSlope(NamedTuple):
    """Of log MSE against log n."""

    value: float
    error: float  # a bound on its standard error
    since: int  # the first step of the fit

    def is_off(self, expected: float, chance: float, tolerance: float) -> bool:
        """By more than `chance` standard errors, and by more than the tolerance."""
        return abs(self.value - expected) > max(chance * np.nan_to_num(self.error), tolerance)


@dataclass(frozen=True, eq=False)
class ErrorSample:
    steps: Ints  # [k] the checkpoints
    mse: Estimate  # [k]
    errors: Floats  # [run, entry] √n·error at the last checkpoint; for a norm, its value alone
    diverged: int
    theta: Floats  # [run, k, i] as far as it was kept
    runs: Runs | None = None  # if they are savar's own

    @classmethod
    def of_iterates(
        cls, iterates: Any, steps: Ints, lin: Linearization, measure: Measure
    ) -> "ErrorSample":
        """From iterates[run, k, i] at these steps."""
        theta = _as_array(iterates, len(steps), lin)
        diverged, squares = np.zeros(len(theta), dtype=bool), np.empty(theta.shape[:2])
        for k in range(len(steps)):
            diverged |= ~(np.abs(theta[:, k]) < HUGE).all(axis=1)
            errors = measure.terms(
                np.where(diverged[:, None], np.nan, theta[:, k] - lin.theta_star)
            )
            squares[:, k] = squared_norms(errors)
        mse = Moments.of(squares).estimate("MSE", np.inf)
        return cls(steps, mse, errors * math.sqrt(steps[-1]), int(diverged.sum()), theta)

    @property
    def n(self) -> int:
        return int(self.steps[-1])

    @property
    def n_mse(self) -> tuple[float, float]:
        """At the last step, with its standard error."""
        return self.n * float(self.mse.mean[-1]), self.n * float(self.mse.standard_error[-1])

    def earlier(self, span: float = 10) -> int | None:
        """The checkpoint nearest to n/span, if any is as early as n/2."""
        early = np.flatnonzero(2 * self.steps <= self.n)
        distance = np.abs(np.log(span * (self.steps[early] / self.n)))
        return int(early[np.argmin(distance)]) if early.size else None

    def slope(self, span: float = 10) -> FittedSlope | None:
        """Fitted from about n/span to n."""
        first = self.earlier(span)
        if first is None or self.diverged or not np.all(self.mse.mean[first:] > 0):
            return None
        mse, log_n = self.mse.mean[first:], np.log(self.steps[first:])
        weights = (log_n - log_n.mean()) / (len(log_n) * log_n.var())
        # The checkpoints of one run err together, which the slope mostly cancels.
        noise = np.linalg.norm(weights * self.mse.standard_error[first:] / mse)
        error = float(noise * math.sqrt(len(mse) / 2))
        return FittedSlope(float(weights @ np.log(mse)), error, int(self.steps[first]))


def squared_norms(errors: Floats) -> Floats:
    return np.einsum("ri,ri->r", errors, errors)


def _as_array(iterates: Any, checkpoints: int, lin: Linearization) -> Floats:
    """[run, k, i]. Axes of length 1 may be left out, and θ may be a table [x, u]."""
    try:
        theta = np.asarray(iterates).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError, OverflowError):
        raise ArgumentError("iterates must be a rectangular array of real numbers.") from None
    size, problem = len(lin.theta_star), lin.problem

    def fits(*shape: int) -> bool:
        given, wanted = ([n for n in each if n != 1] for each in (theta.shape[1:], shape))
        return theta.ndim > 0 and theta.size > 0 and given == wanted

    if fits(checkpoints, size):
        return theta.reshape(-1, checkpoints, size)
    if problem and problem.features is None and not problem.evaluates_policy:
        mdp = problem.mdp
        if size == len(mdp.pairs) and fits(checkpoints, mdp.n_states, mdp.n_actions):
            tables = theta.reshape(-1, checkpoints, mdp.n_states, mdp.n_actions)
            return tables[:, :, mdp.pairs[:, 0], mdp.pairs[:, 1]]
    shape = f"(runs, {size})" if checkpoints == 1 else f"(runs, {checkpoints}, {size})"
    raise ArgumentError(
        f"iterates has shape {theta.shape}.",
        f"Give it shape {shape}, with the entries in the order of theta_star, and one checkpoint "
        "for each of steps.",
    )
