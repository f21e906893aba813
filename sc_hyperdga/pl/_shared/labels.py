"""Positioning of text labels on ellipses."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from .common import escape_mathtext

_MAX_ITERATIONS = 500
"""More iterations resolve more overlaps, but take longer. adjustText's default, a time limit, is not reproducible."""

_LABEL_EXPANSION = 1.05, 1.1
"""The width and height reserved for a label, relative to its own. Higher values move labels further off centre."""

_MAX_FULL_SIZE_LABELS = 20
"""With more labels than this, they get a smaller font and a white background."""

_MAX_SHORT_LABEL_LENGTH = 10
"""A label of more characters tends to cross outlines, so it gets a translucent white background."""

_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False) + np.pi / 2
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
"""The candidate positions of a label on an outline, starting from the top."""

_TARGET_CLEARANCE = 1.5
"""Sufficient distance to other outlines, in label heights. Higher values move labels to the edge of the plot."""


def _draw_label(ax: Axes, center: np.ndarray, name: str, color: np.ndarray, is_compact: bool) -> Text:
    x, y = center
    text_color = color[:3] * 0.5
    text = ax.text(
        x, y, escape_mathtext(name), size=7 if is_compact else 9, ha="center", va="center", color=text_color, zorder=4
    )
    opacity = 0.6 if is_compact or len(name) > _MAX_SHORT_LABEL_LENGTH else 0
    text.set_bbox({"boxstyle": "round,pad=0.1", "color": "white", "linewidth": 0, "alpha": opacity})
    return text


def _find_outline_position(
    outline: np.ndarray, other_outlines: np.ndarray, size: np.ndarray, occupied_boxes: np.ndarray
) -> np.ndarray:
    """Return the point of `outline` with the best clearance from other labels, and then from `other_outlines`.

    `size` is the width and height of the label. `occupied_boxes` holds the centre and size of each positioned label.
    """
    outline_distances = np.linalg.norm(outline[:, None] - other_outlines, axis=2).min(axis=1) / size[1]
    n_covered_points = (np.abs(outline[:, None] - other_outlines) < size / 2).all(axis=2).sum(axis=1)
    label_distances = (
        (2 * np.abs(outline[:, None] - occupied_boxes[:, 0]) / (size + occupied_boxes[:, 1])).max(axis=2).min(axis=1)
    )
    clearance = np.minimum(outline_distances, _TARGET_CLEARANCE) / _TARGET_CLEARANCE + 1 / (1 + n_covered_points)
    return outline[np.argmax(np.minimum(label_distances / _TARGET_CLEARANCE, 1) ** 2 * (1 + clearance))]


def _move_to_outlines(ax: Axes, texts: list[Text], centers: np.ndarray, radii: np.ndarray, colors: np.ndarray) -> None:
    """Move a label to its outline and frame it if its centre lies in a smaller ellipse, where it would be ambiguous."""
    is_inside = np.linalg.norm((centers[:, None] - centers) / radii, axis=2) < 1
    is_covered = np.tril(is_inside, -1).any(axis=1)
    display_to_data = ax.transData.inverted()
    sizes = np.array([text.get_window_extent().transformed(display_to_data).size for text in texts])
    boxes = np.stack([centers, sizes], axis=1)
    outlines = centers[:, None] + radii[:, None] * _UNIT_CIRCLE
    is_positioned = ~is_covered
    for k in np.flatnonzero(is_covered):
        other_outlines = np.delete(outlines, k, axis=0).reshape(-1, 2)
        boxes[k, 0] = _find_outline_position(outlines[k], other_outlines, sizes[k], boxes[is_positioned])
        is_positioned[k] = True
        texts[k].set_position(tuple(boxes[k, 0]))
        texts[k].set_bbox({"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colors[k], "alpha": 0.9})


def draw_ellipse_labels(ax: Axes, centers: np.ndarray, radii: np.ndarray, names: list[str], colors: np.ndarray) -> None:
    """Label ellipses, given in ascending order of size. Overlapping labels are moved apart and get leader lines."""
    from adjustText import adjust_text

    ax.figure.canvas.draw()  # computes the layout, on which the text extents depend
    texts = [
        _draw_label(ax, center, name, color, is_compact=len(names) > _MAX_FULL_SIZE_LABELS)
        for center, name, color in zip(centers, names, colors, strict=True)
    ]
    _move_to_outlines(ax, texts, centers, radii, colors)
    # By default adjustText moves every label off its centre, so that it appears to belong to a neighbouring ellipse.
    adjust_text(
        texts,
        ax=ax,
        avoid_self=False,
        force_explode=(0, 0),
        expand=_LABEL_EXPANSION,
        iter_lim=_MAX_ITERATIONS,
        min_arrow_len=2,
        arrowprops={"arrowstyle": "-", "linewidth": 0.6, "color": "0.5"},
    )
