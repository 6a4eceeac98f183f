"""Whether the theory applies to a model, and where in the model the difficulty lies."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from savar.algorithms import QLearning
from savar.errors import ArgumentError, Finding, InfiniteVarianceError, SavarError
from savar.models.dynamics import ActionValues
from savar.models.mdp import MDP
from savar.numerics.arrays import Floats, Ints, first_few
from savar.numerics.chains import communicating_classes
from savar.numerics.display import Summary
from savar.numerics.progress import progress_bar
from savar.problem import visiting
from savar.problem.algorithms import Algorithm, Block
from savar.problem.layout import Layout
from savar.problem.problem import Problem
from savar.studies.defaults import choose_schedule
from savar.studies.exploration.weights import dominant_pair
from savar.studies.linearize import linearize
from savar.theory.linearization import Linearization
from savar.theory.selection import DENSE_STATES

Pair = tuple[Any, Any]

SHOWN = 5
BY_VARIANCE, BY_NOISE = "Σ∞", "Σ_Δ"
_MOST_TIED_PAIRS = 200  # above this, the limit under ties takes too long for a first look


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Summary):
    """Facts about a model under an algorithm, by label. A pair is (state, action).

    Where something cannot be known, its value is None or empty, and `findings` says why.
    `largest_variances` holds the entries of θ with the largest shares of the trace of `ranked_by`:
    Σ∞, or the noise Σ_Δ where Σ∞ is infinite or would take long.
    """

    applies: bool  # whether `linearize` accepts the model
    findings: tuple[Finding, ...]
    largest_variances: dict[str, float]
    ranked_by: str | None
    _layout: Layout
    _values: ActionValues | None
    _pi: Floats | None

    @cached_property
    def unreachable_states(self) -> list[Any]:
        """Those that no action leads to from the start. For TD, that the policy never reaches."""
        mdp = self._layout.mdp
        left_out = np.ones(mdp.n_states, dtype=bool)
        left_out[self._layout.dynamics.states] = left_out[mdp.terminal] = False
        return [mdp.states[state] for state in np.flatnonzero(left_out).tolist()]

    @cached_property
    def unvisited_pairs(self) -> list[Pair]:
        """Those that the sampling can stop visiting."""
        return [self._layout.pair_label(pair) for pair in self._unvisited]

    @cached_property
    def noiseless_pairs(self) -> list[Pair]:
        """Those whose outcomes all have the same temporal difference at θ*."""
        return [self._layout.pair_label(pair) for pair in self._noiseless]

    @cached_property
    def ties(self) -> dict[Any, tuple[Any, ...]]:
        """The tied optimal actions of each state that has any."""
        return self._layout.actions_by_state(self._tied)

    @cached_property
    def smallest_gap(self) -> tuple[Pair, float] | None:
        """The action that comes nearest to optimal without being so, and by how much it misses."""
        return None if self._values is None else self._least_positive(self._values.gaps)

    @cached_property
    def rarest_pair(self) -> tuple[Pair, float] | None:
        """The least visited of those that are visited, and its share of the steps."""
        return None if self._pi is None else self._least_positive(self._pi)

    @cached_property
    def recurrent_classes(self) -> list[list[Any]] | None:
        """The sets of states in which the optimal policy stays for ever, with no episode's end."""
        if self._values is None:
            return None
        dynamics, states = self._layout.dynamics, self._layout.mdp.states
        S = dynamics.selector(dynamics.uniform_over(self._values.optimal))
        classes, closed = communicating_classes(S @ dynamics.transitions)
        closed &= np.bincount(classes, S @ dynamics.termination, len(closed)) == 0
        members: dict[int, list[Any]] = {}
        inside = closed[classes]
        for label, state in zip(classes[inside], dynamics.states[inside].tolist(), strict=True):
            members.setdefault(label, []).append(states[state])
        return list(members.values())

    @cached_property
    def _unvisited(self) -> Ints:
        return np.flatnonzero([] if self._pi is None else self._pi == 0)

    @cached_property
    def _noiseless(self) -> Ints:
        if self._values is None:
            return np.flatnonzero([])
        dynamics = self._layout.dynamics
        noisy = (self._values.temporal_differences != 0) | (dynamics.cost_std > 0)
        return np.flatnonzero(dynamics.expectation(noisy) == 0)

    @cached_property
    def _tied(self) -> Ints:
        if self._values is None:
            return np.flatnonzero([])
        return np.flatnonzero(self._layout.dynamics.uniform_over(self._values.optimal) % 1)

    def _least_positive(self, per_pair: Floats) -> tuple[Pair, float] | None:
        positive = np.where(per_pair > 0, per_pair, np.inf)
        pair = int(np.argmax(positive <= positive.min() * (1 + 1e-12)))  # the first of equals
        return (self._layout.pair_label(pair), float(per_pair[pair])) if per_pair[pair] else None

    def headline(self) -> str:
        verb = "applies" if self.applies else "does not apply"
        verdict = f"The theory of {self._layout.rule.name} {verb} to this model."
        return " ".join([verdict, *map(str, self.findings)])

    def rows(self) -> list[tuple[str, Any]]:
        layout = self._layout
        rows = [("unreachable states", first_few(self.unreachable_states))]
        if self._pi is not None:
            rows.append(("never visited", layout.name_pairs(self._unvisited)))
            rows.append(("rarest pair", _at(self.rarest_pair, "π = ")))
        if self._values is not None:
            if not layout.evaluates_policy:
                tied = [f"{_set(tied)} in state {state}" for state, tied in self.ties.items()]
                rows.append(("tied actions", first_few(tied, shown=3)))
                rows.append(("smallest action gap", _at(self.smallest_gap, "")))
            classes = first_few([_set(states) for states in self.recurrent_classes or []], shown=3)
            rows.append(("recurrent classes", classes or "none: the episodes end"))
            rows.append(("noiseless pairs", layout.name_pairs(self._noiseless)))
        if shares := self.largest_variances.items():
            listed = ", ".join(f"{100 * share:.3g}% at {label}" for label, share in shares)
            rows.append((f"largest shares of {self.ranked_by}", listed))
        return [(name, text or "none") for name, text in rows]


def _set(labels: Sequence[Any]) -> str:
    return f"{{{first_few(labels, shown=6)}}}"


def _at(found: tuple[Pair, float] | None, symbol: str) -> str:
    if found is None:
        return ""
    (state, action), value = found
    return f"{symbol}{value:.3g} at " + (f"({state}, {action})" if action != "" else f"{state}")


@progress_bar("Auditing")
def audit(mdp: MDP, algorithm: Algorithm | None = None) -> Audit:
    """Look a model over, under Watkins' Q-learning by default. It works where `linearize` refuses.

    Parameters
    ----------
    mdp : MDP
    algorithm : Algorithm, optional

    Returns
    -------
    Audit
        Whether the theory applies, and the ties, gaps, rare pairs and largest variances.

    Examples
    --------
    >>> import savar
    >>> savar.audit(savar.examples.wainwright()).ties
    {1: ('left', 'right')}
    """
    algorithm = QLearning() if algorithm is None else algorithm
    refusals: list[Finding] = []
    with _noting(refusals):
        return audit_of(linearize(mdp, algorithm))
    layout, values, pi = Layout(mdp, algorithm.rule), None, None
    with _noting(refusals):
        values = Problem(mdp, algorithm).values
    if values is None and not layout.evaluates_policy:
        with _noting(refusals):
            values = mdp.optimal_values
    with _noting(refusals):
        behavior = visiting.behavior_of(layout, lambda: (values or mdp.optimal_values).gaps)
        pi = visiting.visit_rates(layout, behavior)
    return Audit(False, tuple(dict.fromkeys(refusals)), {}, None, layout, values, pi)


def audit_of(lin: Linearization, variances: Floats | None = None) -> Audit:
    """The audit of a model that has been linearised. `variances` is the diagonal of Σ∞."""
    problem, findings = lin.problem, list[Finding]()
    assert problem is not None
    if has_few_states(lin):
        with _noting(findings):
            findings += lin.findings
            if variances is None and not (lin.ties_matter and problem.size > _MOST_TIED_PAIRS):
                variances = _best_variances(lin)
            findings += filter(None, [dominant_pair(lin)])
    ranked_by, diagonal = (
        (BY_NOISE, lin.system.noise) if variances is None else (BY_VARIANCE, variances)
    )
    total = float(diagonal.sum())
    shares = {name: float(value) / total for name, value in largest(problem, diagonal).items()}
    return Audit(True, tuple(findings), shares, ranked_by, problem, problem.values, problem.pi)


def has_few_states(lin: Linearization) -> bool:
    """Whether the spectrum and every variance can be had in seconds."""
    return lin.problem is None or lin.problem.dynamics.n_states <= DENSE_STATES


def largest(layout: Layout, per_entry: Floats) -> dict[str, float]:
    """The few largest positive values, by the label of their entry of θ."""
    order = [i for i in np.argsort(-per_entry, kind="stable")[:SHOWN] if per_entry[i] > 0]
    if layout.features is None and layout.rule.blocks == (
        Block(),
    ):  # `labels` would name every pair
        return {layout.name_pairs([i]): float(per_entry[i]) for i in order}
    return {layout.labels[i]: float(per_entry[i]) for i in order}


def _best_variances(lin: Linearization) -> Floats | None:
    if lin.min_gain == math.inf:
        return None
    try:
        return lin.variances(choose_schedule(lin, None, "full"))
    except InfiniteVarianceError:
        return None


@contextmanager
def _noting(findings: list[Finding]) -> Iterator[None]:
    """Turn what is wrong with the model into a finding. A wrong argument stays an error."""
    try:
        yield
    except ArgumentError:
        raise
    except SavarError as error:
        findings.append(error.finding)
