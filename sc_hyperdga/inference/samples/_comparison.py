"""The four parts of the test, and the effect, where whole samples are the units."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...delaunay import build_delaunay_graph, count_contacts
from .._distances import compute_mean_distances
from .._effect import EnergyTerms, Units, compute_block_weight, compute_energy, estimate_effect
from .._metric_points import MetricPoints, compute_whitening_matrix, rank_norms
from .._permutations import PermutationOptions, Samples, find_run_slices
from ..cells._edges import EdgeTest
from ..model._linear import compare_means
from ..model._pvalues import ROUNDING_TOLERANCE, UNTESTED, PValueResult, SourceTest


def _permute(
    statistic: Callable[[np.ndarray], np.ndarray], samples: Samples, n_mirrors: int, permutations: PermutationOptions
) -> EdgeTest:
    """Test whether a statistic is large. So many arrangements, the true one among them, always tie."""
    observed = statistic(samples.group_indicator[None].astype(float))[0]
    values = np.concatenate([statistic(sides.astype(float)) for sides in samples.generate_permutations(*permutations)])
    rounding = ROUNDING_TOLERANCE * np.abs(values).max()
    floor = max(n_mirrors / samples.permutation_count, 1 / len(values))
    zscore = (observed - values.mean()) / values.std() if values.std() > rounding else 0.0
    return EdgeTest(*np.array([zscore, max(np.mean(values >= observed - rounding), floor), floor]))


def _terms(sides: np.ndarray, matrix: np.ndarray) -> EnergyTerms:
    """Add up a symmetric matrix of samples, for each row of sides."""
    inside_1 = ((sides @ matrix) * sides).sum(axis=1)
    one_way = sides @ matrix.sum(axis=1) - inside_1
    return EnergyTerms(2 * one_way, matrix.sum() - 2 * one_way - inside_1, inside_1)


def compare_edges(
    points: np.ndarray, samples: Samples, permutations: PermutationOptions, n_jobs: int | None
) -> EdgeTest:
    """Test for few edges between the samples of different sides, each relative to their sizes."""
    graph = build_delaunay_graph(points, n_jobs)
    order = np.argsort(samples.sample_of_cell, kind="stable")
    cells = graph.site_of_cell[order], samples.sample_of_cell[order].astype(np.uint32), np.ones(len(order), np.uint32)
    contacts = count_contacts(graph.edges, len(graph.sites), *cells, len(samples))
    weights = contacts / np.outer(samples.sizes, samples.sizes)
    return _permute(
        lambda sides: -_terms(sides, weights).between, samples, 1 + all(samples.is_block_balanced), permutations
    )


class _Level(NamedTuple):
    """The samples of one level of the block."""

    samples: slice
    distances: np.ndarray
    """The mean distance between each two, or 0 if they are not partners."""
    are_partners: np.ndarray


def _measure_levels(space: MetricPoints, samples: Samples, n_jobs: int | None) -> list[_Level]:
    levels = []
    for members, cells in zip(
        find_run_slices(samples.block_code), find_run_slices(samples.block_code[samples.sample_of_cell]), strict=True
    ):
        distances = compute_mean_distances(
            space.take_rows(cells), samples.sample_of_cell[cells] - members.start, None, False, n_jobs
        )
        are_partners = samples.replicate[members, None] != samples.replicate[members]
        levels.append(_Level(members, distances * are_partners, are_partners.astype(float)))
    return levels


def _summed_energy(levels: list[_Level], sides: np.ndarray) -> np.ndarray:
    total = np.zeros(len(sides))
    for level in levels:
        own = sides[:, level.samples]
        found = compute_energy(_terms(own, level.distances), _terms(own, level.are_partners))
        total += np.nan_to_num(found) * compute_block_weight(own.sum(axis=1), (1 - own).sum(axis=1))
    return total


def _units(levels: list[_Level], samples: Samples) -> Units:
    is_on = np.c_[~samples.group_indicator, samples.group_indicator]
    return Units(
        samples.group_indicator,
        samples.block_code,
        samples.replicate,
        distance_sums=np.vstack([level.distances @ is_on[level.samples] for level in levels]),
        n_partners=np.vstack([level.are_partners @ is_on[level.samples] for level in levels]),
    )


def _compare_energy(levels: list[_Level], samples: Samples, permutations: PermutationOptions) -> PValueResult:
    if max(len(level.distances) for level in levels) < 3:  # a side needs two samples to tell what is usual
        return UNTESTED
    test = _permute(partial(_summed_energy, levels), samples, 2 ** sum(samples.is_block_balanced), permutations)
    return PValueResult(test.pvalue, test.min_pvalue)


def _spread_ranks(whitened: np.ndarray, samples: Samples) -> np.ndarray:
    """Rank the cells by their distance from the centre of their level's samples, which each cell is left out of."""
    means = samples.compute_means(whitened)
    centers = np.empty_like(means)
    n_samples = np.empty(len(samples))
    for level in find_run_slices(samples.block_code):
        centers[level] = means[level].mean(axis=0)
        n_samples[level] = level.stop - level.start
    own_pull = 1 / (n_samples * samples.sizes)
    return rank_norms((whitened - centers[samples.sample_of_cell]) / (1 - own_pull)[samples.sample_of_cell, None])


def compare_samples(
    space: MetricPoints, samples: Samples, permutations: PermutationOptions, n_jobs: int | None
) -> SourceTest:
    """Test in the source. Cells come level by level."""
    levels = _measure_levels(space, samples, n_jobs)
    vectors = space.to_vectors()
    whitened = vectors @ compute_whitening_matrix(vectors - samples.compute_means(vectors)[samples.sample_of_cell])
    return SourceTest(
        energy=_compare_energy(levels, samples, permutations),
        shift=compare_means(samples, whitened),
        spread=compare_means(samples, _spread_ranks(whitened, samples)[:, None]),
        effect=estimate_effect(_units(levels, samples)),
    )
