"""What every command does: take its options, and send its answer wherever they say."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer

from savar.errors import ArgumentError
from savar.models.formats.writing import guarded, write_rows
from savar.numerics.progress import progress_bar
from savar.presentation.cli.options import Given, Group, Option, flag
from savar.presentation.cli.output import print_json, print_sections
from savar.presentation.sections import Answer, Section

_MODEL = "An example (see savar examples), a .csv, .tsv, .npz or .mat file, or gym:ID."
_NO_SEED = "none to choose: the theory samples only from fixed seeds"
_SUFFIXES = {
    "report": (".html", ".htm"),
    "table": (".csv",),
    "save": (".npz", ".csv", ".tsv"),
    "output": (".csv", ".npy"),
}


def taking(options: Group, metavar: str = "MODEL", meaning: str = _MODEL) -> Callable[..., Any]:
    """Turn a function from the given options to an answer into a command for Typer."""
    argument = Annotated[str, typer.Argument(metavar=metavar, help=meaning, show_default=False)]
    parameters = [
        Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context),
        Parameter("model", Parameter.KEYWORD_ONLY, annotation=argument),
        *(_parameter(name, option) for name, option in options.items()),
    ]

    def decorate(function: Callable[[Given], Answer]) -> Callable[..., int]:
        def command(**values: Any) -> int:
            typed, model = values.pop("context").obj, values.pop("model")
            values = {name: value for name, value in values.items() if value not in (None, [])}
            targets = [_target(values[name], _SUFFIXES[name]) for name in values.keys() & _SUFFIXES]
            given = Given(model, values, targets)
            return _publish(function(given), given, shlex.join(["savar", *typed]))

        command.__name__, command.__doc__ = function.__name__, function.__doc__
        command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def _parameter(name: str, option: Option) -> Parameter:
    kind, metavar, meaning, panel = option
    declared = typer.Option(
        None, flag(name), metavar=metavar, help=meaning, rich_help_panel=panel, show_default=False
    )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=declared, annotation=kind | None)


def _target(path: Path, suffixes: tuple[str, ...]) -> Path:
    """A path that can be written. Others are refused before any long work."""
    if path.suffix.lower() not in suffixes:
        raise ArgumentError(f"{path} has the wrong ending.", f"Name a {suffixes[0]} file.")
    if not path.resolve().parent.is_dir() or (path.exists() and not path.is_file()):
        raise ArgumentError(f"{path} cannot be written.", "Name a file in a folder that exists.")
    return path


def _publish(answer: Answer, given: Given, command: str) -> int:
    """Files come first, so that a closed pipe cannot lose them. Returns the exit status."""
    if given.notes:
        answer = replace(answer, verdicts=[*answer.verdicts, Section("Note", given.notes)])
    if path := given.take("table"):
        with progress_bar("Writing the table"):
            write_rows(path, [list(map(guarded, row)) for row in answer.table()])
    if path := given.take("report"):
        from savar.presentation.report import write_report  # which loads Matplotlib

        seed = given.seed() if "seed" in given.used else _NO_SEED
        write_report(path, answer, Path(given.model).name, ("command", command), ("seed", seed))
    if given.take("json"):
        summary = " ".join(each.paragraphs[0] for each in answer.verdicts if not each.title)
        data: dict[str, Any] = {"summary": summary, "notes": answer.mdp.notes} | answer.data()
        print_json(data | {"notes": [*data["notes"], *given.notes]})
    else:
        print_sections([*answer.verdicts, *answer.sections()])
    return answer.status
