"""Validation of tensors of points in a Poincaré ball, and their distances."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ..geometry import gap
from ..geometry._points import describe_rows, read_coordinates

type Curvature = float | torch.Tensor | None

_EPSILON = 1e-300
"""Keeps the gradient of a square root finite at 0."""


class Batches(NamedTuple):
    """Two concatenated batches, scaled to the unit ball, in float64 and on the CPU, where the graph is built."""

    points: torch.Tensor
    n_a: int
    gaps: torch.Tensor
    radius: torch.Tensor
    """The radius of the ball of the input."""


def _resolve_curvature(a: torch.Tensor, b: torch.Tensor, requested: Curvature) -> torch.Tensor:
    if requested is None:  # geoopt tensors have a `manifold` attribute
        manifolds: list[Any] = [getattr(x, "manifold", None) for x in (a, b)]
        manifold_curvatures = [manifold.c for manifold in manifolds if hasattr(manifold, "c")]
        if len(manifold_curvatures) == 2 and manifold_curvatures[0] != manifold_curvatures[1]:
            raise ValueError("a and b are in balls of different curvatures. Use the same manifold for both.")
        requested = manifold_curvatures[0] if manifold_curvatures else 1.0
    curvature = torch.as_tensor(requested, dtype=torch.float64, device="cpu").abs()
    if curvature.numel() != 1 or not 0 < curvature < np.inf:
        raise ValueError(f"curvature must be a finite nonzero scalar, not {requested!r}.")
    return curvature.reshape(())


def read_batches(a: torch.Tensor, b: torch.Tensor, curvature: Curvature) -> Batches:
    """Validate `a` and `b`, scale them to the unit ball of curvature -1, and concatenate them."""
    for name, x in ("a", a), ("b", b):
        if not isinstance(x, torch.Tensor) or not x.is_floating_point():
            raise TypeError(f"{name} must be a tensor of floats. For arrays, see hd.metrics.")
    radius = _resolve_curvature(a, b, curvature) ** -0.5
    scaled = [x.as_subclass(torch.Tensor).cpu().double() / radius for x in (a, b)]
    gaps = []
    for name, x in zip("ab", scaled, strict=True):
        gaps.append(gap(read_coordinates(x.detach().numpy(), name)))
        if not (gaps[-1] > 0).all():
            description = describe_rows(~(gaps[-1] > 0), int, "are on or outside the boundary, or NaN")
            raise ValueError(
                f"{name} is not in the Poincaré ball of radius {radius.item():g}: {description}. "
                "Check curvature=, and keep points inside the ball, as geoopt's projx does."
            )
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"a has {a.shape[1]} dimensions and b has {b.shape[1]}: they must be in the same space.")
    points = torch.cat(scaled)
    squared_norms = points.square().sum(dim=1)
    # The values of the exact gaps, with the gradient of 1 - |x|².
    exact_gaps = torch.from_numpy(np.concatenate(gaps)) - (squared_norms - squared_norms.detach())
    return Batches(points, len(a), exact_gaps, radius)


def compute_distances(offsets: torch.Tensor, gap_products: torch.Tensor) -> torch.Tensor:
    """Return hyperbolic distances, from the coordinate differences `offsets` (last axis) and the `gap_products`."""
    return 2 * torch.asinh(torch.sqrt(offsets.square().sum(dim=-1) / gap_products + _EPSILON))


def cast_like_inputs(loss: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Cast `loss` to the promoted dtype of `a` and `b`, and move it to the device of `a`."""
    return loss.to(torch.promote_types(a.dtype, b.dtype)).to(a.device)
