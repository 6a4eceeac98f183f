"""One self-contained page with a verdict, its plots and tables, and what is needed to repeat it."""

import base64
import io
import platform
import warnings
from importlib import metadata
from pathlib import Path

import jinja2
from matplotlib import style
from matplotlib.figure import Figure

from savar import __version__
from savar.errors import SavarError
from savar.models.formats.writing import replacing
from savar.numerics.display import format_value
from savar.numerics.progress import progress_bar
from savar.presentation.sections import Answer, Drawing, Row, Section

_LIBRARIES = ("numpy", "scipy", "numba", "matplotlib")


@progress_bar("Drawing the report")
def write_report(path: Path, answer: Answer, model: str, *provenance: Row) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = format_value
    versions = [f"savar {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
    facts = [*provenance, ("model hash", answer.mdp.fingerprint), ("versions", ", ".join(versions))]
    sections = [*answer.sections(), *answer.appendix, Section("To repeat this", rows=facts)]
    page = environment.get_template("page.html").render(
        title=f"{model}: {answer.algorithm}" if answer.algorithm else model,
        verdicts=answer.verdicts,
        pictures=[_picture(caption, draw) for caption, draw in answer.drawings.items()],
        sections=list(filter(None, sections)),
    )
    with replacing(path) as draft:
        draft.write_bytes(page.encode(errors="backslashreplace"))


def _picture(caption: str, draw: Drawing) -> dict[str, str]:
    """A PNG in base 64, or the reason why it cannot be drawn."""
    image = io.BytesIO()
    with style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have the label in full
        figure = Figure(figsize=(5.8, 4.0), layout="constrained")
        try:
            draw(ax=figure.subplots())
        except SavarError as error:
            return {"caption": f"{caption}: not drawn. {error}", "png": ""}
        figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return {"caption": caption, "png": base64.b64encode(image.getvalue()).decode("ascii")}
