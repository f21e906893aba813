"""Conversions between the models of hyperbolic space."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import check_choice
from .._log import logger
from ._points import (
    HYPERBOLOID_TOLERANCE,
    MAX_DIMENSIONS,
    compute_hyperboloid_error,
    describe_rows,
    gap,
    is_nearly_in_ball,
    read_coordinates,
)

Model = Literal["poincare", "klein", "lorentz", "lorentz_spatial"]

_MIN_ROUNDED_GAP = -2e-3
"""The minimum gap of a point of the ball after rounding to three decimals or to half precision."""
_SPHERE_TOLERANCE = 1e-3
"""Norms within this tolerance of 1 suggest a spherical model. It only selects the hint in an error message."""
_MAX_RADIUS = 35
"""The upper limit of `max_radius`: tanh(35 / 2) is about 12 ulps below 1."""


def to_klein(points: ArrayLike) -> np.ndarray:
    """Map Poincaré coordinates to the Klein model, where geodesics are straight.

    Examples
    --------
    >>> hd.geometry.to_klein([[0.5, 0]])
    array([[0.8, 0. ]])
    """
    return 2 * np.asarray(points, float) / (2 - gap(points))[..., None]


def from_klein(points: np.ndarray) -> np.ndarray:
    """Invert :func:`to_klein`. Points on or outside the boundary are unchanged."""
    return points / (1 + np.sqrt(gap(points).clip(0)))[..., None]


def _drop_time_column(
    coordinates: np.ndarray, time_axis: int, name: str, row_name: Callable[[int], object]
) -> np.ndarray:
    """Return the spatial columns of `coordinates`. Raise `ValueError` if a row is not on the hyperboloid."""
    if time_axis not in (0, -1, coordinates.shape[1] - 1) or coordinates.shape[1] < 2:
        raise ValueError(f"time_axis must be 0 or -1, and {name} must have at least 2 columns; got {time_axis!r}.")
    coordinates = np.roll(coordinates, -time_axis, axis=1)
    is_invalid = compute_hyperboloid_error(coordinates) > HYPERBOLOID_TOLERANCE
    if is_invalid.any():
        norms = np.linalg.norm(coordinates[is_invalid], axis=1)
        if np.allclose(norms, 1, atol=_SPHERE_TOLERANCE):
            hint = "These points lie on a sphere: train the model with a hyperbolic latent space."
        elif is_nearly_in_ball(norms):
            hint = "These points are in the Poincaré ball already: use them directly, or pass model='poincare'."
        else:
            hint = "Check time_axis= and curvature=, or use model='lorentz_spatial' if there is no time column."
        raise ValueError(
            f"{name} is not on a hyperboloid: "
            f"{describe_rows(is_invalid, row_name, 'have an inconsistent time coordinate')}. {hint}"
        )
    return coordinates[:, 1:]


def _clip_radii(points: np.ndarray, max_radius: float) -> None:
    """Clip the hyperbolic radii of `points` to `max_radius`, in place.

    Points that are further outside the ball than rounding can explain are unchanged.
    """
    max_norm = np.tanh(max_radius / 2)
    norms = np.linalg.norm(points, axis=1)
    is_clipped = (norms > max_norm) & (gap(points) > _MIN_ROUNDED_GAP)
    points[is_clipped] *= (max_norm / norms[is_clipped])[:, None]
    if is_clipped.any():
        logger.warning(f"Clipped {is_clipped.sum():,} cells to hyperbolic radius {max_radius:g}.")


def to_poincare(
    coordinates: ArrayLike,
    *,
    model: Model,
    curvature: float = -1,
    time_axis: int = 0,
    max_radius: float | None = None,
    name: str = "coordinates",
    row_name: Callable[[int], object] = int,
) -> np.ndarray:
    """Convert `coordinates` to the unit Poincaré ball.

    The options are those of :func:`sc_hyperdga.pp.to_poincare`; `name` and `row_name` are as in :func:`check_points`.

    Examples
    --------
    >>> hd.geometry.to_poincare([[5 / 3, 4 / 3, 0]], model="lorentz")
    array([[0.5, 0. ]])
    """
    check_choice("model", model, get_args(Model))
    if not 0 < abs(curvature) < np.inf:
        raise ValueError(f"curvature must be finite and nonzero, not {curvature!r}. Euclidean space is not hyperbolic.")
    if max_radius is not None and not 0 < max_radius <= _MAX_RADIUS:
        raise ValueError(f"max_radius must be greater than 0 and at most {_MAX_RADIUS}, not {max_radius!r}.")
    max_columns = MAX_DIMENSIONS + 1 if model == "lorentz" else MAX_DIMENSIONS
    points = read_coordinates(coordinates, name, max_columns=max_columns)
    points = points * np.sqrt(abs(curvature))
    points[~np.isfinite(points).all(axis=1)] = np.nan

    if model == "lorentz":
        points = _drop_time_column(points, time_axis, name, row_name)
    if model == "klein":
        points = from_klein(points)
    elif model != "poincare":
        time = np.hypot(1, np.linalg.norm(points, axis=1, keepdims=True))
        points = points / (1 + time)
    if max_radius is not None:
        _clip_radii(points, max_radius)

    gaps = gap(points)
    if (gaps <= 0).any():
        hint = (
            f"Rounding can cause this: clip their radii with max_radius=, at most {_MAX_RADIUS}."
            if np.nanmin(gaps) > _MIN_ROUNDED_GAP
            else "Check model= and curvature=. UMAP, t-SNE and PCA are not hyperbolic: use hd.tl.poincare instead."
        )
        description = describe_rows(gaps <= 0, row_name, "are on or outside the boundary")
        raise ValueError(f"{name} is not in the Poincaré ball when read as {model!r}: {description}. {hint}")
    return points
