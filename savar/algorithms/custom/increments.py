"""Each step of a user's rule at θ*, and its gradient by central differences."""

import numpy as np
from scipy import sparse

from savar.algorithms.custom.sweep import Sweep
from savar.algorithms.custom.wiring import size_of
from savar.errors import NoTheoryError
from savar.numerics.arrays import Floats
from savar.problem.problem import Problem
from savar.theory.increments import Increments

NUDGE = 2.0**-19  # of the size of the values, and at most a small part of the least gap
TRIALS, STRAIGHT = 8, 1e-6


def increments(problem: Problem) -> Increments:
    sweep, dynamics = Sweep(problem), problem.dynamics
    basis = sparse.csr_array(
        sparse.eye_array(problem.size) if problem.features is None else problem.bases()[0]
    )
    values, outcomes = basis @ problem.theta_star, np.flatnonzero(problem.pi[dynamics.outcome_pair])
    cases, z, weights = sweep.nodes(values, outcomes)
    outcomes = outcomes[cases]
    base, size = sweep.run(values, outcomes, z), size_of(problem, values)
    gap = problem.values.gaps.min(initial=size, where=problem.values.gaps > 0)
    case, read = base.mean(base.reads).nonzero()
    nudge = min(NUDGE * size, gap / 8)
    up, down = (sweep.run(values, outcomes[case], z[case], read, side * nudge) for side in (1, -1))
    if not len(up.case) == len(down.case) == np.bincount(base.case)[case].sum():
        raise NoTheoryError("The rule's picks change with θ at its limit.", "Simulate it.")
    # A nudged case has the same events as the case itself, in the same order.
    within = np.arange(len(up.case)) - np.searchsorted(up.case, up.case)
    event = np.searchsorted(base.case, case[up.case]) + within
    slopes, taken = sparse.coo_array(up.steps - down.steps), sparse.coo_array(base.steps)
    places = np.append(taken.row, event[slopes.row]), np.append(taken.col, slopes.col)
    (event, entry), step = np.unique(places, axis=1, return_inverse=True)
    amount = np.bincount(step[: taken.nnz], taken.data, len(event)).astype(float)
    entries = slopes.data / (2 * nudge), (step[taken.nnz :], read[up.case[slopes.row]])
    gradient = sparse.csr_array(entries, (len(event), len(values)))

    def is_straight(move: Floats) -> bool:
        predicted = sparse.csr_array((amount + gradient @ move, (event, entry)), base.steps.shape)
        found = sweep.run(values + move, outcomes, z).steps
        return found.shape == predicted.shape and abs(found - predicted).max() <= STRAIGHT * size

    probability = base.weight * (weights * dynamics.probability[outcomes])[base.case]
    linear = all(is_straight(_move(problem, size, gap, seed)) for seed in range(TRIALS))
    return Increments(
        outcomes[base.case], probability, event, amount, basis[entry], gradient @ basis, linear
    )


def _move(problem: Problem, size: float, gap: float, seed: int) -> Floats:
    """A change in every value, as large as the values, that leaves the greedy actions alone."""
    rng, state, moves = np.random.default_rng(seed), problem.dynamics.pair_state, []
    for block in problem.rule.blocks:
        move = rng.uniform(-size, size, problem.rows(block))
        moves.append(
            move[state] + 0.49 * gap / size * rng.permutation(move)
            if block.kind == "pairs"
            else move
        )
    return np.concatenate(moves)
