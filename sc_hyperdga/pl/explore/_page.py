"""The web page that :func:`explore` returns."""

import html
import json
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

_SCRIPT_NAMES = ["geometry.js", "data.js", "renderer.js", "colors.js", "page.js"]
"""The scripts that are concatenated into one JavaScript module, in this order."""


def _read_asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


class Explorer:
    """An interactive plot of an embedding. Jupyter displays it when it is the last expression of a notebook cell.

    Attributes
    ----------
    html
        The self-contained page, which needs no other file and no network access.
    """

    def __init__(self, data: dict[str, Any], height: int) -> None:
        self._summary = data["summary"]
        self._height = height
        self.html: str = Template(_read_asset("page.html")).substitute(
            style=_read_asset("page.css"),
            script="\n".join(map(_read_asset, _SCRIPT_NAMES)),
            data=json.dumps(data, allow_nan=False).replace("<", r"\u003c"),  # no label can close the <script>
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to `path`, for a browser to open. Raise `ValueError` unless it ends in `.html` or `.htm`."""
        output_path = Path(path).expanduser()
        if output_path.suffix.lower() not in {".html", ".htm"}:
            raise ValueError(
                f"The explorer is a web page, so path must end in .html, but the file name is {output_path.name!r}. "
                "For an image, use hd.pl.poincare."
            )
        output_path.parent.mkdir(parents=True, exist_ok=True)
        output_path.write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Explorer of {self._summary}: show it in Jupyter, or call .save('embedding.html')>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Cells in the hyperbolic disk" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            f'style="width: 100%; height: {self._height}px; border: 0"></iframe>'
        )
