"""savar's own files: outcomes in columns, and a JSON header with all that they leave out."""

import json
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from savar.errors import ArgumentError, ModelError
from savar.models.columns import Columns
from savar.models.entries import Entries, Objects
from savar.models.formats import TEXT_SUFFIXES
from savar.models.formats.cells import label_cells
from savar.models.formats.writing import replacing, write_rows
from savar.models.labels import Labels, checked_labels
from savar.models.model import Model
from savar.models.outcomes import OutcomeTable
from savar.models.tables import table_from_columns
from savar.numerics.arrays import Floats, require_memory

HEADER_NAME = "savar"
VERSION = 1


def save(mdp: Model, path: Path) -> None:
    """A text file is a plain table, whose last column holds the header in its first row."""
    if path.suffix.lower() not in (".npz", *TEXT_SUFFIXES):
        remedy = "End the name in .npz, .csv or .tsv."
        raise ArgumentError(f"savar cannot save as {path.name}.", remedy)
    header, columns = _header(mdp), _columns(mdp)
    if path.suffix.lower() == ".npz":
        columns[HEADER_NAME] = np.bytes_(header.encode())
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **columns)
        return
    states, actions = (np.array(label_cells(x), dtype=object) for x in (mdp.states, mdp.actions))
    for name, cells in (("state", states), ("action", actions), ("next_state", states)):
        columns[name] = cells[columns[name]]
    remarks = [header] + [""] * (len(mdp.outcomes) - 1)
    rows = zip(*(column.tolist() for column in columns.values()), remarks, strict=True)
    encoding = "ascii" if header.isascii() else "utf-8-sig"  # every label is in the header
    write_rows(path, chain([[*columns, HEADER_NAME]], rows), encoding)


def _columns(mdp: Model) -> dict[str, Any]:
    outcomes = mdp.outcomes
    columns: dict[str, Any] = {
        "state": outcomes.state,
        "action": outcomes.action,
        "next_state": outcomes.next_state,
        "probability": outcomes.probability,
        "cost" if mdp.sign > 0 else "reward": mdp.sign * outcomes.cost + 0.0,
    }
    if outcomes.terminated.any():
        columns["terminated"] = outcomes.terminated.astype(np.int8)
    if outcomes.cost_std.any():
        columns["cost_std"] = outcomes.cost_std
    return columns


def _header(mdp: Model) -> str:
    outcomes, first = mdp.outcomes, np.flatnonzero(mdp.start)
    acting = mdp.n_states - len(mdp.terminal)
    uniform = len(first) == acting and (mdp.start[first] == 1 / acting).all()
    value = None if outcomes.exact_cost is None else mdp.sign * outcomes.exact_cost
    header = {
        "version": VERSION,
        "gamma": mdp.gamma,
        "states": _pack_labels(mdp.states),
        "actions": _pack_labels(mdp.actions),
        "terminal": mdp.terminal.tolist(),
        "start": None if uniform else [first.tolist(), mdp.start[first].tolist()],
        "time_limit": mdp.time_limit,
        "grid": mdp.grid,
        "notes": mdp.notes,
        "exact_probability": _pack_fractions(outcomes.probability, outcomes.exact_probability),
        "exact_value": _pack_fractions(mdp.sign * outcomes.cost + 0.0, value),
    }
    return json.dumps(header, ensure_ascii=False)


def _pack_labels(labels: Labels) -> Any:
    if isinstance(labels, range):
        return {"range": [labels.start, labels.stop, labels.step]}
    return [_pack_label(label) for label in labels]


def _pack_label(label: Any) -> Any:
    if isinstance(label, tuple):
        return [_pack_label(part) for part in label]
    if isinstance(label, np.generic):
        return _pack_label(label.item())
    if label is not None and type(label) not in (str, int, float, bool):
        raise ModelError(
            f"Saving would lose the label {label!r}.", "Use names, numbers or tuples of them."
        )
    return label


def _pack_fractions(floats: Floats, exact: Objects | None) -> list[str] | None:
    """The exact entries that are not the decimals which their floats print as."""
    if exact is None:
        return None
    distinct, first, index = np.unique(floats, return_index=True, return_inverse=True)
    for entry in [*exact[first], *exact[exact != exact[first][index]]]:
        if not isinstance(entry, Fraction):
            raise ModelError(
                f"Saving would lose the expression {entry}.",
                "Keep the code that builds the model, or build it from numbers.",
            )
    if (merged := exact != exact[first][index]).any():
        raise ModelError(
            f"Saving would lose the fraction {exact[merged][0]}, which rounds to the same float "
            "as another.",
            "Build the model from floats.",
        )
    pairs = zip(distinct.tolist(), exact[first], strict=True)
    return [f"{number!r}={entry}" for number, entry in pairs if Fraction(repr(number)) != entry]


def read_saved(
    text: str | bytes, columns: Columns, by_index: bool
) -> tuple[OutcomeTable, dict[str, Any]]:
    """The outcomes, and the header as the options of `MDP.from_table`.

    The columns hold labels or, if `by_index`, their places in the header's lists.
    """
    try:
        header = json.loads(text)
        if header["version"] != VERSION:
            raise ModelError(
                f"The file has format version {header['version']}, and this savar reads {VERSION}.",
                "Upgrade savar.",
            )
        states, actions = (_unpack_labels(header[name], name) for name in ("states", "actions"))
        facts = {name: header[name] for name in ("gamma", "time_limit", "grid")}
        facts["notes"] = [str(note) for note in header["notes"] or ()]
        facts["terminal"] = [states[x] for x in header["terminal"]]
        if header["start"] is not None:
            facts["start"] = {states[x]: weight for x, weight in zip(*header["start"], strict=True)}
        fractions = {x: _unpack_fractions(header[f"exact_{x}"]) for x in ("probability", "value")}
    except ModelError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise ModelError(
            f"The {HEADER_NAME} header is damaged ({error!r}).", "Save the model again."
        ) from None
    if len(states) > len(columns) + len(facts["terminal"]):
        raise ModelError(
            f"The {HEADER_NAME} header lists {len(states):,} states, but the file has only "
            f"{len(columns):,} outcomes.",
            "It was cut short: save the model again.",
        )
    order = (range(len(states)), range(len(actions))) if by_index else (states, actions)
    table = table_from_columns(columns, *order)
    exact: Any = {name: _restored(getattr(table, name), given) for name, given in fractions.items()}
    return replace(table, states=states, actions=actions, **exact), facts | {"infer": None}


def _unpack_labels(packed: Any, name: str) -> Labels:
    labels = range(*packed["range"]) if isinstance(packed, dict) else _as_tuples(packed)
    require_memory(len(labels), f"The list of {name}", "Save the model again.")
    return checked_labels(labels, len(labels), name)


def _as_tuples(packed: Any) -> Any:
    return tuple(map(_as_tuples, packed)) if isinstance(packed, list) else packed


def _unpack_fractions(packed: list[str] | None) -> dict[float, str] | None:
    if packed is None:
        return None
    return {float(number): entry for number, entry in (text.split("=") for text in packed)}


def _restored(entries: Entries, fractions: dict[float, str] | None) -> Entries:
    if fractions is None:
        return entries
    distinct, index = np.unique(entries.floats, return_inverse=True)
    given = np.array([fractions.get(number, number) for number in distinct.tolist()], dtype=object)
    exact = Entries.read(given, "An exact entry")[index].exact
    return Entries(entries.floats, exact)
