"""Preprocessing: functions that prepare an AnnData for the tools."""

from ._delaunay_neighbors import delaunay_neighbors
from ._to_poincare import to_poincare

__all__ = ["delaunay_neighbors", "to_poincare"]
