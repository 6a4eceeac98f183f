"""The commands that need no limit law: solve and simulate."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import savar
from savar.errors import ArgumentError, SavarError
from savar.numerics.display import with_error
from savar.numerics.progress import progress_bar
from savar.presentation.cli import choices, inputs, options as o
from savar.presentation.cli.options import Given
from savar.presentation.cli.publish import taking
from savar.presentation.sections import Answer, Section, error_name, members, setting_section

DEFAULT_STEPS, DEFAULT_RUNS = 10**5, 100
_WHOLE_TABLE = "--table FILE.csv writes Q for every state and action."
_TITLES = {"mse": "MSE", "bellman_error": "Bellman error", "return": "return of that episode"}


@taking(o.MODEL | o.JSON | o.TABLE)
@progress_bar("Solving")
def solve(given: Given) -> Answer:
    """The optimal values and policy."""
    mdp = inputs.read_model(given)
    found = mdp.solve()

    def table() -> Iterator[tuple[Any, ...]]:
        yield "state", "action", "q", "gap"
        for pair in np.unique(mdp.outcomes.state * mdp.n_actions + mdp.outcomes.action).tolist():
            x, u = divmod(pair, mdp.n_actions)
            yield mdp.states[x], mdp.actions[u], float(found.q[x, u]), float(found.gaps[x, u])

    return Answer(
        mdp,
        [Section("", (found.headline(), *mdp.notes), found.rows())],
        data=lambda: {
            **members(found, "start_value", "average", "v", "q"),
            **members(mdp, "states", "actions"),
            "policy": [mdp.actions[u] if u >= 0 else None for u in found.policy],
        },
        sections=lambda: [] if given.take("table") else [Section("", (_WHOLE_TABLE,))],
        table=table,
    )


@taking(o.PROBLEM | o.SCHEDULE | o.ERROR | o.LENGTH | o.SAMPLES | o.WORKERS | o.START | o.FILES)
def simulate(given: Given) -> Answer:
    """Run the algorithm many times, and show how its error falls."""
    problem, error, theta0 = choices.setting(given)
    starts = len(problem.initial_thetas(theta0))
    runs = savar.simulate(
        problem.mdp,
        problem.algorithm,
        choices.step_to_run(given, problem, error),
        **given.keywords("steps", "episodes") or {"steps": DEFAULT_STEPS},
        runs=given.take("runs", DEFAULT_RUNS if starts == 1 else starts),
        rng=given.seed(),
        theta0=theta0,
        keep="summary" if isinstance(error, str) else "all",
        workers=given.take("workers"),
    )
    columns: dict[str, Any] = {runs.unit: runs.steps}
    notes = list(problem.mdp.notes)
    for name, measure in ("mse", lambda: runs.mse(error)), ("bellman_error", runs.bellman_error):
        try:
            mean = measure()
            columns |= {name: mean.mean, f"{name}_standard_error": mean.standard_error}
        except ArgumentError:
            raise
        except SavarError as failure:  # There may be no θ* to measure from.
            notes.append(str(failure))
    if runs.unit == "episodes":
        returns, at = runs.episodes.returns, runs.steps - 1
        columns |= {"return": returns.mean[at], "return_standard_error": returns.standard_error[at]}
    rows = list(zip(*(each.tolist() for each in columns.values()), strict=True))
    curve = [(runs.unit, *(title for name, title in _TITLES.items() if name in columns))]
    for n, *figures in rows:
        if math.log10(n) % 1 == 0 or n == runs.steps[-1]:
            curve.append((f"{n:,}", *map(with_error, figures[::2], figures[1::2])))
    step = f"The step is α = {runs.schedule.formula(problem.count)}."
    return Answer(
        problem.mdp,
        [Section("", (runs.headline(), step, *notes))],
        data=lambda: {
            "schedule": runs.schedule,
            "error": error_name(error),
            "runs": runs.n_runs,
            "diverged": runs.diverged.sum(),
            **columns,
            "mean_theta": runs.mean_theta().mean[-1],
            "labels": problem.labels,
            "notes": notes,
        },
        sections=lambda: [Section("Learning curve", table=curve), setting_section(problem, error)],
        table=lambda: [tuple(columns), *rows],
        drawings={"The learning curve": runs.plot},
        algorithm=problem.algorithm.name,
    )
