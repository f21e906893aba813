"""Scores for two sets of points in the Poincaré ball, on plain arrays."""

from ._baselines import chamfer, energy, hausdorff, matching, wasserstein
from ._hyperdga import EdgeCounts, edge_counts, hyperdga

__all__ = ["EdgeCounts", "chamfer", "edge_counts", "energy", "hausdorff", "hyperdga", "matching", "wasserstein"]
