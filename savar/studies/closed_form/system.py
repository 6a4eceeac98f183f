"""The linearisation of Watkins' and relative Q-learning, over the field of rational functions."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from scipy import sparse
from sympy.polys.matrices import DomainMatrix
from sympy.polys.matrices.exceptions import DMNonInvertibleMatrixError
from sympy.polys.rings import PolyElement

from savar.errors import ArgumentError, ModelError, TooLargeError
from savar.problem.problem import Problem
from savar.problem.sampling import IID, Synchronous
from savar.studies.closed_form.algebra import DELTA, GAMMA, G, clear_denominators, exact
from savar.studies.closed_form.lyapunov import ExactLyapunov

MAX_TERMS = 150
MAX_TIME_LIMIT = 200
MAX_SYMBOLIC_TIME_LIMIT = 10


class ExactSystem:
    """A = −diag(rates)·(I − γPS + δ·1⊗μ) and Σ_Δ = diag(rates²·σ²/π), in the sign of costs.

    Vectors are NumPy arrays whose entries are rational functions. `symbolic` says which of γ and δ
    are variables; the model's own symbols always are.
    """

    def __init__(self, problem: Problem, symbolic: Iterable[sympy.Symbol]) -> None:
        self.problem, self.dynamics = problem, problem.dynamics
        self.values = {symbol: exact(value) for symbol, value in problem.mdp.values.items()}
        self.symbols = (G, *(s for s in (GAMMA, DELTA) if s in symbolic), *self.values)
        self._check_symbols()
        self.domain = sympy.ZZ.frac_field(*self.symbols)
        self.values |= {GAMMA: exact(problem.gamma), DELTA: exact(problem.delta)}
        self.gamma, self.delta = (
            self.element(s if s in self.symbols else self.values[s]) for s in (GAMMA, DELTA)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """SymPy cannot pickle its fields of rational functions, so a copy starts afresh."""
        return ExactSystem, (self.problem, self.symbols)

    def _check_symbols(self) -> None:
        if taken := {str(s) for s in self.values} & {str(s) for s in (G, GAMMA, DELTA)}:
            raise ModelError(
                f"The model has a symbol named {min(taken)}, which closed forms use for the "
                "algorithm.",
                "Rename it.",
            )
        n, variables = self.dynamics.n_states, len(set(self.symbols) - {G, DELTA})
        if (terms := math.comb(n + variables, n)) > MAX_TERMS:
            raise TooLargeError(
                f"With {n} states and {variables} symbols, Q* has up to {terms:,} terms, and the "
                f"limit is {MAX_TERMS}.",
                "Give numbers for some symbols, or use linearize().",
            )

    def element(self, value: Any) -> Any:
        """A number or an expression, as a rational function of the symbols."""
        try:
            return self.domain.from_sympy(exact(value))
        except ValueError:
            raise ArgumentError(
                f"{value} is not a ratio of polynomials, with rational coefficients, in "
                f"{', '.join(map(str, self.symbols))}.",
                "Put a fraction or a symbol in its place.",
            ) from None

    def array(self, values: Any) -> np.ndarray:
        return np.frompyfunc(self.element, 1, 1)(np.asarray(values, dtype=object))

    def matrix(self, array: np.ndarray) -> DomainMatrix:
        rows = [[self.domain.convert(entry) for entry in row] for row in array]
        return DomainMatrix(rows, array.shape, self.domain).to_sparse()

    def at_values(self, polynomial: PolyElement, keep: Iterable[sympy.Symbol] = ()) -> sympy.Expr:
        """A polynomial at the model's own numbers."""
        values = {symbol: value for symbol, value in self.values.items() if symbol not in keep}
        return polynomial.as_expr().xreplace(values)

    def _solve(self, matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
        augmented, _ = clear_denominators(self.matrix(np.column_stack([matrix, vector])))
        numerators, denominator = augmented[:, :-1].solve_den(augmented[:, -1])
        return np.array([self.domain.field.new(x, denominator) for x in numerators.to_list_flat()])

    def _pmf(self, values: Any, starts: Any = (0, None)) -> np.ndarray:
        """Exact probabilities that sum to exactly 1 on each stretch between `starts`."""
        parts = np.split(self.array(values), starts[1:-1])
        return np.concatenate([part / part.sum() for part in parts])

    def _entries(self, exact_entries: Any, floats: np.ndarray) -> Any:
        rows = self.dynamics.outcome_rows
        return floats if exact_entries is None else [exact_entries[row] for row in rows]

    def _expectation(self, per_outcome: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self._probability * per_outcome, self.dynamics.outcome_start[:-1])

    @cached_property
    def _probability(self) -> np.ndarray:
        outcomes, dynamics = self.problem.mdp.outcomes, self.dynamics
        entries = self._entries(outcomes.exact_probability, dynamics.probability)
        return self._pmf(entries, dynamics.outcome_start)

    @cached_property
    def _cost(self) -> np.ndarray:
        return self.array(self._entries(self.problem.mdp.outcomes.exact_cost, self.dynamics.cost))

    @cached_property
    def _moves(self) -> np.ndarray:
        """[d, n + 1] P, then the probability of ending the episode."""
        dynamics = self.dynamics
        moves = self.array(np.zeros((dynamics.n_pairs, dynamics.n_states + 1), dtype=int))
        np.add.at(moves, (dynamics.outcome_pair, dynamics.next_state), self._probability)
        return moves

    def _average(self, policy: np.ndarray, per_pair: np.ndarray) -> np.ndarray:
        """S·per_pair, for the policy's S."""
        return np.add.reduceat((per_pair.T * policy).T, self.dynamics.pair_start[:-1])

    def _identity(self, size: int) -> np.ndarray:
        return self.array(np.eye(size, dtype=int))

    @cached_property
    def greedy(self) -> np.ndarray:
        """[d] uniform over each state's optimal actions."""
        return self.array(self.problem.greedy_policy)

    def pair_chain(self, policy: np.ndarray) -> np.ndarray:
        """[d, d] PS, without the terminating outcomes."""
        return self._moves[:, self.dynamics.pair_state] * policy

    @cached_property
    def _relative_values(self) -> tuple[np.ndarray, Any]:
        """(h, η) with V* = h + η/(1 − γ), which stay finite at γ = 1; h[n] is the terminal's."""
        chain = self._average(self.greedy, self._moves[:, :-1])
        matrix = self._identity(len(chain)) - chain * self.gamma
        if not self.dynamics.episodic:
            matrix[:, 0] += 1
        try:
            h = self._solve(matrix, self._average(self.greedy, self._expectation(self._cost)))
        except DMNonInvertibleMatrixError:
            raise ModelError(
                "At gamma = 1 the optimal policy's values are not unique.", "Use gamma < 1."
            ) from None
        zero = self.domain.zero
        return np.append(h, zero), zero if self.dynamics.episodic else h[0]

    @cached_property
    def _targets(self) -> np.ndarray:
        """[m] cost + γ·h(x′) − η."""
        h, level = self._relative_values
        return self._cost + (h * self.gamma - level)[self.dynamics.next_state]

    @cached_property
    def _relative_q(self) -> np.ndarray:
        return self._expectation(self._targets)

    @cached_property
    def gaps(self) -> np.ndarray:
        """[d] Q*(x, u) − V*(x)."""
        return self._relative_q - self._relative_values[0][self.dynamics.pair_state]

    def _with_terminal(self, per_pair: np.ndarray, terminal: Any = 0) -> np.ndarray:
        learnt = self.problem.learns_terminal
        return np.append(per_pair, self.domain.convert(terminal)) if learnt else per_pair

    def q_star(self) -> np.ndarray:
        """[d]."""
        if self.dynamics.episodic:
            return self._relative_q
        if self.gamma == 1:
            raise ArgumentError("At gamma = 1 a continuing model has no Q*.", "Read theta_star.")
        return self._relative_q + self._relative_values[1] / (1 - self.gamma)

    def theta_star(self) -> np.ndarray:
        """Q*, or H* = Q* − δ⟨μ,Q*⟩/(1 − γ + δ)."""
        if not self.delta:
            return self.q_star()
        table = self._with_terminal(self._relative_q)
        level = self._relative_values[1] - self.delta * (self.mu @ table)
        return table + level / (1 - self.gamma + self.delta)

    @cached_property
    def mu(self) -> np.ndarray:
        return self._pmf(self.problem.mu)

    @cached_property
    def pi(self) -> np.ndarray:
        sampling = self.problem.rule.sampling
        if isinstance(sampling, Synchronous):
            return self.array(self.problem.pi)
        if isinstance(sampling, IID):
            pi = self._pmf(self.problem.pi[: self.dynamics.n_pairs])
        else:
            behavior = self._pmf(self.problem.behavior, self.dynamics.pair_start)
            visits = self._state_visits(self._average(behavior, self._moves))
            pi = (visits / visits.sum())[self.dynamics.pair_state] * behavior
        return self._with_terminal(pi, pi @ self._moves[:, -1])

    def _state_visits(self, moves: np.ndarray) -> np.ndarray:
        """[n] in proportion to the long-run visits of the behaviour's chain."""
        chain, start = moves[:, :-1], self._pmf(self.dynamics.start)
        if (time_limit := self.problem.time_limit) is None:
            restarting = chain + np.outer(moves[:, -1], start)
            return self._solve((self._identity(len(start)) - restarting + start).T, start)
        most = MAX_SYMBOLIC_TIME_LIMIT if self.problem.mdp.values else MAX_TIME_LIMIT
        if time_limit > most:
            raise TooLargeError(
                f"The exact visit law grows with time_limit, which may be at most {most} on this "
                "model.",
                "Leave it out, or use sampling=IID(pi).",
            )
        visits = start
        for _ in range(time_limit - 1):
            visits = start + visits @ chain
        return visits

    @cached_property
    def rates(self) -> np.ndarray:
        on_global_clock = self.problem.rule.clock == "global"
        return self.pi if on_global_clock else self.array([1] * self.problem.size)

    @cached_property
    def has_one_rate(self) -> bool:
        return len(set(self.rates)) == 1

    @cached_property
    def keeps_constants(self) -> bool:
        """Whether A·1 ∝ 1."""
        return self.has_one_rate and (self.problem.learns_terminal or not self.dynamics.episodic)

    @cached_property
    def noise(self) -> np.ndarray:
        """The diagonal of Σ_Δ."""
        deviations = self._targets - self._relative_q[self.dynamics.outcome_pair]
        sigma2 = self._expectation(deviations**2 + self.array(self.dynamics.cost_std) ** 2)
        return self._with_terminal(sigma2) * (self.rates**2 / self.pi)

    def drift(self, policy: np.ndarray) -> np.ndarray:
        """A, with S taken from this policy."""
        chain, identity = self.pair_chain(policy), self._identity(self.problem.size)
        if self.problem.learns_terminal:
            chain = np.vstack([np.column_stack([chain, self._moves[:, -1]]), identity[-1]])
        return (chain * self.gamma - identity - self.mu * self.delta) * self.rates[:, None]

    def weights(self, error: Any) -> np.ndarray:
        """E, the matrix of an error measure."""
        measure = self.problem.measure(error)
        if measure.matrix is None:
            E = self._identity(measure.size)
        else:
            E = self.array(sparse.csr_array(measure.matrix).toarray())
        if measure.shift is None:
            return E
        if measure.name == "q" and not self.problem.learns_terminal:
            return E + self.mu * (self.delta / (1 - self.gamma))
        return E + self.array(measure.shift)

    def ignores_level(self, weights: np.ndarray) -> bool:
        """Whether this error can be found on the quotient by 1."""
        return self.keeps_constants and not any(weights.sum(axis=1))

    def equation(
        self, weights: np.ndarray, policy: np.ndarray
    ) -> tuple[ExactLyapunov, DomainMatrix]:
        """The Lyapunov equation and the error's weights, in the coordinates that suit them.

        Where A·1 ∝ 1 these are θ(r), for one optimal pair r, and the differences θ − θ(r). The
        differences follow an equation of their own, in which δ does not appear.
        """
        A, noise = self.drift(policy), np.diag(self.noise)
        if self.keeps_constants:
            r = int(np.argmax(self.problem.greedy_policy))
            others = np.arange(len(A)) != r
            ignores_level, weights = self.ignores_level(weights), weights.copy()
            for right_factor in (A, weights):
                right_factor[:, r] = right_factor.sum(axis=1)
            for left_factor in (A, noise, noise.T):
                left_factor[others] -= left_factor[r]
            if ignores_level:
                A, noise = A[others][:, others], noise[others][:, others]
                weights = weights[:, others]
        equation = ExactLyapunov(self.matrix(A), self.matrix(noise), self.rates[0])
        return equation, self.matrix(weights)
