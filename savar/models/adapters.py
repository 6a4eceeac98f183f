"""Models kept in other packages' forms."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from savar.errors import ArgumentError, ModelError
from savar.models.entries import Entries
from savar.models.outcomes import OutcomeTable
from savar.models.tables import table_from_arrays
from savar.numerics.arrays import first_few
from savar.numerics.chains import edges


def read_quantecon(ddp: Any) -> OutcomeTable:
    """A `DiscreteDP`, in its product form or by state–action pairs."""
    if not all(hasattr(ddp, name) for name in ("R", "Q", "beta", "s_indices", "a_indices")):
        raise ArgumentError(f"ddp must be a quantecon DiscreteDP, not {type(ddp).__name__}.")
    if ddp.s_indices is None:
        return table_from_arrays(ddp.Q, None, ddp.R, None, None, None, None)
    state, action = (np.asarray(x, dtype=np.intp) for x in (ddp.s_indices, ddp.a_indices))
    n, pairs = ddp.Q.shape[1], np.stack([state, action], axis=1)
    distinct, counts = np.unique(pairs, axis=0, return_counts=True)
    bad = (counts > 1) | (distinct.min(axis=1) < 0) | (distinct[:, 0] >= n)
    if bad.any():
        raise ModelError(
            "The pair (state {}, action {}) is repeated or out of range.".format(*distinct[bad][0]),
            f"List each pair once, with states from 0 to {n - 1}.",
        )
    reward = Entries.read(ddp.R, "R")
    pair, next_state, probability = edges(ddp.Q)
    # A row of zeros stays as one outcome, so that it is reported unless it is infeasible.
    empty = np.flatnonzero(np.bincount(pair, minlength=len(state)) == 0)
    pair, next_state = np.append(pair, empty), np.append(next_state, state[empty])
    probability = np.append(probability, reward.floats[empty] == -np.inf)
    labels = range(n), range(int(action.max()) + 1)
    moves = state[pair], action[pair], next_state
    return OutcomeTable(*labels, *moves, Entries.read(probability, "Q"), reward[pair], sign=-1)


def read_mdptoolbox(P: Any, R: Any, states: Any, actions: Any) -> OutcomeTable:
    """P[u][x, x′], with R as [x], [x, u], [u][x] or [u][x, x′]. Any matrix may be sparse."""
    P = by_state_and_action(P, "P")
    n = P.shape[-1]
    if _lists_matrices(R):
        R = by_state_and_action(R, "R")
    elif not (sparse.issparse(R) and R.ndim == 2):
        R = _reward_by_pair(R, n, P.shape[0] // n if P.ndim == 2 else P.shape[1])
    table = table_from_arrays(P, None, R, None, states, actions, None)
    return replace(table, layout="The axes are P[action][state, next state].")


def _reward_by_pair(R: Any, n: int, n_actions: int) -> Entries:
    """[x, u]. pymdptoolbox takes that, but its solvers keep a tuple of one vector an action."""
    entries = Entries.read(R.toarray() if sparse.issparse(R) else R, "R")
    if entries.shape == (n,):
        return entries[:, None].broadcast_to((n, n_actions))
    if entries.shape != (n_actions, n):
        return entries
    of_vectors = isinstance(R, list | tuple) and isinstance(R[0], np.ndarray)
    if n != n_actions or (of_vectors and isinstance(R, tuple)):
        return entries[tuple(np.indices((n, n_actions))[::-1])]
    if of_vectors and (entries.floats != entries.floats.T).any():
        raise ModelError(
            f"R lists {n} vectors, which could be one for each state or one for each action.",
            "Pass np.array(R) for states, or tuple(R) for actions.",
        )
    return entries


def _lists_matrices(given: Any) -> bool:
    if sparse.issparse(given) or not isinstance(given, list | tuple | np.ndarray):
        return False
    try:
        return np.ndim(given[0]) == 2
    except (IndexError, ValueError):
        return False


def by_state_and_action(matrices: Any, name: str) -> Any:
    """One square matrix for each action, as [x, u, x′] or, if any is sparse, as [x·U + u, x′]."""
    try:
        shapes = [np.shape(matrix) for matrix in matrices] if _lists_matrices(matrices) else []
    except ValueError:
        shapes = []
    if not shapes or 0 in shapes[0] or any(shape != (shapes[0][0],) * 2 for shape in shapes):
        found = f", but has shapes {first_few(shapes)}" if shapes else ""
        raise ModelError(
            f"{name} must hold a square matrix [state, next state] for each action{found}.",
            "For P[state, action, next state], use savar.MDP.",
        )
    if not any(sparse.issparse(matrix) for matrix in matrices):
        return np.stack([np.asarray(matrix) for matrix in matrices], axis=1)
    stacked = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return stacked[np.arange(stacked.shape[0]).reshape(len(shapes), -1).T.ravel()]
