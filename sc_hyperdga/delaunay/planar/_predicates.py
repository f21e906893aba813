"""The exact geometric predicates of the planar graph. Points are complex numbers.

Each predicate evaluates a polynomial in floating point, and again exactly if the value is within its error bound. The
bounds of the orientation and incircle tests are Shewchuk's (1997), rounded up; `_UNDERFLOW_ERROR` covers underflow.
"""

import numpy as np

from ..._compile import jit_inline, jit_internal
from ...geometry import exact

# A larger bound only makes more cases fall back to exact arithmetic. A smaller one risks a wrong sign.
_ORIENTATION_ERROR = 4e-16
_INCIRCLE_ERROR = 1.2e-15
_HERON_ERROR = 1e-14
"""The sides in `find_blocking_vertex` are accurate to 1e-15, and so its polynomial to 4e-15 of their squared sum."""
_UNDERFLOW_ERROR = 1e-290

_ExactVector = tuple[np.ndarray, np.ndarray]
"""The coordinates x and y, as exact numbers."""


@jit_internal
def _subtract_points(p: complex, origin: complex) -> _ExactVector:
    x = exact.add(exact.from_float(p.real), exact.from_float(origin.real), -1.0)
    y = exact.add(exact.from_float(p.imag), exact.from_float(origin.imag), -1.0)
    return x, y


@jit_internal
def _compute_cross_product(u: _ExactVector, v: _ExactVector) -> np.ndarray:
    return exact.add(exact.multiply(u[0], v[1]), exact.multiply(u[1], v[0]), -1.0)


@jit_internal
def _scale_squared_norm(u: _ExactVector, factor: np.ndarray) -> np.ndarray:
    squared_norm = exact.add(exact.multiply(u[0], u[0]), exact.multiply(u[1], u[1]), 1.0)
    return exact.multiply(squared_norm, factor)


@jit_inline
def compute_squared_norm(z: complex) -> float:
    """Return |z|²."""
    return z.real * z.real + z.imag * z.imag


@jit_internal
def _compute_exact_orientation(a: complex, b: complex, c: complex) -> float:
    if a.real == b.real == c.real or a.imag == b.imag == c.imag:  # the most common degeneracy in rounded coordinates
        return 0.0
    return exact.get_sign(_compute_cross_product(_subtract_points(a, c), _subtract_points(b, c)))


@jit_inline
def compute_orientation(a: complex, b: complex, c: complex) -> float:
    """Return a positive number if `a`, `b`, `c` are counterclockwise, and 0 if they are collinear."""
    u = a - c
    v = b - c
    left = u.real * v.imag
    right = u.imag * v.real
    if abs(left - right) > _ORIENTATION_ERROR * (abs(left) + abs(right)) + _UNDERFLOW_ERROR:
        return left - right
    return _compute_exact_orientation(a, b, c)


@jit_inline
def _is_rectangle(a: complex, b: complex, c: complex, d: complex) -> bool:
    """Return whether `a`, `b`, `c`, `d` are consecutive vertices of an axis-aligned rectangle."""
    corner = complex(a.real, c.imag)
    opposite_corner = complex(c.real, a.imag)
    return (b == corner and d == opposite_corner) or (b == opposite_corner and d == corner)


@jit_internal
def _compute_exact_incircle(a: complex, b: complex, c: complex, d: complex) -> float:
    # The most common degeneracy in rounded coordinates.
    if _is_rectangle(a, b, c, d) or _is_rectangle(b, c, a, d) or _is_rectangle(c, a, b, d):
        return 0.0
    u = _subtract_points(a, d)
    v = _subtract_points(b, d)
    w = _subtract_points(c, d)
    partial_sum = exact.add(
        _scale_squared_norm(u, _compute_cross_product(v, w)), _scale_squared_norm(v, _compute_cross_product(w, u)), 1.0
    )
    return exact.get_sign(exact.add(partial_sum, _scale_squared_norm(w, _compute_cross_product(u, v)), 1.0))


@jit_inline
def compute_incircle(a: complex, b: complex, c: complex, d: complex) -> float:
    """Return a positive number if `d` is inside the circle through the counterclockwise `a`, `b`, `c`; 0 if on it."""
    u = a - d
    v = b - d
    w = c - d
    uu = compute_squared_norm(u)
    vv = compute_squared_norm(v)
    ww = compute_squared_norm(w)
    determinant = (
        uu * (v.real * w.imag - v.imag * w.real)
        + vv * (w.real * u.imag - w.imag * u.real)
        + ww * (u.real * v.imag - u.imag * v.real)
    )
    # Shewchuk's sum of absolute terms is at most |u||v||w| (|u| + |v| + |w|), and so at most the sum used here.
    if abs(determinant) > _INCIRCLE_ERROR * (uu * vv + ww * (uu + vv)) + _UNDERFLOW_ERROR:
        return determinant
    return _compute_exact_incircle(a, b, c, d)


@jit_internal
def _compute_exact_side(apex: complex, p: complex, q: complex) -> np.ndarray:
    gap = exact.subtract_square(exact.subtract_square(exact.from_float(1.0), apex.real), apex.imag)
    return _scale_squared_norm(_subtract_points(p, q), gap)


@jit_internal
def _find_blocking_vertex_exactly(a: complex, b: complex, c: complex) -> int:
    sides = _compute_exact_side(a, b, c), _compute_exact_side(b, c, a), _compute_exact_side(c, a, b)
    for k in range(3):
        next_side = sides[(k + 1) % 3]
        previous_side = sides[(k + 2) % 3]
        excess = exact.add(exact.add(next_side, previous_side, 1.0), sides[k], -1.0)
        if exact.get_sign(excess) < 0:  # side k exceeds the sum of the other two, so only it can be blocked
            heron = exact.add(exact.multiply(excess, excess), exact.multiply(next_side, previous_side), -4.0)
            return k if exact.get_sign(heron) >= 0 else -1
    return -1


@jit_inline
def find_blocking_vertex(a: complex, b: complex, c: complex, gap_a: float, gap_b: float, gap_c: float) -> int:
    """Return the vertex (0, 1 or 2) that is on or in every hyperbolic circle through the other two, or -1.

    Each `side_*` is proportional to sinh²(length / 2). A hyperbolic triangle has a circumcircle if and only if their
    square roots satisfy the triangle inequality, which Heron's formula tests. Otherwise its longest side is blocked.
    """
    side_a = compute_squared_norm(b - c) * gap_a
    side_b = compute_squared_norm(c - a) * gap_b
    side_c = compute_squared_norm(a - b) * gap_c
    excess = side_a + side_b - side_c
    side_sum = side_a + side_b + side_c
    heron = excess * excess - 4 * side_a * side_b
    error_bound = _HERON_ERROR * side_sum * side_sum + _UNDERFLOW_ERROR
    if heron < -error_bound:
        return -1
    if heron > error_bound:
        if excess < 0:
            return 2
        return 0 if side_a > side_b else 1
    return _find_blocking_vertex_exactly(a, b, c)
