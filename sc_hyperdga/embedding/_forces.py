"""One epoch of the force-directed layout. All forces are computed from the positions of the previous epoch."""

from typing import NamedTuple

import numpy as np

from .._compile import jit_fastmath, jit_inline, jit_kernel
from ..geometry.metric import half_chord_to_distance
from ._landmarks import DISTANCE_OFFSET, SPRINGS_PER_EPOCH, Springs
from ._neighbors import Neighbors

CELL_CHUNK_SIZE = 1024
"""Larger chunks need fewer kernel calls; smaller chunks balance the load of the threads better."""
_ATTRACTION_RANGE = 0.22
"""The edge length at which attraction peaks after unfolding. Higher values let spurious edges distort the embedding."""
_COMPRESSION_FACTOR = 1.5
"""Stiffness of a compressed spring relative to an extended one. Higher values separate branches more."""
_MOMENTUM = 0.5
"""Fraction of the velocity retained per epoch. Higher values converge faster, but overshoot."""
_MAX_STEP_LENGTH = 0.5
"""Longer steps unfold the embedding sooner, but follow outdated forces."""
_MAX_NORM = np.tanh(15 / 2)
"""Limits the hyperbolic distance from the origin to 15. A higher limit gives more space, but coordinates lose
precision."""


class Epoch(NamedTuple):
    """The parameters of one pass over the cells."""

    step_size: float
    length_fraction: float
    """The rest length of each spring, as a fraction of its target distance."""
    is_unfolded: bool
    """Whether the unfolding phase has ended."""
    first_spring: int
    """The column of `Springs` at which the active springs start."""


class _Interactions(NamedTuple):
    """Scratch arrays for the cells that act on one cell: the landmarks of its springs, then its neighbours."""

    cell: np.ndarray
    squared_distance: np.ndarray
    """The squared Euclidean distance."""
    distance: np.ndarray
    scale: np.ndarray
    """The factor that normalises the direction to the other cell to a unit vector."""
    attraction: np.ndarray


@jit_inline
def _list_interacting_cells(landmarks: np.ndarray, neighbor_cells: np.ndarray, out: np.ndarray) -> int:
    for m in range(SPRINGS_PER_EPOCH):
        out[m] = landmarks[m]
    for m in range(len(neighbor_cells)):
        out[SPRINGS_PER_EPOCH + m] = neighbor_cells[m]
    return SPRINGS_PER_EPOCH + len(neighbor_cells)


@jit_fastmath
def _compute_distances(points: np.ndarray, i: int, interactions: _Interactions, n_interactions: int) -> None:
    """Write `squared_distance`, `scale` and `distance`. The loops are separate so that the second is vectorised."""
    d = points.shape[1] - 1
    for m in range(n_interactions):
        squared_distance = 0.0
        for k in range(d):
            squared_distance += (points[interactions.cell[m], k] - points[i, k]) ** 2
        interactions.squared_distance[m] = squared_distance
        interactions.scale[m] = points[interactions.cell[m], d]
    inverse_gap = points[i, d]
    for m in range(n_interactions):
        # The half chord is sinh(distance / 2).
        squared_half_chord = interactions.squared_distance[m] * inverse_gap * interactions.scale[m]
        half_sinh = np.sqrt(squared_half_chord * (1 + squared_half_chord))
        interactions.scale[m] /= half_sinh + 1e-12
        interactions.distance[m] = np.sqrt(squared_half_chord)
    for m in range(n_interactions):
        interactions.distance[m] = half_chord_to_distance(interactions.distance[m])


@jit_inline
def move_along_geodesic(points: np.ndarray, i: int, velocity: np.ndarray, next_points: np.ndarray) -> None:
    """Write to `next_points[i]` the result of a geodesic step from `points[i]` along `velocity[i]`."""
    d = velocity.shape[1]
    squared_speed = 1e-30
    dot_product = 0.0
    for k in range(d):
        squared_speed += velocity[i, k] ** 2
        dot_product += velocity[i, k] * points[i, k]
    # From the origin, the step would end at `step_scale * velocity`. Möbius addition translates it to the point.
    step_norm = np.tanh(min(np.sqrt(squared_speed), _MAX_STEP_LENGTH) / 2)
    step_scale = step_norm / np.sqrt(squared_speed)
    gap = 1 / points[i, d]
    point_coefficient = 1 + 2 * step_scale * dot_product + step_norm**2
    denominator = 1 + 2 * step_scale * dot_product + (1 - gap) * step_norm**2
    squared_norm = 1e-30
    for k in range(d):
        next_points[i, k] = (point_coefficient * points[i, k] + gap * step_scale * velocity[i, k]) / denominator
        squared_norm += next_points[i, k] ** 2
    clip_factor = min(1.0, _MAX_NORM / np.sqrt(squared_norm))
    for k in range(d):
        next_points[i, k] *= clip_factor
    next_points[i, d] = 1 / (1 - squared_norm * clip_factor**2)


@jit_fastmath
def _compute_spring_forces(
    springs: Springs, i: int, epoch: Epoch, distances: np.ndarray, attraction: np.ndarray
) -> None:
    targets = springs.target[i, epoch.first_spring :]
    weights = springs.weight[i, epoch.first_spring :]
    total_weight = 0.0
    for m in range(SPRINGS_PER_EPOCH):
        total_weight += weights[m]
    for m in range(SPRINGS_PER_EPOCH):
        extension = distances[m] - epoch.length_fraction * targets[m]
        # Weight a compressed spring by its embedded distance, so that false neighbours repel each other.
        compression_factor = _COMPRESSION_FACTOR
        if epoch.is_unfolded:
            compression_factor *= ((DISTANCE_OFFSET + targets[m]) / (DISTANCE_OFFSET + distances[m])) ** 3
        attraction[m] = extension * weights[m] / total_weight * (compression_factor if extension < 0 else 1.0)


@jit_fastmath
def _compute_neighbor_forces(weights: np.ndarray, epoch: Epoch, distances: np.ndarray, attraction: np.ndarray) -> None:
    """Write the attraction of each edge to `attraction`.

    During unfolding it grows with distance, so that branches stay connected. Afterwards it decays for long edges.
    """
    for m in range(len(weights)):
        x = distances[m] / _ATTRACTION_RANGE
        attraction[m] = weights[m] * (x / (1 + x * x) if epoch.is_unfolded else distances[m])


@jit_fastmath
def _update_velocity(
    points: np.ndarray, i: int, interactions: _Interactions, n_interactions: int, step_size: float, velocity: np.ndarray
) -> None:
    """Add the forces to `velocity[i]`. Each acts along a geodesic, which curves toward the origin."""
    d = velocity.shape[1]
    radial_term = 0.0
    for m in range(n_interactions):
        interactions.attraction[m] *= interactions.scale[m]
        radial_term += interactions.attraction[m] * interactions.squared_distance[m]
    for k in range(d):
        force = -radial_term * points[i, d] * points[i, k]
        for m in range(n_interactions):
            force += interactions.attraction[m] * (points[interactions.cell[m], k] - points[i, k])
        velocity[i, k] = _MOMENTUM * velocity[i, k] + step_size * force


@jit_kernel
def advance_layout(
    points: np.ndarray,
    velocity: np.ndarray,
    next_points: np.ndarray,
    springs: Springs,
    neighbors: Neighbors,
    epoch: Epoch,
    start: int,
) -> None:
    """Move the chunk of cells that begins at `start`. The last column of `points` and `next_points` is ``1 / gap``."""
    stop = min(start + CELL_CHUNK_SIZE, len(points))
    capacity = 0
    for i in range(start, stop):
        capacity = max(capacity, SPRINGS_PER_EPOCH + neighbors.start[i + 1] - neighbors.start[i])
    interactions = _Interactions(
        np.empty(capacity, np.uint32), np.empty(capacity), np.empty(capacity), np.empty(capacity), np.empty(capacity)
    )
    edge_distances = interactions.distance[SPRINGS_PER_EPOCH:]
    edge_attractions = interactions.attraction[SPRINGS_PER_EPOCH:]
    for i in range(start, stop):
        edges = slice(neighbors.start[i], neighbors.start[i + 1])
        n_interactions = _list_interacting_cells(
            springs.landmark[i, epoch.first_spring :], neighbors.cell[edges], interactions.cell
        )
        _compute_distances(points, i, interactions, n_interactions)
        _compute_spring_forces(springs, i, epoch, interactions.distance, interactions.attraction)
        _compute_neighbor_forces(neighbors.weight[edges], epoch, edge_distances, edge_attractions)
        _update_velocity(points, i, interactions, n_interactions, epoch.step_size, velocity)
        move_along_geodesic(points, i, velocity, next_points)
