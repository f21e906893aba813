"""Flag validation, text formatting, disk projection and legends, shared by all plots."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from ...delaunay import pad_to_plane
from ...geometry._models import from_klein, to_klein

_MAX_LABEL_LENGTH = 100
"""In characters. Figures grow to fit their labels, so an unbounded label could take minutes and gigabytes."""

MAX_VECTOR_CELLS = 50_000
"""More cells are rasterised regardless of scanpy's `vector_friendly`, because PDF viewers stall on vector output."""

_MAX_LEGEND_ROWS = 28
"""The number of legend entries that fit beside the disk. Further entries start a new column and widen the figure."""

_BOUNDARY_SHRINK_FACTOR = 1 - 1e-14
"""Scales projected points just enough that none is rounded onto the boundary of the disk."""


def check_flags(**flags: object) -> None:
    """Raise `TypeError` if a value of `flags` is not `True`, `False` or `None`."""
    for name, value in flags.items():
        if not isinstance(value, bool | np.bool_ | None):
            raise TypeError(f"{name} must be True or False, not {value!r}.")


def truncate_label(label: str) -> str:
    """Replace the middle of `label` with an ellipsis if it is longer than `_MAX_LABEL_LENGTH`."""
    if len(label) <= _MAX_LABEL_LENGTH:
        return label
    end_length = _MAX_LABEL_LENGTH // 4
    return f"{label[:end_length]}…{label[-end_length:]}"


def escape_mathtext(text: str) -> str:
    """Escape each `$` in `text`, so that matplotlib does not parse it as mathtext."""
    return text.replace("$", r"\$")


def project_to_disk(points: np.ndarray) -> np.ndarray:
    """Project `points` onto the plane through the origin that has maximum variance in the Klein model.

    The projection maps geodesics to geodesics.
    """
    if points.shape[1] <= 2:
        return pad_to_plane(points)
    klein = to_klein(points)
    covariance = np.cov(klein.T, bias=True)
    directions = np.linalg.eigh(covariance).eigenvectors  # in ascending order of variance
    return from_klein(klein @ directions[:, [-1, -2]] * _BOUNDARY_SHRINK_FACTOR)


def format_projection_note(n_dimensions: int) -> str:
    """Return the title line that marks a plot as a projection, or an empty string if `n_dimensions` is at most 2."""
    return f"\n2-D projection of {n_dimensions} dimensions" if n_dimensions > 2 else ""


def draw_boundary(ax: Axes) -> Circle:
    """Replace the frame of `ax` with the unit circle, and set the limits to contain the circle."""
    boundary = Circle((0, 0), 1, fill=False, color="0.55", linewidth=0.8, in_layout=False)
    ax.add_artist(boundary)
    ax.set(aspect="equal", xlim=(-1.02, 1.02), ylim=(-1.02, 1.02))
    ax.set_axis_off()
    return boundary


def estimate_legend_width(labels: list[str]) -> float:
    """Estimate the width in inches of the legend that :func:`draw_side_legend` draws for `labels`."""
    n_columns = math.ceil(len(labels) / _MAX_LEGEND_ROWS)
    column_width = 0.55 + 0.065 * max(map(len, labels))  # the handle, plus a width per character
    return n_columns * column_width


def draw_side_legend(ax: Axes, handles: Sequence[Artist], labels: list[str]) -> None:
    """Draw a legend to the right of `ax`."""
    legend = ax.legend(
        handles,
        ["?"] * len(labels),  # matplotlib may skip labels that begin with "_"
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=math.ceil(len(labels) / _MAX_LEGEND_ROWS),
        frameon=False,
        fontsize=8,
        columnspacing=1,
        handlelength=1.4,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(escape_mathtext(label))
