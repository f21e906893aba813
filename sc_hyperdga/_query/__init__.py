"""Projecting query cells into the input representation of a reference, and validating that they match it."""

from .projection import PCA_KEYS, project_query

__all__ = ["PCA_KEYS", "project_query"]
