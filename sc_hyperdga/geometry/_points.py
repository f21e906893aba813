"""Validation of points of the Poincaré ball, and their gaps."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._compile import jit_kernel
from . import exact

MAX_CELLS = 100_000_000
MAX_DIMENSIONS = 128
HYPERBOLOID_TOLERANCE = 0.01
"""The maximum relative error of a time coordinate. Higher values accept coarser rounding, but also other models."""
_MAX_ROUNDED_NORM = 1.001
"""Rounding can explain a norm below this value. It only selects the hint in an error message."""
_MAX_OUTLIER_FRACTION = 0.05
"""If a smaller fraction of the points is outside the ball, error messages still suggest the Poincaré model."""
_SPLITTER = 2.0**27 + 1
"""Dekker's factor, which splits a float into high and low parts whose products are exact."""
_EXACT_GAP_THRESHOLD = 1e-15
"""Gaps below d² times this value are recomputed exactly: in d dimensions, the compensation errs by up to d² · 1e-31."""


@jit_kernel
def _compute_exact_gaps(points: np.ndarray) -> np.ndarray:
    """Compute gaps in exact arithmetic. Few points need it, so this separate kernel is rarely compiled."""
    gaps = np.empty(len(points))
    for i in range(len(points)):
        remainder = exact.from_float(1.0)
        for k in range(points.shape[1]):
            remainder = exact.subtract_square(remainder, points[i, k])
        gaps[i] = exact.to_float(remainder)
    return gaps


@jit_kernel
def _compute_compensated_gaps(points: np.ndarray, threshold: float) -> tuple[np.ndarray, int]:
    """Return the gaps by compensated summation, and the number of them with a magnitude below `threshold`."""
    n, d = points.shape
    gaps = np.empty(n)
    n_uncertain = 0
    for i in range(n):
        remainder = 1.0
        error = 0.0
        for k in range(d):
            x = points[i, k]
            high = x * _SPLITTER - (x * _SPLITTER - x)
            low = x - high
            square = x * x
            difference = remainder - square
            subtracted = remainder - difference
            # Accumulate the rounding errors of the subtraction and of the square.
            error += (remainder - (difference + subtracted)) + (subtracted - square)
            error -= ((high * high - square) + 2 * high * low) + low * low
            remainder = difference
        # Far outside the ball, `error` may have overflowed.
        gaps[i] = remainder + error if remainder > -1 else remainder
        n_uncertain += abs(gaps[i]) < threshold
    return gaps, n_uncertain


def _compute_gaps(points: np.ndarray) -> np.ndarray:
    threshold = points.shape[1] ** 2 * _EXACT_GAP_THRESHOLD
    gaps, n_uncertain = _compute_compensated_gaps(points, threshold)
    if n_uncertain:
        is_uncertain = np.abs(gaps) < threshold
        gaps[is_uncertain] = _compute_exact_gaps(points[is_uncertain])
    return gaps


def gap(points: ArrayLike) -> np.ndarray:
    """Compute :math:`1 - |x|^2` along the last axis, to full precision even at the boundary.

    A point is inside the ball if and only if its gap is positive.

    Examples
    --------
    >>> hd.geometry.gap([[0.0, 0.5], [0.6, 0.8]])
    array([ 7.5000000e-01, -4.4408921e-17])
    """
    points = np.require(points, np.float64, ["C", "W", "E"])
    return _compute_gaps(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])


def read_coordinates(values: ArrayLike, name: str, *, max_columns: int = MAX_DIMENSIONS) -> np.ndarray:
    """Convert `values` to a 2-D float64 array, after checking its shape against `MAX_CELLS` and `max_columns`."""
    shape = np.shape(values)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"{name} must have a row for each point and a column for each dimension, not shape {shape}.")
    if shape[0] > MAX_CELLS or shape[1] > max_columns:
        raise ValueError(
            f"{name} has shape {shape}, which exceeds the limit of {MAX_CELLS:,} cells and {MAX_DIMENSIONS} dimensions."
        )
    try:
        return np.require(np.asarray(values).astype(np.float64, casting="same_kind", copy=False), None, ["C", "W", "E"])
    except TypeError:
        raise TypeError(f"{name} must be a dense array of real numbers: convert it to one.") from None


def describe_rows(is_invalid: np.ndarray, row_name: Callable[[int], object], problem: str) -> str:
    """Format the number of rows in the mask `is_invalid`, their `problem`, and the name of the first."""
    return (
        f"{is_invalid.sum():,} of {len(is_invalid):,} cells {problem} (first: {row_name(int(is_invalid.argmax()))!r})"
    )


def compute_hyperboloid_error(coordinates: np.ndarray) -> np.ndarray:
    """Return the relative error of the first column against the time coordinate that the other columns imply."""
    time = np.hypot(1, np.linalg.norm(coordinates[:, 1:], axis=1))
    return np.abs(coordinates[:, 0] / time - 1)


def is_nearly_in_ball(norms: np.ndarray) -> bool:
    """Return whether `norms` are consistent with Poincaré coordinates, up to rounding and a few outliers."""
    return bool(np.mean(norms < _MAX_ROUNDED_NORM) > 1 - _MAX_OUTLIER_FRACTION)


def _suggest_model(coordinates: np.ndarray) -> str:
    norms = np.linalg.norm(coordinates, axis=1)
    if norms.max() < _MAX_ROUNDED_NORM:
        return "model='poincare' and max_radius=, if rounding moved these cells onto the boundary"
    if is_nearly_in_ball(norms):
        return "model='poincare' and its curvature=. If only these cells are outliers, exclude them with mask="
    for time_axis in 0, -1:
        if compute_hyperboloid_error(np.roll(coordinates, -time_axis, axis=1)).max() < HYPERBOLOID_TOLERANCE:
            return f"model='lorentz' and time_axis={time_axis}, which fit these values"
    return (
        "model='lorentz_spatial', or model='poincare' and its curvature=, if it is hyperbolic "
        "(UMAP, t-SNE and PCA are not)"
    )


def check_points(points: ArrayLike, *, name: str = "points", row_name: Callable[[int], object] = int) -> np.ndarray:
    """Return `points` as a float64 array. Raise `ValueError` if they are not in the Poincaré ball.

    Parameters
    ----------
    points
        One row for each point.
    name
        The name of the array in error messages.
    row_name
        Maps the index of a row to its name in error messages.

    Examples
    --------
    >>> hd.geometry.check_points([[0, 0], [0, 1]])
    Traceback (most recent call last):
    ValueError: points is not in the Poincaré ball: 1 of 2 cells have norm ≥ 1 (first: 1). ...
    """
    coordinates = read_coordinates(points, name)
    is_inside = _compute_gaps(coordinates) > 0
    if not is_inside.all():
        if (is_nonfinite := ~np.isfinite(coordinates).all(axis=1)).any():
            description = describe_rows(is_nonfinite, row_name, "have NaN or infinite coordinates")
            raise ValueError(f"In {name}, {description}. Exclude them, for example with mask=.")
        raise ValueError(
            f"{name} is not in the Poincaré ball: {describe_rows(~is_inside, row_name, 'have norm ≥ 1')}. "
            f"Compute an embedding with hd.tl.poincare, or convert this one with hd.pp.to_poincare, using "
            f"{_suggest_model(coordinates)}."
        )
    return coordinates
