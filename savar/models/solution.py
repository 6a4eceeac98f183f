"""The optimal values and policy, laid out by the user's states and actions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from savar.models.dynamics import Dynamics
from savar.models.model import Model
from savar.models.solve import IllPosedError, Optimum, optimal_policy, solve_dynamics
from savar.numerics.arrays import Floats, Ints, read_only, require_memory
from savar.numerics.chains import reachable
from savar.numerics.display import Summary, format_value

STATES_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Summary):
    """The optimum in the user's sign.

    A terminal state has q = v = 0 and policy −1, and an infeasible action is infinitely bad. At
    γ = 1, a state that cannot be reached and has no finite value gets NaN and policy −1.
    """

    q: Floats  # [x, u]
    v: Floats  # [x]
    policy: Ints  # [x] the index of an optimal action
    start_value: float  # the mean of v under the start law
    average: float | None  # per step, if γ = 1 and the model never ends; q and v are then relative
    _mdp: Model
    _solved: Dynamics  # the states that have a value

    @cached_property
    def gaps(self) -> Floats:
        """[x, u] how much worse each action is than the best, and exactly 0 where it ties.

        They keep their digits as γ → 1, which differences of `q` do not.
        """
        mdp, solved = self._mdp, self._solved
        values = solve_dynamics(solved, mdp.gamma)
        gaps = np.abs(self.q)  # 0, inf or NaN outside the solved pairs
        gaps[solved.states[solved.pair_state], solved.pair_action] = values.gaps
        return read_only(gaps)

    def headline(self) -> str:
        kind = "cost" if self._mdp.sign > 0 else "reward"
        if self.average is not None:
            return f"The optimal average {kind} is {self.average:.6g} a step. Values are relative."
        summed = "total" if self._mdp.gamma == 1 else "discounted"
        return f"The optimal expected {summed} {kind} from the start is {self.start_value:.6g}."

    def rows(self) -> list[tuple[str, Any]]:
        rows: list[tuple[str, Any]] = []
        states, actions = self._mdp.states, self._mdp.actions
        for state, value, u in zip(states[:STATES_SHOWN], self.v, self.policy, strict=False):
            choice = f", action {actions[u]}" if u >= 0 else ""
            rows.append((f"state {state}", f"value {format_value(value)}{choice}"))
        hidden = len(states) - STATES_SHOWN
        return [*rows, ("…", f"{hidden:,} more states")] if hidden > 0 else rows


def solve_model(mdp: Model) -> Solution:
    """Lay the optimum out on the whole table, states that cannot be reached included."""
    shape, sign, live = (mdp.n_states, mdp.n_actions), mdp.sign, mdp.dynamics
    require_memory(shape[0] * shape[1], "The table q[x, u]", "Let states share their actions.")
    q = np.full(shape, sign * np.inf)
    v = np.full(shape[0], np.nan)
    policy = np.full(shape[0], -1)
    best = _wherever_defined(mdp)
    dynamics, values = best.dynamics, sign * best.q + 0.0
    if dynamics.n_states + len(mdp.terminal) < shape[0]:
        q[mdp.outcomes.state, mdp.outcomes.action] = np.nan
    q[dynamics.states[dynamics.pair_state], dynamics.pair_action] = values
    v[dynamics.states] = values[best.chosen]
    policy[dynamics.states] = dynamics.pair_action[best.chosen]
    q[mdp.terminal] = v[mdp.terminal] = 0
    return Solution(
        q=read_only(q),
        v=read_only(v),
        policy=read_only(policy),
        start_value=float(live.start @ v[live.states]),
        average=None if best.average is None else sign * best.average + 0.0,
        _mdp=mdp,
        _solved=best.dynamics,
    )


def _wherever_defined(mdp: Model) -> Optimum:
    """The optimum on the live states, and on all others that cannot get to an undefined value."""
    outcomes, live, gamma = mdp.outcomes, mdp.dynamics, mdp.gamma
    if live.n_states + len(mdp.terminal) == mdp.n_states:
        return optimal_policy(live, gamma)
    kept = np.bincount(outcomes.state, minlength=mdp.n_states) > 0
    backward = outcomes.next_state[~outcomes.terminated], outcomes.state[~outcomes.terminated]
    is_live = np.isin(np.arange(mdp.n_states), live.states)
    undefined = np.zeros(mdp.n_states, dtype=bool)
    if gamma == 1 and not live.episodic:  # relative values need the live average, and no end
        undefined = ~reachable(*backward, is_live)
        undefined[outcomes.state[outcomes.terminated]] = True
    while True:
        kept &= ~reachable(*backward, undefined)
        try:
            return optimal_policy(outcomes.restricted_to(kept, mdp.start, mdp.states), gamma)
        except IllPosedError as error:
            undefined[error.states] = True
            undefined &= ~is_live
            if not (undefined & kept).any():
                return optimal_policy(live, gamma)
