"""`savar explore`: the sampling with the least error, and the file that holds it."""

from pathlib import Path

import numpy as np

from savar.models.formats.writing import replacing
from savar.presentation.cli import choices, inputs, options as o
from savar.presentation.cli.options import Given
from savar.presentation.cli.publish import taking
from savar.presentation.sections import Answer, Section, members
from savar.problem.sampling import Trajectory
from savar.studies.exploration import Design, optimal_behavior

DESIGN = o.group(
    "Design",
    floor=(float, "SHARE", "The share kept for even coverage. Default: 0.02."),
    budget=(float, "N", "Check the saving by a forecast after this many samples."),
    output=(Path, "FILE", "Write the design as .csv or .npy, for --behavior or --pi."),
)
_MOST_STATES_SHOWN = 50
_FIGURES = (
    *("schedule", "gain", "amse", "standard_error", "lower_bound", "excess", "saving"),
    *("saving_standard_error", "budget", "saving_at_budget", "saving_at_budget_standard_error"),
    *("confirmed", "behavior", "pi", "findings"),
)


@taking(o.PROBLEM | o.ERROR | DESIGN | o.EFFORT | o.JSON | o.REPORT)
def explore(given: Given) -> Answer:
    """Which behaviour gives the least error, and how much does it save?"""
    mdp = inputs.read_model(given)
    algorithm, error = choices.one_algorithm(given, mdp), choices.error_measure(given)
    if "budget" not in given.values:
        given.refuse_unused(o.EFFORT, "without --budget")
    design = optimal_behavior(mdp, algorithm, error, **given.keywords("floor", "budget", "effort"))
    if path := given.take("output"):
        _write(design, path)
    return Answer(
        mdp,
        [Section("", (design.headline(), *mdp.notes), design.rows())],
        data=lambda: {
            "sampling": "trajectory" if isinstance(design.sampling, Trajectory) else "iid",
            "present_amse": design.present.amse,
            **members(design, *_FIGURES),
            **members(mdp, "states", "actions"),
        },
        sections=lambda: [_table(design, path)],
        drawings={"The visits, at present and as designed": design.plot},
        algorithm=algorithm.name,
    )


def _write(design: Design, path: Path) -> None:
    table = design.behavior
    if 1 in table.shape:  # one row or column of text reads back as a vector along the pairs
        table = design.problem.per_pair(table, "behavior")
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, table)
        else:
            np.savetxt(file, table, fmt="%.17g", delimiter=",")


def _table(design: Design, path: Path | None) -> Section:
    mdp, states = design.problem.mdp, design.problem.dynamics.states
    along = isinstance(design.sampling, Trajectory)
    title = "The probability of each action" if along else "The probability of each draw"
    option = "--behavior" if along else "--sampling iid --pi"
    advice = (
        f"Use it with {option} {path}." if path else f"--output FILE.csv saves it for {option}."
    )
    if max(len(states), 4 * mdp.n_actions) > _MOST_STATES_SHOWN:
        return Section(title, (f"The table is too large to show. {advice}",))
    table = design.behavior.reshape(mdp.n_states, -1)
    header = ("state", *(mdp.actions if design.behavior.ndim == 2 else ["probability"]))
    rows = [(mdp.states[x], *(f"{p:.3g}" if p else "" for p in table[x])) for x in states]
    return Section(title, (advice,), table=(header, *rows))
