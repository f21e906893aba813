"""Embedding of a neighbour graph in the Poincaré ball, on plain arrays."""

from ._graph import Features
from ._layout import embed_graph
from ._placement import Placement, place_cells
from ._sampling import sample_cells

__all__ = ["Features", "Placement", "embed_graph", "place_cells", "sample_cells"]
