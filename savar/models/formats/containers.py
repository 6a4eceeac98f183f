"""The named arrays in a NumPy .npz or a MATLAB .mat file. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import io, sparse

from savar.errors import ModelError, SavarError
from savar.numerics.arrays import require_memory

_TOO_LARGE = "Save the outcomes as rows of a CSV file instead."


@contextmanager
def _reading(kind: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except SavarError:
        raise
    except Exception as error:  # a damaged file is reported through a dozen types of error
        raise ModelError(f"This is not a {kind} ({error}).", remedy) from None


def read_npz(file: Any) -> dict[str, Any]:
    remedy = "Save dense arrays of numbers with numpy.savez: savar never loads pickled objects."
    with _reading("readable .npz of plain arrays", remedy):
        for member in zipfile.ZipFile(file).infolist():
            require_memory(member.file_size / 8, f"The array {member.filename}", _TOO_LARGE)
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}


def read_mat(file: Any, ignore: Sequence[str]) -> dict[str, Any]:
    """The variables, with the fields of each struct in its place."""
    with _reading(".mat file that SciPy can read", "In MATLAB, save it with -v7."):
        listing = [entry for entry in io.whosmat(file) if entry[0] not in ignore]
        for name, shape, kind in listing:
            # A sparse mask is listed as logical, like a dense one.
            entries = shape[-1] if kind in ("sparse", "logical") else np.prod(shape, dtype=float)
            require_memory(entries, f"The array {name}", _TOO_LARGE)
        names = [name for name, _, _ in listing]
        arrays = io.loadmat(file, spmatrix=False, variable_names=names)
    found: dict[str, Any] = {}
    # SciPy's mat_dtype= would restore the masks too, but it drops imaginary parts.
    pending = [
        (name, arrays[name].astype(bool) if kind == "logical" else arrays[name])
        for name, _, kind in listing
        if not name.startswith("__")
    ]
    for name, array in pending:
        if fields := array.dtype.names:
            parts = (array[f].item() if array.size == 1 else array[f] for f in fields)
            pending += [(f, part) for f, part in zip(fields, parts, strict=True) if f not in ignore]
        elif found.setdefault(name, array) is not array:
            raise ModelError(f"There are two arrays named {name}.", "Name one's struct in ignore=.")
    return found


def as_list(array: Any) -> list[Any]:
    """MATLAB keeps vectors as matrices, names padded or in cells, and whole numbers as floats."""
    if sparse.issparse(array):
        require_memory(np.prod(array.shape, dtype=float), "A sparse vector", "Save it dense.")
        array = array.toarray()
    if array.dtype.kind in "SU":
        array = np.char.rstrip(
            np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
        )
    items = np.ravel(array).tolist()
    items = ["" if isinstance(x, np.ndarray) and x.size == 0 else x for x in items]
    items = [x.item() if isinstance(x, np.ndarray) and x.size == 1 else x for x in items]
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in items]
