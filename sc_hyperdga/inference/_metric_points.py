"""Distances and vector coordinates of cells, in Euclidean space or in the Poincaré ball."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..geometry import centroid, gap
from ..geometry._space import compute_tangent_vectors
from ..geometry.metric import half_chords_to_distances

_SHRINKAGE = 0.1
"""Weight of the scaled identity in a shrunk covariance. Lower values amplify poorly estimated low-variance axes."""


class MetricPoints(NamedTuple):
    """Points with a Euclidean or a hyperbolic metric."""

    points: np.ndarray
    inverse_sqrt_gap: np.ndarray | None
    """``1 / sqrt(gap(points))`` in the Poincaré ball, or `None` in Euclidean space."""

    @classmethod
    def from_coordinates(cls, points: np.ndarray, is_hyperbolic: bool) -> MetricPoints:
        """Attach a metric to `points`. Euclidean points are centred, to avoid cancellation in their distances."""
        if is_hyperbolic:
            return cls(points, gap(points) ** -0.5)
        return cls(points - points[0] - (points - points[0]).mean(axis=0), None)

    def take_rows(self, rows: np.ndarray | slice) -> MetricPoints:
        """Return the points at `rows`, with the same metric."""
        return MetricPoints(self.points[rows], None if self.inverse_sqrt_gap is None else self.inverse_sqrt_gap[rows])

    def compute_distances(self, other: MetricPoints) -> np.ndarray:
        """Return the matrix of distances from `self.points` to `other.points`."""
        if self.inverse_sqrt_gap is not None and other.inverse_sqrt_gap is not None:
            half_chords = cdist(self.points, other.points)
            half_chords *= self.inverse_sqrt_gap[:, None]
            half_chords *= other.inverse_sqrt_gap
            return half_chords_to_distances(half_chords)
        left = np.c_[-2 * self.points, _compute_squared_norms(self.points), np.ones(len(self.points))]
        right = np.c_[other.points, np.ones(len(other.points)), _compute_squared_norms(other.points)]
        squared_distances = left @ right.T
        return np.sqrt(np.abs(squared_distances, out=squared_distances), out=squared_distances)

    def to_vectors(self) -> np.ndarray:
        """Return coordinates that can be averaged: in the Poincaré ball, those of the tangent space at the centroid."""
        return (
            self.points
            if self.inverse_sqrt_gap is None
            else compute_tangent_vectors(self.points, centroid(self.points))
        )


def _compute_squared_norms(points: np.ndarray) -> np.ndarray:
    return np.einsum("ik,ik->i", points, points)


def compute_whitening_matrix(residuals: np.ndarray) -> np.ndarray:
    """Return the matrix that transforms the shrunk covariance of `residuals`, which are centred, to the identity."""
    covariance = residuals.T @ residuals / len(residuals)
    d = len(covariance)
    if not covariance.trace():
        return np.eye(d)
    shrunk_covariance = (1 - _SHRINKAGE) * covariance + _SHRINKAGE * covariance.trace() / d * np.eye(d)
    return np.linalg.inv(np.linalg.cholesky(shrunk_covariance)).T


def rank_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the midranks of the norms of `vectors`, scaled to (0, 1). Norms equal in single precision are tied."""
    from scipy.stats import rankdata  # deferred, since it adds a fifth to the import time

    ranks = rankdata(_compute_squared_norms(vectors).astype(np.float32)).astype(float)
    return (ranks - 0.5) / len(ranks)
