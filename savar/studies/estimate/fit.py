"""What a log says about a model."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from savar.algorithms import QLearning
from savar.errors import ArgumentError, Finding
from savar.models.labels import name_states
from savar.models.mdp import MDP
from savar.numerics.arrays import (
    Bools,
    Floats,
    Ints,
    generator,
    number_in,
    read_only,
    require_memory,
    whole_number,
)
from savar.numerics.progress import progress_bar
from savar.problem.algorithms import Algorithm
from savar.problem.problem import Problem
from savar.problem.sampling import IID
from savar.studies.estimate.gain import EstimatedGain, estimate_gain
from savar.studies.estimate.intervals import Bounds
from savar.studies.estimate.thin import FEW_VISITS, ThinData
from savar.studies.one_run import Interval

PAIRS_SHOWN = 18


class Fit(MDP):
    """The empirical model of a log, with what the log says about its accuracy.

    It goes wherever a model does, and a rule that names no sampling then visits the pairs as the
    log did. Vectors are along `mdp.pairs`, in the log's own sign.
    """

    mdp: MDP  # the model alone
    visits: Ints  # [d] how often the log tried each pair
    _thin: ThinData
    _bounds: dict[float, Bounds]

    def __init__(self, thin: ThinData) -> None:
        vars(self).update(vars(thin.mdp), mdp=thin.mdp, visits=read_only(thin.visits))
        vars(self).update(_thin=thin, _bounds={})

    def with_gamma(self, gamma: Any) -> "Fit":
        """The same log under another discount factor."""
        return Fit(ThinData(self.mdp.with_gamma(gamma), self.visits, self._thin.untried))

    @property
    def n_steps(self) -> int:
        return int(self.visits.sum())

    @cached_property
    def sampling(self) -> IID:
        """Pairs drawn as often as the log visits them, for a rule's `sampling=`."""
        visits = np.maximum(self.visits, 1)
        return IID(visits / visits.sum())

    @cached_property
    def behavior(self) -> Floats:
        """[x, u] how often each state chose each action, for `Trajectory(behavior)`."""
        require_memory(self.n_states * self.n_actions, "The table", "Use visits and mdp.pairs.")
        table, visits = np.zeros((self.n_states, self.n_actions)), np.maximum(self.visits, 1)
        totals = self.dynamics.state_sum(visits)[self.dynamics.pair_state]
        table[tuple(self.pairs.T)] = visits / totals
        return read_only(table)

    @cached_property
    def _chosen(self) -> Ints:
        policy = self._solution.policy[self.pairs[:, 0]]
        return np.flatnonzero(self.pairs[:, 1] == policy)

    @cached_property
    def _solution(self) -> Any:
        return self.mdp.solve()

    @cached_property
    def q(self) -> Floats:
        """[d] Q* of the empirical model."""
        return read_only(self._solution.q[tuple(self.pairs.T)])

    @cached_property
    def standard_error(self) -> Floats:
        """[d] that of `q`, √(Σ*/n), if the gaps are clear. `interval` does not assume so."""
        errors = np.full(len(self.visits), np.inf)
        if not self._thin.no_intervals:
            bounds = self._at(0.95)
            errors = np.where(np.isinf(bounds.above), np.inf, bounds.plain_errors[0])
        return read_only(errors)

    def _at(self, level: Any) -> Bounds:
        level = number_in(level, "level", "(0, 1)")
        if level not in self._bounds:
            self._bounds[level] = Bounds(self._thin, self._chosen, level)
        return self._bounds[level]

    def interval(self, level: float = 0.95) -> Interval:
        """A confidence interval for each entry of the true Q*, valid under ties and near-ties.

        With clear gaps it is `q` ± 1.96 standard errors at 95%. An end that the log cannot give is
        infinite, and `findings` says why.

        Parameters
        ----------
        level : float
            The chance that any one interval covers its entry.

        Returns
        -------
        Interval
            `(low, high)`, along `mdp.pairs`.
        """
        bounds = self._at(level)
        if self._thin.no_intervals:
            return Interval(self.q - np.inf, self.q + np.inf)
        with progress_bar("Bounding Q"):
            down, up = (bounds.below, bounds.above)[:: self.sign]
        return Interval(self.q - down, self.q + up)

    def decided(self, level: float = 0.95) -> Bools:
        """[x] whether the log tells each state's best action from all the rest, at this level.

        It is true where there is nothing to choose, as in a terminal state.
        """
        bounds, decided = self._at(level), np.ones(self.n_states, dtype=bool)
        with progress_bar("Comparing actions"):
            decided[self.dynamics.states] = False if self._thin.no_intervals else bounds.decided
        return decided

    def optimal_gain(
        self,
        algorithm: Algorithm | None = None,
        error: Any = "full",
        *,
        level: float = 0.95,
        resamples: int | None = None,
        rng: Any = 0,
        progress: bool | None = None,
    ) -> EstimatedGain:
        """The gain g to use in the step g/n, with a bootstrap interval for the true optimum.

        Parameters
        ----------
        algorithm : optional
            Watkins' Q-learning by default. Unless it names a sampling or follows its own policy,
            it visits the pairs as the log does.
        error : str or array
            The measure to minimise, as in `Linearization.optimal_gain`.
        level : float
            That of the intervals.
        resamples : int, optional
            How many bootstrap models: 199 by default, or 39 above 100 states.
        rng, progress
            As in `estimate`.

        Returns
        -------
        EstimatedGain
            With `gain`, `interval`, `standard_error`, `min_gain` and `min_gain_interval`.
        """
        algorithm = QLearning() if algorithm is None else algorithm
        Problem(self, algorithm)  # refuses what is no algorithm for this model
        level = number_in(level, "level", "(0, 1)")
        least = int(np.ceil(2 / (1 - level) - 1 - 1e-9))
        if resamples is None:  # fewer as each costs more; the extremes of 39 are a 95% interval
            resamples = max(199 if self.dynamics.n_states <= 100 else 39, least)
        if (resamples := whole_number(resamples, "resamples", least)) > 10**5:
            raise ArgumentError(f"{resamples:,} resamples are too many.", "Use up to 100,000.")
        options = algorithm, error, level, resamples, generator(rng), progress
        return estimate_gain(self.mdp, self.visits, self._chosen, self._may_tie(), *options)

    def _may_tie(self) -> Bools:
        """[d] the gaps that may be zero, outside the states that are too thin to say anything."""
        live = self.dynamics
        if self._thin.no_intervals:
            return np.zeros(live.n_pairs, dtype=bool)
        well_seen = (live.state_minimum(self.visits.astype(float)) >= FEW_VISITS)[live.pair_state]
        return well_seen & (self.mdp.optimal_values.gaps <= 1.96 * self._at(0.95).plain_errors[1])

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Where the data are thin, and what that does to the intervals."""
        return tuple(self._thin.findings())

    @property
    def never_tried(self) -> tuple[tuple[Any, Any], ...]:
        """The (state, action) labels that no row has, among the states that were left."""
        thin = self._thin
        require_memory(16 * thin.missing.sum(), "The pairs never tried", "Use mdp.pairs.")
        return tuple(thin.never_tried(~thin.never_left))

    @property
    def never_left(self) -> tuple[Any, ...]:
        """The labels of the states that were entered, never left and not marked as terminal."""
        return tuple(self.states[x] for x in self.dynamics.states[self._thin.never_left])

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each pair: state, action, visits, q, low, high, best and decided."""
        (low, high), (state, action) = self.interval(level), self.pairs.T
        columns = {
            "state": [self.states[x] for x in state],
            "action": [self.actions[u] for u in action],
            "visits": self.visits,
            "q": self.q,
            "low": low,
            "high": high,
            "best": self._solution.policy[state] == action,
            "decided": self.decided(level)[state],
        }
        return pd.DataFrame(columns)[self.visits > 0]

    def verdict(self, level: float = 0.95) -> str:
        """In how many states the best action is known."""
        undecided, n, level = ~self.decided(level), self.dynamics.n_states, float(level)
        told = (
            f"At {level * 100:g}%, {self.n_steps:,} transitions tell the best action from the rest"
        )
        if not undecided.any():
            return f"{told} in every state."
        names = name_states(self.states, undecided)
        return f"{told} in {n - undecided.sum():,} of {n:,} states. Undecided: {names}."

    def headline(self) -> str:
        return " ".join([self.verdict(), *map(str, self.findings)])

    def rows(self) -> list[tuple[str, Any]]:
        tried, (low, high) = np.flatnonzero(self.visits), self.interval()
        rows: list[tuple[str, Any]] = [
            ("gamma", self.gamma),
            ("fewest visits", self.visits[tried].min()),
        ]
        for i in tried[:PAIRS_SHOWN]:
            x, u = self.pairs[i]
            bounded = np.isfinite([low[i], high[i]]).any()
            around = f"{low[i]:.5g} to {high[i]:.5g}" if bounded else "no interval"
            best = ", best" * (self._solution.policy[x] == u).item()
            rows.append(
                (f"Q({self.states[x]}, {self.actions[u]})", f"{self.q[i]:.5g} ({around}){best}")
            )
        hidden = len(tried) - PAIRS_SHOWN
        return [*rows, ("…", f"{hidden:,} more pairs, in table()")] if hidden > 0 else rows

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Q with its intervals, pair by pair."""
        from savar.presentation.plots.estimates import q_intervals

        return q_intervals(self, level, ax=ax)
