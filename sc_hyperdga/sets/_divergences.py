"""Divergences between diagonal Gaussians, and their gradients.

Both depend, on each axis, only on ρ = log(σ_j / σ_i) and on δ² = (μ_i - μ_j)² / (σ_i σ_j).

Jensen-Shannon needs no sampling. In bits, it is 1 - ∫ κ(ω) Re C(ω) dω, where κ(ω) is proportional to
sech(πω) / (1 + 4ω²), and C(ω) = ∫ p^(½ + iω) q^(½ - iω) dx. For Gaussians, with D = cosh ρ + 2iω sinh ρ,

    C(ω) = Π exp(iωρ - (¼ + ω²) δ² / 2D) / √D.

κ decays exponentially, so six quadrature nodes give three decimals in any dimension.
"""

from typing import NamedTuple

import numpy as np

from .._compile import jit_inline, jit_kernel

_NODES = 0.3 * np.arange(0.5, 6)
_WEIGHTS = 1 / (np.cosh(np.pi * _NODES) * (1 + 4 * _NODES**2))
_WEIGHTS /= _WEIGHTS.sum()
_SATURATION_DISTANCE = 14.0
"""Above this Bhattacharyya distance, the Jensen-Shannon divergence is 1 to six decimals."""

# Column indices of the kernels' scratch arrays `axis_terms` and `derivatives`, which have one row per axis.
_DELTA_SQUARE, _COSH, _SINH = range(3)
_D_DELTA_SQUARE, _D_RHO = range(2)


class Gaussians(NamedTuple):
    """Parameters of diagonal Gaussians, with one row per Gaussian and one column per axis."""

    means: np.ndarray
    stds: np.ndarray
    log_stds: np.ndarray


class PairSums(NamedTuple):
    """The two sums over pairs that determine the squared error, and their gradients.

    Index 0 of a gradient is with respect to the means, and index 1 with respect to the log stds.
    """

    dot: float
    """Σ target · value."""
    half_square: float
    """Σ value² / 2."""
    dot_gradient: np.ndarray
    half_square_gradient: np.ndarray


@jit_inline
def _is_saturated(g: Gaussians, i: int, j: int) -> bool:
    distance = 0.0
    for k in range(g.means.shape[1]):
        distance += (g.means[i, k] - g.means[j, k]) ** 2 / (g.stds[i, k] ** 2 + g.stds[j, k] ** 2)
    return distance > 4 * _SATURATION_DISTANCE


@jit_inline
def _compute_axis_terms(g: Gaussians, i: int, j: int, axis_terms: np.ndarray) -> float:
    """Write δ², cosh ρ and sinh ρ of each axis to `axis_terms`, and return the sum of ρ."""
    rho_sum = 0.0
    for k in range(len(axis_terms)):
        scale = 1 / (g.stds[i, k] * g.stds[j, k])
        axis_terms[k, _DELTA_SQUARE] = (g.means[i, k] - g.means[j, k]) ** 2 * scale
        axis_terms[k, _COSH] = (g.stds[j, k] ** 2 + g.stds[i, k] ** 2) * scale / 2
        axis_terms[k, _SINH] = (g.stds[j, k] ** 2 - g.stds[i, k] ** 2) * scale / 2
        rho_sum += g.log_stds[j, k] - g.log_stds[i, k]
    return rho_sum


@jit_inline
def _compute_jensen_shannon(axis_terms: np.ndarray, rho: float, derivatives: np.ndarray) -> float:
    """Return the divergence, and write its derivatives with respect to δ² and ρ of each axis to `derivatives`."""
    value = 1.0
    for k in range(len(axis_terms)):
        derivatives[k, _D_DELTA_SQUARE] = derivatives[k, _D_RHO] = 0
    for node in range(len(_NODES)):
        omega = _NODES[node]
        rate = (0.25 + omega * omega) / 2
        exponent = complex(0, omega * rho)
        term = complex(_WEIGHTS[node])
        for k in range(len(axis_terms)):
            x = axis_terms[k, _COSH]
            y = 2 * omega * axis_terms[k, _SINH]
            inverse_square = 1 / (x * x + y * y)
            # D is x + iy, and `real` is the real part of 1 / √D.
            real = np.sqrt((x * inverse_square + np.sqrt(inverse_square)) / 2)
            term *= complex(real, -y * inverse_square / (2 * real))
            exponent -= complex(x, -y) * (rate * axis_terms[k, _DELTA_SQUARE] * inverse_square)
        term *= complex(np.cos(exponent.imag), np.sin(exponent.imag)) * np.exp(exponent.real)
        value -= term.real
        for k in range(len(axis_terms)):
            x = axis_terms[k, _COSH]
            y = 2 * omega * axis_terms[k, _SINH]
            inverse = complex(x, -y) * (1 / (x * x + y * y))
            d_rho = (
                complex(axis_terms[k, _SINH], 2 * omega * x)
                * inverse
                * (rate * axis_terms[k, _DELTA_SQUARE] * inverse - 0.5)
                + 1j * omega
            )
            derivatives[k, _D_DELTA_SQUARE] += rate * (term * inverse).real
            derivatives[k, _D_RHO] -= (term * d_rho).real
    return value


@jit_inline
def _compute_kullback_leibler(axis_terms: np.ndarray, rho: float, derivatives: np.ndarray) -> float:
    value = rho
    for k in range(len(axis_terms)):
        cosh = axis_terms[k, _COSH]
        sinh = axis_terms[k, _SINH]
        ratio = 1 / (cosh + sinh) if sinh > 0 else cosh - sinh  # σ_i / σ_j, in the form that avoids cancellation
        value += (ratio * (ratio + axis_terms[k, _DELTA_SQUARE]) - 1) / 2
        derivatives[k, _D_DELTA_SQUARE] = ratio / 2
        derivatives[k, _D_RHO] = 1 - ratio * (ratio + axis_terms[k, _DELTA_SQUARE] / 2)
    return value


@jit_inline
def compute_divergence(
    g: Gaussians, is_js: bool, i: int, j: int, axis_terms: np.ndarray, derivatives: np.ndarray
) -> tuple[float, bool]:
    """Return the divergence of Gaussian `i` from Gaussian `j`, and whether `derivatives` was written.

    `axis_terms` and `derivatives` are d × 3 scratch arrays.
    """
    if i == j:
        return 0.0, False
    if is_js and _is_saturated(g, i, j):
        return 1.0, False
    rho = _compute_axis_terms(g, i, j, axis_terms)
    if is_js:
        return _compute_jensen_shannon(axis_terms, rho, derivatives), True
    return _compute_kullback_leibler(axis_terms, rho, derivatives), True


@jit_kernel
def compute_pair_sums(
    g: Gaussians, is_js: bool, target: np.ndarray, values: np.ndarray, step: int, start: int
) -> PairSums:
    """Sum over the pairs in rows `start::step`, and write their divergences to `values` unless it is empty."""
    n, d = g.means.shape
    dot = 0.0
    half_square = 0.0
    gradients = np.zeros((2, 2, n, d))  # of `dot`, then of `half_square`
    axis_terms = np.empty((d, 3))
    derivatives = np.empty((d, 3))
    multiplicity = 2 if is_js else 1  # Jensen-Shannon is symmetric, so each pair is visited once and counts twice
    for i in range(start, n, step):
        for j in range(i if is_js else n):
            value, has_derivatives = compute_divergence(g, is_js, i, j, axis_terms, derivatives)
            if has_derivatives:
                for k in range(d):
                    d_mean = (
                        2
                        * derivatives[k, _D_DELTA_SQUARE]
                        * (g.means[i, k] - g.means[j, k])
                        / (g.stds[i, k] * g.stds[j, k])
                    )
                    d_scale = -derivatives[k, _D_DELTA_SQUARE] * axis_terms[k, _DELTA_SQUARE]
                    for sum_index in range(2):
                        factor = multiplicity * (value if sum_index else target[i, j])
                        gradients[sum_index, 0, i, k] += factor * d_mean
                        gradients[sum_index, 0, j, k] -= factor * d_mean
                        gradients[sum_index, 1, i, k] += factor * (d_scale - derivatives[k, _D_RHO])
                        gradients[sum_index, 1, j, k] += factor * (d_scale + derivatives[k, _D_RHO])
            dot += multiplicity * target[i, j] * value
            half_square += multiplicity * value * value / 2
            if len(values):
                values[i, j] = max(value, 0.0)
                if is_js:
                    values[j, i] = values[i, j] = min(values[i, j], 1.0)
    return PairSums(dot, half_square, gradients[0], gradients[1])


def compute_divergence_matrix(gaussians: Gaussians, *, is_js: bool) -> np.ndarray:
    """Return the matrix whose entry (i, j) is the divergence of Gaussian i from Gaussian j."""
    n = len(gaussians.means)
    values = np.zeros((n, n))
    compute_pair_sums(gaussians, is_js, np.zeros((n, n)), values, 1, 0)
    return values
