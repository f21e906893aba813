"""Whether a binary nuisance variable is confounded with the groups that are compared."""

import numpy as np
from scipy.special import betaincc, chdtrc, xlogy

from ._permutations import CellDesign, find_run_slices

_CELL_ALPHA = 1e-3
"""Family-wise over all strata and blocks: the false positive rate for random group labels."""
_SAMPLE_ALPHA = 0.1
"""Higher values also reject designs in which the imbalance between samples is compatible with chance."""


def _compute_explained_fraction(values: np.ndarray, group: np.ndarray) -> float:
    """Return the R² of a one-way analysis of variance."""
    centered = values - values.mean()
    total = centered @ centered
    return min(1, (np.bincount(group, centered) ** 2 / np.bincount(group)).sum() / total) if total else 0


def _compute_cell_pvalue(nuisance: np.ndarray, group: np.ndarray) -> float:
    """Return the larger p-value of Pearson's and the G test, since each is too small for some sparse tables."""
    counts = np.stack([np.bincount(group, nuisance), np.bincount(group, ~nuisance)])
    expected = counts.sum(axis=0) * counts.sum(axis=1, keepdims=True) / len(group)
    pearson = ((counts - expected) ** 2 / expected).sum()
    return chdtrc(group.max(), min(pearson, 2 * xlogy(counts, counts / expected).sum()))


def _compute_sample_pvalue(nuisance: np.ndarray, group: np.ndarray, replicate: np.ndarray) -> float:
    """Return the p-value of an F test of the samples' means, or 0 if each group is a single sample."""
    _, first_cell, sample = np.unique(replicate * (group.max() + 1) + group, return_index=True, return_inverse=True)
    residual_df = len(first_cell) - group.max() - 1
    means = np.bincount(sample, nuisance) / np.bincount(sample)
    explained = _compute_explained_fraction(means, group[first_cell])
    return betaincc(group.max() / 2, residual_df / 2, explained) if residual_df else 0


def is_confounded(nuisance: np.ndarray, group: np.ndarray, stratum: np.ndarray, cells: CellDesign | None) -> bool:
    """Return whether the mean of the boolean `nuisance` differs significantly between groups in any stratum and block.

    With replicates, it must differ between samples too: a paired design is balanced, whatever its cell counts.
    """
    if nuisance.all() or not nuisance.any():
        return False
    block, replicate = cells or np.zeros((2, len(group)), int)
    subset = stratum * (block.max() + 1) + block
    order = np.argsort(subset, kind="stable")
    subsets = [order[run] for run in find_run_slices(subset[order])]
    for rows in subsets:
        codes = np.unique(group[rows], return_inverse=True)[1]
        if not codes.any() or nuisance[rows].all() or not nuisance[rows].any():
            continue
        differs_in_cells = _compute_cell_pvalue(nuisance[rows], codes) * len(subsets) < _CELL_ALPHA
        if differs_in_cells and _compute_sample_pvalue(nuisance[rows], codes, replicate[rows]) < _SAMPLE_ALPHA:
            return True
    return False
