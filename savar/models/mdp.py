"""A finite Markov decision process."""

from collections.abc import Mapping, Set
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np

from savar.errors import ModelError
from savar.models import adapters
from savar.models.columns import columns_of
from savar.models.dynamics import ActionValues
from savar.models.entries import Values, checked_values
from savar.models.formats import saved
from savar.models.headings import OUTCOMES
from savar.models.labels import start_law, terminal_mask
from savar.models.model import Model
from savar.models.outcomes import OutcomeTable, checked_outcomes
from savar.models.solution import Solution, solve_model
from savar.models.solve import solve_dynamics
from savar.models.tables import (
    dropped_values,
    implied_terminals,
    table_from_arrays,
    table_from_columns,
)
from savar.numerics.arrays import file_path, flag, listed, number_in, read_only, whole_number
from savar.numerics.chains import reachable


class MDP(Model):
    """States, actions, random outcomes and a discount factor. It never changes once built.

    Entries may be Fractions, strings like "1/2" or SymPy expressions, which closed forms keep
    exact.

    Parameters
    ----------
    P : array [x, u, x′], or sparse matrix with row x·U + u
        The transition probabilities.
    cost, reward : number, table [x, u], or array like P
        Give one of the two. An infinitely bad entry marks an infeasible action.
    gamma : float
        The discount factor, in [0, 1].
    cost_std : number, table [x, u], or array like P, optional
        The standard deviation of Gaussian noise on the cost or reward.
    terminal : labels or mask, optional
        The states that end the episode when entered.
    start : state, vector or dict, optional
        Where episodes begin. The default is uniform over the states that are not terminal.
    states, actions : list, optional
        Labels.
    time_limit : int, optional
        Restart after this many steps. It changes how often pairs are visited, and not Q*.
    grid : (rows, columns), optional
        For plots, when state = row·columns + column.
    values : dict, optional
        A nominal number for each SymPy symbol.

    Examples
    --------
    >>> import savar
    >>> P = [[[0.5, 0.5], [0, 1]], [[0.8, 0.2], [0.1, 0.9]]]
    >>> savar.MDP(P, reward=[[5, 10], [-1, 2]], gamma=0.99).solve().v.round(3)
    array([392.299, 386.161])
    """

    def __init__(
        self,
        P: Any,
        cost: Any = None,
        *,
        gamma: Any,
        reward: Any = None,
        cost_std: Any = None,
        terminal: Any = None,
        start: Any = None,
        states: Any = None,
        actions: Any = None,
        time_limit: int | None = None,
        grid: tuple[int, int] | None = None,
        values: Values = None,
    ) -> None:
        table = table_from_arrays(P, cost, reward, cost_std, states, actions, values)
        options: dict[str, Any] = {"time_limit": time_limit, "grid": grid, "values": values}
        built = self.from_table(table, gamma=gamma, terminal=terminal, start=start, **options)
        vars(self).update(vars(built))

    @classmethod
    def from_table(
        cls,
        table: OutcomeTable,
        *,
        gamma: Any,
        terminal: Any = None,
        start: Any = None,
        time_limit: Any = None,
        grid: Any = None,
        values: Any = None,
        notes: Any = (),
        infer: str | None = None,
    ) -> "MDP":
        """What every other constructor ends in. `infer` is None, "implied" or "absorbing"."""
        gamma, n, notes = _checked_gamma(gamma), len(table.states), list(notes)
        ends = terminal_mask([] if terminal is None else terminal, table.states)
        notes += dropped_values(table, ends)
        start = None if start is None else start_law(start, table.states)
        if infer:
            ends, guesses = implied_terminals(table, ends, start, infer == "absorbing")
            notes += guesses
        outcomes = checked_outcomes(table, ends)
        if start is None:
            start = ~ends / np.count_nonzero(~ends)
        elif start[ends].any():
            if not start[~ends].any():
                raise ModelError("start is on terminal states only.", "Start in one that is not.")
            notes.append("Episodes that would start in a terminal state are skipped.")
            start = start * ~ends / start[~ends].sum()
        goes_on = ~outcomes.terminated
        live = reachable(outcomes.state[goes_on], outcomes.next_state[goes_on], (start > 0) | ends)
        mdp = object.__new__(cls)
        vars(mdp).update(
            gamma=gamma,
            sign=table.sign,
            states=table.states,
            actions=table.actions,
            outcomes=outcomes,
            dynamics=outcomes.restricted_to(live & ~ends, start, table.states),
            start=read_only(start),
            terminal=read_only(np.flatnonzero(ends)),
            time_limit=None if time_limit is None else whole_number(time_limit, "time_limit"),
            grid=_checked_grid(grid, n),
            notes=tuple(notes),
            values=dict(checked_values(values)),
        )
        return mdp

    @classmethod
    def from_outcomes(
        cls,
        rows: Any,
        *,
        gamma: Any,
        maximize: bool = False,
        terminal: Any = None,
        start: Any = None,
        states: Any = None,
        actions: Any = None,
        time_limit: int | None = None,
        grid: tuple[int, int] | None = None,
        values: Values = None,
    ) -> "MDP":
        """From tuples (state, action, probability, next_state, cost[, terminated[, cost_std]]).

        Parameters
        ----------
        rows : iterable or DataFrame
            Tuples, or else dicts, named tuples or a DataFrame with a `cost` or a `reward` column. A
            state with no rows is terminal.
        maximize : bool
            Whether a tuple's fifth entry is a reward.
        gamma, terminal, start, states, actions, time_limit, grid, values
            As for `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> import savar
        >>> coin = [("s", "bet", 0.5, "s", 1), ("s", "bet", 0.5, "s", 3)]
        >>> savar.MDP.from_outcomes(coin, gamma=0.5).solve().v
        array([4.])
        """
        if isinstance(rows, str | PathLike):
            raise ModelError(f"rows is {rows!r}.", "Give a list of outcomes, or use savar.load.")
        columns = columns_of(rows, OUTCOMES, maximize := flag(maximize, "maximize"))
        columns.check_goal(maximize or None)
        return cls.from_table(
            table_from_columns(columns, states, actions, values),
            gamma=gamma,
            terminal=terminal,
            start=start,
            time_limit=time_limit,
            grid=grid,
            values=values,
            infer="implied",
        )

    @classmethod
    def from_gymnasium(
        cls,
        env: Any,
        /,
        *,
        gamma: Any,
        time_limit: int | bool | None = None,
        start: Any = None,
        **options: Any,
    ) -> "MDP":
        """From a Gymnasium environment with a table `P`.

        The table is checked against `step` and `reset` on a copy, and refused if they depart from
        it.

        Parameters
        ----------
        env : environment, str or dict
            An environment, its id, or its table `P`, which is then taken unchecked.
        gamma : float
            The discount factor, in [0, 1].
        time_limit : int or bool, optional
            Restart after this many steps, or, if True, at the environment's own limit. It does not
            cut the bootstrap, so it changes only how often pairs are visited.
        start : state, vector or dict, optional
            Replaces the law of `reset`.
        **options
            For `gymnasium.make`, with an id.

        Returns
        -------
        MDP

        Examples
        --------
        >>> import savar
        >>> len(savar.MDP.from_gymnasium("FrozenLake-v1", gamma=0.99).pairs)
        44
        """
        from savar.models.environments import read_gymnasium

        build = partial(cls.from_table, gamma=gamma, infer="implied")
        return read_gymnasium(build, env, start, time_limit, options)

    @classmethod
    def from_quantecon(
        cls, ddp: Any, *, gamma: Any = None, terminal: Any = None, start: Any = None
    ) -> "MDP":
        """From a model of QuantEcon's.

        Parameters
        ----------
        ddp : quantecon.markov.DiscreteDP
            In product form or state–action-pair form, with −inf for infeasible actions.
        gamma : float, optional
            The default is its beta.
        terminal, start
            As for `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> from quantecon.markov import DiscreteDP
        >>> import savar
        >>> savar.MDP.from_quantecon(DiscreteDP([[1.0, 2.0]], [[[1.0], [1.0]]], 0.5)).solve().v
        array([4.])
        """
        table = adapters.read_quantecon(ddp)
        gamma = ddp.beta if gamma is None else gamma
        return cls.from_table(table, gamma=gamma, terminal=terminal, start=start)

    @classmethod
    def from_mdptoolbox(
        cls,
        P: Any,
        R: Any,
        gamma: Any,
        *,
        terminal: Any = None,
        start: Any = None,
        states: Any = None,
        actions: Any = None,
    ) -> "MDP":
        """From arrays in pymdptoolbox's layout.

        Parameters
        ----------
        P : array, or list of matrices
            P[u][x, x′], dense or sparse.
        R : array, or list of matrices
            The rewards R[x], R[x, u] or R[u][x, x′]. A tuple of vectors, which a solver keeps as
            its `R`, is R[u][x].
        gamma, terminal, start, states, actions
            As for `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> import savar
        >>> P = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]  # stay, or swap
        >>> savar.MDP.from_mdptoolbox(P, [0, 1], gamma=0.5).solve().v
        array([1., 2.])
        """
        table = adapters.read_mdptoolbox(P, R, states, actions)
        return cls.from_table(table, gamma=gamma, terminal=terminal, start=start)

    def save(self, path: str | PathLike[str]) -> None:
        """Write .npz, .csv or .tsv, from which `savar.load` gives the same model back.

        It refuses rather than lose anything, and never leaves a file half written.
        """
        saved.save(self, file_path(path))

    def with_gamma(self, gamma: Any) -> "MDP":
        """The same model under another discount factor. The arrays are shared."""
        other = object.__new__(type(self))
        vars(other).update({name: vars(self)[name] for name in Model.__annotations__})
        vars(other)["gamma"] = _checked_gamma(gamma)
        return other

    @cached_property
    def optimal_values(self) -> ActionValues:
        """Q*, its gaps and its temporal differences on `dynamics`, in the sign of costs."""
        return solve_dynamics(self.dynamics, self.gamma)

    def solve(self) -> Solution:
        """The optimal q[x, u], v[x], policy[x] and gaps[x, u], in the user's sign.

        At γ = 1 they belong to the best policy that ends the episode or, on a model that never
        ends, they are relative values and come with the optimal average per step.
        """
        return solve_model(self)


def _checked_gamma(gamma: Any) -> float:
    return number_in(gamma[()] if isinstance(gamma, np.ndarray) else gamma, "gamma", "[0, 1]")


def _checked_grid(grid: Any, n_states: int) -> tuple[int, int] | None:
    if grid is None:
        return None
    sides = [whole_number(side, "grid") for side in listed(grid, "grid")]
    if len(sides) != 2 or sides[0] * sides[1] != n_states or isinstance(grid, Set | Mapping):
        raise ModelError(f"grid must be (rows, columns) with {n_states} cells, not {grid!r}.")
    return sides[0], sides[1]
