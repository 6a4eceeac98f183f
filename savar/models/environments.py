"""The model of a Gymnasium environment that publishes its transition table."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from savar.errors import ArgumentError, ModelError
from savar.models.columns import columns_of
from savar.models.headings import OUTCOMES
from savar.models.model import Model
from savar.models.outcomes import OutcomeTable
from savar.models.stepping import check_steps, checked_start, is_bystander, layers, trial_copy
from savar.models.tables import table_from_columns
from savar.numerics.arrays import first_few, listed, whole_number
from savar.numerics.extras import import_extra

Built = TypeVar("Built", bound=Model)


def read_gymnasium(
    build: Callable[..., Built], env: Any, start: Any, time_limit: Any, options: dict[str, Any]
) -> Built:
    """`build(table, **facts)` for an environment, its id or its bare table, once it is checked."""
    if isinstance(env, str):
        env = make_environment(env, options)
    elif options:
        raise ArgumentError(
            f"The option {next(iter(options))} goes with an environment's id.",
            "Pass it to gymnasium.make, or give the id here.",
        )
    stack = layers(env)
    name = getattr(getattr(stack[-1], "spec", None), "id", type(stack[-1]).__name__)
    if wrappers := [type(layer).__name__ for layer in stack[:-1] if not is_bystander(layer)]:
        name += f" under {first_few(wrappers)}"
    table = _table(env if isinstance(env, Mapping | list) else _outermost(stack, "P"), name)
    facts: dict[str, Any] = {"time_limit": _time_limit(stack, name, time_limit, options)}
    facts |= {"grid": _grid(stack[-1], len(table.states)), "notes": []}
    if facts["time_limit"] is not None:
        facts["notes"].append("Values, start_value among them, ignore the time limit.")
    declared = _outermost(stack, "initial_state_distrib")
    if not hasattr(env, "step"):
        if start is None and declared is None:
            facts["notes"].append("A bare table has no start, so episodes start uniformly.")
        return build(table, start=declared if start is None else start, **facts)
    if _outermost(stack, "fickle_passenger") and _outermost(stack, "fickle_probability") != 0:
        raise ModelError(  # however seldom, which stepping could miss
            f"With fickle_passenger=True, {name} changes the destination outside its table P.",
            "Use fickle_passenger=False.",
        )
    with trial_copy(stack, name) as trial:
        if start is None:
            start = checked_start(trial, table.states, declared, name)
        mdp = build(table, start=start, **facts)
        untried = check_steps(trial, mdp, name)
    if untried:
        facts["notes"].append(f"Stepping {name} to check its table missed {untried:,} pairs.")
        return build(table, start=start, **facts)
    return mdp


def make_environment(name: str, options: dict[str, Any]) -> Any:
    gymnasium = import_extra("gymnasium", "gymnasium")
    try:
        return gymnasium.make(name, **options)
    except Exception as error:  # environments do not check their options
        raise ModelError(
            f"Gymnasium could not make {name}: {str(error).rstrip('.')}.",
            "Check the id and its options.",
        ) from error


def _outermost(stack: list[Any], attribute: str) -> Any:
    return next((getattr(layer, attribute) for layer in stack if hasattr(layer, attribute)), None)


def _table(P: Any, name: str) -> OutcomeTable:
    if P is None:
        raise ModelError(
            f"{name} has no transition table P, so its law is unknown.",
            "Use savar.estimate to learn it from steps, or MDP.from_outcomes to list it.",
        )
    layout = "P[state][action] must list (probability, next_state, reward, terminated)."
    try:
        rows = [
            (x, u, p, y, reward, terminated)
            for x, actions in _items(P)
            for u, outcomes in _items(actions)
            for p, y, reward, terminated in outcomes
        ]
    except (TypeError, ValueError):
        raise ModelError(f"The P of {name} is not a table of outcomes.", layout) from None
    return replace(table_from_columns(columns_of(rows, OUTCOMES, maximize=True)), layout=layout)


def _items(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(listed(table, "P"))


def _time_limit(stack: list[Any], name: str, asked: Any, options: dict[str, Any]) -> int | None:
    """Of several TimeLimit wrappers the shortest acts, though `spec` shows the outermost."""
    limits = (getattr(layer, "_max_episode_steps", None) for layer in stack)
    own = min(filter(None, limits), default=None)
    named = own if options.get("max_episode_steps") else None
    if asked is True and own is None:
        raise ArgumentError(f"{name} has no time limit of its own.", "Give time_limit a number.")
    if asked is True or asked is None:
        return own if asked else named
    limit = None if asked is False else whole_number(asked, "time_limit")
    if named not in (None, limit):
        raise ArgumentError(f"time_limit is {asked}, but max_episode_steps is {own}.", "Give one.")
    return limit


def _grid(core: Any, n_states: int) -> Any:
    grid = getattr(core, "shape", (getattr(core, "nrow", 0), getattr(core, "ncol", 0)))
    return grid if np.shape(grid) == (2,) and np.prod(grid) == n_states else None
