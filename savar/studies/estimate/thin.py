"""What a log leaves unknown: pairs never tried or seen once, and states never left."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from savar.errors import Finding
from savar.models.mdp import MDP
from savar.numerics.arrays import Bools, Floats, Ints, first_few
from savar.studies.estimate.empirical import target_spread

WELL_TRIED = 5  # visits; an action chosen as often as that is missed once in e⁵ ≈ 150 logs
FEW_VISITS = 30


@dataclass(frozen=True, eq=False, repr=False)
class ThinData:
    """Arrays are along the pairs [d] or the states [n] of `mdp.dynamics`."""

    mdp: MDP
    visits: Ints
    untried: str | None  # "infeasible", "unknown", or None to judge by the log

    @cached_property
    def never_left(self) -> Bools:
        return self.visits[self.mdp.dynamics.pair_start[:-1]] == 0

    @cached_property
    def actions(self) -> Ints:
        """Those on offer somewhere. A log's numbering may skip some."""
        if self.untried == "unknown":
            return np.arange(self.mdp.n_actions)
        return np.unique(self.mdp.dynamics.pair_action)

    @cached_property
    def missing(self) -> Ints:
        """[n] how many actions were never tried, in each state that was left."""
        return (len(self.actions) - np.diff(self.mdp.dynamics.pair_start)) * ~self.never_left

    @cached_property
    def unexplored(self) -> Bools:
        """[n] the states that may have an action of which nothing is known.

        A log does not list the feasible actions. Those never tried in a state count as infeasible
        only if most states lack some action, and this one has a choice that was well tried.
        """
        dynamics, incomplete = self.mdp.dynamics, self.missing > 0
        if self.untried == "infeasible":
            return np.zeros_like(incomplete)
        well_tried = np.minimum.reduceat(self.visits, dynamics.pair_start[:-1]) >= WELL_TRIED
        explored = well_tried & (np.diff(dynamics.pair_start) > 1)
        sets_differ = 2 * (explored & incomplete).sum() > explored.sum()
        return incomplete & ~(explored & sets_differ & (self.untried is None))

    @cached_property
    def spread(self) -> float:
        return target_spread(self.mdp, self.visits)

    def allowances(self, chosen: Ints) -> tuple[Floats, Floats]:
        """[n], [n] how much better and how much worse each state may be, for what is unknown.

        An unknown pair's target may lie anywhere in the range of the log's targets. A state that
        is never left may pay any of the log's costs, or nothing, for ever.
        """
        dynamics, values, gamma = self.mdp.dynamics, self.mdp.optimal_values, self.mdp.gamma
        targets = values.relative[dynamics.outcome_pair] + values.temporal_differences
        span = np.ptp([targets - dynamics.cost_std, targets + dynamics.cost_std])
        costs = np.ptp(np.append(dynamics.cost, 0))
        for_ever = max(span, costs / (1 - gamma)) if gamma < 1 else np.inf
        once = self.visits == 1
        doubtful = self.unexplored | np.logical_or.reduceat(once, dynamics.pair_start[:-1])
        better, worse = (
            np.where(self.never_left, for_ever, span * x) for x in (doubtful, once[chosen])
        )
        return better, worse

    def never_tried(self, states: Bools) -> Iterator[tuple[Any, Any]]:
        """The labels of the pairs that are missing from these states."""
        dynamics = self.mdp.dynamics
        for x in np.flatnonzero(states & (self.missing > 0)):
            tried = dynamics.pair_action[dynamics.pair_start[x] : dynamics.pair_start[x + 1]]
            for u in np.setdiff1d(self.actions, tried):
                yield self.mdp.states[dynamics.states[x]], self.mdp.actions[u]

    def labels(self, pairs: Bools) -> Iterator[tuple[Any, Any]]:
        return ((self.mdp.states[x], self.mdp.actions[u]) for x, u in self.mdp.pairs[pairs])

    @cached_property
    def no_intervals(self) -> Finding | None:
        """Why no pair has an interval, if that is so."""
        if self.mdp.gamma == 1 and not self.mdp.dynamics.episodic:
            return Finding(
                "no termination",
                "At γ = 1 no episode of the log terminates, so Q holds only relative values, and "
                "has no intervals.",
                "Add a terminated column, list the final states in terminal=, or use gamma < 1.",
            )
        if self.spread == 0 or (self.visits < 2).all():
            return Finding(
                "no variation",
                "Nothing in the log shows how much an outcome can vary, so Q has no intervals.",
                "Collect a longer log, which repeats its pairs and reaches the payoffs.",
            )
        return None

    def findings(self) -> Iterator[Finding]:
        mdp, visits = self.mdp, self.visits
        if self.no_intervals:
            yield self.no_intervals
        if self.never_left.any():
            states = mdp.dynamics.name_states(self.never_left)
            yield Finding(
                "states never left",
                f"Never left, and not marked as terminal: state {states}. "
                "Q guesses that an average step follows, and intervals that rest on the guess are "
                "wide or absent.",
                "If the episode ends there, say so with terminal= or a terminated column. "
                "Otherwise collect more steps.",
            )
        if self.unexplored.any():
            yield Finding(
                "pairs never tried",
                f"Never tried: {self._name_untried(self.unexplored)}. They might be better than "
                "those that were, so intervals that rest on them are wide.",
                'Try them or, if they cannot be chosen, pass untried="infeasible".',
            )
        if (infeasible := (self.missing > 0) & ~self.unexplored).any():
            yield Finding(
                "pairs taken as infeasible",
                f"Never tried, and taken as infeasible: {self._name_untried(infeasible)}.",
                'If they can be chosen, pass untried="unknown".' * (self.untried is None),
            )
        if (once := visits == 1).any():
            yield Finding(
                "pairs seen once",
                f"Seen once: {_name_pairs(self.labels(once), once.sum())}. One visit shows no "
                "variance, so they have no interval, and those that rest on them are wide.",
                "Collect more steps there.",
            )
        if (few := (visits > 1) & (visits < FEW_VISITS)).any():
            yield Finding(
                "few visits",
                f"Seen fewer than {FEW_VISITS} times: {_name_pairs(self.labels(few), few.sum())}. "
                "The log may have missed a rare outcome of theirs, and intervals then cover less "
                "often than their level.",
                "Collect 100 visits to each pair.",
            )

    def _name_untried(self, states: Bools) -> str:
        return _name_pairs(self.never_tried(states), self.missing[states].sum())


def _name_pairs(pairs: Iterator[tuple[Any, Any]], total: int) -> str:
    return first_few([f"({x}, {u})" for x, u in islice(pairs, 5)], total=int(total))
