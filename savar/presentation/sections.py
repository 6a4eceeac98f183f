"""What every answer is made of, in the terminal, in JSON and in the report."""

from dataclasses import asdict, dataclass
from typing import Any

from savar.problem.problem import Problem
from savar.problem.sampling import IID, Synchronous
from savar.problem.schedules import Schedule
from savar.studies.audit import Audit

Row = tuple[str, Any]

_COUNTED = {
    "n": "all steps",
    "k": "the episodes",
    "n(x)": "the visits to state x",
    "n(x,u)": "the visits to the pair (state x, action u)",
}


@dataclass(frozen=True)
class Section:
    """Some paragraphs, then named values, then a table whose first row is its header."""

    title: str
    paragraphs: tuple[str, ...] = ()
    rows: tuple[Row, ...] = ()
    table: tuple[tuple[Any, ...], ...] = ()
    code: str = ""  # a line to paste, which follows the paragraphs and is never wrapped

    def __bool__(self) -> bool:
        return bool(self.paragraphs or self.rows or self.table)


def error_name(error: Any) -> str:
    return error if isinstance(error, str) else "weighted"


def setting_rows(problem: Problem, error: Any) -> tuple[Row, ...]:
    mdp, sampling = problem.mdp, problem.rule.sampling
    scheme = {IID: "independent", Synchronous: "synchronous"}.get(type(sampling), "a trajectory")
    if problem.time_limit:
        scheme += f", restarted after {problem.time_limit:,} steps"
    kind = "episodic" if mdp.dynamics.episodic else "continuing"
    return (
        ("kind", f"{kind}, with {'costs' if mdp.sign > 0 else 'rewards'}"),
        ("γ", repr(mdp.gamma)),
        ("size", f"{mdp.n_states:,} states, {problem.size:,} parameters"),
        ("sampling", scheme),
        ("clock", f"{problem.count} counts {_COUNTED[problem.count]}"),
        ("error", f"{error_name(error)}, from {problem.target}"),
    )


def schedule_json(schedule: Schedule) -> dict[str, Any]:
    names = ("gain", "offset", "exponent", *asdict(schedule))
    return {name: getattr(schedule, name) for name in names} | {"formula": schedule.formula("k")}


def audit_json(audit: Audit) -> dict[str, Any]:
    return {
        "applies": audit.applies,
        "findings": [asdict(finding) for finding in audit.findings],
        "unreachable_states": audit.unreachable_states,
        "unvisited_pairs": audit.unvisited_pairs,
        "ties": [{"state": state, "actions": tied} for state, tied in audit.ties.items()],
        "smallest_gap": _pair_json(audit.smallest_gap),
        "rarest_pair": _pair_json(audit.rarest_pair),
        "recurrent_classes": audit.recurrent_classes,
        "noiseless_pairs": audit.noiseless_pairs,
        "largest_variances": audit.largest_variances,
        "ranked_by": audit.ranked_by,
    }


def _pair_json(found: tuple[Any, float] | None) -> dict[str, Any] | None:
    return None if found is None else {"pair": found[0], "value": found[1]}
