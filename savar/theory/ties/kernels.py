"""The compiled loops. The last axis holds independent paths, so that the loops vectorise."""

from typing import NamedTuple

import numpy as np

from savar.numerics.arrays import Floats, Ints
from savar.numerics.jit import inlined, kernel

_SWEEPS = 12


@kernel
def sweep(deviations: Floats, response: Floats, start: Ints, shortfall: Floats) -> tuple[bool, int]:
    """Solve u(x) = min over the pairs a of tie x of (deviations + response·u)(a), by Gauss–Seidel.

    `shortfall` receives u, and `deviations` the bracket. Returns whether it converged, and
    the operations done.
    """
    paths = deviations.shape[1]
    change, operations = np.empty(paths), 0
    shortfall[:] = 0.0
    for _ in range(_SWEEPS):
        settled = True
        operations += (len(start) + 2) * deviations.size
        for tie in range(len(start) - 1):
            own = shortfall[tie]
            change[:] = np.inf
            for pair in range(start[tie], start[tie + 1]):
                if response[pair, tie] >= 1:
                    return False, operations
                scale, row = 1 / (1 - response[pair, tie]), deviations[pair]
                for path in range(paths):
                    change[path] = min(change[path], (row[path] - own[path]) * scale)
            moved = size = 0.0
            for path in range(paths):
                own[path] += change[path]
                moved += abs(change[path])
                size += abs(own[path])
            settled = settled and moved <= 1e-4 * size
            for pair in range(len(deviations)):
                weight, row = response[pair, tie], deviations[pair]
                for path in range(paths):
                    row[path] += weight * change[path]
        if settled:
            return True, operations
    return False, operations


class SparseModel(NamedTuple):
    """γP and S, by compressed rows."""

    row_start: Ints
    next_state: Ints
    discounted: Floats
    optimal_start: Ints
    optimal: Ints
    mu: Floats
    delta: float
    order: Ints  # the pairs, with those of equal rows together
    first_equal: Ints  # for each pair, the first with the same row


@inlined
def _bootstrap(Z: Floats, model: SparseModel, frozen: bool, values: Floats) -> None:
    """Put m(Z), or SZ if `frozen`, in `values`, and ⟨μ,Z⟩ in its last row."""
    start, paths = model.optimal_start, Z.shape[1]
    for state in range(len(values) - 1):
        value, first = values[state], Z[model.optimal[start[state]]]
        for path in range(paths):
            value[path] = first[path]
        for k in range(start[state] + 1, start[state + 1]):
            row, share = Z[model.optimal[k]], 1 / (k - start[state] + 1)
            if frozen:
                for path in range(paths):
                    value[path] += share * (row[path] - value[path])
            else:
                for path in range(paths):
                    value[path] = min(value[path], row[path])
    level = values[-1]
    for path in range(paths):
        level[path] = 0.0
    for pair in range(len(model.mu)):
        weight, row = model.mu[pair], Z[pair]
        if weight != 0:
            for path in range(paths):
                level[path] += weight * row[path]


@inlined
def _find_target(pair: int, model: SparseModel, values: Floats, target: Floats) -> None:
    """(γP·values)(pair) − δ·level."""
    level = values[-1]
    for path in range(len(target)):
        target[path] = -model.delta * level[path]
    for k in range(model.row_start[pair], model.row_start[pair + 1]):
        share, value = model.discounted[k], values[model.next_state[k]]
        for path in range(len(target)):
            target[path] += share * value[path]


def advance(
    Z: Floats,
    model: SparseModel,
    weights: Floats,
    pool: Floats,
    windows: Ints,
    frozen: bool,
    scratch: Floats,
) -> None:
    """Take exponential Heun steps: exact in each pair's own decay and noise, weak order two.

    The rows of `weights` are each pair's decay, its responses to a constant and to a rising
    target, and the size of each draw of noise. Draw j of a step is the stretch of `pool` that
    begins at `windows[step, j, pair]`. The last row of Z is a noise-free filter of ⟨μ,Z⟩.
    `scratch` is [3, states + 1, path].
    """
    values, rise, target, paths = scratch[0], scratch[1], scratch[2, 0], Z.shape[1]
    for step in range(len(windows)):
        _bootstrap(Z, model, frozen, values)
        known = -1
        for pair in model.order:
            if model.first_equal[pair] != known:
                known = model.first_equal[pair]
                _find_target(pair, model, values, target)
            row, noise = Z[pair], pool[windows[step, 0, pair] :]
            decay, held, spread = weights[0, pair], weights[1, pair], weights[3, pair]
            for path in range(paths):
                row[path] = decay * row[path] + held * target[path] + spread * noise[path]
            for draw in range(1, windows.shape[1]):
                noise, spread = pool[windows[step, draw, pair] :], weights[3 + draw, pair]
                for path in range(paths):
                    row[path] += spread * noise[path]
        _bootstrap(Z, model, frozen, rise)
        for state in range(len(rise)):
            later, earlier = rise[state], values[state]
            for path in range(paths):
                later[path] -= earlier[path]
        known = -1
        for pair in model.order:
            if model.first_equal[pair] != known:
                known = model.first_equal[pair]
                _find_target(pair, model, rise, target)
            row, rising = Z[pair], weights[2, pair]
            for path in range(paths):
                row[path] += rising * target[path]
        row, decay, held, rising = Z[-1], weights[0, -1], weights[1, -1], weights[2, -1]
        for path in range(paths):
            row[path] = decay * row[path] + held * values[-1, path] + rising * rise[-1, path]
