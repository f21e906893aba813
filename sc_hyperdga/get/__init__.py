"""Stored results as tables."""

from ._groups import groups
from ._matrix import matrix
from ._pairs import pairs

__all__ = ["groups", "matrix", "pairs"]
