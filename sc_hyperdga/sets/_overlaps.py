"""Overlap fractions of sets and of their ellipses, and the penalty on their difference.

A small subset of a large set has nearly the divergence of a disjoint set, so a fit to divergences alone may draw their
ellipses disjoint.
"""

from typing import NamedTuple

import numpy as np

from .._compile import jit_inline, jit_kernel
from ._family import Family

RADIUS_IN_STDS = 2
"""The radius of the drawn ellipses, in standard deviations."""
_MARGIN = 0.07
"""Overlap errors up to this value are not penalised. Lower values give more accurate overlaps, but deviate more from
the unpenalised fit."""
_RAMP_FRACTION = 0.3
_RAMP_SLOPE = 0.3
"""The overlap fraction is constant once two ellipses are disjoint or nested. To keep the gradient non-zero, the error
also grows with the distance, at `_RAMP_SLOPE`, starting `_RAMP_FRACTION` of the transition before that point."""
_QUADRATURE_NODES = np.sin(np.pi * (np.arange(64) - 31.5) / 64)
_QUADRATURE_WEIGHTS = np.sqrt(1 - _QUADRATURE_NODES**2) * np.pi / 64


def compute_true_overlaps(family: Family) -> np.ndarray:
    """Return, for each pair of sets in `family`, the fraction of the smaller set that lies in the larger."""
    return family.shared_volumes / np.minimum.outer(family.volumes, family.volumes)


def _to_ellipses(means: np.ndarray, stds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and radii of the ellipses on the first two axes. In one dimension, these are circles."""
    if means.shape[1] == 1:
        return np.c_[means, np.zeros(len(means))], RADIUS_IN_STDS * np.c_[stds, stds]
    return means[:, :2].copy(), RADIUS_IN_STDS * stds[:, :2]


@jit_inline
def _compute_half_height(centers: np.ndarray, radii: np.ndarray, i: int, x: float) -> float:
    return radii[i, 1] * np.sqrt(max(1 - ((x - centers[i, 0]) / radii[i, 0]) ** 2, 0.0))


@jit_kernel
def _compute_intersection_areas(centers: np.ndarray, radii: np.ndarray, areas: np.ndarray) -> None:
    """Write pairwise intersection areas to `areas`, by summing vertical slices that are narrower near the ends."""
    for i in range(len(centers)):
        for j in range(i):
            left = max(centers[i, 0] - radii[i, 0], centers[j, 0] - radii[j, 0])
            right = min(centers[i, 0] + radii[i, 0], centers[j, 0] + radii[j, 0])
            y_offset = centers[j, 1] - centers[i, 1]
            if left < right and abs(y_offset) < radii[i, 1] + radii[j, 1]:
                area = 0.0
                for k in range(len(_QUADRATURE_NODES)):
                    x = (left + right + _QUADRATURE_NODES[k] * (right - left)) / 2
                    y_i = _compute_half_height(centers, radii, i, x)
                    y_j = _compute_half_height(centers, radii, j, x)
                    area += max(min(y_i, y_offset + y_j) - max(-y_i, y_offset - y_j), 0.0) * _QUADRATURE_WEIGHTS[k]
                areas[i, j] = areas[j, i] = area * (right - left) / 2


def compute_drawn_overlaps(means: np.ndarray, stds: np.ndarray, volumes: np.ndarray | None = None) -> np.ndarray:
    """Return, for each pair of sets, the fraction of the smaller set's ellipse that lies in the other ellipse.

    If `volumes` is `None`, the areas of the ellipses determine which set is smaller.
    """
    centers, radii = _to_ellipses(means, stds)
    ellipse_areas = np.pi * radii.prod(axis=1)
    intersection_areas = np.diag(ellipse_areas)
    _compute_intersection_areas(centers, radii, intersection_areas)
    rank = np.argsort(np.lexsort((ellipse_areas, ellipse_areas if volumes is None else volumes)))
    return (intersection_areas / np.where(rank[:, None] < rank, ellipse_areas[:, None], ellipse_areas)).clip(0, 1)


class _ValueWithDerivatives(NamedTuple):
    """A function of two circles, and its derivatives with respect to `distance`, `r_small` and `r_large`."""

    value: float
    d_distance: float
    d_small: float
    d_large: float


@jit_inline
def _compute_circle_overlap(distance: float, r_small: float, r_large: float) -> _ValueWithDerivatives:
    """Return the fraction of the circle of radius `r_small` that lies in the circle of radius `r_large`."""
    if distance >= r_small + r_large:
        return _ValueWithDerivatives(0.0, 0.0, 0.0, 0.0)
    if distance <= r_large - r_small:
        return _ValueWithDerivatives(1.0, 0.0, 0.0, 0.0)
    if distance <= r_small - r_large:
        fraction = (r_large / r_small) ** 2
        return _ValueWithDerivatives(fraction, 0.0, -2 * fraction / r_small, 2 * fraction / r_large)
    chord_distance = (distance**2 + r_small**2 - r_large**2) / (2 * distance)
    half_chord = np.sqrt(max(r_small**2 - chord_distance**2, 0.0))
    small_angle = np.arctan2(half_chord, chord_distance)
    large_angle = np.arctan2(half_chord, distance - chord_distance)
    area = np.pi * r_small**2
    fraction = (r_small**2 * small_angle + r_large**2 * large_angle - distance * half_chord) / area
    return _ValueWithDerivatives(
        fraction,
        -2 * half_chord / area,
        2 * (small_angle / np.pi - fraction) / r_small,
        2 * r_large * large_angle / area,
    )


@jit_inline
def _compute_overlap_error(
    distance: float, r_small: float, r_large: float, true_fraction: float
) -> _ValueWithDerivatives:
    """Return the excess over `_MARGIN` of two circles' error against `true_fraction`, times the gain of the ramp."""
    fraction = _compute_circle_overlap(distance, r_small, r_large)
    sign = 1.0 if fraction.value > true_fraction else -1.0
    excess = sign * (fraction.value - true_fraction) - _MARGIN
    if excess <= 0:
        return _ValueWithDerivatives(0.0, 0.0, 0.0, 0.0)
    separation = (distance - r_large + r_small) / (2 * r_small)  # 0 at internal tangency, 1 at external tangency
    ramp = max(_RAMP_FRACTION - separation if sign > 0 else separation - 1 + _RAMP_FRACTION, 0.0)
    gain = np.sqrt(1 + 2 * _RAMP_SLOPE * ramp)
    d_separation = -sign * excess * _RAMP_SLOPE / gain / (2 * r_small) if ramp else 0.0
    return _ValueWithDerivatives(
        excess * gain,
        sign * gain * fraction.d_distance + d_separation,
        sign * gain * fraction.d_small + d_separation * (1 - 2 * separation),
        sign * gain * fraction.d_large - d_separation,
    )


@jit_inline
def _compute_extent(radii: np.ndarray, i: int, x: float, y: float) -> float:
    """Return the extent of ellipse `i` from its centre along the unit vector (`x`, `y`): its support function."""
    return np.sqrt((radii[i, 0] * x) ** 2 + (radii[i, 1] * y) ** 2)


@jit_kernel
def _accumulate_penalty(
    centers: np.ndarray,
    radii: np.ndarray,
    rank: np.ndarray,
    fractions: np.ndarray,
    is_active: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Return the penalty of the pairs that include an active set, and add its gradient to `gradient`.

    Each pair of ellipses is approximated by the circles with the same extents along the line between their centres.
    """
    total = 0.0
    for first in range(len(centers)):
        if not is_active[first]:
            continue
        for second in range(len(centers)):
            if is_active[second] and second >= first:
                continue
            i, j = (first, second) if rank[first] < rank[second] else (second, first)
            x = centers[i, 0] - centers[j, 0] + 1e-9 * radii[i, 0]  # separates concentric ellipses along x
            y = centers[i, 1] - centers[j, 1]
            distance = np.sqrt(x * x + y * y)
            x /= distance
            y /= distance
            r_small = _compute_extent(radii, i, x, y)
            r_large = _compute_extent(radii, j, x, y)
            error = _compute_overlap_error(distance, r_small, r_large, fractions[first, second])
            if error.value:
                total += error.value**2
                for k, component in enumerate((x, y)):
                    d_small = 2 * error.value * error.d_small * radii[i, k] ** 2 * component / r_small
                    d_large = 2 * error.value * error.d_large * radii[j, k] ** 2 * component / r_large
                    d_direction = (
                        d_small
                        + d_large
                        - 2 * error.value * component * (error.d_small * r_small + error.d_large * r_large)
                    )
                    d_offset = 2 * error.value * error.d_distance * component + d_direction / distance
                    gradient[0, i, k] += d_offset
                    gradient[0, j, k] -= d_offset
                    gradient[1, i, k] += d_small * component
                    gradient[1, j, k] += d_large * component
    return total


class Penalty(NamedTuple):
    """The sum of squared overlap errors, and its gradient."""

    value: float
    gradient: np.ndarray
    """With respect to the means (index 0) and the log stds (index 1)."""


def compute_overlap_penalty(
    means: np.ndarray,
    stds: np.ndarray,
    volumes: np.ndarray,
    fractions: np.ndarray,
    active_indices: np.ndarray | None = None,
) -> Penalty:
    """Compute the penalty of the pairs of sets that include one of `active_indices`, by default of all pairs."""
    n, d = means.shape
    is_active = np.zeros(n, bool)
    is_active[slice(None) if active_indices is None else active_indices] = True
    planar_gradient = np.zeros((2, n, 2))
    value = _accumulate_penalty(
        *_to_ellipses(means, stds), np.argsort(np.argsort(volumes)), fractions, is_active, planar_gradient
    )
    gradient = np.zeros((2, n, d))
    gradient[:, :, :2] = planar_gradient[:, :, :d]
    return Penalty(value, gradient)
