"""Conversion of a neighbour graph to a connected, symmetric graph with bounded edge lengths."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_BRIDGE_SAMPLE_SIZE = 4_000
"""Approximate number of cells compared to find bridges. Larger samples find shorter bridges, in quadratic time."""
_GREEDY_STEP_COUNT = 6
"""Number of greedy steps that move one endpoint of a bridge toward the other. More steps compensate for a smaller
`_BRIDGE_SAMPLE_SIZE`."""
_DISTANCE_CHUNK_SIZE = 2**22
"""Distances computed per chunk. Larger chunks need more memory and fewer matrix products."""
_MAX_EDGE_LENGTH = 3
"""In units of the 99th percentile of edge length. A higher limit lets outliers occupy more of the embedding."""
_CALIBRATION_SAMPLE_SIZE = 100
"""Number of cells whose edges calibrate feature distances to edge lengths. Larger samples lower the variance, but read
more features."""

Features = Callable[[np.ndarray], np.ndarray]
"""Takes cell indices and returns their dense coordinates in the representation used for the neighbour search."""


def _symmetrize_graph(graph: sparse.csr_array) -> sparse.csr_array:
    return graph.maximum(graph.T).tocsr()


def _find_group_argmin(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Return the index of the minimum of `values` for each distinct value of `group`."""
    order = np.lexsort((values, group))
    return order[np.unique(group[order], return_index=True)[1]]


def _find_closest_cross_pairs(points: np.ndarray, component: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each component, the indices of the closest pair of `points` with exactly one point in it."""
    points = points - points.mean(axis=0)
    squared_norms = np.square(points).sum(axis=1)
    nearest = np.empty(len(points), int)
    min_squared_distances = np.empty(len(points))
    for rows in np.array_split(np.arange(len(points)), 1 + len(points) ** 2 // _DISTANCE_CHUNK_SIZE):
        distances = squared_norms - 2 * points[rows] @ points.T
        distances[component[rows, None] == component] = np.inf
        nearest[rows] = distances.argmin(axis=1)
        min_squared_distances[rows] = distances.min(axis=1) + squared_norms[rows]
    closest = _find_group_argmin(min_squared_distances, component)
    return closest, nearest[closest]


def _step_toward_targets(
    graph: sparse.csr_array, features: Features, cells: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return, for each of `cells`, the cell nearest to its entry of `targets` among itself and its neighbours."""
    edges = graph[cells].tocoo()
    origin_index = np.r_[np.arange(len(cells)), edges.row]
    candidates = np.r_[cells, edges.col]
    target_distances = np.linalg.norm(features(candidates) - features(targets)[origin_index], axis=1)
    return candidates[_find_group_argmin(target_distances, origin_index)]


def _find_bridges(graph: sparse.csr_array, features: Features, rng: np.random.Generator) -> np.ndarray:
    """Return edges that connect the components of `graph`, by Borůvka's algorithm on a sample of cells.

    Each edge is then shortened by greedy steps of its endpoints toward each other.
    """
    n_components, component = connected_components(graph, directed=False)
    permutation = rng.permutation(len(component))
    bridges = [np.empty((2, 0), int)]
    while n_components > 1:
        cells = permutation[np.argsort(component[permutation], kind="stable")]
        position = np.arange(len(cells)) - np.searchsorted(component[cells], component[cells])  # within its component
        sample = cells[position <= _BRIDGE_SAMPLE_SIZE // n_components]
        a, b = (sample[endpoint] for endpoint in _find_closest_cross_pairs(features(sample), component[sample]))
        for _ in range(_GREEDY_STEP_COUNT):
            a, b = b, _step_toward_targets(graph, features, a, b)
        bridges.append(np.array([a, b]))
        component_graph = sparse.coo_array((np.ones(len(a)), (component[a], component[b])), (n_components,) * 2)
        n_components, merged_component = connected_components(component_graph, directed=False)
        component = merged_component[component]
    return np.unique(np.hstack(bridges), axis=1)


def connect_graph(distances: sparse.csr_array, features: Features | None, rng: np.random.Generator) -> sparse.csr_array:
    """Return the graph to embed. `features` is needed only if `distances` has several connected components."""
    graph = distances.astype(np.float64)
    lengths = graph.data[graph.data > 0]
    percentile_99 = np.quantile(lengths, 0.99) if len(lengths) else 1.0
    length_bounds = 1e-6 * percentile_99, _MAX_EDGE_LENGTH * percentile_99  # SciPy treats length 0 as no edge
    graph.data = graph.data.clip(*length_bounds)
    graph = _symmetrize_graph(graph)
    if features is None or connected_components(graph, directed=False)[0] == 1:
        return graph
    a, b = _find_bridges(graph, features, rng)
    # The neighbour search may have used another metric, so calibrate the bridge lengths on existing edges.
    cells = rng.integers(graph.shape[0], size=_CALIBRATION_SAMPLE_SIZE)
    edges = graph[cells].tocoo()
    feature_distances = np.linalg.norm(features(np.r_[a, cells[edges.row]]) - features(np.r_[b, edges.col]), axis=1)
    bridge_distances, edge_distances = np.split(feature_distances, [len(a)])
    length_scale = edges.sum() / edge_distances.sum() if edge_distances.any() else 1
    bridges = sparse.csr_array(((length_scale * bridge_distances).clip(*length_bounds), (a, b)), graph.shape)
    return _symmetrize_graph(graph + bridges)
