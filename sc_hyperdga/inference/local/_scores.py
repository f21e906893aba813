"""Per-cell enrichment scores, fold changes, and p-values from permutations of the samples."""

from typing import NamedTuple

import numpy as np

from ..._parallel import map_in_threads
from .._permutations import CellDesign, PermutationOptions, Samples
from ..model._linear import build_nuisance_basis
from ..model._pvalues import ROUNDING_TOLERANCE
from ._diffusion import Diffusion

_NEIGHBORHOOD_SIZE_FACTOR = 7
"""The neighbourhood size is this multiple of √n_cells. Higher values detect weaker changes, at lower resolution."""
_PSEUDOCOUNT = 0.01
"""Added to the local fractions of both groups, which bounds the fold change by 101."""
_PRIOR_VARIANCE_FACTOR = 2
"""Variance regularisation: this multiple of the median residual sum of squares is added to that of each node.

Higher values favour large effects; lower values favour effects with low variance.
"""
_TIE_TOLERANCE = 1e-4
"""Single-precision statistics with at most this relative difference are tied."""
_PERMUTATION_CHUNK_SIZE = 100
_MIN_EXPECTED_CELL_COUNT = 12
"""Expected cells of the second largest group in a neighbourhood. Lower values let noise produce high scores."""
_MAX_NEIGHBORHOOD_FRACTION = 0.25
"""Fraction of all cells. A larger neighbourhood would not be local."""
_HALF_WEIGHT_CELL_COUNT = 10
"""A sample of this size has half the weight of a large one. At equal weights, small samples cause spurious peaks."""
_MIN_RELATIVE_DENSITY = 1e-3
"""A density below this fraction of the mean cell weight is indistinguishable from rounding error."""
_MAX_NULL_NODE_COUNT = 20_000
"""Nodes sampled for the null distribution. Higher values resolve smaller p-values, and take longer."""


class LocalScores(NamedTuple):
    """Arrays with an entry for each cell. Quantities that the design does not allow are NaN."""

    score: np.ndarray
    log2fc: np.ndarray
    pvalue: np.ndarray
    min_pvalue: np.ndarray
    """The fraction of the permutations of the samples that tie with the identity by symmetry."""


def choose_neighborhood_size(group_sizes: np.ndarray) -> float:
    """Return the number of cells to average over, for groups with the cell counts `group_sizes`."""
    n_cells = group_sizes.sum()
    target_size = max(
        _NEIGHBORHOOD_SIZE_FACTOR * np.sqrt(n_cells), _MIN_EXPECTED_CELL_COUNT * n_cells / np.sort(group_sizes)[-2]
    )
    return min(target_size, _MAX_NEIGHBORHOOD_FRACTION * n_cells)


def _compute_cell_weights(group: np.ndarray, design: CellDesign, has_replicates: bool) -> np.ndarray:
    """Return weights that sum to 1 in each group, and give a block the same total weight in every group."""
    weights = np.ones(len(group))
    n_groups = group.max() + 1
    block_group_code = design.block_code.astype(np.int64) * n_groups + group
    if has_replicates:
        _, sample, sizes = np.unique(
            block_group_code * (design.replicate.max() + 1) + design.replicate, return_inverse=True, return_counts=True
        )
        weights /= (sizes + _HALF_WEIGHT_CELL_COUNT)[sample]
    totals = np.bincount(block_group_code, weights, (design.block_code.max() + 1) * n_groups)
    with np.errstate(divide="ignore"):
        block_weights = 1 / (1 / totals.reshape(-1, n_groups)).sum(axis=1)  # 0 where a group is absent
    return weights / totals[block_group_code] * block_weights[design.block_code] / (block_weights.sum() or 1)


def compute_local_fractions(
    diffusion: Diffusion, group: np.ndarray, weights: np.ndarray, hops: int, n_jobs: int | None
) -> np.ndarray:
    """Return each group's fraction of the density at each node, or NaN where the total density is negligible."""
    densities = diffusion.diffuse_weights(group, weights, hops, n_jobs)
    totals = densities.sum(axis=1, keepdims=True)
    has_density = totals > _MIN_RELATIVE_DENSITY * weights.mean()
    has_density[diffusion.node_of_cell[weights > 0]] = True
    densities /= np.where(has_density, totals, np.nan)
    return densities


def _compute_statistics(residuals: np.ndarray, label_matrix: np.ndarray, basis: np.ndarray, prior: float) -> np.ndarray:
    """Return the regularised R² of each node's `residuals` on each row of `label_matrix`, adjusted for `basis`.

    `prior` is added to the total sum of squares, so the statistic increases with the moderated |t|.
    """
    contrasts = label_matrix - label_matrix @ basis @ basis.T
    contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True).clip(ROUNDING_TOLERANCE**0.5)
    explained = np.square(residuals @ contrasts.T.astype(np.float32))
    total = np.square(residuals).sum(axis=1, keepdims=True) + prior
    return explained / total


def _compute_pvalues(
    diffusion: Diffusion,
    samples: Samples,
    hops: int,
    neighborhood_size: float,
    permutations: PermutationOptions,
    n_jobs: int | None,
) -> np.ndarray:
    """Return each cell's p-value, against a null distribution pooled over nodes and permutations of `samples`."""
    n_cells = len(samples.sample_of_cell)
    abundances = diffusion.diffuse_weights(
        samples.sample_of_cell, 1 / samples.sizes[samples.sample_of_cell], hops, n_jobs
    )
    abundances /= (abundances @ (samples.sizes / n_cells).astype(np.float32))[:, None]
    # The square root stabilises the Poisson variance. A pseudocount of 1/4 cell corrects its bias in small samples.
    abundances += (n_cells / (4 * neighborhood_size * samples.sizes)).astype(np.float32)
    np.sqrt(abundances, out=abundances)
    is_paired = np.bincount(samples.replicate)[samples.replicate] == 2
    basis = build_nuisance_basis(samples.block_code, np.where(is_paired, samples.replicate, -1))
    abundances -= (abundances @ basis.astype(np.float32)) @ basis.T.astype(np.float32)
    sums_of_squares = np.einsum("ik,ik->i", abundances, abundances)
    prior = _PRIOR_VARIANCE_FACTOR * float(np.median(sums_of_squares[diffusion.node_of_cell])) + 1e-8

    observed = _compute_statistics(abundances, samples.group_indicator[None].astype(float), basis, prior)[
        diffusion.node_of_cell, 0
    ]
    nodes_by_variance = diffusion.node_of_cell[np.argsort(sums_of_squares[diffusion.node_of_cell], kind="stable")]
    null_rows = abundances[nodes_by_variance[:: 1 + n_cells // _MAX_NULL_NODE_COUNT]]
    thresholds = np.sort(observed) * np.float32(1 - _TIE_TOLERANCE)

    def count_exceedances(chunk: np.ndarray) -> np.ndarray:
        null_statistics = np.sort(_compute_statistics(null_rows, chunk.astype(float), basis, prior), axis=None)
        return len(null_statistics) - null_statistics.searchsorted(thresholds)

    label_matrix = np.vstack(list(samples.generate_permutations(*permutations)))
    chunks = np.array_split(label_matrix, 1 + len(label_matrix) // _PERMUTATION_CHUNK_SIZE)
    exceedance_counts = sum(map_in_threads(count_exceedances, chunks, n_jobs=n_jobs))
    pvalues = np.empty(n_cells)
    pvalues[np.argsort(observed)] = np.maximum(exceedance_counts, 1) / (len(label_matrix) * len(null_rows))
    return pvalues


def compute_local_scores(
    diffusion: Diffusion,
    group: np.ndarray,
    design: CellDesign,
    hops: int,
    has_replicates: bool,
    permutations: PermutationOptions | None,
    n_jobs: int | None,
) -> LocalScores:
    """Score the cells of one stratum. `group` has codes from 0. P-values require two groups and `permutations`."""
    n_groups = group.max() + 1
    fractions = compute_local_fractions(
        diffusion, group, _compute_cell_weights(group, design, has_replicates), hops, n_jobs
    )
    score = (n_groups * fractions.max(axis=1)[diffusion.node_of_cell].astype(float) - 1) / (n_groups - 1)
    undefined = np.full(len(group), np.nan)
    if n_groups > 2:
        return LocalScores(score, undefined, undefined, undefined)
    fraction_0, fraction_1 = fractions[diffusion.node_of_cell].T.astype(float)
    log2fc = np.log2((fraction_1 + _PSEUDOCOUNT) / (fraction_0 + _PSEUDOCOUNT))
    if permutations is None or np.isnan(score).all():
        return LocalScores(score, log2fc, undefined, undefined)
    neighborhood_size = choose_neighborhood_size(np.bincount(group))
    samples = Samples(group == 1, design)
    pvalues = _compute_pvalues(diffusion, samples, hops, neighborhood_size, permutations, n_jobs)
    min_pvalue = (1 + all(samples.is_block_balanced)) / samples.permutation_count
    return LocalScores(score, log2fc, np.where(np.isnan(score), np.nan, pvalues), np.full(len(group), min_pvalue))
