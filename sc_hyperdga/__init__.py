"""Compare groups of cells in hyperbolic space."""

from . import datasets, geometry, get, metrics, pl, pp, sets, tl

__version__ = "0.2.0"
__all__ = ["datasets", "geometry", "get", "metrics", "pl", "pp", "sets", "tl"]
