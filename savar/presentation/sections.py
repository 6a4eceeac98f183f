"""What every answer is made of, in the terminal, in JSON and in the report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from savar.models.mdp import MDP
from savar.problem.problem import Problem
from savar.problem.sampling import IID, Synchronous

Row = tuple[str, Any]
Drawing = Callable[..., Any]  # takes ax=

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
    paragraphs: Sequence[str] = ()
    rows: Sequence[Row] = ()
    table: Sequence[Sequence[Any]] = ()
    code: str = ""  # a line to paste, which follows the paragraphs and is never wrapped

    def __bool__(self) -> bool:
        return bool(self.paragraphs or self.rows or self.table)


@dataclass(frozen=True)
class Answer:
    """What a command found. The callables are for what only one kind of output needs."""

    mdp: MDP
    verdicts: list[Section]  # the first paragraphs of those without a title are its summary
    data: Callable[[], dict[str, Any]]  # for JSON
    sections: Callable[[], list[Section]] = list
    table: Callable[[], Iterable[Sequence[Any]]] = list  # for --table, with its header
    appendix: Sequence[Section] = ()  # for the report, like the next two
    drawings: dict[str, Drawing] = field(default_factory=dict)  # by caption
    algorithm: str = ""
    status: int = 0


def members(result: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def error_name(error: Any) -> str:
    return error if isinstance(error, str) else "weighted"


def setting_section(problem: Problem, error: Any) -> Section:
    mdp, sampling = problem.mdp, problem.rule.sampling
    scheme = {IID: "independent", Synchronous: "synchronous"}.get(type(sampling), "a trajectory")
    if problem.time_limit:
        scheme += f", restarted after {problem.time_limit:,} steps"
    kind = "episodic" if mdp.dynamics.episodic else "continuing"
    rows = [
        ("kind", f"{kind}, with {'costs' if mdp.sign > 0 else 'rewards'}"),
        ("γ", repr(mdp.gamma)),
        ("size", f"{mdp.n_states:,} states, {problem.size:,} parameters"),
        ("sampling", scheme),
        ("clock", f"{problem.count} counts {_COUNTED[problem.count]}"),
        ("error", f"{error_name(error)}, from {problem.target}"),
    ]
    return Section("Model", rows=rows)
