"""Which columns a table has, and how people spell their headings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from savar.errors import ModelError
from savar.numerics.arrays import first_few

_SPELLINGS = {
    "state": "idstatefrom from fromstate statefrom currentstate s x",
    "action": "idaction a u",
    "next_state": "idstateto to tostate stateto next newstate snext sprime s' x' state'",
    "probability": "prob p",
    "reward": "r",
    "terminated": "done",
    "cost_std": "rewardstd",
}
_REMARKS = {"comment", "comments", "note", "notes", "remark", "remarks", "description"}


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table, beside the reward or the cost that each has."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    order: tuple[str, ...] = ()  # of a plain tuple, in which "cost" also stands for a reward
    spellings: Mapping[str, str] = field(default_factory=dict)  # more of them, space-separated
    hints: Mapping[str, str] = field(default_factory=dict)  # a second remedy for a missing column
    noun: str = "column"

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.required, "reward", "cost", *self.optional)

    def name_of(self, heading: Any) -> str | None:
        """The column that a heading spells, whatever its case, spaces and punctuation."""
        word = re.sub(r"[\s_.\-]", "", re.sub("[′’]", "'", str(heading))).lower()
        if exact := [name for name in self.names if word == name.replace("_", "")]:
            return exact[0]
        for name in self.names:
            if word in f"{_SPELLINGS.get(name, '')} {self.spellings.get(name, '')}".split():
                return name
        return None

    def places(self, headings: Sequence[Any], ignore: Sequence[str] = ()) -> dict[str, int]:
        """The place of each column. An unknown one might change the model, so it is refused."""
        places: dict[str, int] = {}
        unknown = []
        for place, heading in enumerate(headings):
            if heading in ignore or str(heading).strip().lower() in _REMARKS:
                continue
            if (name := self.name_of(heading)) is None:
                unknown.append(heading)
            elif places.setdefault(name, place) != place:
                raise ModelError(
                    f"The {self.noun}s {headings[places[name]]!r} and {heading!r} both give the "
                    f"{name}.",
                    "Keep one, or name the other in ignore=.",
                )
        missing = [name for name in self.required if name not in places]
        if "cost" not in places and "reward" not in places:
            missing.append("the reward or the cost")
        if missing:
            raise ModelError(
                f"There is no {self.noun} for {first_few(missing)} among "
                f"{first_few(headings, shown=10) or 'those given'}.",
                f"Add or rename one{self.hints.get(missing[0], '')}.",
            )
        if unknown:
            raise ModelError(
                f"The {self.noun} {unknown[0]!r} is unknown, and might change the model.",
                f"Rename it to one of {', '.join(self.names)}; or remove it, or name it in "
                "ignore=.",
            )
        if "cost" in places and "reward" in places:
            raise ModelError(
                f"There is both a cost {self.noun} and a reward {self.noun}.", "Keep one."
            )
        return places

    def named(self, source: Any, ignore: Sequence[str] = ()) -> dict[str, Any]:
        """The columns of a mapping or a DataFrame, under their standard names."""
        headings = list(getattr(source, "columns", source))
        return {name: source[headings[i]] for name, i in self.places(headings, ignore).items()}


OUTCOMES = Schema(
    required=("state", "action", "next_state", "probability"),
    optional=("terminated", "cost_std", "idoutcome"),
    order=("state", "action", "probability", "next_state", "cost", "terminated", "cost_std"),
    hints={"probability": "; if each row is one observed transition, use savar.estimate"},
)
