"""The linearisation of an algorithm at its limit, and all that follows from it."""

import math
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np

from savar.errors import ArgumentError, Finding, InfiniteVarianceError
from savar.numerics.arrays import (
    Floats,
    Ints,
    finite_array,
    flag,
    moderate_array,
    read_only,
    require_memory,
)
from savar.numerics.display import Summary
from savar.numerics.eigenvalues import Complexes, RateBound
from savar.numerics.progress import progress_bar
from savar.problem.measures import Measure, without_model
from savar.problem.problem import Problem
from savar.problem.schedules import Constant, Schedule, as_schedule
from savar.theory import findings
from savar.theory.dense import DenseSystem
from savar.theory.gain import OptimalGain
from savar.theory.law import Law, System
from savar.theory.limit import Limit
from savar.theory.norms import amse_of
from savar.theory.selection import LawSelector
from savar.theory.stationary import Stationary, stationary
from savar.theory.worst_policy import lower_bound


class Linearization(Summary):
    """θ̃ ← θ̃ + α·(Aθ̃ + Δ) near θ*, where the noise Δ has the covariance Σ_Δ.

    Everything is computed on first use. Wherever a gain is taken, a schedule is too. `error` is
    "full", "q", "centered", "gaps", or a matrix of weights with a row for each combination of θ̃.
    With "max" or "span", the MSE is the mean square of that norm, and is sampled.

    Examples
    --------
    >>> import savar
    >>> lin = savar.linearize(savar.examples.six_state(gamma=0.99))
    >>> round(lin.min_gain, 6), lin.amse(1.0), round(lin.decay_rate(1.0), 6)
    (50.0, inf, 0.02)
    """

    def __init__(self, laws: LawSelector, theta_star: Floats | None = None) -> None:
        self._laws, self._theta_star = laws, theta_star
        self._optimal_gains: dict[str, OptimalGain] = {}

    @classmethod
    def of(cls, problem: Problem) -> "Linearization":
        with progress_bar("Linearising") if problem.size > 100 else nullcontext():
            return cls(LawSelector(problem.rule.system(problem), problem))

    @classmethod
    def from_matrices(
        cls, A: Any, noise_covariance: Any, theta_star: Any = None
    ) -> "Linearization":
        """Any stochastic approximation, from its Jacobian and its noise's long-run covariance.

        Parameters
        ----------
        A : array [d, d]
            The Jacobian of the mean update at θ*.
        noise_covariance : array [d, d]
            Σ_Δ, summed over all lags.
        theta_star : vector, optional
            The limit.

        Returns
        -------
        Linearization

        Examples
        --------
        >>> import savar
        >>> round(savar.Linearization.from_matrices([[-0.1]], [[1.0]]).amse(10.0), 9)
        100.0
        """
        system = DenseSystem.checked(A, noise_covariance)
        given = np.zeros(system.size) if theta_star is None else theta_star
        root = np.atleast_1d(moderate_array(given, "theta_star"))
        if root.shape != (system.size,):
            raise ArgumentError(
                f"theta_star has shape {root.shape}.", f"Give {system.size} numbers."
            )
        return cls(LawSelector(system), root)

    @classmethod
    def from_chain(cls, f: Any, transitions: Any, theta0: Any) -> "Linearization":
        """θ += α·f(θ, w), with w the state of a finite Markov chain.

        Parameters
        ----------
        f : callable
            The increment f(θ, w), with w = 0, 1, ….
        transitions : array [w, w′]
            The chain's transition matrix.
        theta0 : vector
            Where the search for θ* starts.

        Returns
        -------
        Linearization

        Examples
        --------
        >>> import savar
        >>> sticky = [[0.9, 0.1], [0.1, 0.9]]
        >>> lin = savar.Linearization.from_chain(lambda theta, w: w - theta, sticky, [0.0])
        >>> round(lin.amse(1.0), 6)
        2.25
        """
        from savar.theory.derived.chain import linearize_chain

        theta_star, system = linearize_chain(f, transitions, theta0)
        return cls(LawSelector(system), theta_star)

    def frozen(self) -> "Linearization":
        """The same with the greedy policy held fixed, so that ties make no difference."""
        return Linearization(LawSelector(self.system, self.problem, frozen=True), self._theta_star)

    @property
    def problem(self) -> Problem | None:
        """The model and the algorithm, if there are any."""
        return self._laws.problem

    @property
    def system(self) -> System:
        """The plain rule's A and Σ_Δ, in whatever structure they have."""
        return self._laws.system

    @property
    def step(self) -> str:
        """The step that a gain g stands for: "g/n", or "g/n(x,u)" under the visits clock."""
        return f"g/{self.problem.count}" if self.problem else "g/n"

    @property
    def _sign(self) -> int:
        return self.problem.mdp.sign if self.problem else 1

    @cached_property
    def theta_star(self) -> Floats:
        """The limit of the iterates."""
        root = self.problem.theta_star if self.problem else self._theta_star
        return read_only(self._sign * np.asarray(root) + 0.0)

    @cached_property
    def A(self) -> Floats:
        """The Jacobian of the mean update, for the step g/n."""
        return read_only(self._laws.matrices().A)

    @cached_property
    def noise_covariance(self) -> Floats:
        """Σ_Δ, for the step g/n."""
        return read_only(self._laws.matrices().noise_covariance)

    @cached_property
    def eigenvalues(self) -> Complexes:
        """Those of A, slowest first."""
        values = self._laws.eigenvalues()
        return read_only(values[np.lexsort((-values.imag, -values.real))])

    @property
    def rho_star(self) -> float | None:
        """The largest real part among the eigenvalues of P_φ*, after dropping one eigenvalue 1.

        It is None without a table, and an upper bound on a model too large for dense matrices.
        """
        gap = self._laws.chain_gap
        return None if gap is None else 1 - gap.value

    @property
    def rho_star_error(self) -> float | None:
        """How far `rho_star` may be from the truth."""
        gap = self._laws.chain_gap
        return None if gap is None else gap.error

    @property
    def ties(self) -> dict[Any, tuple[Any, ...]]:
        """The tied optimal actions of each state that has any, by label."""
        return dict(self._laws.ties)

    @property
    def ties_matter(self) -> bool:
        """Whether noise reaches a tie, which makes the limit biased and not Gaussian."""
        return self._laws.ties_matter

    def measure(self, error: Any = "full", norms: bool = False) -> Measure:
        """The linear map behind an error measure. "max" and "span" need `norms`."""
        norms = flag(norms, "norms")
        if self.problem:
            return self.problem.measure(error, norms)
        return without_model(error, self.system.size, norms)

    def _schedule(self, gain: Any) -> Schedule:
        return (self.problem.schedule(gain) if self.problem else as_schedule(gain)).in_the_limit()

    def _law(self, error: Any, exponent: float = 1.0) -> tuple[Law, Measure]:
        return self._laws.select(self.measure(error, norms=True), exponent)

    @property
    def _rate(self) -> float:
        law, measure = self._law("full")
        return law.rate(measure).value

    @property
    def min_gain(self) -> float:
        """g_min = 1/(2r), with r = −max Re λ(A). The MSE falls as 1/n for g > g_min only.

        Above 1,500 states it can be an upper bound: see `threshold_is_bound`.
        """
        return self.threshold()

    def threshold(self, error: Any = "full") -> float:
        """`min_gain` for a measure, which may be blind to the slowest mode. inf if unstable."""
        law, measure = self._law(error)
        return law.threshold(measure)

    def threshold_is_bound(self, error: Any = "full") -> bool:
        """Whether the model is so large that `threshold` is only an upper bound."""
        law, measure = self._law(error)
        return isinstance(law.rate(measure), RateBound)

    def decay_rate(self, gain: Any = None, error: Any = "full") -> float:
        """The MSE falls as n^(−rate), up to logarithms. For the step g/n it is min(2gr, 1)."""
        schedule = self._schedule(gain)
        law, measure = self._law(error, schedule.exponent)
        slowest = law.rate(measure)
        if isinstance(slowest, RateBound) and law.margin(schedule.gain, measure) > 0:
            return law.exponent
        rate = 2 * schedule.gain * slowest.value
        return min(rate, 1.0) if law.growth or rate <= 0 else law.exponent

    def _why_infinite(self, schedule: Schedule, error: Any) -> Finding | None:
        law, measure = self._law(error, schedule.exponent)
        return findings.of_step(self.problem, law, schedule.gain, measure)

    def _infinite(self, schedule: Schedule, error: Any) -> InfiniteVarianceError:
        why = self._why_infinite(schedule, error) or findings.on_threshold(schedule.gain)
        rate, min_gain = self.decay_rate(schedule, error), self.threshold(error)
        return InfiniteVarianceError(why.message, why.remedy, rate=rate, min_gain=min_gain)

    def limit(self, gain: Any = None, error: Any = "full") -> Limit:
        """The law of √n·error, or of n^(ρ/2)·error for the step g/k^ρ with 0 < ρ < 1.

        Raises InfiniteVarianceError where there is none.
        """
        schedule = self._schedule(gain)
        if schedule.exponent == 0:
            raise self._infinite(schedule, error)
        return self._limit(schedule, error)

    def _limit(self, schedule: Schedule, error: Any) -> Limit:
        law, measure = self._law(error, schedule.exponent)
        amse, standard_error = amse_of(law, schedule.gain, measure)
        if amse == math.inf:
            raise self._infinite(schedule, error)
        least = None
        if measure.norm and law.exponent == 1:
            least = partial(lower_bound, self._laws, self.measure(error, norms=True))
        return Limit(schedule.gain, amse, standard_error, law, measure, self._sign, least)

    def covariance(self, gain: Any = None, error: Any = "full") -> Floats:
        """Σ∞ = lim n·E[θ̃θ̃ᵀ], which solves (gA + ½I)Σ + Σ(gA + ½I)ᵀ + g²Σ_Δ = 0 unless ties matter.

        For the step g/k^ρ it is lim n^ρ·E[θ̃θ̃ᵀ], and the terms ½I drop out. Raises
        InfiniteVarianceError unless gA + ½I, or there A, is Hurwitz.
        """
        measure = self.measure(error)
        entries = max(measure.size, measure.n_outputs) ** 2
        require_memory(entries, "The covariance matrix", "Use amse(), or variances(pairs=…).")
        return self.limit(gain, error).covariance

    def amse(self, gain: Any = None, error: Any = "full") -> float:
        """lim n·MSE, the trace of Σ∞, or inf."""
        schedule = self._schedule(gain)
        law, measure = self._law(error, schedule.exponent)
        return amse_of(law, schedule.gain, measure)[0] if law.exponent == 1 else math.inf

    def variances(self, gain: Any = None, pairs: Any = None) -> Floats:
        """The diagonal of Σ∞, without the matrix: whole, or at these indices or pairs (x, u)."""
        entries = self._entries(pairs)
        limit = self.limit(gain)
        return limit._law.variances(limit.gain, entries)

    def _entries(self, pairs: Any) -> Ints:
        if pairs is None:
            return np.arange(self.system.size)
        chosen = np.atleast_1d(finite_array(pairs, "pairs"))
        if chosen.ndim == 2 and self.problem:
            index = {tuple(pair): i for i, pair in enumerate(self.problem.mdp.pairs.tolist())}
            chosen = np.array([index.get(tuple(pair), -1) for pair in chosen.tolist()])
        whole = chosen.ndim == 1 and not (chosen % 1).any()
        if not (whole and ((chosen >= 0) & (chosen < self.system.size)).all()):
            raise ArgumentError(
                f"pairs must be indices of θ, below {self.system.size}, or rows (x, u) of "
                f"mdp.pairs, not {pairs!r}."
            )
        return chosen.astype(np.intp)

    def mse(self, schedule: Any = None, *, steps: Any, error: Any = "full") -> Any:
        """The leading term of the MSE after n steps: AMSE/n, or g·n^(−ρ)·tr Σ for the step g/k^ρ.

        There A_ρΣ + ΣA_ρᵀ + N_ρ = 0; a constant step is ρ = 0, to first order in its size. Below
        the threshold the leading term depends on the start, so this raises: see `forecast`.
        """
        schedule, n = self._schedule(schedule), finite_array(steps, "steps")[()]
        if not np.all(n >= 1):
            raise ArgumentError(f"steps must be finite and at least 1, not {steps!r}.")
        limit = self._limit(schedule, error)
        return limit.amse / n**limit.rate

    def stationary(self, alpha: Any, error: Any = "full") -> Stationary:
        """The exact long-run bias and covariance under a constant step.

        It holds for linear one-step rules, and for Q-learning where the greedy policy has settled.
        Elsewhere it raises NoTheoryError. Markov noise gives a bias of order α.

        Parameters
        ----------
        alpha : float or Constant
        error : str or array
            The error measure.

        Returns
        -------
        Stationary
            With `mean`, `covariance` about that mean, and `mse`.

        Examples
        --------
        >>> import savar
        >>> mdp = savar.MDP([[[0.98, 0.02]], [[0.02, 0.98]]], reward=[[0], [1]], gamma=0.5)
        >>> rest = savar.linearize(mdp, savar.TD(features=[[1.0], [0.3]])).stationary(0.2)
        >>> round(float(rest.mean[0]) ** 2, 3), round(rest.mse, 2)
        (0.623, 2.93)
        """
        step = alpha if isinstance(alpha, Constant) else Constant(alpha)
        return stationary(self.problem, step.alpha, self.measure(error))

    def optimal_covariance(self, error: Any = "full") -> Floats:
        """Σ* = A⁻¹Σ_ΔA⁻ᵀ, the least Σ∞ of any matrix gain. Averaging, Zap and LSTD attain it."""
        law, measure = self._laws.optimal(self.measure(error))
        return law.covariance(1.0, measure)

    def optimal_amse(self, error: Any = "full") -> float:
        """tr Σ*, without the matrix. For "max" and "span", the norm's mean square under Σ*.

        That is the instance's lower bound, taken at the worst optimal policy where actions tie.
        `limit` gives it too, with its standard error.
        """
        return lower_bound(self._laws, self.measure(error, norms=True))[0]

    @property
    def rule_of_thumb(self) -> float:
        """1/(1 − γ); 1/(1 − ρ*γ) for a relative rule; 1/r without a table; 1 for Zap and LSTD."""
        problem = self.problem
        if problem is None or not (problem.has_plain_table and problem.rule.has_policy_chain):
            return 1 / self._rate or 1.0 if self._rate > 0 else math.inf
        gamma, gap = problem.gamma, problem.delta and self._laws.chain_gap
        rate = 1 - gamma + (gamma * gap.value if gap else 0.0)
        return 1 / rate if rate > 0 else math.inf

    def optimal_gain(self, error: Any = "full") -> OptimalGain:
        """The g that minimises the AMSE of the step g/n. The AMSE is convex in g above g_min."""
        is_named = isinstance(error, str)
        best = self._optimal_gains.get(error) if is_named else None
        best = best or OptimalGain.of(self, error)
        _ = best.amse  # If it has none, the refusal belongs here.
        return self._optimal_gains.setdefault(error, best) if is_named else best

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """What a reader of the numbers should know, whatever the gain."""
        return tuple(findings.of_rule(self._laws, *self._law("full")))

    def diagnose(self, gain: Any = None, error: Any = "full") -> tuple[Finding, ...]:
        """`findings`, preceded by the reason why this step does not reach 1/n, if it does not."""
        reason = self._why_infinite(self._schedule(gain), error)
        return tuple(dict.fromkeys((reason, *self.findings))) if reason else self.findings

    def headline(self) -> str:
        verdict = f"With the step g/n, the MSE falls as 1/n for g > {self.min_gain:.6g}."
        if self.problem:
            verdict = self.problem.algorithm.verdict(self.step, self.min_gain, self.ties_matter)
        return " ".join([verdict] * (self.min_gain < math.inf) + list(map(str, self.findings)))

    def rows(self) -> list[tuple[str, Any]]:
        bounded = self.threshold_is_bound()
        return [
            ("parameters", self.system.size),
            ("slowest rate r" + ", at least" * bounded, self._rate),
            ("threshold gain" + ", at most" * bounded, self.min_gain),
            ("ρ*" + ", at most" * isinstance(self._laws.chain_gap, RateBound), self.rho_star),
        ]

    def plot(self, ax: Any = None) -> Any:
        """The eigenvalues of A in the complex plane."""
        from savar.presentation import plots

        return plots.eigenvalues(self, ax=ax)
