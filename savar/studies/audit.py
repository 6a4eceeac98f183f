"""Whether the theory applies to a model, and where in the model the difficulty lies."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
    unreachable_states: list[Any]  # by any action from the start; for TD, by the policy
    ties: dict[Any, tuple[Any, ...]]  # the tied optimal actions of each state that has any
    smallest_gap: tuple[Pair, float] | None  # the nearest to optimal of the actions that are not
    rarest_pair: tuple[Pair, float] | None  # of those that are visited, with its share of the steps
    recurrent_classes: list[list[Any]] | None  # where the optimal policy stays for ever
    _layout: Layout
    _unvisited: Ints
    _noiseless: Ints

    @cached_property
    def unvisited_pairs(self) -> list[Pair]:
        """Those that the sampling can stop visiting."""
        return [self._layout.pair_label(pair) for pair in self._unvisited]

    @cached_property
    def noiseless_pairs(self) -> list[Pair]:
        """Those whose outcomes all have the same temporal difference at θ*."""
        return [self._layout.pair_label(pair) for pair in self._noiseless]

    def headline(self) -> str:
        verb = "applies" if self.applies else "does not apply"
        verdict = f"The theory of {self._layout.rule.name} {verb} to this model."
        return " ".join([verdict, *map(str, self.findings)])

    def rows(self) -> list[tuple[str, Any]]:
        layout = self._layout
        rows = [("unreachable states", first_few(self.unreachable_states))]
        if self.rarest_pair:
            rows.append(("never visited", layout.name_pairs(self._unvisited)))
            rows.append(("rarest pair", _at(self.rarest_pair, "π = ")))
        if self.recurrent_classes is not None:
            if not layout.evaluates_policy:
                tied = [f"{_set(tied)} in state {state}" for state, tied in self.ties.items()]
                rows.append(("tied actions", first_few(tied, shown=3)))
                rows.append(("smallest action gap", _at(self.smallest_gap, "")))
            classes = first_few([_set(states) for states in self.recurrent_classes], shown=3)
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
    return Audit(False, tuple(dict.fromkeys(refusals)), {}, None, **_facts(layout, values, pi))


def audit_of(lin: Linearization, variances: Floats | None = None) -> Audit:
    """The audit of a model that has been linearised. `variances` is the diagonal of Σ∞."""
    problem, findings = lin.problem, list[Finding]()
    assert problem is not None
    if has_few_states(lin):
        with _noting(findings):
            findings += lin.findings
            is_slow = lin.ties_matter and problem.size > _MOST_TIED_PAIRS
            if variances is None and not is_slow and lin.min_gain < math.inf:
                with suppress(InfiniteVarianceError):
                    variances = lin.variances(choose_schedule(lin, None, "full"))
            findings += filter(None, [dominant_pair(lin)])
    ranked_by, diagonal = ("Σ_Δ", lin.system.noise) if variances is None else ("Σ∞", variances)
    total = float(diagonal.sum())
    shares = {name: float(value) / total for name, value in largest(problem, diagonal).items()}
    facts = _facts(problem, problem.values, problem.pi)
    return Audit(True, tuple(findings), shares, ranked_by, **facts)


def _facts(layout: Layout, values: ActionValues | None, pi: Floats | None) -> dict[str, Any]:
    """The fields of an audit that need no limit law."""
    mdp, dynamics = layout.mdp, layout.dynamics
    left_out = np.setdiff1d(np.arange(mdp.n_states), np.append(dynamics.states, mdp.terminal))
    greedy, noiseless = np.zeros(0), np.zeros(0)
    if values is not None:
        greedy = dynamics.uniform_over(values.optimal)
        noisy = (values.temporal_differences != 0) | (dynamics.cost_std > 0)
        noiseless = dynamics.expectation(noisy) == 0
    return {
        "unreachable_states": [mdp.states[state] for state in left_out.tolist()],
        "ties": layout.actions_by_state(np.flatnonzero(greedy % 1)),
        "smallest_gap": None if values is None else _least_positive(layout, values.gaps),
        "rarest_pair": None if pi is None else _least_positive(layout, pi),
        "recurrent_classes": None if values is None else _recurrent_classes(layout, greedy),
        "_layout": layout,
        "_unvisited": np.flatnonzero([] if pi is None else pi == 0),
        "_noiseless": np.flatnonzero(noiseless),
    }


def _least_positive(layout: Layout, per_pair: Floats) -> tuple[Pair, float] | None:
    positive = np.where(per_pair > 0, per_pair, np.inf)
    pair = int(np.argmax(positive <= positive.min() * (1 + 1e-12)))  # the first of equals
    return (layout.pair_label(pair), float(per_pair[pair])) if per_pair[pair] else None


def _recurrent_classes(layout: Layout, policy: Floats) -> list[list[Any]]:
    dynamics, members = layout.dynamics, dict[int, list[Any]]()
    S = dynamics.selector(policy)
    classes, closed = communicating_classes(S @ dynamics.transitions)
    inside = (closed & (np.bincount(classes, S @ dynamics.termination, len(closed)) == 0))[classes]
    for label, state in zip(classes[inside], dynamics.states[inside].tolist(), strict=True):
        members.setdefault(label, []).append(layout.mdp.states[state])
    return list(members.values())


def has_few_states(lin: Linearization) -> bool:
    """Whether the spectrum and every variance can be had in seconds."""
    return lin.problem is None or lin.problem.dynamics.n_states <= DENSE_STATES


def largest(layout: Layout, per_entry: Floats) -> dict[str, float]:
    """The few largest positive values, by the label of their entry of θ."""
    order = [i for i in np.argsort(-per_entry, kind="stable")[:SHOWN] if per_entry[i] > 0]
    if layout.features is None and layout.rule.blocks == (Block(),):  # `labels` names every pair
        return {layout.name_pairs([i]): float(per_entry[i]) for i in order}
    return {layout.labels[i]: float(per_entry[i]) for i in order}


@contextmanager
def _noting(findings: list[Finding]) -> Iterator[None]:
    """Turn what is wrong with the model into a finding. A wrong argument stays an error."""
    try:
        yield
    except ArgumentError:
        raise
    except SavarError as error:
        findings.append(error.finding)
