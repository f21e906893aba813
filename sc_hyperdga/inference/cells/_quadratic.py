"""Permutation tests between cells whose statistic is the squared norm of a sum of features over one group.

Labels are permuted within blocks, with sequential stopping. Below the resolution of the permutations, the p-value is
the tail probability of the asymptotic null distribution, a weighted sum of χ², corrected for outliers.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import gammaln

from ..._parallel import split_rows
from ..model._pvalues import ROUNDING_TOLERANCE, PValueResult

_INITIAL_PERMUTATION_COUNT = 199
_STOPPING_EXCEEDANCE_COUNT = 40
"""A test stops at this number of exceedances, which gives its p-value a relative standard error of about 1/6."""
_MIN_RELIABLE_EXCEEDANCE_COUNT = 10
_LABEL_BUDGET = 20_000_000
"""Limit on permutations × cells. Large pairs are near the asymptotic distribution, used if exceedances are few."""
_MIN_PERMUTATION_COUNT = 999
"""`_LABEL_BUDGET` does not reduce the number of permutations below this."""
_LABEL_CHUNK_SIZE = 1 << 21
_MAX_ROTATIONS = 16
_CELLS_PER_ROTATION = 16
"""More cyclic rotations of each permutation save time, but are too correlated if there are few cells."""
_ASYMPTOTIC_ONLY_FRACTION = 0.1
"""An asymptotic p-value below this fraction of ``1 / (n_permutations + 1)`` is reported without permutations."""
_MIN_ASYMPTOTIC_ZSCORE = 3
"""At lower z-scores the asymptotic p-value is too large to be used, and is not computed."""
_RELATIVE_TILTS = np.geomspace(1 / 256, 1, 9)
_MAX_EXPONENT = 700
_SADDLE_POINT_GRID = 1 - np.geomspace(1e-6, 0.99, 120)


class BlockPermutations(NamedTuple):
    """The permutations of `group_indicator` within each of `block_slices`."""

    group_indicator: np.ndarray
    block_slices: list[slice]

    @property
    def group_fractions(self) -> np.ndarray:
        """For each cell, the mean of `group_indicator` over its block."""
        sizes = [block.stop - block.start for block in self.block_slices]
        return np.repeat([self.group_indicator[block].mean() for block in self.block_slices], sizes)

    def compute_min_pvalue(self, is_symmetric_per_block: bool) -> float:
        """Return the total probability of one labelling and of those that tie with it by symmetry.

        Inverting all labels never changes a statistic. If `is_symmetric_per_block`, neither does inverting one block.
        """
        n = np.array([self.group_indicator[block].sum() for block in self.block_slices])
        m = np.array([block.stop - block.start for block in self.block_slices]) - n
        n_symmetries = np.sum(n == m) if is_symmetric_per_block else np.all(n == m)
        return float(np.exp(n_symmetries * np.log(2) + np.sum(gammaln(n + 1) + gammaln(m + 1) - gammaln(n + m + 1))))

    def sample_labels(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield `count` permutations of `group_indicator`, in chunks of shape permutations × cells."""
        chunk_size = 1 + _LABEL_CHUNK_SIZE // len(self.group_indicator)
        for start in range(0, count, chunk_size):
            n_rows = min(chunk_size, count - start)
            label_matrix = np.empty((n_rows, len(self.group_indicator)))
            for block in self.block_slices:
                label_matrix[:, block] = _draw_permutations(self.group_indicator[block], n_rows, rng)
            yield label_matrix


def _draw_permutations(labels: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return `n_rows` permutations of `labels`. Cyclic rotations of one are almost independent, and cost one copy."""
    n_rotations = min(_MAX_ROTATIONS, 1 + len(labels) // _CELLS_PER_ROTATION)
    permuted = rng.permuted(np.tile(labels.astype(float), (-(-n_rows // n_rotations), 1)), axis=1)
    rotations = sliding_window_view(np.hstack([permuted, permuted[:, : n_rotations - 1]]), len(labels), axis=1)
    return rotations.reshape(-1, len(labels))[:n_rows]


class QuadraticStatistic(NamedTuple):
    """``Σ_k |g[row_slices[k]] @ features[k]|² - g @ diagonal_terms``, for a group indicator `g`.

    `features` are centred within each block.
    """

    row_slices: list[slice]
    features: list[np.ndarray]
    diagonal_terms: np.ndarray

    def __call__(self, label_matrix: np.ndarray) -> np.ndarray:
        """Evaluate the statistic for each row of `label_matrix`."""
        squared_norms = [
            np.square(label_matrix[:, rows] @ x).sum(axis=1)
            for rows, x in zip(self.row_slices, self.features, strict=True)
        ]
        return sum(squared_norms) - label_matrix @ self.diagonal_terms


def compute_diagonal_terms(features: np.ndarray, scheme: BlockPermutations) -> np.ndarray:
    """Return the terms that remove each cell's product with itself from a statistic, as in the unbiased energy."""
    terms = np.einsum("ik,ik->i", features, features)
    for block in scheme.block_slices:
        size = block.stop - block.start
        terms[block] *= (size - 2 * scheme.group_indicator[block].sum()) / max(size - 2, 1)
    return terms


def _compute_exponent_ratio(statistic: QuadraticStatistic, scheme: BlockPermutations, fractions: np.ndarray) -> float:
    """Divide the exact Chernoff exponent along the observed direction by the Gaussian one, which outliers inflate."""
    projections = np.concatenate(
        [x @ (scheme.group_indicator[rows] @ x) for rows, x in zip(*statistic[:2], strict=True)]
    )
    total = projections @ scheme.group_indicator
    variance = (fractions * (1 - fractions)) @ projections**2
    if not (total > 0 and variance > 0):
        return 0
    tilts = _RELATIVE_TILTS * total / variance
    cumulants = np.log1p(fractions * np.expm1(np.minimum(tilts[:, None] * projections, _MAX_EXPONENT))).sum(axis=1)
    cumulants[tilts * projections.max() > _MAX_EXPONENT] = np.inf
    return float(np.clip(2 * variance * np.max(tilts * total - cumulants) / total**2, 0, 1))


def _approximate_chi_square_tail(weights: np.ndarray, value: float) -> float:
    """Return the saddle-point approximation of the probability that Σ `weights` · χ² exceeds `value`."""
    tilts = _SADDLE_POINT_GRID / (2 * weights.max())
    ratios = 1 - 2 * tilts[:, None] * weights
    exponents = -np.log(ratios).sum(axis=1) / 2 - tilts * value
    saddle_index = exponents.argmin()
    normalizer = tilts[saddle_index] * np.sqrt(4 * np.pi * np.square(weights / ratios[saddle_index]).sum())
    return float(np.exp(min(exponents[saddle_index], 0)) / max(normalizer, 1))


class _AsymptoticTest(NamedTuple):
    null_mean: float
    """The null mean of the statistic without its diagonal terms. It is 0 if the features are constant."""
    pvalue: float


def _compute_covariance(features: np.ndarray, label_stds: np.ndarray) -> np.ndarray:
    scaled_chunks = map(np.multiply, split_rows(features), split_rows(label_stds[:, None]), strict=True)
    return reduce(np.add, (x.T @ x for x in scaled_chunks))


def _run_asymptotic_test(statistic: QuadraticStatistic, scheme: BlockPermutations, observed: float) -> _AsymptoticTest:
    fractions = scheme.group_fractions
    label_stds = np.sqrt(fractions * (1 - fractions))
    for block in scheme.block_slices:  # correct for sampling without replacement
        label_stds[block] *= np.sqrt(1 + 1 / (block.stop - block.start - 1))
    covariances = [_compute_covariance(x, label_stds[rows]) for rows, x in zip(*statistic[:2], strict=True)]
    mean = sum(covariance.trace() for covariance in covariances)
    std = np.sqrt(2 * sum(np.square(covariance).sum() for covariance in covariances))
    value = observed + fractions @ statistic.diagonal_terms
    if not value > mean + _MIN_ASYMPTOTIC_ZSCORE * std or not mean:
        return _AsymptoticTest(mean, 1)
    weights = np.concatenate([np.linalg.eigvalsh(covariance).clip(0) for covariance in covariances])
    return _AsymptoticTest(
        mean, _approximate_chi_square_tail(weights, value * _compute_exponent_ratio(statistic, scheme, fractions))
    )


def _count_exceedances(
    statistics: dict[int, QuadraticStatistic],
    thresholds: np.ndarray,
    scheme: BlockPermutations,
    max_count: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each of `thresholds`, the number of permutations that reached it and the number evaluated."""
    rng = np.random.default_rng(seed)
    exceedance_counts = np.zeros(len(thresholds))
    permutation_counts = np.zeros(len(thresholds))
    n_drawn = 0
    while statistics and n_drawn < max_count:
        count = min(max(_INITIAL_PERMUTATION_COUNT, n_drawn), max_count - n_drawn)
        for label_matrix in scheme.sample_labels(count, rng):
            for k, statistic in statistics.items():
                exceedance_counts[k] += np.count_nonzero(statistic(label_matrix) >= thresholds[k])
        n_drawn += count
        permutation_counts[list(statistics)] = n_drawn
        statistics = {
            k: statistic for k, statistic in statistics.items() if exceedance_counts[k] < _STOPPING_EXCEEDANCE_COUNT
        }
    return exceedance_counts, permutation_counts


def run_permutation_tests(
    statistics: Sequence[QuadraticStatistic], scheme: BlockPermutations, n_permutations: int, seed: int
) -> list[PValueResult]:
    """Run an upper-tailed test of each of `statistics`, on the same permutations."""
    observed = np.array([statistic(scheme.group_indicator[None].astype(float))[0] for statistic in statistics])
    asymptotic_tests = [
        _run_asymptotic_test(statistic, scheme, value) for statistic, value in zip(statistics, observed, strict=True)
    ]
    min_pvalues = [scheme.compute_min_pvalue(len(statistic.row_slices) > 1) for statistic in statistics]
    pending_statistics = {
        k: statistics[k]
        for k, asymptotic in enumerate(asymptotic_tests)
        if asymptotic.null_mean
        and max(asymptotic.pvalue, min_pvalues[k]) > _ASYMPTOTIC_ONLY_FRACTION / (n_permutations + 1)
    }
    max_count = min(n_permutations, max(_MIN_PERMUTATION_COUNT, _LABEL_BUDGET // len(scheme.group_indicator)))
    thresholds = observed - ROUNDING_TOLERANCE * np.array([asymptotic.null_mean for asymptotic in asymptotic_tests])
    exceedance_counts, permutation_counts = _count_exceedances(pending_statistics, thresholds, scheme, max_count, seed)

    results = []
    for asymptotic, min_pvalue, n_exceedances, n_evaluated in zip(
        asymptotic_tests, min_pvalues, exceedance_counts, permutation_counts, strict=True
    ):
        pvalue = (n_exceedances + 1) / (n_evaluated + 1)
        if not n_exceedances or (n_exceedances < _MIN_RELIABLE_EXCEEDANCE_COUNT and max_count < n_permutations):
            pvalue = np.clip(asymptotic.pvalue, n_exceedances / 3 / (n_evaluated + 1), pvalue)
        results.append(
            PValueResult(max(pvalue, min_pvalue), min_pvalue) if asymptotic.null_mean else PValueResult(1.0, 1.0)
        )
    return results
