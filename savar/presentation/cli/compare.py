"""`savar compare`: a table of algorithms, and which of them has the least error."""

import math
from typing import Any

import savar
from savar.presentation.cli import choices, inputs, options as o
from savar.presentation.cli.options import Given
from savar.presentation.cli.publish import taking
from savar.presentation.sections import Answer, Section

_ERROR_NAMES = {"q": "error in Q", "centered": "centred error", "gaps": "error in the gaps"}
_NORM_NAMES = {"max": "maximum norm of the error in Q", "span": "span of the error"}


@taking(o.PROBLEM | o.MANY_ALGORITHMS | o.BUDGET | o.RANKING | o.FORECAST | o.FILES)
def compare(given: Given) -> Answer:
    """Algorithms side by side, each at its best gain: in the limit, or at a budget."""
    mdp = inputs.read_model(given)
    algorithms, error = choices.many_algorithms(given, mdp), given.take("error", "q")
    if "budget" not in given.values:
        given.refuse_unused(o.SAMPLES, "without --budget")
    options = given.keywords("budget", "runs", "effort", "workers")
    table = savar.compare(mdp, algorithms, error=error, rng=given.seed(), **options)

    def draw(ax: Any) -> None:
        from savar.presentation.report.comparison import draw_comparison

        draw_comparison(table, ax=ax)

    records: list[Any] = table.to_dict("records")
    columns = {"q": "Q", "centered": "centred", "gaps": "gaps", "optimal_q": "tr Σ* of Q"}
    if error in _NORM_NAMES:
        columns = {"q": "Q", error: error, f"optimal_{error}": "its lower bound"}
    lines = [("algorithm", "target", "step", "clock", *columns.values())]
    for row in records:
        cells = (_cell(row[name], row.get(f"{name}_standard_error", 0.0)) for name in columns)
        lines.append((row["algorithm"], row["target"], row["schedule"], row["clock"], *cells))
    alike = table[table["note"] != ""].groupby("note", sort=False)["algorithm"]
    notes = [*(f"{', '.join(names)}: {note}" for note, names in alike), *mdp.notes]
    audited = algorithms[:1] if given.take("report") else []
    return Answer(
        mdp,
        [Section("", (_ranking(records, error),))],
        data=lambda: {"rows": records},
        sections=lambda: [Section(records[0]["method"], table=lines), Section("Notes", notes)],
        table=lambda: [tuple(table.columns), *table.itertuples(index=False)],
        appendix=[Section(f"Audit: {it.name}", rows=savar.audit(mdp, it).rows()) for it in audited],
        drawings={"The errors side by side": draw},
    )


def _cell(value: float, spread: float) -> str:
    if not math.isfinite(value):
        return "infinite" if value > 0 else "none"
    return f"{value:.4g}" + (f" ± {spread / value:.0%}" if spread > 0.005 * value else "")


def _ranking(records: list[dict[str, Any]], error: str) -> str:
    name = (_ERROR_NAMES | _NORM_NAMES)[error]
    finite = [row for row in records if math.isfinite(row[error])]
    if not finite:
        return f"No algorithm has a finite {name} here. The notes say why."
    least = min(row[error] for row in finite)
    # Rows that are within sampling error of the best share its place.
    best = [
        row["algorithm"]
        for row in finite
        if row[error] - 2 * row[f"{error}_standard_error"] <= least * (1 + 1e-6)
    ]
    caveat = " The targets differ." if len({row["target"] for row in finite}) > 1 else ""
    return f"At the best gains, the least {name} is that of {' and '.join(best)}.{caveat}"
