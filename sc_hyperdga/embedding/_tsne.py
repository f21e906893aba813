"""Hyperbolic t-SNE, with a weak spring that anchors each cell to its position in the force-directed layout.

The layout determines the global structure, and t-SNE the local neighbourhoods. The constants were tuned on the data
sets of benchmarks/embedding.py that are not marked as held out.
"""

from collections.abc import Sized
from functools import partial
from typing import NamedTuple

import numpy as np

from .._compile import jit_inline, jit_kernel
from .._parallel import map_in_threads, track_progress
from ..geometry.tree import compute_kd_order
from ._forces import CELL_CHUNK_SIZE, move_along_geodesic
from ._neighbors import Neighbors
from ._repulsion import Tree, build_tree, compute_repulsion, update_tree

MAX_TSNE_DIMENSIONS = 3
"""In more dimensions the layout already has room to preserve neighbours, and a tree would not accelerate the
repulsion."""

_ITERATION_COUNT = 100
"""Six times as many iterations add less than 0.01 to the neighbour recall."""
_REORDER_INTERVAL = 10
"""Iterations between updates of the k-d order. A stale order gives the same forces, from longer interaction lists."""
_INITIAL_WIDTH = 2.0
_FINAL_WIDTH = 0.8
"""Widths of the affinity kernel, in units of `Tree.spacing`. Wider kernels move cells further, which improves recall
and degrades the global structure."""
_SPRING_STIFFNESS = 2.0
_SPRING_DECAY_EXPONENT = 0.75
"""The stiffness is ``_SPRING_STIFFNESS * n_cells**-_SPRING_DECAY_EXPONENT``, since spacing shrinks with more cells; the
neighbour weights of a cell sum to 1 on average. Stiffer springs preserve the layout at the expense of recall."""
_LEARNING_RATE = 1.5
_MOMENTUM = 0.8
"""A higher learning rate or momentum converges faster, but overshoots."""
_MIN_STIFFNESS = 0.05
"""Bounds the step size of a cell whose attraction to its neighbours is weak."""
_COOLING_FRACTION = 0.2
"""The final fraction of the iterations, over which the learning rate decays to 0."""
_MIN_AFFINITY = 0.01


class _StepParameters(NamedTuple):
    width: float
    repulsion_scale: float
    """The reciprocal of the mean, over cells, of the summed affinities."""
    spring_stiffness: float
    learning_rate: float


class _State(NamedTuple):
    """The optimiser state. The last column of `points`, `next_points` and `anchors` is ``1 / gap``."""

    points: np.ndarray
    next_points: np.ndarray
    anchors: np.ndarray
    velocity: np.ndarray
    repulsion: np.ndarray
    """The output of :func:`compute_repulsion`."""


@jit_inline
def _compute_squared_distance(axes: Sized, points: np.ndarray, i: int, other_points: np.ndarray, j: int) -> float:
    squared_distance = 0.0
    for k in range(len(axes)):
        squared_distance += (other_points[j, k] - points[i, k]) ** 2
    return squared_distance


@jit_inline
def _add_attraction(
    axes: Sized, points: np.ndarray, i: int, other_points: np.ndarray, j: int, weight: float, force: np.ndarray
) -> None:
    """Add to `force` `weight` times the vector to `other_points[j]`, along a geodesic that curves toward the origin."""
    d = len(axes)
    radial_term = _compute_squared_distance(axes, points, i, other_points, j) * points[i, d]
    for k in range(d):
        force[k] += 2 * weight * other_points[j, d] * (other_points[j, k] - points[i, k] - radial_term * points[i, k])


@jit_kernel
def _advance_chunk(axes: Sized, state: _State, neighbors: Neighbors, parameters: _StepParameters, start: int) -> None:
    """Move the chunk of cells that begins at `start`.

    The length of the tuple `axes` is the dimension, which lets the compiler unroll the loops over it.
    """
    d = len(axes)
    points = state.points
    force = np.empty(d)
    for i in range(start, min(start + CELL_CHUNK_SIZE, len(points))):
        for k in range(d):
            force[k] = parameters.repulsion_scale * state.repulsion[i, k]
        _add_attraction(axes, points, i, state.anchors, i, parameters.spring_stiffness, force)
        stiffness = _MIN_STIFFNESS + parameters.spring_stiffness
        scale = 4 * points[i, d] / parameters.width**2
        for edge in range(neighbors.start[i], neighbors.start[i + 1]):
            j = neighbors.cell[edge]
            weight = neighbors.weight[edge] / (
                1 + scale * _compute_squared_distance(axes, points, i, points, j) * points[j, d]
            )
            _add_attraction(axes, points, i, points, j, weight, force)
            stiffness += weight
        for k in range(d):
            state.velocity[i, k] = _MOMENTUM * state.velocity[i, k] + parameters.learning_rate / stiffness * force[k]
        move_along_geodesic(points, i, state.velocity, state.next_points)


def _build_ordered_tree(points: np.ndarray, n_jobs: int | None) -> Tree:
    return build_tree(points, compute_kd_order(points[:, :-1].copy(), n_jobs))


def refine_with_tsne(layout: np.ndarray, neighbors: Neighbors, n_jobs: int | None) -> np.ndarray:
    """Run t-SNE anchored to `layout`. The last column of `layout`, and of the result, is ``1 / gap``."""
    n = len(layout)
    d = layout.shape[1] - 1
    chunk_starts = range(0, n, CELL_CHUNK_SIZE)
    state = _State(layout.copy(), np.empty_like(layout), layout, np.zeros((n, d)), np.empty_like(layout))
    tree = _build_ordered_tree(layout, n_jobs)
    widths = tree.spacing * np.geomspace(_INITIAL_WIDTH, _FINAL_WIDTH, _ITERATION_COUNT)
    rates = _LEARNING_RATE * np.linspace(1 / _COOLING_FRACTION, 0, _ITERATION_COUNT, endpoint=False).clip(max=1)
    for k in track_progress(range(_ITERATION_COUNT), _ITERATION_COUNT, "t-SNE"):
        if k % _REORDER_INTERVAL:
            update_tree(state.points, tree)
        elif k:
            tree = _build_ordered_tree(state.points, n_jobs)
        map_in_threads(partial(compute_repulsion, tree, widths[k], state.repulsion), chunk_starts, n_jobs=n_jobs)
        affinity = max(state.repulsion[:, d].mean() - 1, _MIN_AFFINITY)
        parameters = _StepParameters(
            *np.array([widths[k], 1 / affinity, _SPRING_STIFFNESS * n**-_SPRING_DECAY_EXPONENT, rates[k]])
        )
        map_in_threads(partial(_advance_chunk, (0,) * d, state, neighbors, parameters), chunk_starts, n_jobs=n_jobs)
        state = state._replace(points=state.next_points, next_points=state.points)
    return state.points
