"""The p-values of the subtests, their combination, and multiple-testing correction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._effect import Effect

ALPHA = 0.05
ROUNDING_TOLERANCE = 1e-9
"""Statistics that differ by at most this fraction of their scale are tied."""


class PValueResult(NamedTuple):
    """Scalars for one pair, or arrays with an entry for each pair. Both are NaN where the design allows no test."""

    pvalue: np.ndarray | float
    min_pvalue: np.ndarray | float
    """The minimum attainable p-value."""


UNTESTED = PValueResult(np.nan, np.nan)


class SourceTest(NamedTuple):
    """The three subtests and the effect size in the input representation."""

    energy: PValueResult
    shift: PValueResult
    spread: PValueResult
    effect: Effect


def combine_pvalues(subtests: Sequence[PValueResult]) -> PValueResult:
    """Correct the minimum p-value for the number of `subtests` that can attain significance (Tarone 1990)."""
    pvalues = np.array([subtest.pvalue for subtest in subtests])
    min_pvalues = np.array([subtest.min_pvalue for subtest in subtests])
    factor = np.full(min_pvalues.shape[1], len(subtests))
    for k in range(len(subtests) - 1, 0, -1):
        factor[np.count_nonzero(min_pvalues <= ALPHA / k, axis=0) <= k] = k
    is_included = min_pvalues <= ALPHA / factor
    is_unattainable = ~is_included.any(axis=0)
    is_included[:, is_unattainable] = np.isfinite(min_pvalues[:, is_unattainable])
    factor[is_unattainable] = is_included[:, is_unattainable].sum(axis=0)

    def correct_minimum(values: np.ndarray) -> np.ndarray:
        return np.minimum(1, factor * np.fmin.reduce(np.where(is_included, values, np.nan)))

    return PValueResult(correct_minimum(pvalues), correct_minimum(min_pvalues))


def adjust_pvalues(pvalues: np.ndarray | float) -> np.ndarray:
    """Apply the Benjamini–Hochberg correction to the entries of `pvalues` that are not NaN."""
    from scipy.stats import false_discovery_control

    adjusted = np.array(pvalues)
    is_tested = ~np.isnan(adjusted)
    adjusted[is_tested] = false_discovery_control(adjusted[is_tested])
    return adjusted
