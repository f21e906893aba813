"""The hyperbolic Delaunay graph, on NumPy arrays."""

from ._blocks import build_block_graphs
from ._contacts import count_contacts
from ._graph import Graph, build_delaunay_graph, list_euclidean_edges, pad_to_plane
from .high_dimensional._candidates import PreparedSites, are_edges
from .high_dimensional._incremental import GraphTooLargeError
from .planar._merge import (
    MergeRegion,
    Parts,
    count_retained_edges,
    count_sites,
    list_part_edges,
    list_replaced_edges,
    retriangulate_conflicts,
    triangulate_parts,
)

__all__ = [
    "Graph",
    "GraphTooLargeError",
    "MergeRegion",
    "Parts",
    "PreparedSites",
    "are_edges",
    "build_block_graphs",
    "build_delaunay_graph",
    "count_contacts",
    "count_retained_edges",
    "count_sites",
    "list_euclidean_edges",
    "list_part_edges",
    "list_replaced_edges",
    "pad_to_plane",
    "retriangulate_conflicts",
    "triangulate_parts",
]
