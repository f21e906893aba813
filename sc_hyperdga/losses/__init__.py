"""Differentiable losses between two batches of points in the Poincaré ball. They need the extra `torch`."""

from ._hyperdga import hyperdga
from ._wasserstein import wasserstein

__all__ = ["hyperdga", "wasserstein"]
