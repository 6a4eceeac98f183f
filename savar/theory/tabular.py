"""The linearisation of a one-step tabular rule, kept as its sparse parts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from savar.numerics.arrays import EPS, Bools, Floats, Ints, is_constant, require_memory
from savar.numerics.chains import edges, reachable
from savar.numerics.drift import Drift
from savar.numerics.eigenvalues import Complexes, Rate, slowest
from savar.problem.problem import Problem
from savar.theory.spectrum import PolicyChain


@dataclass(frozen=True, eq=False, repr=False)
class TabularSystem:
    """A = −diag(rates)·(I − γPS + δ·1⊗μ) and Σ_Δ = diag(rates²·σ²/π), in the sign of costs.

    `rates` is 1 under the visits clock and π under the global one. A learnt terminal is the last
    state and the last entry, and absorbs. With tied actions S is uniform over them, so row x of
    S lists the optimal pairs of state x.
    """

    P: sparse.csr_array  # [d, n]
    S: sparse.csr_array  # [n, d]
    termination: Floats  # [d] 1 − P·1, free of rounding
    pair_state: Ints  # [d]
    gamma: float
    delta: float
    mu: Floats  # [d]
    pi: Floats  # [d]
    sigma2: Floats  # [d]
    rates: Floats  # [d]

    @classmethod
    def of(cls, problem: Problem, sigma2: Floats) -> "TabularSystem":
        """For a rule that bootstraps from `problem.target_policy`, given σ² at each pair."""
        dynamics, pi = problem.table_dynamics, problem.pi
        return cls(
            P=dynamics.transitions,
            S=problem.selector(problem.target_policy),
            termination=dynamics.termination,
            pair_state=dynamics.pair_state,
            gamma=problem.gamma,
            delta=problem.delta,
            mu=problem.mu,
            pi=pi,
            sigma2=problem.with_terminal(sigma2),
            rates=pi if problem.rule.clock == "global" else np.ones_like(pi),
        )

    @property
    def size(self) -> int:
        return len(self.pi)

    @cached_property
    def noise(self) -> Floats:
        """[d] the diagonal of Σ_Δ."""
        return self.rates * (self.rates / self.pi) * self.sigma2

    @property
    def noise_covariance(self) -> Floats:
        require_memory(self.size**2, "The matrix Σ_Δ", "Its diagonal is lin.system.noise.")
        return np.diag(self.noise)

    def noise_root(self) -> Floats:
        """R with RRᵀ = Σ_Δ."""
        return np.sqrt(self.noise_covariance)

    @cached_property
    def absorption(self) -> Floats:
        """[d] (I − γPS)·1, without the cancellation of adding up a row."""
        return 1 - self.gamma + self.gamma * self.termination

    @cached_property
    def row_sums(self) -> Floats:
        """[d] A·1."""
        return -self.rates * (self.absorption + self.delta)

    @cached_property
    def A(self) -> Floats:
        require_memory(self.size**2, "The matrix A", "amse() and variances() do not need it.")
        A = self.gamma * (self.P @ self.S).toarray() - self.delta * self.mu
        A[np.diag_indices(self.size)] -= 1
        return self.rates[:, None] * A

    @property
    def drift(self) -> Drift:
        return Drift(self.A)

    def with_rates(self, rates: Floats) -> "TabularSystem":
        return replace(self, rates=rates)

    def scaled(self, factor: float) -> "TabularSystem":
        """The system whose steps are this many times as large."""
        return self.with_rates(factor * self.rates)

    def at_exponent(self, exponent: float) -> "TabularSystem":
        """The system for the step g/k^exponent: a visit count k = πn scales it by π^(−exponent)."""
        return self.with_rates(self.pi * (self.rates / self.pi) ** exponent)

    def uniform_over(self, pairs: Ints) -> "TabularSystem":
        """The system whose S is uniform over these pairs, of which each state has some."""
        states = self.pair_state[pairs]
        entries = 1 / np.bincount(states)[states], (states, pairs)
        return replace(self, S=sparse.csr_array(entries, shape=self.S.shape))

    def feeding(self, entries: Bools) -> Bools:
        """These entries, and all that their updates depend on."""
        graph = sparse.block_array([[None, self.P], [self.S, None]], format="csr")
        roots = np.pad(entries | (self.delta * self.mu > 0), (0, self.S.shape[0]))
        return reachable(*edges(graph)[:2], roots)[: self.size]

    def restricted(self, kept: Bools) -> "TabularSystem":
        """The system on entries that depend on no others."""
        states, first, pair_state = np.unique(self.pair_state[kept], True, True)
        policy = self.S.sum(axis=0)[kept]
        # Nothing leads to a state that lost an optimal pair, so any one pair can stand for it.
        unread = np.bincount(pair_state, policy) < 1 - 1e-9
        policy[unread[pair_state]] = 0
        policy[first[unread]] = 1
        chosen, P = np.flatnonzero(policy), self.P[kept][:, states]
        S = sparse.csr_array((policy[chosen], (pair_state[chosen], chosen)), P.shape[::-1])
        per_pair = ("termination", "mu", "pi", "sigma2", "rates")
        vectors = {name: getattr(self, name)[kept] for name in per_pair}
        return replace(self, P=P, S=S, pair_state=pair_state, **vectors)

    @cached_property
    def has_even_rates(self) -> bool:
        return is_constant(self.rates)

    @cached_property
    def has_level_mode(self) -> bool:
        """Whether the constant vector is an eigenvector of A."""
        return self.has_even_rates and is_constant(self.absorption)

    def without_level(self, delta: float = 2.0, mu: Floats | None = None) -> "TabularSystem":
        """`Drift.without_level`, kept sparse: here the feedback is the relative term δ·1⊗μ."""
        reference = self.S.indices[np.argmax(self.pi[self.S.indices])]
        return replace(
            self, delta=delta, mu=np.eye(1, self.size, reference)[0] if mu is None else mu
        )

    @cached_property
    def chain(self) -> PolicyChain:
        n_states = self.S.shape[0]
        require_memory(n_states * self.S.nnz, "The spectrum", "Use a smaller model.")
        # Dense products are several times faster than sparse ones on the smallest models.
        M = self.S @ (self.P.toarray() if self.size * n_states < 10**5 else self.P)
        M = M.toarray() if sparse.issparse(M) else M
        return PolicyChain(M, self.S @ self.termination, self.size, bool(self.termination.any()))

    @property
    def has_chain_spectrum(self) -> bool:
        """Whether λ(A) ∝ γλ(P_φ*) − 1, except that δ is taken from one eigenvalue 1."""
        return self.has_even_rates and not (self.delta and self.termination.any())

    def slowest_mode_by_chain(self) -> Rate:
        discounting, continuing = 1 - self.gamma, not self.termination.any()
        modes = [Rate(discounting + self.delta)] if continuing else []
        if self.delta or not continuing:
            gap = self.chain.gap
            if gap.value < math.inf:
                modes.append(Rate(discounting + self.gamma * gap.value, self.gamma * gap.error))
        value, error = slowest(modes)
        return Rate(value * float(self.rates[0]), error * float(self.rates[0]))

    def eigenvalues_by_chain(self) -> Complexes:
        values = self.gamma * self.chain.eigenvalues() - 1
        values[0] -= self.delta
        return self.rates[0] * values

    def margin(self, rate: Rate, shift: float) -> float:
        """r − shift, or 0 where the rounding of γ could account for the difference."""
        sensitivity = float(self.rates.max())
        if self.gamma < 1:
            sensitivity = min(sensitivity, abs(rate.value) / (1 - self.gamma))
        return rate.margin(shift, EPS * sensitivity)
