"""Weighted point sets and their coarsening."""

from typing import NamedTuple

import numpy as np

from .._compile import jit_inline, jit_kernel
from ..geometry.metric import half_chord_to_distance

MIN_DIVISOR = 1e-300
"""Keeps a divisor positive, and is too small to change a nonzero one."""


class WeightedPoints(NamedTuple):
    """Points in k-d order, each with an integer mass."""

    points: np.ndarray
    inverse_sqrt_gap: np.ndarray
    """``1 / sqrt(gap)``. If the last value is 0, that point is a *dummy*: its distance to every point is 0."""
    mass: np.ndarray


@jit_inline
def count_regular_points(a: WeightedPoints) -> int:
    """Count the points of `a`, excluding a dummy point."""
    return len(a.inverse_sqrt_gap) - 1 if a.inverse_sqrt_gap[-1] == 0 else len(a.inverse_sqrt_gap)


@jit_inline
def compute_half_chord(a: WeightedPoints, i: int, b: WeightedPoints, j: int) -> float:
    """Return sinh(d / 2), for the distance d between point `i` of `a` and point `j` of `b`."""
    squared_distance = 0.0
    for k in range(a.points.shape[1]):
        squared_distance += (a.points[i, k] - b.points[j, k]) ** 2
    return np.sqrt(squared_distance) * a.inverse_sqrt_gap[i] * b.inverse_sqrt_gap[j]


@jit_inline
def compute_arc_cost(a: WeightedPoints, i: int, b: WeightedPoints, j: int) -> float:
    """Return the distance between point `i` of `a` and point `j` of `b`."""
    return half_chord_to_distance(compute_half_chord(a, i, b, j))


@jit_kernel
def compute_arc_costs(a: WeightedPoints, i: np.ndarray, b: WeightedPoints, j: np.ndarray) -> np.ndarray:
    """Return the distance between point ``i[k]`` of `a` and point ``j[k]`` of `b`, for each k."""
    costs = np.empty(len(i))
    for k in range(len(i)):
        costs[k] = compute_arc_cost(a, i[k], b, j[k])
    return costs


@jit_inline
def _merge_points(fine: WeightedPoints, i: int, j: int, coarse: WeightedPoints, c: int) -> None:
    """Set point `c` of `coarse` to the centre of mass of points `i` and `j` of `fine`. `i` may equal `j`."""
    coarse.mass[c] = fine.mass[i]
    if j != i:
        coarse.mass[c] += fine.mass[j]
    mass_fraction = fine.mass[i] / coarse.mass[c]
    # The weighted mean lies inside the hyperboloid. Dividing by its Minkowski norm projects it onto the hyperboloid.
    norm = np.sqrt(1 + 4 * mass_fraction * (1 - mass_fraction) * compute_half_chord(fine, i, fine, j) ** 2)
    weight_i = mass_fraction * fine.inverse_sqrt_gap[i] ** 2
    weight_j = (1 - mass_fraction) * fine.inverse_sqrt_gap[j] ** 2
    denominator = weight_i + weight_j + (norm - 1) / 2
    coarse.inverse_sqrt_gap[c] = np.sqrt(denominator / norm)
    for k in range(fine.points.shape[1]):
        coarse.points[c, k] = (weight_i * fine.points[i, k] + weight_j * fine.points[j, k]) / max(
            denominator, MIN_DIVISOR
        )


@jit_kernel
def coarsen_points(fine: WeightedPoints) -> tuple[WeightedPoints, np.ndarray]:
    """Merge consecutive pairs of points into their centres of mass on the hyperboloid.

    Return the coarse points and, for each, the index of its last point in `fine`.
    """
    n, d = fine.points.shape
    n_regular = count_regular_points(fine)
    n_coarse = (n_regular + 1) // 2 + n - n_regular
    coarse = WeightedPoints(np.empty((n_coarse, d)), np.empty(n_coarse), np.empty(n_coarse, np.int64))
    last_indices = np.empty(n_coarse, np.int64)
    for c in range(n_coarse):
        if 2 * c < n_regular:
            first_index = 2 * c
            last_indices[c] = min(first_index + 1, n_regular - 1)
        else:  # the dummy point is not merged
            first_index = last_indices[c] = n - 1
        _merge_points(fine, first_index, last_indices[c], coarse, c)
    return coarse, last_indices
