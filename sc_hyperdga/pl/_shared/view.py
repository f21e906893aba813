"""The view of the disk: its centre, its limits, and the distance rings that show its scale."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..._data.accessors import EmbeddingKey
from ..._data.cell_reference import CellReference, find_referenced_cells, is_point
from ..._data.embeddings import read_points
from ...geometry import check_points, move_to_origin
from ...geometry._space import find_central_point
from .lines import to_complex

Center = CellReference | Sequence[float] | None

_MIN_FULL_DISK_SPAN = 1.6
"""The view is cropped if the cells span less than this. Cropping to a wider span would only cut off the boundary."""
_MARGIN_FRACTION = 0.05
_MIN_SPAN = 0.01
"""At a higher zoom, matplotlib takes increasingly long to render the boundary circle."""
_MIN_ASPECT_RATIO = 0.6
_RING_COUNT = 4
_MAX_RING_DISTANCE = 4
"""Rings at a greater hyperbolic distance are indistinguishable from the boundary."""
_DIRECTIONS = np.exp(2j * np.pi * np.arange(360) / 360)
_SECTOR_COUNT = 24


def center_points(adata: AnnData, use: EmbeddingKey, points: np.ndarray, center: Center) -> np.ndarray:
    """Apply to `points` the isometry that moves `center` (a cell, a group or a point) to the origin."""
    if center is None:
        return points
    if is_point(center):
        if len(center) != points.shape[1]:  # type: ignore[arg-type]
            raise ValueError(f"center must have {points.shape[1]} coordinates, or name a cell or (column, group).")
        return move_to_origin(points, check_points(np.array([center]), name="center")[0])
    cells = find_referenced_cells(adata, center, "center")  # type: ignore[arg-type]
    return move_to_origin(points, find_central_point(read_points(adata, use, cells)))


def fit_view(ax: Axes, points: np.ndarray) -> None:
    """Crop the limits of `ax` to `points`, if they leave much of the disk empty."""
    low = points.min(axis=0)
    high = points.max(axis=0)
    span = max((high - low).max(), _MIN_SPAN)
    if (high - low).min() < _MIN_FULL_DISK_SPAN * _MIN_ASPECT_RATIO or span < _MIN_FULL_DISK_SPAN:
        x, y = (low + high) / 2
        half_width, half_height = np.maximum(high - low, _MIN_ASPECT_RATIO * span) / 2 + _MARGIN_FRACTION * span
        ax.set(xlim=(x - half_width, x + half_width), ylim=(y - half_height, y + half_height))


def _is_in_view(ax: Axes, z: np.ndarray) -> np.ndarray:
    left, right = ax.get_xlim()
    bottom, top = ax.get_ylim()
    return (left < z.real) & (z.real < right) & (bottom < z.imag) & (z.imag < top)


def draw_rings(ax: Axes, points: np.ndarray) -> None:
    """Draw circles at equal steps of distance from the origin, and label them in a visible sector with few `points`."""
    z = to_complex(points)
    max_distance = 2 * np.arctanh(np.clip(np.abs(z).max(), _MIN_SPAN, np.tanh(_MAX_RING_DISTANCE / 2)))
    ticks = MaxNLocator(_RING_COUNT + 1, steps=[1, 2, 5]).tick_values(0, max_distance)
    distances = [tick for tick in ticks if 0 < tick <= max_distance * 1.001]
    rings = np.tanh(np.array(distances) / 2)[:, None] * _DIRECTIONS
    sector = (np.angle(z) / (2 * np.pi) * _SECTOR_COUNT).round().astype(int) % _SECTOR_COUNT
    sector_fractions = np.bincount(sector, minlength=_SECTOR_COUNT) / (len(z) + 1)
    label_positions = rings[:, :: len(_DIRECTIONS) // _SECTOR_COUNT]
    best_sector = (_is_in_view(ax, label_positions).sum(axis=0) - sector_fractions * _RING_COUNT).argmax()
    for distance, ring, position in zip(distances, rings, label_positions[:, best_sector], strict=True):
        closed_ring = np.append(ring, ring[0])
        ax.plot(closed_ring.real, closed_ring.imag, color="0.85", linewidth=0.5, zorder=0, scalex=False, scaley=False)
        if _is_in_view(ax, position):
            ax.text(
                position.real,
                position.imag,
                f"{distance:g}",
                color="0.55",
                size=7,
                ha="center",
                va="center",
                zorder=0.5,
            )
