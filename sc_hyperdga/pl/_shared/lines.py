"""Geodesics and Voronoi edges as polylines. Points are represented as complex numbers."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.path import Path

from ...geometry import gap

_SEGMENTS_PER_RADIAN = 25
"""More segments make an arc smoother, and a vector file larger."""

_LINES_PER_PATH = 1000
"""matplotlib is slow with many short paths, and its renderer raises an error on a very long one."""

_POINTS_PER_INCH = 72


def to_complex(points: np.ndarray) -> np.ndarray:
    """Convert 2-D `points` to complex numbers."""
    return points[..., 0] + 1j * points[..., 1]


def _compute_chord_vertices(endpoints: np.ndarray) -> np.ndarray:
    """Return the vertices of the straight line between each pair of `endpoints`, with a NaN after each line."""
    z = np.full((len(endpoints), 3), complex(np.nan, np.nan))
    z[:, :2] = endpoints
    return z.view(float).reshape(-1, 2)


def _compute_arc_vertices(endpoints: np.ndarray) -> np.ndarray:
    """Return the vertices of the Poincaré geodesic between each pair of `endpoints`, with a NaN after each arc."""
    a, b = endpoints.T
    # The angle between the chord and the arc.
    angle = -np.angle(1 - a.conj() * b)
    n_segments = 1 + (np.abs(angle) * _SEGMENTS_PER_RADIAN).astype(int)

    # The arrays below have one entry per vertex. t runs from 0 to 1 along a line, and exceeds 1 at its NaN separator.
    n_vertices = n_segments + 2
    line_index = np.repeat(np.arange(len(a)), n_vertices)
    first_vertex = np.cumsum(n_vertices) - n_vertices
    t = (np.arange(len(line_index)) - first_vertex[line_index]) / n_segments[line_index]

    # The chord to the point at t, as a multiple of the full chord. sinc keeps it finite on a straight line.
    length = t * np.sinc(t * angle[line_index] / np.pi) / np.sinc(angle / np.pi)[line_index]
    rotation = np.exp(1j * angle[line_index] * (1 - t))
    z = np.where(t <= 1, a[line_index] + (b - a)[line_index] * (length * rotation), complex(np.nan, np.nan))
    return np.c_[z.real, z.imag]


class GeodesicCollection(LineCollection):
    """The geodesics between pairs of `endpoints`, except those shorter than `marker_size` at the current zoom.

    The markers at the endpoints would hide those geodesics.
    """

    def __init__(self, endpoints: np.ndarray, *, curved: bool, marker_size: float, **style: Any) -> None:
        super().__init__([], **style)
        self._endpoints = endpoints
        self._lengths = np.abs(endpoints[:, 0] - endpoints[:, 1])
        self._compute_vertices = _compute_arc_vertices if curved else _compute_chord_vertices
        self._marker_size = marker_size
        self._n_visible = 0

    def get_paths(self) -> Sequence[Path]:
        """Return the paths of the visible geodesics, which are recomputed only if their number has changed."""
        ax = cast(Axes, self.axes)
        points_per_unit = np.abs(ax.transData.get_matrix().diagonal()[:2]).max() * _POINTS_PER_INCH / ax.figure.dpi
        visible_indices = np.flatnonzero(self._lengths >= self._marker_size / points_per_unit)
        if len(visible_indices) != self._n_visible:
            self._n_visible = len(visible_indices)
            chunks = np.split(
                self._endpoints[visible_indices], range(_LINES_PER_PATH, len(visible_indices), _LINES_PER_PATH)
            )
            self.set_segments([self._compute_vertices(chunk) for chunk in chunks])
        return super().get_paths()


def compute_voronoi_edges(sites: np.ndarray, edges: np.ndarray, apexes: np.ndarray) -> np.ndarray:
    """Return the endpoints, in the Klein model, of the Voronoi edges that are dual to `edges`.

    `apexes` holds the third vertex of the triangle on each side of an edge, or -1 if there is no triangle.
    """
    z = to_complex(sites)
    gaps = gap(sites)
    u = edges[:, 0]

    def compute_half_plane(v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `(normal, offset)` such that normal · x > offset for the Klein points x nearer to `u` than to `v`."""
        return z[u] * gaps[v] - z[v] * gaps[u], gaps[v] - gaps[u]

    with np.errstate(divide="ignore", invalid="ignore"):  # sites that coincide after centring and rounding give NaN
        normal, offset = compute_half_plane(edges[:, 1])
        # The bisector is the chord foot + t * direction, for t from low to high.
        foot = offset / normal.conj()
        direction = 1j * normal / np.abs(normal)
        high = np.sqrt((1 - np.abs(foot) ** 2).clip(0))
        low = -high
        # The apex of the triangle on each side of the edge clips the chord.
        for apex in apexes.T:
            normal, offset = compute_half_plane(apex)
            slope = np.where(apex >= 0, (normal.conj() * direction).real, 0)
            bound = (offset - (normal.conj() * foot).real) / slope
            low = np.where(slope > 0, np.maximum(low, bound), low)
            high = np.where(slope < 0, np.minimum(high, bound), high)
        return (foot[:, None] + direction[:, None] * np.c_[low, high])[low < high]
