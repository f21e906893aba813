"""Dense components of a graph: scikit-learn's HDBSCAN (Campello et al. 2013) on its minimum spanning tree."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from ...delaunay import Graph

_DUPLICATE_DISTANCE_FRACTION = 0.5
"""Distance between the cells of a site, relative to its shortest edge. At 0, duplicates would be infinitely dense."""
_MIN_EDGE_LENGTH = 1e-150
"""SciPy treats a length of 0 as a missing edge, and HDBSCAN inverts lengths."""


def _build_cell_tree(graph: Graph) -> sparse.csr_array:
    """Return the minimum spanning tree of the sites, with a leaf for each duplicate cell. Leaves are numbered last."""
    n_sites = len(graph.sites)
    n_cells = len(graph.site_of_cell)
    u, v = graph.edges.astype(np.int32).T
    tree = minimum_spanning_tree(
        sparse.csr_array((graph.lengths.clip(_MIN_EDGE_LENGTH), (u, v)), (n_sites, n_sites))
    ).tocoo()
    min_lengths = np.full(n_sites, tree.data.max(initial=1))
    for endpoints in tree.row, tree.col:
        np.minimum.at(min_lengths, endpoints, tree.data)
    parents = np.repeat(np.arange(n_sites, dtype=np.int32), np.bincount(graph.site_of_cell) - 1)
    lengths = np.r_[tree.data, _DUPLICATE_DISTANCE_FRACTION * min_lengths[parents]]
    endpoints = np.r_[tree.row, parents], np.r_[tree.col, np.arange(n_sites, n_cells, dtype=np.int32)]
    directed = sparse.csr_array((lengths, endpoints), (n_cells, n_cells))
    return directed + directed.T


def find_components(graph: Graph, min_cells: int) -> np.ndarray:
    """Return the component index of each site, or -1 for an outlier. Components are sorted by descending cell count."""
    from sklearn.cluster import HDBSCAN

    if len(graph.site_of_cell) < 2 * min_cells:
        return np.full(len(graph.sites), -1)
    model = HDBSCAN(min_cells, min_samples=1, metric="precomputed", copy=False)
    labels = model.fit_predict(_build_cell_tree(graph))[: len(graph.sites)]
    n_cells = np.bincount(labels[graph.site_of_cell] + 1)[1:]
    rank = np.argsort(np.argsort(-n_cells, kind="stable"))
    return np.append(rank, -1)[labels]
