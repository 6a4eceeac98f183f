"""Chains derived from a model: a policy's own, and the one that a sampling scheme walks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from savar.models.dynamics import Dynamics
from savar.numerics.absorbing import discounted_sum
from savar.numerics.arrays import Floats, Ints, require_memory
from savar.numerics.chains import edges, reachable


def policy_chain(dynamics: Dynamics, policy: Floats) -> Dynamics:
    """The states that `policy` [d] reaches, each with one action that has all its outcomes."""
    source, target, _ = edges(dynamics.selector(policy) @ dynamics.transitions)
    reached = reachable(source, target, dynamics.start > 0)
    n = int(reached.sum())
    renumbered = np.append(np.cumsum(reached) - 1, n)
    origin = dynamics.pair_state[dynamics.outcome_pair]
    probability = policy[dynamics.outcome_pair] * dynamics.probability
    kept = reached[origin] & (probability > 0)
    return Dynamics(
        labels=dynamics.labels,
        states=dynamics.states[reached],
        start=dynamics.start[reached],
        pair_start=np.arange(n + 1),
        pair_action=np.zeros(n, dtype=np.intp),
        outcome_start=np.searchsorted(renumbered[origin[kept]], np.arange(n + 1)),
        next_state=renumbered[dynamics.next_state[kept]],
        probability=probability[kept],
        cost=dynamics.cost[kept],
        cost_std=dynamics.cost_std[kept],
        outcome_rows=dynamics.outcome_rows[kept],
    )


def with_absorbing_terminal(dynamics: Dynamics) -> Dynamics:
    """The continuing model in which the end of an episode is one more state, free and absorbing."""
    return Dynamics(
        labels=dynamics.labels,
        states=np.append(dynamics.states, -1),
        start=np.append(dynamics.start, 0.0),
        pair_start=np.append(dynamics.pair_start, dynamics.n_pairs + 1),
        pair_action=np.append(dynamics.pair_action, 0),
        outcome_start=np.append(dynamics.outcome_start, len(dynamics.cost) + 1),
        next_state=np.append(dynamics.next_state, dynamics.n_states),
        probability=np.append(dynamics.probability, 1.0),
        cost=np.append(dynamics.cost, 0.0),
        cost_std=np.append(dynamics.cost_std, 0.0),
        outcome_rows=np.append(dynamics.outcome_rows, -1),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Walk:
    """The Markov chain of the sampled pairs: N nodes, and K steps that leave them.

    A node is a pair or, under a time limit, a pair at one age of the episode. A step is one
    outcome of a node. A step that restarts has no successors: what follows it is independent of
    the past, and no trace crosses it. Nodes that are not visited in the long run are left out.
    """

    pair: Ints  # [N]
    pi: Floats  # [N] the stationary law
    outcome: Ints  # [K]
    steps: sparse.csr_array  # [N, K] the probability of each step
    successors: sparse.csr_array  # [K, N] the law of the next node

    @classmethod
    def independent(cls, dynamics: Dynamics, pi: Floats) -> "Walk":
        """Every step restarts."""
        nowhere = sparse.csr_array((len(dynamics.cost), dynamics.n_pairs))
        return cls._visited(dynamics, pi, _steps(dynamics), nowhere)

    @classmethod
    def along(cls, dynamics: Dynamics, behavior: Floats, pi: Floats) -> "Walk":
        """A trajectory under `behavior`, whose long-run law is `pi`."""
        return cls._visited(dynamics, pi, _steps(dynamics), _successors(dynamics, behavior))

    @classmethod
    def time_limited(cls, dynamics: Dynamics, behavior: Floats, limit: int) -> "Walk":
        """A trajectory that also restarts after `limit` steps."""
        successors = _successors(dynamics, behavior)
        require_memory(
            16 * limit * (successors.nnz + len(dynamics.cost)),
            f"Following each of the {limit:,} steps of an episode",
            "Use a shorter time_limit, or none.",
        )
        steps = sparse.kron(sparse.eye_array(limit), _steps(dynamics), format="csr")
        successors = sparse.kron(sparse.eye_array(limit, k=1), successors, format="csr")
        first = np.zeros(limit * dynamics.n_pairs)
        first[: dynamics.n_pairs] = dynamics.start[dynamics.pair_state] * behavior
        visits = discounted_sum(steps @ successors, 1.0, first, transpose=True)
        return cls._visited(dynamics, visits / visits.sum(), steps, successors)

    @classmethod
    def _visited(
        cls, dynamics: Dynamics, pi: Floats, steps: sparse.csr_array, successors: sparse.csr_array
    ) -> "Walk":
        nodes = np.flatnonzero(pi > 0)
        taken = steps[nodes].indices
        return cls(
            pair=nodes % dynamics.n_pairs,
            pi=pi[nodes],
            outcome=taken % len(dynamics.cost),
            steps=steps[nodes][:, taken],
            successors=successors[taken][:, nodes],
        )

    @cached_property
    def M(self) -> sparse.csr_array:
        """[N, N] the transitions that do not restart."""
        return self.steps @ self.successors

    @cached_property
    def goes_on(self) -> Floats:
        """[K] 1 where a step does not restart, and 0 where it does."""
        return (np.diff(self.successors.indptr) > 0).astype(float)

    def at_nodes(self, size: int) -> sparse.csr_array:
        """[N, size] picks each node's entry out of a table."""
        return sparse.eye_array(size, format="csr")[self.pair]

    def mean_trace(self, decay: float, eligibility: Floats | sparse.csr_array) -> Floats:
        """[N, k] E[z; at each node] for the trace z ← decay·z + ζ, given ζ[N, k]."""
        require_memory(
            4 * np.prod(eligibility.shape, dtype=float),
            "The mean eligibility trace",
            "Use fewer features, a shorter time_limit, or lam=0.",
        )
        fresh = sparse.diags_array(self.pi) @ eligibility
        dense = fresh.toarray() if sparse.issparse(fresh) else fresh
        return discounted_sum(self.M, decay, dense, transpose=True)


def _steps(dynamics: Dynamics) -> sparse.csr_array:
    entries = dynamics.probability, np.arange(len(dynamics.cost)), dynamics.outcome_start
    return sparse.csr_array(entries)


def _successors(dynamics: Dynamics, behavior: Floats) -> sparse.csr_array:
    arrivals = sparse.eye_array(dynamics.n_states + 1, dynamics.n_states, format="csr")
    return arrivals[dynamics.next_state] @ dynamics.selector(behavior)
