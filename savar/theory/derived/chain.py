"""The linearisation of a user's θ ← θ + α·f(θ, w), where w is the state of a finite chain."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from savar.errors import ArgumentError, SavarError
from savar.models.chain import Walk
from savar.numerics.arrays import Floats, Ints, finite_array, probabilities, require_memory
from savar.numerics.chains import stationary_law
from savar.numerics.progress import progress_bar
from savar.theory.dense import DenseSystem
from savar.theory.derived.field import MeanField
from savar.theory.derived.root import reached_root
from savar.theory.derived.slope import slope_at
from savar.theory.markov_noise import lags, recurrent_states, second_moment, without_rounding

Update = Callable[[Floats, int], Any]

_BEND = 0.03  # an update that departs by this share from its tangent is not linear


@progress_bar("Linearising")
def linearize_chain(f: Update, transitions: Any, theta0: Any) -> tuple[Floats, DenseSystem]:
    """θ*, the root of Σ_w π(w)·f(θ, w) that its flow reaches from `theta0`, and A and Σ_Δ there.

    >>> sticky = [[0.9, 0.1], [0.1, 0.9]]
    >>> theta_star, system = linearize_chain(lambda theta, w: w - theta, sticky, [0.0])
    >>> print(theta_star.round(9), system.A.round(9), system.noise_covariance.round(9))
    [0.5] [[-1.]] [[2.25]]
    """
    if not callable(f):
        raise ArgumentError(f"f is {f!r}.", "Give a function f(theta, w).")
    start = np.atleast_1d(finite_array(theta0, "theta0"))
    if start.ndim != 1 or start.size == 0:
        raise ArgumentError(f"theta0 has shape {start.shape}.", "Give a vector.")
    require_memory(40 * start.size**2, "The Jacobian of f", "Use fewer parameters.")
    P = _checked_chain(transitions)
    states = recurrent_states(P)
    P = P[states][:, states]
    field = _ChainField(f, states, stationary_law(P))
    finite_array(field.pi @ field.updates(start), "The mean of f(theta0, w)")

    root = reached_root(field, start)
    slope = slope_at(field, root)
    noise = sparse.csr_array(field.updates(root) - field.mean(root))
    noise, each = without_rounding(noise, slope.rounding), np.arange(len(states))
    walk = Walk(each, field.pi, each, sparse.eye_array(len(states), format="csr"), P)
    at_once, lagged = second_moment(noise, field.pi), lags(walk, noise)
    noisy = at_once.diagonal() > 0
    time = np.abs(lagged.diagonal()[noisy] / at_once.diagonal()[noisy]).max(initial=0.0)
    known = {"correlation_time": time, "linear_within": _linear_radius(field, root, slope.A)}
    return root, DenseSystem(slope.A, at_once + lagged, row_sums=slope.row_sums, **known)


def _linear_radius(field: "_ChainField", root: Floats, A: Floats) -> float:
    """How far θ can move, along a few rays, with f̄(θ) near A(θ − θ*) and f's variance level."""

    def moments(move: Floats) -> tuple[Floats, float]:
        updates = field.tried(root + move)
        mean = field.pi @ updates
        return mean, field.pi @ np.square(updates - mean).sum(axis=1)

    noise, scale = moments(0 * root)[1], field.scales(root).max()
    rays = np.random.default_rng(0).uniform(0.5, 1, (2, len(root)))
    rays[1] *= np.resize([1, -1], len(root))
    for radius in scale * 2.0 ** np.arange(-24, 30):
        for move in radius * np.vstack([rays, -rays]):
            with np.errstate(all="ignore"):
                (mean, variance), pull = moments(move), np.linalg.norm(A @ move)
            straight = np.linalg.norm(mean - A @ move) <= _BEND * pull
            if not (straight and abs(variance - noise) <= 3 * _BEND * noise + (1e-6 * pull) ** 2):
                return radius / 2
    return np.inf


class _ChainField(MeanField):
    def __init__(self, f: Update, states: Ints, pi: Floats) -> None:
        self.f, self.states, self.pi = f, states, pi

    def updates(self, theta: Floats, among: Any = slice(None)) -> Floats:
        """[w, d] f(θ, w)."""
        with np.errstate(all="ignore"):
            rows = [self._update(theta, w) for w in self.states[among].tolist()]
        return np.reshape(rows, (-1, len(theta)))

    def _update(self, theta: Floats, w: int) -> Floats:
        try:
            update = np.atleast_1d(self.f(theta.copy(), w))
        except TypeError as failure:
            if failure.__traceback__ and failure.__traceback__.tb_next:  # It arose inside f.
                raise
            raise ArgumentError(f"f(theta, w) fails: {failure}.", "Give f two arguments.") from None
        if update.shape != theta.shape or update.dtype.kind not in "biuf":
            raise ArgumentError(
                f"f(theta, {w}) has shape {update.shape} and type {update.dtype}.",
                f"Return real numbers in the shape of theta0, {theta.shape}.",
            )
        return update

    def tried(self, theta: Floats, among: Any = slice(None)) -> Floats:
        """The flow and the differences may step outside the domain of f."""
        try:
            return self.updates(theta, among)
        except SavarError:
            raise
        except (ArithmeticError, ValueError):
            return np.full((len(self.pi[among]), len(theta)), np.nan)

    def mean(self, theta: Floats) -> Floats:
        return self.pi @ self.tried(theta)

    def terms(self, theta: Floats) -> Floats:
        return self.pi @ np.abs(self.tried(theta))

    def scales(self, theta: Floats) -> Floats:
        return np.maximum(np.abs(theta), 1.0)

    def differences(self, theta: Floats, steps: Floats) -> list[sparse.csr_array]:
        """Most w read few entries: those that the longest steps leave unmoved are not run again."""
        center, size = self.tried(theta), len(theta)
        changes = np.zeros((len(steps), size, size))
        for j, axis in enumerate(np.eye(size)):
            order = np.argsort(-np.abs(steps[:, j]))
            moved = np.zeros(len(self.pi), dtype=bool)
            for rank, k in enumerate(order):
                among = slice(None) if rank < 2 else moved
                change = self.tried(theta + steps[k, j] * axis, among) - center[among]
                changes[k, :, j] = self.pi[among] @ change
                moved[among] |= change.any(axis=1)
        return [sparse.csr_array(change) for change in changes]


def _checked_chain(matrix: Any) -> sparse.csr_array:
    name = "transitions"
    given = matrix if sparse.issparse(matrix) else finite_array(matrix, name)
    if given.ndim != 2 or given.shape[0] != given.shape[1] or given.shape[0] == 0:
        raise ArgumentError(f"{name} has shape {given.shape}.", "Give a square matrix.")
    P = sparse.csr_array(given, copy=True)
    P.eliminate_zeros()
    rows = np.split(finite_array(P.data, name), P.indptr[1:-1])
    P.data = np.concatenate([probabilities(p, f"Row {w} of {name}") for w, p in enumerate(rows)])
    return P
