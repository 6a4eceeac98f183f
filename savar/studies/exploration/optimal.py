"""The behaviour, or the law of i.i.d. pairs, with the least AMSE."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from savar.algorithms import QLearning
from savar.errors import (
    ArgumentError,
    Finding,
    InfiniteVarianceError,
    NoTheoryError,
    PrecisionError,
    SavarError,
)
from savar.models.mdp import MDP
from savar.numerics.arrays import Floats, first_few, number_in, read_only, whole_number
from savar.numerics.progress import progress_bar
from savar.numerics.threads import blas_threads_for
from savar.problem.algorithms import Algorithm
from savar.problem.problem import Problem
from savar.problem.sampling import IID, Sampling, Trajectory
from savar.studies.defaults import choose_schedule
from savar.studies.exploration import visits
from savar.studies.exploration.allocation import Allocation, allocate
from savar.studies.exploration.design import Design, Performance
from savar.studies.exploration.weights import PairWeights
from savar.studies.linearize import linearize
from savar.theory.gain_search import minimize_gain
from savar.theory.linearization import Linearization

_GAIN_TOLERANCE = 1e-3  # the AMSE is flat at its minimum, so this costs it 1e-6


def optimal_behavior(
    mdp: MDP,
    algorithm: Algorithm | None = None,
    error: Any = "full",
    *,
    sampling: Trajectory | IID | None = None,
    floor: float = 0.02,
    budget: int | None = None,
    effort: float = 1.0,
    progress: bool | None = None,
) -> Design:
    """The sampling with the least asymptotic error, its gain, and what it saves.

    Under the visits clock, and for every method that attains Σ*, the AMSE is Σ wᵢ(g)/πᵢ. That is
    jointly convex in 1/g and the visit law π, which along a trajectory must balance the flow
    through each state. Where optimal actions tie, w is that of the frozen policy, and the AMSE
    reported is the true one.

    Parameters
    ----------
    mdp
        The model, of up to 3,000 states. With the result of `estimate`, the present sampling
        is the log's.
    algorithm
        A tabular one-step rule under the visits clock, or a method that attains Σ*. Watkins'
        rule by default. The saving is over its own sampling, at the best gain for that.
    error
        "full", "q", "centered", "gaps", or a matrix of weights.
    sampling
        What to design: `Trajectory()`, with any time limit, or `IID()`. By default, the
        algorithm's own kind.
    floor
        Each of the d pairs keeps at least floor/d of the most visits that any sampling could give
        it. That multiplies the AMSE by 1/(1 − floor) at most.
    budget, effort
        A number of samples at which `forecast` checks the saving, and the effort it may spend.
    progress
        Whether to show a bar. By default, after two seconds on a terminal.

    Returns
    -------
    Design
        With `behavior[x, u]`, `gain`, `amse`, `saving` and `lower_bound`.

    Examples
    --------
    >>> import savar
    >>> mdp = savar.examples.riverswim(gamma=0.95)
    >>> design = savar.optimal_behavior(mdp)
    >>> round(design.saving), design.excess < 0.02
    (435, True)
    >>> rule = savar.QLearning(sampling=savar.Trajectory(design.behavior))
    >>> round(savar.linearize(mdp, rule).amse(design.gain) / design.amse, 6)
    1.0
    """
    algorithm = QLearning() if algorithm is None else algorithm
    problem = Problem(mdp, algorithm)
    floor = number_in(floor, "floor", "[1e-6, 1)")
    budget = None if budget is None else whole_number(budget, "budget")
    effort = number_in(effort, "effort", "(0, inf)")
    kind = _even_sampling(problem, algorithm.rule.sampling, sampling)
    with progress_bar("Designing the sampling", wanted=progress):
        even = linearize(mdp, problem.algorithm.with_options(sampling=kind))
        with blas_threads_for(problem.dynamics.n_states):
            weights = PairWeights(even, error)
            search = _Search(even, error, weights, floor)
            present, refusals = _present(problem, error)
            gain, best = search.run(present.schedule.gain if present.schedule else 0.0)
        table = _table(problem, best.pi, by_state=isinstance(kind, Trajectory))
        chosen = replace(kind, behavior=table) if isinstance(kind, Trajectory) else IID(table)
        lin = linearize(mdp, problem.algorithm.with_options(sampling=chosen))
        new, findings = _performance(lin, error), (*_findings(lin, error), *refusals)
        if new.schedule and not lin.ties_matter:
            gain = new.schedule.gain
        frozen_amse = _confirmed_sum(lin, error, weights, gain)
        design = Design(
            **vars(new),
            behavior=table,
            frozen_amse=frozen_amse if lin.ties_matter else new.amse,
            excess=search.excess(best, gain),
            weights=_table(problem, weights.at(gain)),
            present=present,
            findings=findings,
            problem=problem,
            error=error,
        )
        return design if budget is None else design.checked_at(budget, effort=effort)


class _Search:
    """The least of Σ wᵢ(g)/πᵢ over π, for each g in turn. Each law starts the next search."""

    def __init__(self, even: Linearization, error: Any, weights: PairWeights, floor: float) -> None:
        assert even.problem is not None
        self._weights, self._floor = weights, floor
        self._laws = visits.laws_of(even.problem)
        self._pi = even.problem.pi[: even.problem.dynamics.n_pairs]
        self._threshold, self._attained = 0.0, False
        if weights.has_gain:
            self._threshold = max(even.threshold(error), even.frozen().threshold(error))
        elif even.ties_matter:
            raise NoTheoryError(
                f"Optimal actions tie in state {next(iter(even.ties))}, so "
                f"{even.problem.algorithm.name} does not attain Σ*.",
                "Design the sampling for the plain rule, with the visits clock.",
            )
        if self._threshold == math.inf:
            even.optimal_gain(error)  # which raises, with the reason

    def run(self, guess: float) -> tuple[float, Allocation]:
        gain = guess if guess > 1.1 * self._threshold else 2 * self._threshold or 1.0
        if self._weights.has_gain and self._weights.is_noisy:
            gain, on_boundary = minimize_gain(self._value, self._threshold, gain, _GAIN_TOLERANCE)
            self._attained = not on_boundary
        return gain, self._allocate(gain)

    def _allocate(self, gain: float) -> Allocation:
        weights = self._weights.at(gain)
        # Without noise all that is left to want is that no pair be rare.
        return allocate(
            self._laws, weights if weights.any() else weights + 1, self._floor, self._pi
        )

    def _value(self, gain: float) -> float:
        best = self._allocate(gain)
        self._pi = best.pi
        return math.exp(best.objective / (1 - self._floor))

    def excess(self, best: Allocation, gain: float) -> float:
        """How far the sum may be above its least value over all laws, and gains if one is best."""

        def bound(gain: float) -> float:
            bounds.append(best.lower_bound(self._weights.at(gain)))
            return bounds[-1]

        bounds: list[float] = []
        if not bound(gain):
            return 0.0
        if self._attained:
            minimize_gain(bound, self._threshold, gain, _GAIN_TOLERANCE)
        return max(float(np.sum(self._weights.at(gain) / best.pi)) / min(bounds) - 1, 0.0)


def _even_sampling(problem: Problem, own: Sampling, wanted: Any) -> Trajectory | IID:
    """The kind of sampling to design, with no preference among the actions or the pairs."""
    names_a_law = getattr(wanted, "behavior", getattr(wanted, "pi", None)) is not None
    if names_a_law or not isinstance(wanted, Trajectory | IID | None):
        raise ArgumentError(
            f"sampling names the kind of sampling to design, so it cannot be {wanted!r}.",
            "Give Trajectory() or IID(), and put the present sampling in the algorithm.",
        )
    kind, dynamics = own if wanted is None else wanted, problem.dynamics
    uniform = dynamics.uniform_over(np.ones(dynamics.n_pairs, dtype=bool))
    even = replace(kind, behavior=uniform) if isinstance(kind, Trajectory) else IID()
    try:
        problem.algorithm.with_options(sampling=even)
    except ArgumentError:
        raise ArgumentError(
            f"{problem.algorithm.name} fixes its own sampling, so there is none to design.",
            "Use an off-policy rule, such as QLearning().",
        ) from None
    return even


def _table(problem: Problem, per_pair: Floats, by_state: bool = False) -> Floats:
    """[x, u], or [x] where a pair is a state. `by_state` makes each row a law."""
    mdp, dynamics = problem.mdp, problem.dynamics
    table = np.zeros((mdp.n_states, mdp.n_actions))
    if by_state:  # even in the states that no trajectory reaches
        table[mdp.outcomes.state, mdp.outcomes.action] = 1
        table[~table.any(axis=1)] = 1
    table[dynamics.states[dynamics.pair_state], dynamics.pair_action] = per_pair
    if problem.evaluates_policy:
        return read_only(table.sum(axis=1))
    return read_only(table / table.sum(axis=1, keepdims=True) if by_state else table)


def _shares(problem: Problem) -> tuple[Floats, int]:
    """The table of each pair's share of the samples, and the samples in a step."""
    pi = problem.pi[: problem.dynamics.n_pairs]
    return _table(problem, pi / (pi.sum() or 1.0)), max(round(pi.sum()), 1)


def _performance(lin: Linearization, error: Any) -> Performance:
    assert lin.problem is not None
    schedule, (pi, samples) = choose_schedule(lin, None, error), _shares(lin.problem)
    limit = lin.limit(schedule, error)
    amse, standard_error = samples * limit.amse, samples * limit.standard_error
    return Performance(lin.problem.algorithm, schedule, pi, amse, standard_error, samples)


def _present(problem: Problem, error: Any) -> tuple[Performance, list[Finding]]:
    """The design stands even where the present sampling has no limit, or no theory."""
    try:
        return _performance(linearize(problem.mdp, problem.algorithm), error), []
    except ArgumentError:
        raise
    except SavarError as refusal:
        pi, amse = None, math.inf if isinstance(refusal, InfiniteVarianceError) else math.nan
        with suppress(SavarError):
            pi = _shares(problem)[0]
            amse = amse if problem.pi.all() else math.inf
        remedy = "Give budget= to compare the two at a number of steps."
        finding = Finding("present sampling", f"As sampled at present: {refusal.cause}", remedy)
        return Performance(problem.algorithm, None, pi, amse), [finding]


def _findings(lin: Linearization, error: Any) -> list[Finding]:
    assert lin.problem is not None
    found = [] if lin.problem.algorithm.attains_optimum else list(lin.optimal_gain(error).findings)
    if lin.ties_matter:
        message = (
            "Optimal actions tie, so the design and its bound hold the greedy policy fixed. "
            "The AMSE, the gain and the saving do not."
        )
        found.append(Finding("ties", message, ""))
    if lin.problem.time_limit:
        message = (
            "Under a time limit the design is a local optimum, and the bound also covers "
            "behaviours that change within an episode, so it can be loose."
        )
        found.append(Finding("time limit", message, ""))
    if untried := getattr(lin.problem.mdp, "never_tried", ()):  # if it comes from a log
        names = first_few([f"({state}, {action})" for state, action in untried[:5]], len(untried))
        message = f"The log never tried {names}, so the design gives that no visits."
        found.append(
            Finding("pairs never tried", message, "Try what is feasible, and design again.")
        )
    return found


def _confirmed_sum(lin: Linearization, error: Any, weights: PairWeights, gain: float) -> float:
    """Σ wᵢ/πᵢ, held against the forward solution, whose accuracy is checked."""
    assert lin.problem is not None
    frozen, w = lin.frozen() if lin.ties_matter else lin, weights.at(gain)
    amse = frozen.amse(gain, error) if weights.has_gain else frozen.optimal_amse(error)
    if not math.isclose(np.sum(w / lin.problem.pi[: len(w)]), amse, rel_tol=0.02):
        raise PrecisionError(
            "Rounding swamps each pair's share of the variance, so the best sampling cannot be "
            "found.",
            "Use a smaller gamma, or the relative rule.",
        )
    return amse
