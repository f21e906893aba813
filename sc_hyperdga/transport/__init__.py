"""Optimal transport with hyperbolic distance as the cost, on NumPy arrays."""

from ._multiscale import solve_transport
from ._weighted_points import WeightedPoints

__all__ = ["WeightedPoints", "solve_transport"]
