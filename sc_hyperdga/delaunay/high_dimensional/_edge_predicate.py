"""The floating-point test of whether two sites a and b are adjacent, in any dimension.

The balls through a and b have their centres on the bisector. Take the Klein model of the bisector about the midpoint
of a and b, with points k, |k| < 1. Another site x is outside the ball if and only if the *constraint* k · V(x) < ρ(x)
holds. With δ = x - a (or x - b, if b is nearer), P = (x - a) · (x - b), s = |a - b|², and a⊥ the component of a
orthogonal to b - a,

    V = δ - a⊥ (P + a⊥ · δ s / (H + J)) / H,    ρ = (J P + s a⊥ · δ) / (H G),

where G² = gap(a) gap(b), H² = s + G² and 2J = s + gap(a) + gap(b). The numerator of ρ is also
(|x - a|² gap(b) + |x - b|² gap(a) - s gap(x)) / 2. The form with less cancellation is used, so the test is as accurate
at the boundary as at the centre. The pair is an edge if the feasible k of least norm is in the unit ball.
"""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from ..._compile import Index, jit_fastmath, jit_inline, jit_internal
from ._least_norm import ActiveSet, allocate_active_set, enforce_constraint

MARGIN = 1e-11
"""A site that is within about this angle of a sphere is treated as lying on it."""

_NEAR_DUPLICATE_TOLERANCE = 1e-7
"""A site within this fraction of |a - b| of a or b is a *near-duplicate*. A relaxed test admits it by this angle.

It is well above `MARGIN`, at which the Voronoi cell between near-duplicates becomes too thin to resolve. Relaxing the
constraints of all sites would accept every pair of cospherical sites.
"""

TILE_SIZE = 32
"""Sites per tile, a power of two. Larger tiles suit SIMD instructions, but need more padding."""

PADDING_COORDINATE = 9.0
"""The coordinate of the unused entries of a tile, far outside the unit ball."""

_MAX_CONSTRAINTS = 256
"""The capacity of the constraint buffer. A larger one saves scans of the sites, but every iteration checks each row."""

_MAX_ITERATIONS = 100_000
"""A test that reaches this iteration count is assumed to be cycling."""

_SCAN_GROWTH_FACTOR = 8
"""The growth of the scanned tile count after a ball is found empty. Higher values favour edges, lower non-edges."""

_RELATIVE_RADIUS_TOLERANCE = 1e-7
_ABSOLUTE_RADIUS_TOLERANCE = 1e-14
"""Within these of the radius, the constraint decides, not the Euclidean distance. Wider ones cost more constraints."""

_COLLECT_MARGIN_FRACTION = 0.5
_ENFORCE_MARGIN_FRACTION = 0.75
"""The minimum slack, as a fraction of the margin. The second is higher, so a collected constraint is enforced."""

_K_ROUNDING_MARGIN = 2e-3 * MARGIN
"""The additional margin for rounding error in k, per unit of |k|."""

_MIN_SQUARED_NORM = 1e-300
"""Prevents division by 0 when a normal has length 0."""


class ConstraintSites(NamedTuple):
    """The sites that must be outside a ball.

    The coordinates of site ``indices[i]`` are ``tiles[i // TILE_SIZE, i % TILE_SIZE :: TILE_SIZE]``. Unused entries
    are moved outside the unit ball by `PADDING_COORDINATE`.
    """

    indices: np.ndarray
    tiles: np.ndarray


class Workspace(NamedTuple):
    """Scratch arrays for one thread."""

    active_set: ActiveSet
    a_perp: np.ndarray
    """a⊥."""
    center: np.ndarray
    """The Euclidean centre of the current ball."""
    constraints: np.ndarray
    """Each row is a unit normal, an offset and the margin of the offset."""
    is_relaxed: bool
    """Whether to also accept pairs that only near-duplicates may block. See `_NEAR_DUPLICATE_TOLERANCE`."""


class _Bisector(NamedTuple):
    """The terms of the module's formula that depend only on a and b."""

    a: int
    b: int
    s: float
    inverse_h: float
    """1 / H."""
    inverse_hg: float
    """1 / (H G)."""
    j: float
    s_over_h_plus_j: float
    """s / (H + J)."""


@jit_internal
def allocate_workspace(d: int, is_relaxed: bool) -> Workspace:
    """Allocate the scratch arrays for edge tests in `d` dimensions."""
    return Workspace(allocate_active_set(d), np.empty(d), np.empty(d), np.empty((_MAX_CONSTRAINTS, d + 2)), is_relaxed)


@jit_inline
def fill_tiles(axes: Sized, sites: np.ndarray, constraint_sites: ConstraintSites, n_sites: int) -> None:
    """Copy the coordinates of the first `n_sites` of `constraint_sites` into its tiles, and pad the last tile."""
    for i in range(TILE_SIZE):
        constraint_sites.tiles[np.uint64(n_sites // TILE_SIZE), i] = PADDING_COORDINATE
    for i in range(n_sites):
        for k in range(len(axes)):
            constraint_sites.tiles[i // TILE_SIZE, k * TILE_SIZE + i % TILE_SIZE] = sites[
                constraint_sites.indices[i], k
            ]


@jit_inline
def _initialize_bisector(
    axes: Sized, sites: np.ndarray, gaps: np.ndarray, a: int, b: int, workspace: Workspace
) -> _Bisector:
    """Return the bisector of `a` and `b`. In `workspace`, set k = 0 and constrain k to be orthogonal to b - a."""
    s = 0.0
    projection = 0.0
    basis = workspace.active_set.basis
    for k in range(len(axes)):
        basis[0, k] = sites[b, k] - sites[a, k]
        s += basis[0, k] ** 2
        projection += basis[0, k] * sites[a, k]
    inverse_norm = 1 / np.sqrt(s)
    for k in range(len(axes)):
        basis[0, k] *= inverse_norm
        workspace.a_perp[k] = sites[a, k] - projection * inverse_norm * basis[0, k]
        workspace.active_set.solution[k] = 0
    h = np.sqrt(s + gaps[a] * gaps[b])
    j = (s + gaps[a] + gaps[b]) / 2
    return _Bisector(a, b, s, 1 / h, 1 / (h * np.sqrt(gaps[a] * gaps[b])), j, s / (h + j))


@jit_inline
def _compute_ball(axes: Sized, sites: np.ndarray, bisector: _Bisector, workspace: Workspace) -> float:
    """Write the Euclidean centre of the current ball to `workspace.center`, and return its radius."""
    solution = workspace.active_set.solution
    projection = 0.0
    squared_radius = 0.0
    for k in range(len(axes)):
        projection += solution[k] * workspace.a_perp[k] * bisector.inverse_h
    scale = 1 / (bisector.j * bisector.inverse_hg + projection)
    shift = projection * bisector.s_over_h_plus_j + bisector.s * bisector.inverse_hg
    for k in range(len(axes)):
        offset = (sites[bisector.b, k] - sites[bisector.a, k] + (solution[k] - workspace.a_perp[k] * shift) * scale) / 2
        workspace.center[k] = sites[bisector.a, k] + offset
        squared_radius += offset**2
    return np.sqrt(squared_radius)


class _SiteTerms(NamedTuple):
    """The terms of the module's formula that depend on a site x."""

    sq_distance_a: float
    """|x - a|²."""
    sq_distance_b: float
    """|x - b|²."""
    p: float
    nearer_endpoint: int
    """The nearer of a and b, which is the origin of δ."""
    a_perp_dot_delta: float
    """a⊥ · δ."""


@jit_inline
def _compute_site_terms(axes: Sized, sites: np.ndarray, bisector: _Bisector, x: int, a_perp: np.ndarray) -> _SiteTerms:
    sq_distance_a = sq_distance_b = p = a_perp_dot_delta = 0.0
    for k in range(len(axes)):
        x_minus_a = sites[x, k] - sites[bisector.a, k]
        x_minus_b = sites[x, k] - sites[bisector.b, k]
        sq_distance_a += x_minus_a**2
        sq_distance_b += x_minus_b**2
        p += x_minus_a * x_minus_b
    nearer_endpoint = bisector.a if sq_distance_a < sq_distance_b else bisector.b
    for k in range(len(axes)):
        a_perp_dot_delta += (sites[x, k] - sites[nearer_endpoint, k]) * a_perp[k]
    return _SiteTerms(sq_distance_a, sq_distance_b, p, nearer_endpoint, a_perp_dot_delta)


@jit_inline
def _compute_rho_numerator(gaps: np.ndarray, bisector: _Bisector, x: int, terms: _SiteTerms) -> tuple[float, float]:
    """Return the numerator of ρ(x) in the form with less cancellation, and the magnitude of that form's terms."""
    magnitude = bisector.j * np.sqrt(terms.sq_distance_a * terms.sq_distance_b)
    minuend = (terms.sq_distance_a * gaps[bisector.b] + terms.sq_distance_b * gaps[bisector.a]) / 2
    subtrahend = bisector.s * gaps[x] / 2
    if minuend + subtrahend < magnitude:
        return minuend - subtrahend, minuend + subtrahend
    return bisector.j * terms.p + bisector.s * terms.a_perp_dot_delta, magnitude


@jit_inline
def _write_constraint(
    axes: Sized, sites: np.ndarray, gaps: np.ndarray, bisector: _Bisector, x: int, workspace: Workspace, row: int
) -> None:
    """Write the constraint k · V(x) < ρ(x), divided by |V|, to ``workspace.constraints[row]``."""
    d = len(axes)
    terms = _compute_site_terms(axes, sites, bisector, x, workspace.a_perp)

    shift = terms.p + terms.a_perp_dot_delta * bisector.s_over_h_plus_j
    squared_norm = _MIN_SQUARED_NORM
    for k in range(d):
        workspace.constraints[row, k] = (
            sites[x, k] - sites[terms.nearer_endpoint, k] - workspace.a_perp[k] * shift * bisector.inverse_h
        )
        squared_norm += workspace.constraints[row, k] ** 2
    inverse_norm = 1 / np.sqrt(squared_norm)
    for k in range(d):
        workspace.constraints[row, k] *= inverse_norm

    numerator, magnitude = _compute_rho_numerator(gaps, bisector, x, terms)
    if (
        workspace.is_relaxed
        and min(terms.sq_distance_a, terms.sq_distance_b) < _NEAR_DUPLICATE_TOLERANCE**2 * bisector.s
    ):
        numerator += _NEAR_DUPLICATE_TOLERANCE * magnitude
    workspace.constraints[row, d] = numerator * bisector.inverse_hg * inverse_norm
    workspace.constraints[row, d + 1] = MARGIN * magnitude * bisector.inverse_hg * inverse_norm


@jit_fastmath
def _compute_violation(axes: Sized, workspace: Workspace, row: int, norm: float, margin_fraction: float) -> float:
    """Return the distance that k, of length `norm`, must move to satisfy constraint `row` with its full margin.

    Return 0 if the slack is at least `margin_fraction` of the margin, so that the iteration terminates on ties.
    """
    slack = workspace.constraints[row, len(axes)]
    margin = workspace.constraints[row, len(axes) + 1]
    for k in range(len(axes)):
        slack -= workspace.constraints[row, k] * workspace.active_set.solution[k]
    if slack < margin_fraction * (margin + _K_ROUNDING_MARGIN * norm):
        return margin + MARGIN * norm - slack
    return 0.0


@jit_fastmath
def _compute_sq_distance(axes: Sized, tile: np.ndarray, i: int, center: np.ndarray) -> float:
    sq_distance = 0.0
    for k in range(len(axes)):
        sq_distance += (tile[np.uint64(k * TILE_SIZE + i)] - center[k]) ** 2
    return sq_distance


@jit_inline
def _find_nearest_in_tile(axes: Sized, tile: np.ndarray, center: np.ndarray) -> tuple[int, Index]:
    """Return the index in `tile` of the site nearest to `center`, and its squared distance.

    Positive floats are ordered like their bit patterns, so one vectorised integer minimum finds both.
    """
    min_bits = 2**63 - 1
    for i in range(len(tile) // len(axes)):  # a loop of constant length would be unrolled and not vectorised
        bits = int(np.float64(_compute_sq_distance(axes, tile, i, center)).view(np.int64))
        min_bits = min(min_bits, (bits & -TILE_SIZE) | i)  # the index replaces the lowest bits
    return min_bits & (TILE_SIZE - 1), np.int64(min_bits).view(np.float64)


@jit_inline
def _collect_constraints(
    axes: Sized,
    sites: np.ndarray,
    gaps: np.ndarray,
    bisector: _Bisector,
    constraint_sites: ConstraintSites,
    n_tiles: int,
    norm: float,
    workspace: Workspace,
    n_constraints: int,
) -> int:
    """Append the constraint of the innermost site in the current ball, from each of the first `n_tiles` tiles.

    Return the new value of `n_constraints`.
    """
    radius = _compute_ball(axes, sites, bisector, workspace)
    outer_sq_radius = (radius * (1 + _RELATIVE_RADIUS_TOLERANCE) + _ABSOLUTE_RADIUS_TOLERANCE) ** 2
    inner_sq_radius = max(radius * (1 - _RELATIVE_RADIUS_TOLERANCE) - _ABSOLUTE_RADIUS_TOLERANCE, 0.0) ** 2
    for tile in range(n_tiles):
        nearest, sq_distance = _find_nearest_in_tile(axes, constraint_sites.tiles[tile], workspace.center)
        if sq_distance < outer_sq_radius:
            # If even the nearest site is within the tolerance of the radius, any site of the tile may be inside.
            start, stop = (nearest, nearest + 1) if sq_distance < inner_sq_radius else (0, TILE_SIZE)
            for i in range(start, stop):
                if not _compute_sq_distance(axes, constraint_sites.tiles[tile], i, workspace.center) < outer_sq_radius:
                    continue
                x = constraint_sites.indices[tile * TILE_SIZE + i]
                if x == bisector.a or x == bisector.b:
                    continue
                _write_constraint(axes, sites, gaps, bisector, x, workspace, n_constraints)
                if _compute_violation(axes, workspace, n_constraints, norm, _COLLECT_MARGIN_FRACTION) > 0:
                    n_constraints += 1
                if n_constraints == _MAX_CONSTRAINTS:
                    return n_constraints
    return n_constraints


@jit_inline
def _find_most_violated_constraint(
    axes: Sized, workspace: Workspace, n_constraints: int, norm: float
) -> tuple[int, float]:
    """Return the row of the most violated constraint, and its violation, which is 0 if k satisfies all constraints."""
    max_row = 0
    max_violation = 0.0
    for row in range(n_constraints):
        violation = _compute_violation(axes, workspace, row, norm, _ENFORCE_MARGIN_FRACTION)
        if violation > max_violation:
            max_row = row
            max_violation = violation
    return max_row, max_violation


@jit_inline
def is_edge(
    axes: Sized,
    sites: np.ndarray,
    gaps: np.ndarray,
    a: int,
    b: int,
    constraint_sites: ConstraintSites,
    n_sites: int,
    workspace: Workspace,
) -> bool:
    """Return whether a ball through `a` and `b` excludes the first `n_sites` of `constraint_sites`.

    The scan covers a geometrically growing prefix of the tiles.
    """
    bisector = _initialize_bisector(axes, sites, gaps, a, b, workspace)
    if not bisector.s > 0:  # the squared distance between `a` and `b` underflows
        return True
    n_tiles = (n_sites + TILE_SIZE - 1) // TILE_SIZE
    n_scanned = min(1, n_tiles)
    n_active = 1
    n_constraints = 0
    norm = 0.0
    for _ in range(_MAX_ITERATIONS):
        row, violation = _find_most_violated_constraint(axes, workspace, n_constraints, norm)
        if violation:
            n_active, norm = enforce_constraint(
                axes, workspace.active_set, n_active, workspace.constraints, row, violation
            )
            if not n_active:
                return False
            continue

        # All collected constraints are satisfied. Discard them if the buffer is half full, and scan for violated ones.
        n_retained = n_constraints if n_constraints < _MAX_CONSTRAINTS // 2 else 0
        n_constraints = _collect_constraints(
            axes, sites, gaps, bisector, constraint_sites, n_scanned, norm, workspace, n_retained
        )
        if n_constraints == n_retained:
            if n_scanned == n_tiles:
                return True
            n_scanned = min(_SCAN_GROWTH_FACTOR * n_scanned, n_tiles)
    raise RuntimeError("A Delaunay edge test reached its iteration limit. Please report this with the input points.")
