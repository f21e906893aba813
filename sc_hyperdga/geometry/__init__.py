"""Hyperbolic geometry on NumPy arrays. Points are float64 rows in the unit Poincaré ball."""

from ._models import to_klein, to_poincare
from ._points import check_points, gap
from ._space import centroid, distance, move_to_origin

__all__ = ["centroid", "check_points", "distance", "gap", "move_to_origin", "to_klein", "to_poincare"]
