"""Distances and isometries of the Poincaré ball."""

import numpy as np
from numpy.typing import ArrayLike

from ._points import check_points, gap
from .metric import half_chords_to_distances

_MAX_ITERATIONS = 100
"""The iteration limit of Newton's method. It lets steps of length 1 cross the representable part of the ball."""
_MAX_STEP_LENGTH = 1
"""Longer steps would converge sooner from a distant start, but could overshoot."""
_STEP_TOLERANCE = 1e-10
"""A step shorter than this tolerance ends the iteration."""
_INITIAL_SHRINKAGE = 0.99
"""Keeps the initial estimate inside the ball, as the mean of the coordinates can round onto the boundary."""
_MIN_NORM = 1e-150
"""Prevents division by 0 for a point at the origin."""
_MAX_CANDIDATE_COUNT = 1000
"""The maximum number of candidates for the central point. Run time is quadratic in it."""
_NEIGHBORHOOD_FRACTION = 0.05
"""The density at a point is estimated from the radius that contains this fraction of the sample."""


def _check_point_array(points: ArrayLike, name: str) -> np.ndarray:
    shape = np.shape(points)
    return check_points(np.reshape(np.asarray(points), (-1, *shape[-1:])), name=name).reshape(shape)


def distance(x: ArrayLike, y: ArrayLike) -> np.ndarray:
    r"""Compute hyperbolic distances between points of the Poincaré ball.

    .. math:: d(x, y) = 2 \operatorname{asinh} \frac{|x - y|}{\sqrt{(1 - |x|^2)(1 - |y|^2)}}

    Coordinates lie along the last axis, and the other axes broadcast: ``distance(x[:, None], y)`` is the matrix.

    Examples
    --------
    >>> hd.geometry.distance([0, 0], [[0.5, 0], [0, 0.999]]).round(3)
    array([1.099, 7.6  ])
    """
    x = _check_point_array(x, "x")
    y = _check_point_array(y, "y")
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"x has {x.shape[-1]} dimensions and y has {y.shape[-1]}: they must be in the same space.")
    return half_chords_to_distances(np.linalg.norm(x - y, axis=-1) / np.sqrt(gap(x) * gap(y)))


def _translate_points(points: np.ndarray, gaps: np.ndarray, center: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Translate `center` to the origin, and return the new points and gaps.

    The gaps stay accurate even where the points round onto the boundary.
    """
    offset = points - center
    center_gap = gap(center)
    squared_norm = np.einsum("...k,...k", offset, offset)
    scale = squared_norm + gaps * center_gap
    translated = (center_gap[..., None] * offset - squared_norm[..., None] * center) / scale[..., None]
    return translated, gaps * center_gap / scale


def move_to_origin(points: ArrayLike, center: ArrayLike) -> np.ndarray:
    """Apply the translation that takes `center` to the origin. It is an isometry.

    A point that is moved more than about 37 from the origin is not representable, and rounds onto the boundary.

    Examples
    --------
    >>> hd.geometry.move_to_origin([[0.5, 0], [0, 0]], [0.5, 0])
    array([[ 0. ,  0. ],
           [-0.5,  0. ]])
    """
    points = _check_point_array(points, "points")
    translated, _ = _translate_points(points, gap(points), _check_point_array(center, "center"))
    return translated


def _compute_newton_step(points: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return the Newton step, a tangent vector at the origin, that reduces the mean squared distance to `points`."""
    n, d = points.shape
    norms = np.linalg.norm(points, axis=1).clip(_MIN_NORM)
    directions = points / norms[:, None]
    radii = half_chords_to_distances(norms / np.sqrt(gaps))
    # The Hessian of half a squared distance has the eigenvalue 1 radially, and r / tanh(r) in the other directions.
    transverse_eigenvalues = radii / np.tanh(radii)
    hessian = transverse_eigenvalues.mean() * np.eye(d) + (directions.T * (1 - transverse_eigenvalues)) @ directions / n
    return np.linalg.solve(hessian, radii @ directions / n)


def centroid(points: ArrayLike) -> np.ndarray:
    """Find the Fréchet mean of `points`, which minimises the mean squared hyperbolic distance to them.

    Examples
    --------
    >>> hd.geometry.centroid([[0, 0], [0.8, 0]]).round(6)
    array([0.5, 0. ])
    """
    points = check_points(points)
    gaps = gap(points)
    center = points.mean(axis=0) * _INITIAL_SHRINKAGE
    for _ in range(_MAX_ITERATIONS):
        step = _compute_newton_step(*_translate_points(points, gaps, center))
        step_length = float(np.linalg.norm(step))
        if step_length < _STEP_TOLERANCE:
            break
        target = step * np.tanh(min(step_length, _MAX_STEP_LENGTH) / 2) / step_length
        next_center, _ = _translate_points(target, gap(target), -center)
        if gap(next_center) <= 0:
            break
        center = next_center
    return center


def compute_tangent_vectors(points: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Return the logarithmic map of validated `points` at `center`: vectors whose norms are hyperbolic distances."""
    translated, gaps = _translate_points(points, gap(points), center)
    norms = np.linalg.norm(translated, axis=1).clip(1e-150)
    return translated * (half_chords_to_distances(norms / np.sqrt(gaps)) / norms)[:, None]


def find_central_point(points: np.ndarray) -> np.ndarray:
    """Return the most central point in the denser half of a sample of `points`.

    Unlike the centroid, it cannot fall between clusters.
    """
    sample = points[:: 1 + len(points) // _MAX_CANDIDATE_COUNT]
    distances = np.sort(distance(sample[:, None], sample), axis=1)
    neighborhood_radii = distances[:, int(_NEIGHBORHOOD_FRACTION * (len(sample) - 1))]
    dense_indices = np.flatnonzero(neighborhood_radii <= np.median(neighborhood_radii))
    return sample[dense_indices[distances[dense_indices].sum(axis=1).argmin()]]
