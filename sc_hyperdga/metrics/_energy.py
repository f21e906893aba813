"""Sums of pairwise distances between cells, and the energy distance computed from them."""

from typing import NamedTuple

import numpy as np

from .._compile import jit_kernel
from ..transport import WeightedPoints

_MIN_SAMPLED_PAIRS = 1 << 22
"""Minimum number of pairs in a sampled sum; sampling starts at twice this number. The time grows with the number of
pairs, and the error falls with its square root."""
_MIN_PAIRS_PER_CELL = 32
"""Keeps the subsamples of very large sets large enough to be representative."""
_LANE_COUNT = 256
"""Number of distances from one cell per vectorised loop. More would not fit the L1 cache."""
_MAX_PRODUCT = 1e150
"""Below this value, multiplying by one more factor cannot overflow."""


class DistanceSum(NamedTuple):
    """The number of cells in a set, and the sum of the distances over their ordered pairs."""

    n_cells: int
    total: float


def to_cell_rows(sites: WeightedPoints) -> np.ndarray:
    """Return one row per cell, in k-d order: its coordinates, then ``1 / gap``."""
    return np.column_stack([sites.points, sites.inverse_sqrt_gap**2]).repeat(sites.mass, axis=0)


@jit_kernel
def _sum_subsample_distances(a: np.ndarray, b: np.ndarray) -> float:
    """Sum the distances between ``a[k]`` and ``b[k]`` over all k. It is fastest if `a` has the larger subsamples.

    One logarithm per pair would dominate the run time, so each lane accumulates a product of exp(d), and takes its
    logarithm only when it nears overflow. Lanes store the product minus 1, to preserve the precision of short
    distances.
    """
    d = a.shape[2] - 1
    tile = np.empty((d + 1, _LANE_COUNT))
    squared_distances = np.empty(_LANE_COUNT)
    products = np.empty(_LANE_COUNT)
    for lane in range(_LANE_COUNT):
        squared_distances[lane] = 0.0
        products[lane] = 0.0
    total = 0.0
    for subsample in range(len(a)):
        for start in range(0, a.shape[1], _LANE_COUNT):
            width = min(_LANE_COUNT, a.shape[1] - start)
            for lane in range(width):
                for k in range(d + 1):
                    tile[k, lane] = a[subsample, start + lane, k]
            for j in range(b.shape[1]):
                for k in range(d):
                    coordinate = b[subsample, j, k]
                    for lane in range(width):
                        difference = tile[k, lane] - coordinate
                        squared_distances[lane] += difference * difference
                inverse_gap = b[subsample, j, d]
                n_near_overflow = 0
                for lane in range(width):
                    sinh_squared = squared_distances[lane] * tile[d, lane] * inverse_gap  # sinh²(d / 2)
                    squared_distances[lane] = 0.0
                    expm1_distance = 2 * (sinh_squared + np.sqrt(sinh_squared * (1 + sinh_squared)))  # exp(d) - 1
                    product = products[lane] + expm1_distance + products[lane] * expm1_distance
                    products[lane] = product
                    n_near_overflow += product > _MAX_PRODUCT
                if n_near_overflow:
                    for lane in range(width):
                        total += np.log1p(products[lane])
                        products[lane] = 0.0
    for lane in range(_LANE_COUNT):
        total += np.log1p(products[lane])
    return total


def _split_into_subsamples(cells: np.ndarray, n_subsamples: int, rng: np.random.Generator) -> np.ndarray:
    """Split `cells` into stratified subsamples, each with one random cell of every run of `n_subsamples` rows.

    The rows are in k-d order, so each run consists of nearby cells.
    """
    runs = np.arange(len(cells)).reshape(-1, n_subsamples)
    return cells.take(rng.permuted(runs, axis=1).T, axis=0)


def _estimate_distance_sum(a: np.ndarray, b: np.ndarray, n_subsamples: int, rng: np.random.Generator) -> float:
    """Return an unbiased estimate of the sum of distances, from at least ``1 / n_subsamples`` of the pairs.

    Every cell has exactly its weight in the full sum, so an outlier is neither missed nor counted twice.
    """
    if len(a) < len(b):
        a, b = b, a
    if len(b) == 0:
        return 0.0
    n_subsamples = min(n_subsamples, len(b))
    divisible_a, remainder_a = np.split(a, [len(a) - len(a) % n_subsamples])
    divisible_b, remainder_b = np.split(b, [len(b) - len(b) % n_subsamples])
    total = n_subsamples * _sum_subsample_distances(
        _split_into_subsamples(divisible_a, n_subsamples, rng), _split_into_subsamples(divisible_b, n_subsamples, rng)
    )
    return (
        total
        + _estimate_distance_sum(remainder_a, b, n_subsamples, rng)
        + _estimate_distance_sum(divisible_a, remainder_b, n_subsamples, rng)
    )


def sum_distances(a: np.ndarray, b: np.ndarray) -> float:
    """Sum the distances between `a` and `b`, both from :func:`to_cell_rows`. `b` should not be longer than `a`."""
    n_subsamples = len(a) * len(b) // max(_MIN_SAMPLED_PAIRS, _MIN_PAIRS_PER_CELL * (len(a) + len(b)))
    if n_subsamples < 2:
        return _sum_subsample_distances(a[None], b[None])
    return _estimate_distance_sum(a, b, n_subsamples, np.random.default_rng(0))


def sum_within_distances(cells: np.ndarray) -> DistanceSum:
    """Sum the pairwise distances within `cells`, an array from :func:`to_cell_rows`."""
    return DistanceSum(len(cells), sum_distances(cells, cells))


def compute_energy_distance(a: DistanceSum, b: DistanceSum, between_sum: float) -> float:
    """Compute the energy distance from the within-set sums `a` and `b`, and `between_sum`."""
    if min(a.n_cells, b.n_cells) < 2:
        return np.nan
    within_means = sum(within_sum.total / (within_sum.n_cells * (within_sum.n_cells - 1)) for within_sum in (a, b))
    return 2 * between_sum / (a.n_cells * b.n_cells) - within_means
