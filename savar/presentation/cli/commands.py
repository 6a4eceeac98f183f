"""The list of commands, and what becomes of an error."""

import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import savar
from savar.errors import SavarError
from savar.examples import CATALOG
from savar.presentation.cli import inputs
from savar.presentation.cli.analyze import analyze, audit, recommend, validate
from savar.presentation.cli.compare import compare
from savar.presentation.cli.estimate import estimate
from savar.presentation.cli.explore import explore
from savar.presentation.cli.output import plain, print_sections, with_options
from savar.presentation.cli.runs import simulate, solve
from savar.presentation.sections import Section

REFUSED, MISTYPED = 1, 2

app = typer.Typer(
    help="The asymptotic variance of Q-learning.",
    epilog="Try: savar validate six-state --algorithm relative",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in analyze, validate, recommend, compare, audit, solve, simulate, estimate, explore:
    app.command()(command)


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its status. Every refusal is one message on standard error."""
    try:
        words = arguments or ["--help"]
        return app(words, prog_name="savar", standalone_mode=False, obj=words) or 0
    except Exception as error:
        message, status = _refusal(error)
        print(f"savar: {plain(message)}", file=sys.stderr)
        return status


def _refusal(error: Any) -> tuple[str, int]:
    if isinstance(error, SavarError | OSError):
        return with_options(str(error)), REFUSED
    if hasattr(error, "format_message"):  # Typer 0.27 gives usage errors no public base class
        command = error.ctx.command_path if error.ctx else "savar"
        return f"{error.format_message().rstrip('.')}. See {command} --help.", MISTYPED
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use a smaller model, or fewer runs.", REFUSED
    return f"This should not have happened: {error!r}. Please report it, with the command.", REFUSED


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"savar {savar.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def examples() -> None:
    """List the built-in models, with their parameters."""
    rows = []
    for name, build in CATALOG.items():
        parameters = inputs.example_parameters(name)
        summary = (inspect.getdoc(build) or "").partition("\n")[0]
        gamma, names = parameters.pop("gamma"), ", ".join(parameters)
        rows.append((name, f"{summary} γ = {gamma:g}." + f" --param: {names}." * bool(names)))
    hint = "For instance: savar analyze gridworld --param rows=6 --gamma 0.95"
    print_sections([Section("Examples", rows=rows), Section("", (hint,))])


@app.command()
def figures(
    directory: Annotated[Path, typer.Argument(help="Where the PNG files go.")] = Path("figures"),
    quick: Annotated[bool, typer.Option("--quick", help="Use a few short runs.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Draw only this one. Repeatable.")
    ] = None,
) -> None:
    """Draw the gallery."""
    from savar.presentation.figures import make_figures

    for path in make_figures(directory, quick=quick, only=only or None):
        print(plain(path), flush=True)
