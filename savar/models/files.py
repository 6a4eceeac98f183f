"""Opening a model file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

from savar.errors import ModelError
from savar.models.formats import TEXT_SUFFIXES
from savar.models.formats.saved import HEADER_NAME, read_saved
from savar.models.headings import OUTCOMES
from savar.models.mdp import MDP
from savar.models.tables import table_from_columns
from savar.numerics.arrays import file_path, names_in

_TEXT = replace(OUTCOMES, optional=(*OUTCOMES.optional, HEADER_NAME))


def load(
    path: str | PathLike[str],
    gamma: Any = None,
    *,
    terminal: Any = None,
    start: Any = None,
    time_limit: int | None = None,
    axes: str | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    ignore: str | Sequence[str] | None = (),
    select: Any = None,
    default_gamma: float | None = None,
) -> MDP:
    """Read a model: outcomes in .csv or .tsv, or arrays in .npz or .mat.

    If nothing marks an end, states with no rows and absorbing zero-reward states are terminal, as
    `mdp.notes` says.

    Parameters
    ----------
    path : str or path
    gamma, terminal, start, time_limit : optional
        As for `MDP`. They replace what the file says.
    axes : str, optional
        The order of P's axes, such as "action,state,next_state", when its shape does not tell.
    encoding : str
        Of a text file.
    decimal : {".", ","}, optional
        For text in which a number like 1,250 could be read either way.
    ignore : str or list of str
        Columns or arrays that are no part of the model.
    select : optional
        The `idoutcome` of one model, where that column tells several apart.
    default_gamma : float, optional
        Serves, with a note, when there is no `gamma` here or in the file.

    Returns
    -------
    MDP

    Examples
    --------
    >>> import tempfile
    >>> import savar
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     savar.examples.riverswim().save(f"{folder}/river.csv")
    ...     mdp = savar.load(f"{folder}/river.csv", gamma=0.95)
    >>> len(mdp.pairs)
    12
    """
    path, ignore = file_path(path), names_in(ignore, "ignore")
    with naming(path):
        if path.suffix.lower() in TEXT_SUFFIXES:
            from savar.models.formats.text import read_text

            columns = read_text(path, _TEXT, encoding, decimal, ignore).one_model(select)
            if HEADER_NAME in columns:
                header = "".join(columns.texts(HEADER_NAME))
                table, facts = read_saved(header, columns, by_index=False)
            else:
                table, facts = table_from_columns(columns), {}
        elif path.suffix.lower() in (".npz", ".mat"):
            from savar.models.formats.arrays import read_arrays

            table, facts = read_arrays(path, axes, ignore, select)
        else:
            raise ModelError(
                "savar reads .csv, .tsv, .txt, .npz and .mat.", "Save it as one of them."
            )
        given = {"gamma": gamma, "terminal": terminal, "start": start, "time_limit": time_limit}
        facts |= {name: value for name, value in given.items() if value is not None}
        if "gamma" not in facts:
            if default_gamma is None:
                raise ModelError("The file gives no discount factor.", "Pass gamma, such as 0.99.")
            note = f"The file gives no discount factor, so gamma is taken as {default_gamma}."
            facts |= {"gamma": default_gamma, "notes": [note]}
        facts.setdefault("infer", "implied" if "terminal" in facts else "absorbing")
        return MDP.from_table(table, **facts)


@contextmanager
def naming(path: str | PathLike[str]) -> Iterator[None]:
    """Put a file's name before each error that reading it raises."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}.", "Check the path.") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error.cause}", error.remedy) from None
