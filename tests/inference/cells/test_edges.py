from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import reference
from factories import (
    NULL_DESIGNS,
    SHAPES,
    compute_null_pvalues,
    make_adata,
    make_three_groups,
    sample_points,
    simulate_null_cells,
    simulate_null_donors,
)
from scipy.stats import false_discovery_control, norm

import sc_hyperdga as hd

pytestmark = pytest.mark.usefixtures("edge_pvalue_only")


def compare_groups(adata, groupby="kind", **options):
    return hd.get.pairs(hd.tl.hyperdga_test(adata, groupby, out=True, **{"replicate": None} | options))


def compute_pair_weights(points):
    """Return the matrix of edge weights between cells."""
    sites, site, size = np.unique(points + 0.0, axis=0, return_inverse=True, return_counts=True)
    weights = np.diag(2.0 / size)
    for u, v in reference.find_edges_by_definition(sites):
        weights[u, v] = weights[v, u] = 1 / (size[u] * size[v])
    return weights[np.ix_(site, site)]


@pytest.mark.parametrize("shape", ["random", "duplicated", "grid", "one point"])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (1, 2), (2, 2), (3, 8), (6, 6)])
def test_moments_and_pvalues_equal_full_enumeration(shape, n, m):
    points = SHAPES[shape](np.random.default_rng(n), n + m)
    label_matrix = np.array([np.isin(range(n + m), subset) for subset in combinations(range(n + m), n)])
    counts = (label_matrix @ compute_pair_weights(points) * ~label_matrix).sum(axis=1)
    row = compare_groups(make_adata(points, kind=label_matrix[0])).iloc[0]
    assert row.zscore == pytest.approx(
        (counts.mean() - counts[0]) / counts.std() if counts.std() > 1e-9 else 0, abs=1e-9
    )
    assert row.pvalue == pytest.approx(
        np.mean(counts <= counts[0] + 1e-9), abs=0.02 if row.pvalue <= 0.15 else 0.05
    )  # sampling error of 999 permutations
    assert row.pvalue_min <= row.pvalue


@pytest.mark.parametrize("shape", SHAPES)
def test_table_equals_its_pairs_tested_separately(shape):
    points = SHAPES[shape](np.random.default_rng(0), 900)
    kind = np.argsort(np.argsort(points[:, 0] + np.random.default_rng(0).normal(0, 0.05, 900))) // 300
    adata = make_adata(points, kind=kind)
    table_result = compare_groups(adata, n_permutations=99)
    pair_results = pd.concat(
        [compare_groups(adata, groups=pair, n_permutations=99) for pair in combinations(range(3), 2)]
    )
    np.testing.assert_allclose(
        table_result[["zscore", "pvalue"]], pair_results[["zscore", "pvalue"]], rtol=1e-7, atol=1e-9
    )
    np.testing.assert_allclose(table_result.pvalue_adj, false_discovery_control(table_result.pvalue))


def test_only_large_planar_groups_use_the_normal_approximation():
    rng = np.random.default_rng(0)
    row = compare_groups(simulate_null_cells(rng, 300, 300)).iloc[0]
    assert row.pvalue == pytest.approx(norm.sf(row.zscore))
    assert compare_groups(simulate_null_cells(rng, 15, 1500), n_permutations=99).pvalue_min[0] == 0.01
    assert compare_groups(make_three_groups(900, d=3), n_permutations=99).pvalue.tolist() == [0.01] * 3


@pytest.mark.parametrize("name", list(NULL_DESIGNS)[:-1])
def test_pvalues_are_uniform_under_the_null(name):
    pvalues = compute_null_pvalues(name, 200, n_permutations=199)
    assert 0.01 <= np.mean(pvalues <= 0.05) <= 0.1
    assert 0.42 < pvalues.mean() < 0.6


def test_extreme_zscore_gets_the_minimum_pvalue_without_permutations(monkeypatch):
    monkeypatch.delattr("sc_hyperdga.inference.cells._edges.count_permuted_edges")
    points = sample_points(np.random.default_rng(0), 3000).round(1)
    assert compare_groups(make_adata(points, kind=points[:, 0] > 0)).pvalue[0] == 1e-4


def test_labels_are_permuted_between_samples():
    donor, kind = np.repeat([(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (3, 1), (4, 1)], [4, 5, 6, 3, 7, 4, 5], axis=0).T
    points = sample_points(np.random.default_rng(0), len(kind)).round(1)
    membership = np.equal.outer(np.unique(2 * donor + kind), 2 * donor + kind)
    means = membership / membership.sum(axis=1, keepdims=True)
    weights = means @ compute_pair_weights(points) @ means.T
    label_matrix = np.array(
        [[a, 1 - a, b, 1 - b, *(np.arange(3) != c)] for a, b, c in product((0, 1), (0, 1), range(3))]
    )
    values = (label_matrix @ weights * (1 - label_matrix)).sum(axis=1)
    adata = make_adata(points, kind=kind, donor=donor)
    hd.tl.hyperdga(adata, "kind", groups=[1, 0])
    hd.tl.hyperdga_test(adata, "kind", replicate="donor")
    row = hd.get.pairs(adata).iloc[0]
    assert (row.group_a, row.n_samples_a, row.n_samples_b) == ("1", 4, 3)
    assert (row.pvalue, row.pvalue_min) == pytest.approx((np.mean(values <= values[0]), 1 / 12))
    assert row.zscore == pytest.approx((values.mean() - values[0]) / values.std())


def test_too_few_samples_are_logged(caplog):
    row = compare_groups(simulate_null_donors(np.random.default_rng(0), 20, 20, True, 3), replicate="donor").iloc[0]
    assert row.pvalue_min == 0.25
    assert "too few samples" in caplog.text


@pytest.mark.parametrize("shape", ["line", "grid"])
def test_one_homogeneous_edge_is_not_significant_in_a_regular_graph(shape):
    points = np.linspace(-0.9, 0.9, 40_000)[:, None] if shape == "line" else np.mgrid[:200, :200].reshape(2, -1).T / 512
    kind = np.isin(np.arange(40_000), [*range(450, 39_000, 801), 451])
    row = compare_groups(make_adata(points, kind=kind), n_permutations=999).iloc[0]
    assert row.pvalue_min == 0.001
    assert 0.03 < row.pvalue < 0.6  # on a line, 6% of permutations make two of the 50 cells adjacent


def test_moderate_zscore_is_tested_by_permutation():
    rng, results = np.random.default_rng(0), []
    points = sample_points(rng, 40)
    for noise in np.geomspace(0.03, 0.5, 40):
        score = points[:, 0] + rng.normal(0, noise, 40)
        results.append(compare_groups(make_adata(points, kind=score > np.median(score))).iloc[0])
    assert pd.DataFrame(results).query("2.5 < zscore < 3.5").pvalue.median() > 5e-4


def test_graph_with_a_high_degree_site_does_not_use_the_normal_approximation():
    rng = np.random.default_rng(0)
    ring = np.exp(2j * np.pi * np.arange(600) / 600) * 0.5
    points = np.vstack([np.c_[ring.real, ring.imag], [[0, 0]]])  # one cell is adjacent to all others
    assert compare_groups(make_adata(points, kind=rng.permutation(601) < 300), n_permutations=99).pvalue_min[0] == 0.01
