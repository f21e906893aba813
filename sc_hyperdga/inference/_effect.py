"""The unbiased energy distance between two groups of units (cells or samples), and its jackknife interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_CONFIDENCE_LEVEL = 0.95


class Effect(NamedTuple):
    """An effect size and its confidence interval."""

    effect: float
    effect_low: float
    effect_high: float


UNDEFINED_EFFECT = Effect(np.nan, np.nan, np.nan)


class Units(NamedTuple):
    """Cells or samples. The *partners* of a unit are the units of its block that belong to other replicates."""

    group_indicator: np.ndarray
    block_code: np.ndarray
    replicate: np.ndarray
    distance_sums: np.ndarray
    """The sum of each unit's distances to its partners in group 0 and in group 1, as units × 2."""
    n_partners: np.ndarray
    """The number of terms in each entry of `distance_sums`."""


class EnergyTerms(NamedTuple):
    """Distance sums, or counts, over ordered pairs of partners: between the groups, and within each group."""

    between: np.ndarray
    within_0: np.ndarray
    within_1: np.ndarray


def compute_energy(sums: EnergyTerms, counts: EnergyTerms) -> np.ndarray:
    """Return 2 E d(a, b) − E d(a, a′) − E d(b, b′). A group with one unit uses the other's within-group term."""
    between, within_0, within_1 = (
        total / np.where(count > 0, count, np.nan) for total, count in zip(sums, counts, strict=True)
    )
    return (
        2 * between
        - np.where(counts.within_0 > 0, within_0, within_1)
        - np.where(counts.within_1 > 0, within_1, within_0)
    )


def compute_block_weight(n_0: np.ndarray | float, n_1: np.ndarray | float) -> np.ndarray | float:
    """Return the precision of a difference between the means of `n_0` and `n_1` units."""
    return n_0 * n_1 / (n_0 + n_1)


def _sum_terms(values: np.ndarray, group_indicator: np.ndarray, codes: np.ndarray) -> EnergyTerms:
    """Sum `values`, which is `Units.distance_sums` or `Units.n_partners`, over the units with equal `codes`."""
    to_0, to_1 = values.T
    return EnergyTerms(
        *(
            np.bincount(codes, term)
            for term in (np.where(group_indicator, to_0, to_1), to_0 * ~group_indicator, to_1 * group_indicator)
        )
    )


def _compute_welch_df(n_0: int, n_1: int, n_replicates: int) -> float:
    """Return Welch's degrees of freedom for groups of equal variance, capped at ``n_replicates - 1``."""
    welch_df = (1 / n_0 + 1 / n_1) ** 2 / (1 / (n_0**2 * (n_0 - 1)) + 1 / (n_1**2 * (n_1 - 1)))
    return min(welch_df, n_replicates - 1)


def estimate_effect(units: Units) -> Effect:
    """Return the weighted mean of the blocks' energy distances, with a leave-one-replicate-out jackknife interval."""
    n_1 = int(units.group_indicator.sum())
    n_0 = len(units.group_indicator) - n_1
    block_code = np.unique(units.block_code, return_inverse=True)[1]
    sums = _sum_terms(units.distance_sums, units.group_indicator, block_code)
    counts = _sum_terms(units.n_partners, units.group_indicator, block_code)
    energies = compute_energy(sums, counts)
    weights = compute_block_weight(
        np.bincount(block_code, ~units.group_indicator), np.bincount(block_code, units.group_indicator)
    ) * np.isfinite(energies)
    if min(n_0, n_1) < 2 or not weights.any():
        return UNDEFINED_EFFECT
    weights /= weights.sum()
    energies = np.nan_to_num(energies)
    effect = float(weights @ energies)
    if min(n_0, n_1) < 3:
        return Effect(effect, np.nan, np.nan)

    # A cluster is the units of one replicate in one block. The totals count each of its pairs in both orders.
    _, first_unit, cluster = np.unique(
        units.replicate * len(weights) + block_code, return_index=True, return_inverse=True
    )
    cluster_block = block_code[first_unit]

    def subtract_each_cluster(totals: EnergyTerms, values: np.ndarray) -> EnergyTerms:
        cluster_terms = _sum_terms(values, units.group_indicator, cluster)
        return EnergyTerms(
            *(total[cluster_block] - 2 * term for total, term in zip(totals, cluster_terms, strict=True))
        )

    jackknife_energies = compute_energy(
        subtract_each_cluster(sums, units.distance_sums), subtract_each_cluster(counts, units.n_partners)
    )
    change_if_block_dropped = (effect - energies[cluster_block]) / np.maximum(
        1 - weights[cluster_block], weights[cluster_block]
    )
    changes = weights[cluster_block] * np.where(
        np.isnan(jackknife_energies), change_if_block_dropped, jackknife_energies - energies[cluster_block]
    )
    changes = np.bincount(np.unique(units.replicate[first_unit], return_inverse=True)[1], changes)
    standard_error = np.sqrt((len(changes) - 1) * changes.var())
    margin = standard_error * stdtrit(_compute_welch_df(n_0, n_1, len(changes)), (1 + _CONFIDENCE_LEVEL) / 2)
    return Effect(effect, effect - margin, effect + margin)
