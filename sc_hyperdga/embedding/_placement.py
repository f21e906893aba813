"""Placement of query cells in a fixed reference embedding. Each cell is placed independently."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._parallel import map_in_threads
from ..geometry import distance, move_to_origin
from ._graph import Features
from ._sampling import sample_cells
from ._search import NeighborIndex, SearchResult

_NEIGHBOR_COUNT = 15
_RANK_DECAY_EXPONENT = 1.0
"""Decay of a neighbour's weight with its rank. Lower values make label votes more stable, but concentrate cells at the
centres of clusters."""
_MAX_STEP_RANK = 6
"""A query cell stays closer to its anchor than the anchor's neighbour of this rank in the embedding. Lower values put
it next to the anchor; higher values let it drift away."""
_SCALING_SAMPLE_SIZE = 2000
"""Number of reference cells used to centre and scale the features, so that they fit single precision."""
_NOVELTY_EPSILON = 1e-5
"""In units of the scaled features. It keeps novelty finite among duplicated cells."""
_CELL_CHUNK_SIZE = 4096
_EPSILON = 1e-30


class Placement(NamedTuple):
    """The result of :func:`place_cells`, with one row per query cell."""

    points: np.ndarray
    novelty: np.ndarray
    neighbors: np.ndarray
    weights: np.ndarray
    """The weights of `neighbors`. Each row sums to 1."""


def _read_scaled_features(features: Features, n_cells: int, center: np.ndarray, scale: float) -> np.ndarray:
    rows = np.empty((n_cells, len(center)), np.float32)
    for cells in np.array_split(np.arange(n_cells), 1 + n_cells // _CELL_CHUNK_SIZE):
        rows[cells] = (features(cells) - center) / scale
    return rows


def _compute_neighbor_weights(nearest: SearchResult) -> np.ndarray:
    """Weight neighbours by inverse squared distance and rank. A neighbour at distance 0 takes all the weight."""
    squared_distances = nearest.squared_distances.astype(float) + _EPSILON
    weights = (
        squared_distances[:, :1]
        / squared_distances
        * np.arange(1, squared_distances.shape[1] + 1) ** -_RANK_DECAY_EXPONENT
    )
    return weights / weights.sum(axis=1, keepdims=True)


def _compute_positions(tree: KDTree, neighbors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted medoid of `neighbors` (the anchor), moved by a short step toward the other neighbours.

    The weighted mean would lie in empty space whenever the neighbours belong to two clusters.
    """
    neighbor_points = tree.data[neighbors]
    costs = np.einsum("nij,nj->ni", distance(neighbor_points[:, :, None], neighbor_points[:, None]), weights)
    anchors = neighbor_points[np.arange(len(neighbor_points)), costs.argmin(axis=1)]
    # Locally, the metric is Euclidean up to scale.
    _, limit_cells = tree.query(anchors, [min(_MAX_STEP_RANK + 1, tree.n)])
    max_length = distance(anchors, tree.data[limit_cells[:, 0]])

    centered = move_to_origin(neighbor_points, anchors[:, None])
    directions = centered / np.linalg.norm(centered, axis=2, keepdims=True).clip(_EPSILON)
    step = np.einsum("nj,njk->nk", weights * distance(neighbor_points, anchors[:, None]), directions)
    length = np.linalg.norm(step, axis=1).clip(_EPSILON)
    limited_length = max_length * np.tanh(length / max_length.clip(_EPSILON))
    return move_to_origin(step * (np.tanh(limited_length / 2) / length)[:, None], -anchors)


def _compute_mean_distances(squared_distances: np.ndarray) -> np.ndarray:
    return np.sqrt(squared_distances, dtype=float).mean(axis=1)


def _compute_novelty(index: NeighborIndex, nearest: SearchResult) -> np.ndarray:
    """Divide each query's mean distance to its neighbours by their mean distance to their own neighbours.

    With one global scale, a new cell type near a dense cluster would score lower than a dispersed known type.
    """
    cells, inverse = np.unique(nearest.cells.ravel(), return_inverse=True)
    reference_squares = index.search(index.points[cells], nearest.cells.shape[1] + 1).squared_distances[:, 1:]
    baseline = _compute_mean_distances(reference_squares)[inverse].reshape(nearest.cells.shape).mean(axis=1)
    return (_compute_mean_distances(nearest.squared_distances) + _NOVELTY_EPSILON) / (baseline + _NOVELTY_EPSILON)


def place_cells(
    points: np.ndarray, reference_features: Features, query_features: Features, n_queries: int, n_jobs: int | None
) -> Placement:
    """Place `n_queries` cells in the reference embedding `points`.

    `reference_features` and `query_features` return coordinates in the input representation of the embedding.
    """
    sampled_cells = sample_cells(len(points), _SCALING_SAMPLE_SIZE)
    sample = reference_features(sampled_cells)
    center = np.median(sample, axis=0)
    scale = float(np.abs(sample - center).mean()) or 1.0
    index = NeighborIndex(_read_scaled_features(reference_features, len(points), center, scale), n_jobs)
    queries = _read_scaled_features(query_features, n_queries, center, scale)
    for name, rows in ("reference", index.points), ("query", queries):
        n_nonfinite = np.count_nonzero(~np.isfinite(np.einsum("ij,ij->i", rows, rows)))
        if n_nonfinite:
            raise ValueError(
                f"{n_nonfinite:,} cells of the {name} are NaN or infinite in the input representation of the "
                "embedding. Remove them."
            )

    n_neighbors = min(_NEIGHBOR_COUNT, len(points) - 1)
    nearest = index.search(queries, n_neighbors)
    weights = _compute_neighbor_weights(nearest)
    tree = KDTree(points)
    chunks = np.array_split(np.arange(n_queries), 1 + n_queries // _CELL_CHUNK_SIZE)
    positions = map_in_threads(
        lambda cells: _compute_positions(tree, nearest.cells[cells], weights[cells]), chunks, n_jobs=n_jobs
    )
    return Placement(np.concatenate(positions), _compute_novelty(index, nearest), nearest.cells, weights)
