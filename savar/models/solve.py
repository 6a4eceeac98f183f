"""Exact optimal values, by policy iteration from a start that cheap sweeps have found."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from savar.errors import ModelError, PrecisionError
from savar.models.dynamics import ActionValues, Dynamics
from savar.models.evaluation import LONG_HORIZON, NEARLY_ONE, Evaluation, RewardProcess, evaluate
from savar.numerics.arrays import EPS, Bools, Floats, Ints
from savar.numerics.chains import communicating_classes, reachable, search_tree

MOST_ROUNDS, SWEEPS = 300, 8  # of the modified policy iteration that finds a start

_NEVER_ENDS = (
    "the policy must end the episode, but from {} it never does.",
    "Change the policy, or use gamma < 1.",
)
_UNBOUNDED = (
    "the value of {} is unbounded: a cycle that never ends the episode gains on every round.",
    "Use gamma < 1.",
)


class Optimum(NamedTuple):
    dynamics: Dynamics
    q: Floats  # [d]
    chosen: Ints  # [n] an optimal pair of each state
    average: float | None  # if γ = 1 and the model never ends; q is then relative


class IllPosedError(ModelError):
    """At γ = 1 some states have no finite value. `states` holds the model's indices of them."""

    states: Ints


def solve_dynamics(dynamics: Dynamics, gamma: float) -> ActionValues:
    """Q* = cost + γ·P·min Q*. At γ = 1: the best terminating policy, or the least average cost."""
    _, evaluation = _optimize(dynamics, gamma)
    return evaluation.action_values(_gaps(evaluation))


def optimal_policy(dynamics: Dynamics, gamma: float) -> Optimum:
    """Q* and a policy that attains it, without the extra work that gaps and noise need."""
    chosen, evaluation = _optimize(dynamics, gamma)
    average = float(evaluation.average) if evaluation.chain.averages else None
    short = (1 - gamma) * LONG_HORIZON > 1
    q = _backup(dynamics, gamma, evaluation.values) if short else evaluation.exact_q()
    return Optimum(dynamics, q, chosen, average)


def evaluate_policy(dynamics: Dynamics, gamma: float, policy: Floats) -> ActionValues:
    """Q = cost + γ·P·V, where V(x) is the mean of Q(x, ·) under the policy's probabilities [d]."""
    pairs = np.flatnonzero(policy)
    chain = RewardProcess(dynamics, gamma, pairs, policy[pairs])
    _require_values(chain, "the policy", _NEVER_ENDS)
    evaluation = evaluate(chain)
    return evaluation.action_values(_gaps(evaluation))


def endless_states(dynamics: Dynamics, allowed_pairs: Bools) -> Bools:
    """[n] the states from which some policy within the allowed pairs never ends the episode."""
    safe = np.flatnonzero(allowed_pairs & (dynamics.termination == 0))
    entering = dynamics.transitions[safe].tocsc()
    starts, pairs = entering.indptr.tolist(), entering.indices.tolist()
    owners = dict(enumerate(dynamics.pair_state[safe].tolist()))  # of the pairs still safe
    choices = np.bincount(dynamics.pair_state[safe], minlength=dynamics.n_states).tolist()
    lost = [state for state, count in enumerate(choices) if count == 0]
    for state in lost:  # a pair that may enter a lost state is no longer safe
        for pair in pairs[starts[state] : starts[state + 1]]:
            if (owner := owners.pop(pair, None)) is not None:
                choices[owner] -= 1
                if choices[owner] == 0:
                    lost.append(owner)
    return np.array(choices) > 0


def least_pairs(dynamics: Dynamics, per_pair: Floats) -> Ints:
    """[n] the first pair of each state at which a quantity is least."""
    if dynamics.actions_per_state:
        return dynamics.pair_start[:-1] + per_pair.reshape(dynamics.n_states, -1).argmin(axis=1)
    least = np.flatnonzero(per_pair == dynamics.state_minimum(per_pair)[dynamics.pair_state])
    return least[np.searchsorted(least, dynamics.pair_start[:-1])]


def _backup(dynamics: Dynamics, gamma: float, values: Floats) -> Floats:
    """[d] cost + γ·P·V, for V with a last entry of 0."""
    return dynamics.mean_cost + dynamics.outcome_matrix @ (gamma * values)


def _rough_optimum(dynamics: Dynamics, gamma: float) -> tuple[Ints, Floats]:
    """A policy and its values, by modified policy iteration until that stops improving it."""
    values, chosen = np.zeros(dynamics.n_states + 1), least_pairs(dynamics, dynamics.mean_cost)
    for _ in range(MOST_ROUNDS):
        step, cost = dynamics.outcome_matrix[chosen], dynamics.mean_cost[chosen]
        step *= gamma
        for _ in range(SWEEPS):
            values[:-1] = cost + step @ values
        q = _backup(dynamics, gamma, values)
        kept, chosen = q[chosen], least_pairs(dynamics, q)
        if (kept - q[chosen] <= 8 * EPS * np.abs(kept)).all():
            break
    return chosen, q[chosen]


def _optimize(dynamics: Dynamics, gamma: float) -> tuple[Ints, Evaluation]:
    chosen, guess = _rough_optimum(dynamics, gamma)
    if gamma < 1:
        return _improve(dynamics, gamma, chosen, guess)
    if dynamics.episodic:
        return _improve(dynamics, gamma, _made_to_terminate(dynamics, chosen), guess)
    # Discounting carries the search past policies that have several recurrent classes.
    return _improve(dynamics, gamma, _improve(dynamics, NEARLY_ONE, chosen, None)[0], None)


def _improve(
    dynamics: Dynamics, gamma: float, chosen: Ints, guess: Floats | None
) -> tuple[Ints, Evaluation]:
    """Policy iteration that switches only for a gain beyond rounding, and so cannot cycle."""
    tried = set()
    while (key := hash(chosen.tobytes())) not in tried:
        tried.add(key)
        chain = RewardProcess(dynamics, gamma, chosen)
        _require_values(chain, "the best policy", _UNBOUNDED)
        evaluation = evaluate(chain, guess)
        better = _better_pairs(evaluation, chosen)
        if (better == chosen).all():
            return chosen, evaluation
        chosen, guess = better, None if chain.averages else evaluation.values[:-1]
    raise PrecisionError(
        f"At gamma = {gamma!r} rounding hides which actions are optimal.", "Use a smaller gamma."
    )


def _better_pairs(evaluation: Evaluation, chosen: Ints) -> Ints:
    """[n] a surely better pair for each state that has one, and otherwise the chosen one."""
    dynamics, gamma = evaluation.chain.dynamics, evaluation.chain.gamma
    if gamma < 1:  # plain Q settles it, unless a rival is within its worst-case error
        q = _backup(dynamics, gamma, evaluation.values)
        size = EPS * np.abs(evaluation.values).max() + evaluation.rounding.max()
        margin = 1000 * size / (1 - gamma)
        if np.count_nonzero(q <= (q[chosen] + margin)[dynamics.pair_state]) == len(chosen):
            return chosen
        best = least_pairs(dynamics, q)
        if (clear := q[best] < q[chosen] - margin).any():
            return np.where(clear, best, chosen)
    advantage, tolerance = evaluation.advantages
    best = least_pairs(dynamics, advantage + tolerance)
    return np.where((advantage + tolerance)[best] < 0, best, chosen)


def _gaps(evaluation: Evaluation) -> Floats:
    dynamics, (advantage, tolerance) = evaluation.chain.dynamics, evaluation.advantages
    best = least_pairs(dynamics, advantage)[dynamics.pair_state]
    gaps = advantage - advantage[best]
    return np.where(gaps <= tolerance + tolerance[best], 0.0, gaps)


def _terminates(chain: RewardProcess) -> Bools:
    """[n] the states from which the policy can end the episode."""
    end = np.arange(chain.dynamics.n_states + 1) == chain.dynamics.n_states
    return reachable(chain.target, chain.source, end)[:-1]


def _made_to_terminate(dynamics: Dynamics, chosen: Ints) -> Ints:
    """Where the policy never ends the episode, head for the nearest state where it does."""
    ends = np.append(_terminates(RewardProcess(dynamics, 1.0, chosen)), True)
    if ends.all():
        return chosen
    source = dynamics.pair_state[dynamics.outcome_pair]
    toward = search_tree(dynamics.next_state, source, ends)
    _refuse(
        dynamics,
        toward[:-1] < 0,
        "every episode must be able to end, but from {} no policy ends it.",
        "List such states in terminal=, or use gamma < 1.",
    )
    progress = dynamics.expectation(dynamics.next_state == toward[source])
    return np.where(ends[:-1], chosen, least_pairs(dynamics, -progress))


def _require_values(chain: RewardProcess, name: str, if_endless: tuple[str, str]) -> None:
    """At γ = 1 a policy must end the episode or, if none can, have one recurrent class."""
    if chain.averages:
        shape = (chain.dynamics.n_states,) * 2
        P = sparse.csr_array((chain.probability, chain.target, chain.starts), shape)
        classes, closed = communicating_classes(P)
        _refuse(
            chain.dynamics,
            closed[classes] & (closed.sum() > 1),
            f"{name} has {closed.sum()} recurrent classes (among {{}}), so no one average and set "
            "of relative values describes it.",
            "Use gamma < 1, or terminal= for states that end the episode.",
        )
    elif chain.gamma == 1:
        _refuse(chain.dynamics, ~_terminates(chain), *if_endless)


def _refuse(dynamics: Dynamics, states: Bools, cause: str, remedy: str) -> None:
    """Raise an error about these states, if there are any. `cause` has {} for their names."""
    if states.any():
        names = f"state {dynamics.name_states(states)}"
        error = IllPosedError(f"At gamma = 1 {cause.format(names)}", remedy)
        error.states = dynamics.states[states]
        raise error
