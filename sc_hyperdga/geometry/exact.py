"""Exact sums and products of floats, for the few signs that floating-point arithmetic cannot determine.

A number is an int64 array ``[e, d0, d1, ...]`` that represents the sum of ``d_i * BASE**(e + i)``. Digits lie in
``[-BASE/2, BASE/2)`` and the last is not 0, so it determines the sign. Unlike floating-point expansions, these numbers
cannot underflow.
"""

import math

import numpy as np

from .._compile import jit_internal

_DIGIT_BITS = 28
"""Bits per digit. An int64 holds a sum of 512 digit products; a polynomial of degree 8 in floats needs at most 160."""
_MANTISSA_BITS = 53
_HALF_BASE = 1 << (_DIGIT_BITS - 1)


@jit_internal
def _allocate_number(exponent: int, n_digits: int) -> np.ndarray:
    number = np.empty(n_digits + 1, np.int64)
    number[0] = exponent
    for i in range(1, n_digits + 1):
        number[i] = 0
    return number


@jit_internal
def _propagate_carries(number: np.ndarray) -> np.ndarray:
    """Propagate carries so that each digit of `number` is in range, in place, and drop leading zeros."""
    carry = 0
    length = 1
    for i in range(1, len(number)):
        total = number[i] + carry
        carry = (total + _HALF_BASE) >> _DIGIT_BITS
        number[i] = total - (carry << _DIGIT_BITS)
        if number[i] != 0:
            length = i + 1
    return number[:length]


@jit_internal
def from_float(x: float) -> np.ndarray:
    """Convert the finite float `x` to an exact number."""
    fraction, exponent = math.frexp(x)
    mantissa = int(fraction * 2.0**_MANTISSA_BITS)
    shift = (exponent - _MANTISSA_BITS) % _DIGIT_BITS
    number = _allocate_number((exponent - _MANTISSA_BITS) // _DIGIT_BITS, 3)
    number[1] = (mantissa & (2 * _HALF_BASE - 1)) << shift
    number[2] = (mantissa >> _DIGIT_BITS) << shift
    return _propagate_carries(number)


@jit_internal
def to_float(a: np.ndarray) -> float:
    """Round `a` to a float, within two units in the last place."""
    value = 0.0
    for i in range(1, len(a)):
        value = value * 2.0**-_DIGIT_BITS + a[i]
    return math.ldexp(value, int(_DIGIT_BITS * (a[0] + len(a) - 2)))


@jit_internal
def get_sign(a: np.ndarray) -> float:
    """Return the sign of `a`: -1, 0 or 1."""
    if len(a) == 1:
        return 0.0
    return 1.0 if a[-1] > 0 else -1.0


@jit_internal
def add(a: np.ndarray, b: np.ndarray, factor: float) -> np.ndarray:
    """Return ``a + factor * b``, for a small integer-valued `factor`."""
    min_exponent = min(a[0], b[0])
    total = _allocate_number(min_exponent, max(a[0] + len(a), b[0] + len(b)) - min_exponent)
    for i in range(1, len(a)):
        total[a[0] - min_exponent + i] = a[i]
    for i in range(1, len(b)):
        total[b[0] - min_exponent + i] += int(factor) * b[i]
    return _propagate_carries(total)


@jit_internal
def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ``a * b``."""
    product = _allocate_number(a[0] + b[0], len(a) + len(b) - 1)
    for i in range(1, len(a)):
        for j in range(1, len(b)):
            product[i + j - 1] += a[i] * b[j]
    return _propagate_carries(product)


@jit_internal
def subtract_square(a: np.ndarray, x: float) -> np.ndarray:
    """Return ``a - x**2``."""
    number = from_float(x)
    return add(a, multiply(number, number), -1.0)
