"""From the command line to a model, and to the arrays that options name."""

import difflib
import inspect
import json
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from savar.errors import ArgumentError
from savar.examples import CATALOG
from savar.models.files import load
from savar.models.formats import TEXT_SUFFIXES
from savar.models.mdp import MDP
from savar.presentation.cli import options
from savar.presentation.cli.options import Given, flag

DEFAULT_GAMMA = 0.99


def example_name(model: str) -> str | None:
    name = model.lower().replace("_", "-")
    return name if name in CATALOG else None


def example_parameters(name: str) -> dict[str, Any]:
    """Each with its default."""
    parameters = inspect.signature(CATALOG[name]).parameters
    return {parameter.name: parameter.default for parameter in parameters.values()}


def read_model(given: Given) -> MDP:
    if given.model.startswith("gym:"):
        mdp, kind = _environment(given), "a Gymnasium environment"
    elif name := example_name(given.model):
        mdp, kind = _example(name, given), "an example"
    else:
        mdp, kind = _file(Path(given.model), given), "this kind of file"
    given.refuse_unused(options.MODEL, f"on {kind}")
    return mdp


def discount(given: Given) -> float:
    """For a source that has none of its own."""
    if "gamma" not in given.values:
        given.notes.append(f"No --gamma was given, so γ is taken as {DEFAULT_GAMMA}.")
    return given.take("gamma", DEFAULT_GAMMA)


def _environment(given: Given) -> MDP:
    settings = assignments(given, "env_arg") | given.keywords("start")
    with warnings.catch_warnings(record=True):  # Gymnasium would warn of what its error says
        return MDP.from_gymnasium(given.model[4:], gamma=discount(given), **settings)


def _example(name: str, given: Given) -> MDP:
    parameters, known = assignments(given, "param"), example_parameters(name)
    for parameter, value in parameters.items():
        if parameter not in known:
            offer = ", ".join(each for each in known if each != "gamma") or "none but --gamma"
            raise ArgumentError(f"{name} has no parameter {parameter}.", f"It has {offer}.")
        if isinstance(known[parameter], bool) and not isinstance(value, bool):
            raise ArgumentError(f"{parameter} cannot be {value}.", "Give true or false.")
    return CATALOG[name](**parameters, **given.keywords("gamma"))


def assignments(given: Given, option: str) -> dict[str, Any]:
    """NAME=VALUE pairs, where a value is JSON or else plain text."""
    found: dict[str, Any] = {}
    for assignment in given.take(option, []):
        name, equals, text = assignment.partition("=")
        name = name.strip().replace("-", "_")
        if not (name and equals) or name in found:
            raise ArgumentError(f"{flag(option)} is {assignment}.", "Give NAME=VALUE, once a name.")
        if name in ("gamma", "time_limit", "max_episode_steps"):
            instead = "--gamma" if name == "gamma" else "--time-limit"
            raise ArgumentError(f"{flag(option)} does not set {name}.", f"Use {instead}.")
        found[name] = text
        with suppress(ValueError):
            found[name] = json.loads(text.lower() if text in ("True", "False") else text)
    return found


def _file(path: Path, given: Given) -> MDP:
    if not path.suffix and not path.exists():
        raise ArgumentError(
            f"{given.model} is not an example or a file.{did_you_mean(given.model, CATALOG)}",
            "savar examples lists the examples, and an environment is written gym:FrozenLake-v1.",
        )
    given.protect(path)
    reading = ("encoding", "decimal") if path.suffix.lower() in TEXT_SUFFIXES else ("axes",)
    facts = given.keywords("gamma", "terminal", "start", "ignore", "select", *reading)
    return load(path, default_gamma=DEFAULT_GAMMA, **facts)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def read_array(given: Given, option: str, words: str = "", ndmin: Literal[1, 2] = 1) -> Any:
    """The .npy or comma-separated file that an option names. `words` are its other values."""
    if (name := given.take(option)) is None:
        return None
    path = Path(name)
    if not path.is_file():
        choices = f"{words}, or a file" if words else "a file"
        raise ArgumentError(f"There is no file {name}.", f"{flag(option)} takes {choices}.")
    given.protect(path)
    try:
        if path.suffix.lower() == ".npy":
            return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
        # NumPy would take a spreadsheet's #DIV/0! for a remark, and drop its row.
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        rows = [line for line in lines if line.strip() and not line.startswith("# ")]
        with warnings.catch_warnings(action="error"):
            return np.loadtxt(rows, delimiter=",", ndmin=ndmin, comments=None, quotechar='"')
    except (OSError, ValueError, EOFError, UserWarning, zipfile.BadZipFile) as error:
        raise ArgumentError(
            f"{flag(option)}: {name} could not be read ({str(error).rstrip('.')}).",
            "Give a .npy file, or rows of comma-separated numbers without a header.",
        ) from None
