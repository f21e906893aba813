"""The least-norm solution of linear inequality constraints, by the dual active set method of Goldfarb and Idnani.

The norm never decreases as constraints are added, so the search can stop as soon as the solution leaves the unit ball.

Functions take `axes`, a tuple whose length is the dimension, which lets the compiler unroll their loops.
"""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from ..._compile import jit_fastmath, jit_internal

_MAX_SQUARED_NORM = 1 - 1e-14
"""A solution whose squared norm reaches this value is outside the open unit ball, up to rounding error."""

_DEPENDENCE_TOLERANCE = 1e-13
"""A unit normal this close to the active normals' span is dependent. Lower values mistake rounding for a direction."""

_REORTHOGONALIZATION_THRESHOLD = 1e-4
"""A squared residual up to this value gets a second Gram–Schmidt pass. Higher values are more accurate but slower."""


class ActiveSet(NamedTuple):
    """The constraints that hold with equality. Normal j is ``sum(coefficients[j, i] * basis[i] for i <= j)``.

    Entry 0 is a direction to which `solution` stays orthogonal. It is never dropped.
    """

    solution: np.ndarray
    basis: np.ndarray
    coefficients: np.ndarray
    multipliers: np.ndarray
    """The Lagrange multipliers. A constraint is dropped when its multiplier reaches 0."""
    dual_direction: np.ndarray
    """The decrease of each multiplier per unit increase of that of the entering constraint."""


@jit_internal
def allocate_active_set(d: int) -> ActiveSet:
    """Allocate an uninitialised active set for `d` dimensions."""
    return ActiveSet(np.empty(d), np.empty((d + 1, d)), np.empty((d + 1, d + 1)), np.empty(d + 1), np.empty(d + 1))


@jit_fastmath
def _orthogonalize_row(axes: Sized, basis: np.ndarray, coefficients: np.ndarray, n: int) -> float:
    """Orthogonalise ``basis[n]`` against ``basis[:n]``. Return the squared residual, or 0 if the row is dependent."""
    for i in range(n):
        coefficients[n, i] = 0
    squared_residual = 1.0
    for _ in range(2):
        for i in range(n):
            projection = 0.0
            for k in range(len(axes)):
                projection += basis[i, k] * basis[n, k]
            coefficients[n, i] += projection
            for k in range(len(axes)):
                basis[n, k] -= projection * basis[i, k]
        squared_residual = 0.0
        for k in range(len(axes)):
            squared_residual += basis[n, k] ** 2
        if squared_residual > _REORTHOGONALIZATION_THRESHOLD or n == len(axes):
            break
    return squared_residual if squared_residual > _DEPENDENCE_TOLERANCE**2 and n < len(axes) else 0.0


@jit_fastmath
def _drop_constraint(axes: Sized, active_set: ActiveSet, index: int, n: int) -> None:
    """Remove entry `index` of the `n` active constraints, and restore the triangular form with Givens rotations."""
    _, basis, coefficients, multipliers, _ = active_set
    for j in range(index, n - 1):
        multipliers[j] = multipliers[j + 1]
        inverse_norm = 1 / np.sqrt(coefficients[j + 1, j] ** 2 + coefficients[j + 1, j + 1] ** 2)
        cos = coefficients[j + 1, j] * inverse_norm
        sin = coefficients[j + 1, j + 1] * inverse_norm
        for i in range(j + 1, n):
            x = coefficients[i, j]
            y = coefficients[i, j + 1]
            coefficients[i, j] = cos * x + sin * y
            coefficients[i, j + 1] = cos * y - sin * x
        for k in range(len(axes)):
            x = basis[j, k]
            y = basis[j + 1, k]
            basis[j, k] = cos * x + sin * y
            basis[j + 1, k] = cos * y - sin * x
        for i in range(j + 1):
            coefficients[j, i] = coefficients[j + 1, i]


@jit_fastmath
def enforce_constraint(
    axes: Sized, active_set: ActiveSet, n: int, normals: np.ndarray, row: int, violation: float
) -> tuple[int, float]:
    """Reduce the solution's component along the unit normal ``normals[row]`` by `violation`.

    `n` is the number of active constraints. Return its new value, or 0 if no point of the unit ball is feasible, and
    the norm of the solution.
    """
    solution, basis, coefficients, multipliers, dual_direction = active_set
    entering_multiplier = 0.0
    while True:
        for k in range(len(axes)):
            basis[n, k] = normals[row, k]
        squared_residual = _orthogonalize_row(axes, basis, coefficients, n)

        # The full step satisfies the entering constraint. A partial step ends where a multiplier reaches 0 first.
        step_length = violation / squared_residual if squared_residual else np.inf
        leaving_index = 0
        for j in range(n - 1, 0, -1):
            remainder = coefficients[n, j]
            for i in range(j + 1, n):
                remainder -= coefficients[i, j] * dual_direction[i]
            dual_direction[j] = remainder / coefficients[j, j]
            if dual_direction[j] > 0 and multipliers[j] < step_length * dual_direction[j]:
                step_length = multipliers[j] / dual_direction[j]
                leaving_index = j

        # A normal in the span of the active normals changes only the multipliers.
        squared_norm = 0.0
        primal_step = step_length if squared_residual else 0.0
        for k in range(len(axes)):
            solution[k] -= primal_step * basis[n, k]
            squared_norm += solution[k] ** 2
        if step_length == np.inf or not squared_norm < _MAX_SQUARED_NORM:
            return 0, 1.0
        for j in range(1, n):
            multipliers[j] -= step_length * dual_direction[j]
        entering_multiplier = entering_multiplier + step_length
        violation = violation - step_length * squared_residual

        if not leaving_index:  # a full step, so the entering constraint becomes active
            multipliers[n] = entering_multiplier
            coefficients[n, n] = np.sqrt(squared_residual)
            for k in range(len(axes)):
                basis[n, k] *= 1 / coefficients[n, n]
            return n + 1, np.sqrt(squared_norm)
        _drop_constraint(axes, active_set, leaving_index, n)
        n -= 1
