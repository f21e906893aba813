"""Validation of the edges and lengths of a neighbour graph against its input representation."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from .._parallel import split_cells
from ._graph import Features
from ._sampling import sample_cells

_PROBE_COUNT = 256
"""Number of cells checked. More take longer; this sample estimates a correlation to within about 0.03."""
_COINCIDENCE_TOLERANCE = 0.01
"""Relative to the median edge length. Rounding in a neighbour search can turn a shorter distance into 0."""
_MAX_CLOSER_RATIO = 0.95
_EXACT_SAMPLE_SIZE = 64
_LENGTH_TOLERANCE = 0.005
"""Relative to the median edge length. Lower values detect smaller batch corrections, but tolerate less rounding
error."""
_MAX_INEXACT_FRACTION = 0.01
_METRICS = ("euclidean", "cosine", "correlation", "cityblock", "chebyshev")
_METRIC_ALIASES = (None, "precomputed", "l2", "sqeuclidean", "angular", "manhattan", "l1")


class GraphDiagnostics(NamedTuple):
    """Statistics that compare a graph with its input representation, on a sample of cells."""

    correlation: float
    """The rank correlation between stored and true edge lengths, ranked within each cell."""
    closer_fraction: float
    """The mean fraction of other cells that are closer to a cell than its nearest neighbour in the graph."""
    median_edge_length: float


def transform_for_metric(features: Features, metric: object) -> Features:
    """Transform `features` so that Euclidean distance is monotonic in `metric`, if `metric` is angular."""
    if metric not in ("cosine", "angular", "correlation"):
        return features

    def read_unit_vectors(cells: np.ndarray) -> np.ndarray:
        rows = features(cells)
        if metric == "correlation":
            rows = rows - rows.mean(axis=1, keepdims=True)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)

    return read_unit_vectors


def _split_indices(features: Features, count: int) -> list[np.ndarray]:
    """Split ``range(count)`` into chunks whose coordinates, or distances to the probes, fit in memory."""
    width = max(features(np.zeros(1, int)).shape[1], _PROBE_COUNT)
    return split_cells(np.arange(count), width)


def _compute_paired_distances(features: Features, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if not len(a):
        return np.empty(0)
    chunks = _split_indices(features, len(a))
    return np.concatenate([np.linalg.norm(features(a[chunk]) - features(b[chunk]), axis=1) for chunk in chunks])


def _compute_squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    center = np.median(a, axis=0)
    a = a - center
    b = b - center
    return np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T


def _center_ranks(edge_rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the midranks of `values` within each value of `edge_rows`, minus their mean."""
    from scipy.stats import rankdata  # deferred, since it adds a fifth to the import time

    ranks = rankdata(edge_rows.astype(np.int64) * len(values) + rankdata(values, "dense"))
    return ranks - np.bincount(edge_rows, ranks)[edge_rows] / np.bincount(edge_rows)[edge_rows]


def _compute_rank_correlation(edge_rows: np.ndarray, stored_lengths: np.ndarray, true_lengths: np.ndarray) -> float:
    """Correlate the ranks of the lengths within each cell, since their scale mostly reflects the local density."""
    stored_ranks, true_ranks = _center_ranks(edge_rows, stored_lengths), _center_ranks(edge_rows, true_lengths)
    scale = np.linalg.norm(stored_ranks) * np.linalg.norm(true_ranks)
    has_enough_edges = len(edge_rows) - len(np.unique(edge_rows)) >= _PROBE_COUNT / 8
    return float(stored_ranks @ true_ranks / scale) if has_enough_edges and scale else 0.0


def diagnose_graph(graph: sparse.csr_array, features: Features) -> GraphDiagnostics:
    """Compare the edge lengths of `_PROBE_COUNT` sampled cells with the distances in `features`."""
    probes = sample_cells(graph.shape[0], _PROBE_COUNT)
    edges = graph[probes].tocoo()
    true_lengths = _compute_paired_distances(features, probes[edges.row], edges.col)
    has_length = edges.data > 0
    if not has_length.any() or not np.isfinite(true_lengths).all():
        return GraphDiagnostics(0, 0, 0)

    nearest_distances = np.full(len(probes), np.inf)
    descending_order = np.flatnonzero(has_length)[np.argsort(-edges.data[has_length], kind="stable")]
    nearest_distances[edges.row[descending_order]] = true_lengths[descending_order]
    coordinates = features(probes)
    is_closer = (
        _compute_squared_distances(coordinates, coordinates) < (_MAX_CLOSER_RATIO * nearest_distances[:, None]) ** 2
    )
    np.fill_diagonal(is_closer, False)
    return GraphDiagnostics(
        correlation=_compute_rank_correlation(edges.row[has_length], edges.data[has_length], true_lengths[has_length]),
        closer_fraction=float(is_closer[np.isfinite(nearest_distances)].mean()),
        median_edge_length=float(np.median(true_lengths[has_length])),
    )


class ExactMatch(NamedTuple):
    """The metric, and the number of leading columns, that reproduce the lengths of a graph's edges."""

    metric: object
    n_columns: int | None


def find_exact_match(graph: sparse.csr_array, features: Features, metric: object) -> ExactMatch | None:
    """Find the metric and columns of `features` that reproduce the edge lengths, up to a monotonic function.

    Return `None` if there is no match. An unrecognised `metric` is accepted without a check.
    """
    probes = sample_cells(graph.shape[0], _EXACT_SAMPLE_SIZE)
    rows = graph[probes]
    edges = rows.multiply(rows > 0).tocoo()
    if not edges.nnz or metric not in (*_METRICS, *_METRIC_ALIASES):
        return ExactMatch(metric, None)
    starts, ends = features(probes), features(edges.col)

    def is_exact(match: ExactMatch) -> bool:
        start, end = starts[:, : match.n_columns], ends[:, : match.n_columns]
        lengths_by_probe = [cdist(start[[row]], end[edges.row == row], match.metric)[0] for row in range(len(probes))]
        lengths = np.concatenate(lengths_by_probe)[np.argsort(edges.data)]
        is_in_order = np.abs(lengths - np.sort(lengths)) <= _LENGTH_TOLERANCE * np.median(lengths)
        return lengths.any() and is_in_order.mean() >= 1 - _MAX_INEXACT_FRACTION

    prefix_lengths = np.sqrt(np.square(starts[edges.row] - ends).cumsum(axis=1))  # converters drop `n_pcs`
    n_columns = 1 + int(np.abs(prefix_lengths - edges.data[:, None]).sum(axis=0).argmin())
    candidates = [ExactMatch(name, None) for name in sorted(_METRICS, key=lambda name: name != metric)]
    return next(filter(is_exact, [*candidates, ExactMatch("euclidean", n_columns)]), None)


def drop_pruned_edges(graph: sparse.csr_array, features: Features, median_edge_length: float) -> sparse.csr_array:
    """Drop the edges that were pruned by setting them to 0, and keep those between true duplicates."""
    if graph.data.all():
        return graph
    edges = graph.tocoo()
    is_retained = edges.data > 0
    is_retained[~is_retained] = (
        _compute_paired_distances(features, edges.row[~is_retained], edges.col[~is_retained])
        <= _COINCIDENCE_TOLERANCE * median_edge_length
    )
    return sparse.csr_array((edges.data[is_retained], (edges.row[is_retained], edges.col[is_retained])), graph.shape)


def estimate_component_overlap(graph: sparse.csr_array, component: np.ndarray, features: Features) -> float:
    """Estimate the fraction of cells that have a cell of another `component` closer than their median neighbour.

    Cells of small connected components are oversampled, so that one small sample among large ones is detected.
    """
    sampling_weights = np.bincount(component)[component] ** -0.5 * (np.diff(graph.indptr) > 0)
    probes = np.random.default_rng(0).choice(len(component), _PROBE_COUNT, p=sampling_weights / sampling_weights.sum())
    edges = graph[probes].tocoo()
    true_lengths = _compute_paired_distances(features, probes[edges.row], edges.col)
    median_neighbor_distance = np.array([np.median(true_lengths[edges.row == row]) for row in range(_PROBE_COUNT)])

    coordinates = features(probes)
    is_overlapping = np.zeros(_PROBE_COUNT, bool)
    for cells in _split_indices(features, len(component)):
        squared_distances = _compute_squared_distances(coordinates, features(cells)).clip(0)
        is_closer = squared_distances < (_MAX_CLOSER_RATIO * median_neighbor_distance[:, None]) ** 2
        is_overlapping |= (is_closer & (component[probes, None] != component[cells])).any(axis=1)
    return float(is_overlapping.mean())
