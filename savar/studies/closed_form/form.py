"""`closed_form`, and the formulas that it returns."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from savar.algorithms import QLearning
from savar.errors import (
    ArgumentError,
    InfiniteVarianceError,
    NoTheoryError,
    PrecisionError,
    TooLargeError,
)
from savar.models.mdp import MDP
from savar.numerics.arrays import first_few, listed, one_of
from savar.numerics.display import Summary
from savar.numerics.progress import progress_bar
from savar.problem.algorithms import Algorithm
from savar.problem.problem import Problem
from savar.problem.sampling import Softmax
from savar.studies.closed_form.algebra import DELTA, GAMMA, G, tidy
from savar.studies.closed_form.spectrum import Spectrum, largest
from savar.studies.closed_form.system import ExactSystem
from savar.studies.closed_form.variance import ExactVariance
from savar.studies.linearize import linearize
from savar.theory.linearization import Linearization

MAX_STATES = 12
MAX_PAIRS = 48
MAX_TIE_BREAKS = 64
SMALL_PAIRS = 6
SYMBOLS = {"g": G, "gamma": GAMMA, "delta": DELTA}
LATEX_NAMES = {
    "q_star": "Q^*",
    "theta_star": r"\theta^*",
    "A": "A",
    "noise_covariance": r"\Sigma_\Delta",
    "eigenvalues": r"\lambda(A)",
    "rho_star": r"\rho^*",
    "min_gain": r"g_{\min}",
    "covariance": r"\Sigma_\infty",
    "amse": r"\operatorname{tr} \Sigma_\infty",
    "optimal_gain": "g^*",
}

_with_progress = progress_bar("Doing the algebra")


def closed_form(
    mdp: MDP, algorithm: Algorithm | None = None, *, symbolic: str | Iterable[str] | None = None
) -> "ClosedForm":
    """Exact formulas for Watkins' or relative Q-learning with the step g/n, on a small model.

    Parameters
    ----------
    mdp : MDP
    algorithm : QLearning or RelativeQLearning, optional
        Watkins' rule by default.
    symbolic : str or list of str, optional
        Which of "g", "gamma" and "delta" stay symbols; the others take their values from `mdp` and
        `algorithm`. The default keeps all three on a model of at most six pairs, and only g on a
        larger one. The gain becomes a number through the `gain` argument of a formula.

    Returns
    -------
    ClosedForm
        SymPy formulas, each computed on first use.

    Examples
    --------
    >>> import savar
    >>> coin = savar.MDP([[[1.0]]], reward=[[0.0]], cost_std=1.0, gamma=0.9)
    >>> savar.closed_form(coin).amse()
    g**2/(-2*g*gamma + 2*g - 1)
    >>> savar.closed_form(coin).optimal_gain()
    1/(1 - gamma)
    """
    problem = Problem(mdp, QLearning() if algorithm is None else algorithm)
    _require_small_and_rational(problem)
    linearization = linearize(mdp, algorithm)
    if linearization.ties_matter:
        raise NoTheoryError(
            f"Optimal actions are tied in state {first_few(list(linearization.ties))}, so the "
            "limit is not Gaussian and has no closed form.",
            "linearize() estimates it.",
        )
    if symbolic is None:
        symbolic = SYMBOLS if mdp.dynamics.n_pairs <= SMALL_PAIRS else ()
    names = symbolic.replace(",", " ").split() if isinstance(symbolic, str) else symbolic
    if not (kept := set(map(str, listed(names, "symbolic")))) <= set(SYMBOLS):
        raise ArgumentError(f'symbolic takes "g", "gamma" and "delta", not {symbolic!r}.')
    if problem.delta == 0:
        kept.discard("delta")
    system = ExactSystem(problem, [SYMBOLS[name] for name in kept])
    _require_optimal_policy(system)
    return ClosedForm(linearization, system)


def _require_small_and_rational(problem: Problem) -> None:
    algorithm, dynamics = problem.algorithm, problem.dynamics
    if not (problem.rule.has_closed_form and problem.has_plain_table):
        raise NoTheoryError(
            "Closed forms cover plain, tabular QLearning and RelativeQLearning, not this "
            f"{algorithm.name}.",
            "Use linearize() for numbers.",
        )
    if isinstance(problem.rule.exploration, Softmax):
        raise NoTheoryError(
            "Softmax probabilities are not rational functions.",
            "Use EpsilonGreedy or a table as the behavior, or linearize() for numbers.",
        )
    if dynamics.n_states > MAX_STATES or dynamics.n_pairs > MAX_PAIRS:
        raise TooLargeError(
            f"The model has {dynamics.n_states:,} states and {dynamics.n_pairs:,} pairs, and the "
            f"limits for closed forms are {MAX_STATES} and {MAX_PAIRS}.",
            "Use linearize().",
        )


def _require_optimal_policy(system: ExactSystem) -> None:
    gaps = [system.at_values(gap.numer) / system.at_values(gap.denom) for gap in system.gaps]
    if better := [pair for pair, gap in enumerate(gaps) if gap < 0]:
        raise PrecisionError(
            f"In exact arithmetic {system.problem.name_pairs(better)} beats the policy found in "
            "floating point, by less than rounding.",
            "Make the tie exact, or widen the gap.",
        )


@dataclass(frozen=True, eq=False, repr=False)
class ClosedForm(Summary):
    """SymPy formulas in `g`, `gamma`, `delta` and the model's symbols, computed on first use.

    They hold while the optimal policy stays that of the model (see `gamma_range` and `gaps`), and
    the variances hold for gains above `threshold`. Vectors follow `mdp.pairs`.
    """

    _linearization: Linearization
    _system: ExactSystem

    g = G
    gamma = GAMMA
    delta = DELTA

    @property
    def symbols(self) -> tuple[sympy.Symbol, ...]:
        return self._system.symbols

    @cached_property
    def q_star(self) -> sympy.ImmutableMatrix:
        return _matrix(self._system.q_star() * int(self._system.problem.mdp.sign))

    @cached_property
    def theta_star(self) -> sympy.ImmutableMatrix:
        """Q*, or the relative rule's H*, with a learnt terminal last."""
        return _matrix(self._system.theta_star() * int(self._system.problem.mdp.sign))

    @cached_property
    def gaps(self) -> sympy.ImmutableMatrix:
        """What each action loses against the policy, which is optimal while none is negative."""
        return _matrix(self._system.gaps)

    @cached_property
    def pi(self) -> sympy.ImmutableMatrix:
        return _matrix(self._system.pi)

    @cached_property
    def A(self) -> sympy.ImmutableMatrix:
        return _matrix(self._system.drift(self._system.greedy))

    @cached_property
    def noise_covariance(self) -> sympy.ImmutableMatrix:
        return sympy.ImmutableMatrix.diag(*_matrix(self._system.noise))

    def _drift_spectrum(self, policy: np.ndarray) -> Spectrum:
        return Spectrum(self._system.matrix(self._system.drift(policy)))

    def _chain_spectrum(self, policy: np.ndarray) -> Spectrum:
        """That of PS, less one copy of the eigenvalue 1."""
        spectrum = Spectrum(self._system.matrix(self._system.pair_chain(policy)))
        if not self._system.dynamics.episodic:
            spectrum.drop(1)
        return spectrum

    def _drift_eigenvalues(self, of_chain: list[sympy.Expr], level: bool) -> list[sympy.Expr]:
        """With one rate, λ(A) = rate·(γλ − 1), but λ = 1 goes to −rate·(1 − γ + δ)."""
        system = self._system
        rate, gamma, delta = tidy(system.rates[0]), tidy(system.gamma), tidy(system.delta)
        first = [rate * (gamma - 1 - delta)] if level else []
        return first + [rate * (gamma * value - 1) for value in of_chain]

    @cached_property
    def characteristic_polynomial(self) -> sympy.Expr:
        """det(λI − A), factored, in the symbol "lambda"."""
        return self._drift_spectrum(self._system.greedy).polynomial(sympy.Symbol("lambda"))

    @property
    @_with_progress
    def eigenvalues(self) -> dict[sympy.Expr, int]:
        """Each eigenvalue of A, with its multiplicity."""
        system = self._system
        if not system.has_one_rate:
            return dict(Counter(self._drift_spectrum(system.greedy).eigenvalues()))
        of_chain = self._chain_spectrum(system.greedy).eigenvalues()
        return dict(Counter(self._drift_eigenvalues(of_chain, system.keeps_constants)))

    def _rho(self, policy: np.ndarray) -> list[sympy.Expr]:
        """ρ* under a policy, as a list that is empty for a single pair that never ends."""
        real_parts = self._chain_spectrum(policy).real_parts()
        return [largest(real_parts)] if real_parts else []

    @cached_property
    def rho_star(self) -> sympy.Expr:
        """The largest real part among the eigenvalues of PS, less one copy of 1."""
        return largest(self._rho(self._system.greedy) or [sympy.S.Zero])

    def _tie_breaks(self) -> list[np.ndarray]:
        """Every deterministic optimal policy."""
        problem = self._system.problem
        optimal = np.flatnonzero(problem.greedy_policy)
        choices = np.split(optimal, np.searchsorted(optimal, problem.dynamics.pair_start[1:-1]))
        if (count := math.prod(map(len, choices))) > MAX_TIE_BREAKS:
            raise TooLargeError(
                f"The threshold is the worst over {count:,} optimal policies, and the limit is "
                f"{MAX_TIE_BREAKS}.",
                "Use linearize() for its value.",
            )
        pairs = np.arange(problem.dynamics.n_pairs)
        return [self._system.array(1 * np.isin(pairs, c)) for c in itertools.product(*choices)]

    def _slowest(self, policy: np.ndarray, ignores_level: bool) -> sympy.Expr:
        """max Re λ(A) under a policy."""
        system = self._system
        if not system.has_one_rate:
            return largest(self._drift_spectrum(policy).real_parts())
        level = system.keeps_constants and not ignores_level
        of_chain = [] if level and not system.delta else self._rho(policy)
        return largest(self._drift_eigenvalues(of_chain, level) or [-sympy.oo])

    @_with_progress
    def threshold(self, error: Any = "full") -> sympy.Expr:
        """g_min = −1/(2·max Re λ(A)): the variance of this error is finite for g above it."""
        system = self._system
        ignores_level = system.ignores_level(system.weights(error))
        slowest = {self._slowest(policy, ignores_level) for policy in self._tie_breaks()}
        if len(slowest) > 1 and (system.delta or ignores_level):
            raise NoTheoryError(
                "The threshold depends on how ties are broken, and has no closed form here.",
                "linearize() estimates it.",
            )
        rate = -largest(list(slowest))
        if rate.is_number or system.has_one_rate or not system.delta:
            return sympy.oo if rate.is_number and rate <= 0 else 1 / (2 * rate)
        return sympy.Piecewise((1 / (2 * rate), rate > 0), (sympy.oo, True))

    @property
    def min_gain(self) -> sympy.Expr:
        return self.threshold()

    def _variance(self, system: ExactSystem, error: Any) -> ExactVariance:
        tie_breaks = self._tie_breaks() if self._linearization.ties else []
        return ExactVariance(system, error, tie_breaks)

    @_with_progress
    def amse(self, gain: Any = G, error: Any = "full") -> sympy.Expr:
        """lim n·MSE. `gain` is g, a number, or an expression such as 1/(1 − gamma).

        Where numbers alone decide that the gain is too small, the result is `sympy.oo`.
        """
        return self._variance(self._system, error).amse(gain)

    @_with_progress
    def covariance(self, gain: Any = G, error: Any = "full") -> sympy.ImmutableMatrix:
        """Σ∞ = lim n·E[θ̃θ̃ᵀ] for this error."""
        variance = self._variance(self._system, error)
        if variance.is_infinite(gain):
            least = self._linearization.threshold(error)
            raise InfiniteVarianceError(
                f"The variance is infinite at the gain {gain}.",
                f"Use a gain above {least:.6g}."
                if least < math.inf
                else "A is not Hurwitz, so no gain helps: use the visits clock.",
                min_gain=least,
            )
        return variance.covariance(gain)

    @_with_progress
    def optimal_gain(self, error: Any = "full") -> sympy.Expr:
        """The minimiser of the AMSE: an algebraic number, or a formula where radicals give one."""
        optimum = self._linearization.optimal_gain(error)
        if not optimum.attained:
            raise NoTheoryError(optimum.findings[0].message, optimum.findings[0].remedy)
        return self._variance(self._system, error).minimizer(optimum.min_gain)

    @cached_property
    def _system_in_gamma(self) -> ExactSystem:
        if GAMMA in self.symbols:
            return self._system
        return ExactSystem(self._system.problem, [GAMMA, *self.symbols])

    @cached_property
    def gamma_range(self) -> sympy.Set:
        """The γ around the model's own that have the same optimal actions, at its other values."""
        system = self._system_in_gamma
        own, ties = system.values[GAMMA], []
        for gap, optimal in zip(system.gaps, system.problem.greedy_policy, strict=True):
            if polynomial := sympy.Poly(system.at_values(gap.numer, keep=[GAMMA]), GAMMA):
                if optimal:
                    return sympy.FiniteSet(own)
                ties += polynomial.real_roots()
        below = [tie for tie in ties if 0 <= tie < own]
        above = [tie for tie in ties if own < tie < 1]
        low, high = max(below, default=0), min(above, default=1)
        return sympy.Interval(low, high, left_open=bool(below), right_open=bool(own < 1))

    @_with_progress
    def limit(self, gain: Any = G, error: Any = "full") -> sympy.Expr:
        """The AMSE's leading term as γ → 1: c/(1 − gamma)^k, which is its limit when k = 0.

        `gain` may hold gamma. The result is `sympy.oo` if the threshold overtakes the gain, as it
        does any fixed gain under Watkins' rule on a continuing model.
        """
        if (end := self.gamma_range.sup) != 1:
            raise ArgumentError(
                f"This policy is optimal only up to gamma = {float(end):.12g}, so its formulas do "
                "not reach 1.",
                "Take the closed form of mdp.with_gamma() at a larger gamma.",
            )
        return self._variance(self._system_in_gamma, error).leading_term(gain)

    def latex(self, name: str = "amse", **arguments: Any) -> str:
        """One formula as a LaTeX equation; `arguments` go to it, as in latex("amse", gain=2)."""
        one_of(name, "name", list(LATEX_NAMES))
        formula = getattr(self, name)
        formula = (
            formula(**arguments) if name in ("amse", "covariance", "optimal_gain") else formula
        )
        return f"{LATEX_NAMES[name]} = {sympy.latex(formula)}"

    def headline(self) -> str:
        problem = self._system.problem
        return (
            f"Exact formulas for {problem.algorithm.name} under the {problem.rule.clock} clock, in "
            f"{', '.join(map(str, self.symbols))}. Read q_star, A, eigenvalues, amse(), "
            "covariance(), optimal_gain(), limit() or latex()."
        )

    def rows(self) -> list[tuple[str, Any]]:
        rows: list[tuple[str, Any]] = [("entries of θ", self._system.problem.size)]
        names = {"ρ*": "rho_star", "threshold": "min_gain", "policy holds for γ in": "gamma_range"}
        for label, name in names.items():
            try:
                rows.append((label, _brief(getattr(self, name))))
            except (NoTheoryError, TooLargeError):
                rows.append((label, "no closed form"))
        return rows


def _matrix(entries: np.ndarray) -> sympy.ImmutableMatrix:
    return sympy.ImmutableMatrix(np.frompyfunc(tidy, 1, 1)(entries))


def _brief(formula: Any) -> str:
    """A formula on one line, with the roots of long polynomials rounded."""
    return str(formula.xreplace({root: root.evalf(6) for root in formula.atoms(sympy.CRootOf)}))
