"""From the command line to a rule of the catalogue, or to one in the user's own file."""

import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from savar.algorithms.custom import RuleFamily
from savar.errors import ArgumentError, SavarError
from savar.presentation.cli.inputs import assignments, did_you_mean
from savar.presentation.cli.options import Given
from savar.problem.algorithms import Algorithm
from savar.problem.schedules import Polynomial


def names_a_file(name: str) -> bool:
    return name.lower().endswith(".py") or ".py:" in name.lower()


def file_and_name(text: str) -> tuple[Path, str]:
    file, _, name = (text + ":" * text.lower().endswith(".py")).rpartition(":")
    return Path(file).expanduser(), name


def from_file(text: str, given: Given) -> RuleFamily | Algorithm:
    """What FILE.py:NAME names. NAME may be left out if the file has only one rule."""
    path, name = file_and_name(text)
    if not path.is_file():
        raise ArgumentError(f"There is no file {path}.", "Write --algorithm FILE.py:NAME.")
    given.protect(path)
    found = {k: v for k, v in _run(path).items() if isinstance(v, RuleFamily | Algorithm)}
    if name in found or (not name and len(found) == 1):
        return found[name or min(found)]
    if not found:
        raise ArgumentError(f"{path} defines no rule.", "Put @savar.rule above the function.")
    raise ArgumentError(
        f"{path} has no rule {name}.{did_you_mean(name, found)}" if name else "Which rule?",
        f"Write {path}:NAME, where NAME is one of {', '.join(found)}.",
    )


def _run(path: Path) -> dict[str, Any]:
    """As a module beside its neighbours. What it prints stays out of the command's own output."""
    sys.path.insert(0, folder := str(path.parent))
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(str(path))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        place = f"{path}{lines[-1] if lines else ''}"
        if isinstance(error, SavarError):
            raise ArgumentError(f"{place}: {error.cause}", error.remedy) from error
        raise ArgumentError(f"{place}: {type(error).__name__}: {error}.", "Mend it.") from error
    finally:
        sys.path.remove(folder)


def own_options(family: RuleFamily, given: Given) -> dict[str, Any]:
    """Those of --option and --fast that this rule takes."""
    options = {k: v for k, v in assignments(given, "option").items() if k in family.options}
    steps = {k: v for k, v in assignments(given, "fast").items() if k in family.tables}
    return options | {"fast": {table: _polynomial(text) for table, text in steps.items()}}


def _polynomial(text: Any) -> Polynomial:
    try:
        gain, exponent = map(float, str(text).split(","))
    except ValueError:
        raise ArgumentError(
            f"--fast is given the step {text}.", "Write TABLE=GAIN,EXPONENT, such as W=1,0.6."
        ) from None
    return Polynomial(gain, exponent)


def refuse_unknown_options(algorithms: list[Algorithm], given: Given) -> None:
    for flag, member in ("option", "options"), ("fast", "fast"):
        taken = {name for each in algorithms for name in getattr(each.rule, member, ())}
        if unknown := assignments(given, flag).keys() - taken:
            raise ArgumentError(
                f"--{flag} sets {min(unknown)}, which no algorithm here has.",
                f"Set {', '.join(sorted(taken))}, or leave it out." if taken else "Leave it out.",
            )
