"""Plotting functions. None modifies `adata`. All but `explore` take `ax`, `show` and `save`, and return their Axes."""

from ._delaunay_graph import delaunay_graph
from ._effects import effects
from ._explore import explore
from ._heatmap import heatmap
from ._igse import igse
from ._poincare import poincare
from .explore._page import Explorer

__all__ = ["Explorer", "delaunay_graph", "effects", "explore", "heatmap", "igse", "poincare"]
