"""Which limit law answers a question, given the method, the ties, the size and the measure."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from savar.errors import NoTheoryError
from savar.numerics.eigenvalues import Complexes, Rate
from savar.problem.measures import Measure
from savar.problem.problem import Problem
from savar.theory import ties
from savar.theory.dense import DenseSystem
from savar.theory.gaussian import MAX_DENSE_STATES, GaussianLaw, require_dense
from savar.theory.large import ProbedLaw
from savar.theory.law import Law, System
from savar.theory.mirrored import MirroredLaw, one_of_two
from savar.theory.optimal import NewtonLaw, OptimalLaw
from savar.theory.tabular import TabularSystem

DENSE_STATES = 1500  # above this, probes are several times faster than the exact solution
_DENSE_PAIRS = 8000  # for measures that need the whole covariance matrix


class LawSelector:
    """Builds laws on demand and keeps them, so that their factorisations serve every gain.

    Each law comes with the measure in that law's own coordinates.
    """

    def __init__(self, system: System, problem: Problem | None = None, frozen: bool = False):
        self.system, self.problem = system, problem
        self._laws: dict[tuple[float, bytes, bool], Law] = {}
        self._kept: dict[str, Any] = {}
        self._full = Measure("full", system.size)
        self._inverts = bool(problem and problem.algorithm.inverts)
        greedy = bool(problem and problem.rule.takes_minimum and not problem.rule.softness)
        self._greedy = greedy and not frozen and isinstance(system, TabularSystem)
        if problem and not problem.algorithm.has_law_under_ties:
            self._refuse_ties(f"{problem.algorithm.name} has no known limit law")
        if problem:
            problem.algorithm.check_theory(problem)

    @cached_property
    def ties(self) -> dict[Any, tuple[Any, ...]]:
        if not (self.problem and self._greedy):
            return {}
        return self.problem.actions_by_state(np.flatnonzero(self.problem.greedy_policy % 1))

    @cached_property
    def ties_matter(self) -> bool:
        system = self.system
        return self._greedy and isinstance(system, TabularSystem) and ties.ties_matter(system)

    def _refuse_ties(self, consequence: str) -> None:
        if self.ties_matter:
            raise NoTheoryError(
                f"Optimal actions tie in state {next(iter(self.ties))}, so the mean update has no "
                f"derivative at θ*, and {consequence}.",
                "Use the plain rule with a Harmonic step, or simulate().",
            )

    def _stepped(self, exponent: float) -> System:
        """The system that the step g/k^exponent drives."""
        system = self.system if exponent == 1 else self.system.at_exponent(exponent)
        return self.problem.algorithm.driven(system) if self.problem else system

    def kept(self, name: str, compute: Callable[[], Any]) -> Any:
        """Something of a method's own, which is computed once."""
        if name not in self._kept:
            self._kept[name] = compute()
        return self._kept[name]

    def select(self, measure: Measure, exponent: float = 1.0) -> tuple[Law, Measure]:
        """The law of what the algorithm reports."""
        if self.problem:
            return self.problem.algorithm.law(self, measure, exponent)
        return self.plain(measure, exponent)

    def plain(self, measure: Measure, exponent: float = 1.0) -> tuple[Law, Measure]:
        """The law of the iterates before any averaging or inversion, on what `measure` sees."""
        if self.problem and measure.size != self.system.size:
            measure = measure.on(self.problem.slow)
        key = exponent, b"", _needs_probes(self.system, measure)
        if key not in self._laws:
            self._laws[key] = self._law_of(self._stepped(exponent), exponent, measure)
        # A slow mode or a tie that feeds nothing that is measured leaves the error alone.
        whole, read = self._laws[key].system, measure.reads
        if read.any() and not read.all() and not (kept := whole.feeding(read)).all():
            key, measure = (exponent, kept.tobytes(), False), measure.on(kept)
            if key not in self._laws:
                self._laws[key] = self._law_of(whole.restricted(kept), exponent, measure)
        return self._laws[key], measure

    def _law_of(self, system: System, exponent: float, measure: Measure) -> Law:
        """Gaussian, tied or probed: what applies, by the fastest method that can deliver it."""
        if not isinstance(system, TabularSystem):
            return GaussianLaw(system, exponent)
        tied = self._greedy and system.S.nnz > system.S.shape[0]
        if tied and ties.ties_matter(system):
            return ties.TiedLaw(system, exponent)
        law: Law
        if _needs_probes(system, measure):
            law = ProbedLaw(system, exponent)
        else:
            require_dense(system, "The global clock, or a step that is not g/n,", "Use g/n(x, u).")
            single = one_of_two(system)
            law = MirroredLaw(system, exponent, single) if single else GaussianLaw(system, exponent)
        return ties.HarmlessTies(law, ties.TiedLaw(system, exponent)) if tied else law

    def optimal(self, measure: Measure) -> tuple[Law, Measure]:
        """The law with the covariance Σ*."""
        self._refuse_ties("no algorithm attains Σ* = A⁻¹Σ_ΔA⁻ᵀ")
        law, measure = self.plain(measure)
        return OptimalLaw(law), measure

    def newton(self, measure: Measure, exponent: float) -> tuple[Law, Measure]:
        """The law under the matrix gain −A⁻¹."""
        law, measure = self.plain(measure)
        return NewtonLaw(law, exponent), measure

    def matrices(self) -> System:
        """A and Σ_Δ for the step g/n, with any matrix gain applied."""
        if not self._inverts:
            return self._stepped(1.0)
        law, measure = self.select(self._full)
        return DenseSystem(-np.eye(self.system.size), law.covariance(1.0, measure))

    def eigenvalues(self) -> Complexes:
        if self._inverts:
            return np.full(self.system.size, -1 + 0j)
        system = self._stepped(1.0)
        by_chain = isinstance(system, TabularSystem) and system.has_chain_spectrum
        if not (by_chain and system.S.shape[0] <= MAX_DENSE_STATES):  # type: ignore[union-attr]
            require_dense(system, "The spectrum", "Use rho_star and min_gain.")
        return GaussianLaw(system).eigenvalues()

    @cached_property
    def chain_gap(self) -> Rate | None:
        """1 − ρ*, where θ is a table. On a large model, perhaps only a bound."""
        problem, system = self.problem, self.system
        if problem is None or not problem.rule.has_policy_chain:
            return None
        if not (isinstance(system, TabularSystem) and system.size == problem.table_size):
            system = TabularSystem.of(problem, np.zeros(problem.dynamics.n_pairs))
        if system.S.shape[0] <= DENSE_STATES:
            # A single pair has no other eigenvalue. With any choice of action it would be 0.
            return system.chain.gap if system.chain.gap.value < math.inf else Rate(1.0)
        law = self.plain(self._full)[0]
        if not isinstance(law, ProbedLaw):
            law = ProbedLaw(system.with_rates(np.ones(system.size)))
        return law.chain_gap()


def _needs_probes(system: System, measure: Measure) -> bool:
    if not isinstance(system, TabularSystem):
        return False
    many_pairs = system.size > (10 if measure.is_identity else 1) * _DENSE_PAIRS
    return (system.S.nnz > DENSE_STATES or many_pairs) and system.has_even_rates
