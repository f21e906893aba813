"""Simulated experiments for `tl.hyperdga_test`, and dense reference implementations of its results."""

from itertools import combinations, product

import numpy as np
import pytest
from factories import make_adata, sample_points
from scipy import stats
from scipy.spatial.distance import cdist

import sc_hyperdga as hd

DESIGNS = {
    "cells": {"a": range(14), "b": range(14, 28)},
    "unequal cells": {"a": range(9), "b": range(9, 31)},
    "paired": {"a": range(6), "b": range(6)},
    "unpaired": {"a": range(4), "b": range(4, 10)},
    "partly paired": {"a": range(6), "b": range(3, 8)},
}
"""The replicates of each group."""


def simulate_experiment(design, *, single_cells=False, shift=0.6, seed=0):
    rng = np.random.default_rng(seed)
    samples = [(kind, donor) for kind, donors in design.items() for donor in donors]
    sizes = 1 if single_cells else rng.integers(4, 15, len(samples))
    kind, donor = (np.repeat(column, sizes) for column in zip(*samples, strict=True))
    points = sample_points(rng, len(kind), spread=1.5)
    points[kind == "b"] = sample_points(rng, np.sum(kind == "b"), spread=1.5, shift=shift)
    adata = make_adata(points, kind=kind, donor=donor, batch=donor % 2)
    offsets = 0.3 * rng.normal(size=(donor.max() + 1, 4))[donor] + shift * (kind == "b")[:, None]
    adata.obsm["X_pca"] = rng.normal(size=(len(kind), 4)) + offsets
    return adata


def compare_groups(adata, **options):
    options = {"replicate": None, "source": "X_pca"} | options
    return hd.get.pairs(hd.tl.hyperdga_test(adata, "kind", out=True, **options)).iloc[0]


def compute_distance_matrix(adata, source):
    points = adata.obsm[source]
    if source == "X_pca":
        return cdist(points, points)
    gap = 1 - (points**2).sum(axis=1)
    return np.arccosh(1 + 2 * cdist(points, points, "sqeuclidean") / np.outer(gap, gap))


class DenseSamples:
    """A reference implementation of the effect size, from the dense matrix of mean distances between samples."""

    def __init__(self, adata, source, blocked=False):
        rows = adata.obs.groupby(["kind", "donor"], observed=True).indices
        cell_distances = compute_distance_matrix(adata, source)
        self.distance = np.array([[cell_distances[np.ix_(i, j)].mean() for j in rows.values()] for i in rows.values()])
        self.is_b = np.array([kind == "b" for kind, _ in rows])
        self.donor = np.array([donor for _, donor in rows])
        self.block_code = self.donor % 2 * blocked

    def compute_energy(self, is_b, mask=True):
        def average_distances(left, right):
            return self.distance[np.outer(left & mask, right & mask) & (self.donor[:, None] != self.donor)].mean()

        return 2 * average_distances(is_b, ~is_b) - average_distances(is_b, is_b) - average_distances(~is_b, ~is_b)

    def compute_effect(self, mask=True):
        """Weight each block by the precision of a difference of means, given its sample counts."""
        blocks = [self.block_code == block for block in np.unique(self.block_code)]
        weights = [1 / (1 / np.sum(block & self.is_b) + 1 / np.sum(block & ~self.is_b)) for block in blocks]
        return np.average([self.compute_energy(self.is_b, mask & block) for block in blocks], weights=weights)

    def compute_margin(self):
        jackknife_effects = [self.compute_effect(self.donor != donor) for donor in np.unique(self.donor)]
        sizes = np.bincount(self.is_b)
        welch_df = stats.ttest_ind(*(stats.zscore(np.arange(n), ddof=1) for n in sizes), equal_var=False).df
        return stats.t.ppf(0.975, min(welch_df, len(jackknife_effects) - 1)) * np.sqrt(
            (len(jackknife_effects) - 1) * np.var(jackknife_effects)
        )


def assert_effect_matches(result, samples):
    # pytest does not rewrite the assertions of a helper module, so the message reports the values.
    message = f"expected {samples.compute_effect()} ± {samples.compute_margin()}, got:\n{result}"
    assert result["effect"] == pytest.approx(samples.compute_effect(), abs=1e-5), message
    assert result["effect_high"] - result["effect"] == pytest.approx(samples.compute_margin(), rel=1e-4), message
    assert result["effect"] - result["effect_low"] == pytest.approx(samples.compute_margin(), rel=1e-4), message


def enumerate_permutations(samples):
    """Yield every labelling that swaps labels within pairs and permutes them among the unpaired samples."""
    pairs = [samples.donor == donor for donor in np.unique(samples.donor) if np.sum(samples.donor == donor) == 2]
    unpaired = np.flatnonzero(np.bincount(samples.donor)[samples.donor] == 1)
    for swaps in product([False, True], repeat=len(pairs)):
        for subset in combinations(unpaired, samples.is_b[unpaired].sum()):
            is_b = samples.is_b.copy()
            is_b[unpaired] = np.isin(unpaired, subset)
            for pair, swap in zip(pairs, swaps, strict=True):
                is_b[pair] ^= swap
            yield is_b


def compute_exact_pvalue(samples):
    energies = np.array([samples.compute_energy(is_b) for is_b in enumerate_permutations(samples)])
    return np.mean(energies >= samples.compute_effect() - 1e-9)
