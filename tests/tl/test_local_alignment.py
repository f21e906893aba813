import numpy as np
import pandas as pd
import pytest
import reference
from experiments import load_experiment
from factories import (
    make_adata,
    make_adata_with_graph,
    make_three_groups,
    sample_blobs,
    sample_points,
    simulate_null_donors,
)
from local_cases import embed_cells, simulate_depletion
from sklearn.metrics import roc_auc_score

import sc_hyperdga as hd


def compute_scores(adata, groupby="kind", **keywords):
    table = hd.tl.local_alignment(adata, groupby, out=True, **keywords)
    return table.rename(columns=lambda name: name.removeprefix(f"local_alignment_{groupby}").strip("_") or "score")


def compute_fractions_by_definition(adjacency, node, kind, hops):
    is_adjacent = (adjacency + adjacency.T + np.eye(len(adjacency))) > 0
    initial_weights = np.transpose([np.bincount(node, kind == k) / np.sum(kind == k) for k in np.unique(kind)])
    densities = (np.linalg.matrix_power(is_adjacent / is_adjacent.sum(axis=0), hops) @ initial_weights)[node]
    return densities / densities.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("hops", [0, 1, 5])
def test_three_groups_on_the_delaunay_graph_equal_the_definition(hops):
    rng = np.random.default_rng(0)
    sites, site = sample_points(rng, 30), np.r_[np.arange(30), rng.integers(30, size=20)]
    kind, adjacency = rng.permutation(np.repeat([0, 1, 2], [10, 15, 25])), np.zeros((30, 30))
    adjacency[tuple(np.transpose(reference.find_edges_by_definition(sites)))] = 1
    result = compute_scores(make_adata(sites[site], kind=kind), hops=hops)
    assert list(result) == ["score"]
    expected = (3 * compute_fractions_by_definition(adjacency, site, kind, hops).max(axis=1) - 1) / 2
    np.testing.assert_allclose(result.score, expected, atol=1e-5)


def test_two_groups_on_the_neighbor_graph_equal_the_definition():
    adata = make_adata_with_graph(sample_blobs(90))
    adata.obs["kind"] = kind = adata.X[:, 0] > 0.5
    hd.tl.poincare(adata)
    hd.tl.local_alignment(adata, "kind", hops=3)
    first, second = compute_fractions_by_definition(
        adata.obsp["neighbors_distances"].toarray(), np.arange(90), kind, 3
    ).T
    np.testing.assert_allclose(
        adata.obs.local_alignment_kind_log2fc, np.log2((second + 0.01) / (first + 0.01)), atol=1e-4
    )
    assert adata.uns["local_alignment_kind"]["params"]["graph"] == "neighbors"
    del adata.obsp["neighbors_distances"]
    hd.tl.local_alignment(adata, "kind")
    assert adata.uns["local_alignment_kind"]["params"]["graph"] == "delaunay"


@pytest.mark.parametrize(("fraction", "digits"), [(0.5, 16), (0.2, 16), (0.02, 16), (0.5, 1)])
def test_random_labels_give_almost_no_high_scores(fraction, digits):
    rng = np.random.default_rng(0)
    adata = make_adata(sample_points(rng, 5000).round(digits), kind=rng.random(5000) < fraction)
    assert np.mean(compute_scores(adata).score > 0.5) < 0.01


def test_equal_enrichment_gives_equal_scores_for_unequal_group_sizes():
    counts = np.array([(2400, 150), (600, 600), (1000, 250)])  # ratios of 16:1, 1:1 and 4:1, and 4:1 overall
    centers = np.repeat([[-0.6, 0], [0.6, 0], [0, 0.6]], counts.sum(axis=1), axis=0)
    points = centers + np.random.default_rng(0).normal(0, 0.03, centers.shape)
    medians = (
        compute_scores(make_adata(points, kind=np.repeat([0, 1] * 3, counts.ravel()))).groupby(centers[:, 0]).median()
    )
    np.testing.assert_allclose(medians.score[[-0.6, 0.6]], 0.6, atol=0.04)
    np.testing.assert_allclose(medians.log2fc, [-2, 0, 2], atol=0.2)


def test_blocking_removes_a_batch_effect(caplog):
    rng = np.random.default_rng(0)
    batch = np.arange(4000) % 2
    adata = make_adata(sample_points(rng, 4000, spread=0.2) + batch[:, None] * 0.4, batch=batch)
    adata.obs["kind"] = rng.random(4000) < 0.15 + 0.7 * batch
    assert compute_scores(adata).score.median() > 0.6
    assert compute_scores(adata, block="batch").score.median() < 0.15
    assert compute_scores(adata, block="kind").isna().all(axis=None)
    assert "no block of 'kind' has all groups" in caplog.text


@pytest.mark.parametrize("hops", [5, 200])
def test_cells_far_from_any_block_with_both_groups_are_nan(hops):
    x = np.linspace(-0.9, 0.9, 1000)
    adata = make_adata(np.c_[x, np.zeros(1000)], batch=x > -0.5, kind=(x > -0.5) | (np.arange(1000) % 2 == 0))
    score = compute_scores(adata, block="batch", hops=hops).score
    assert score[x < -0.498].lt(0.3).all()
    assert score[x > -0.4].isna().all()


def test_pairing_detects_a_shift_that_donor_variance_masks():
    rng = np.random.default_rng(0)
    donor, kind = np.arange(6400) % 8, np.arange(6400) // 8 % 2
    points = rng.normal(0, 0.08, (6400, 2)) + np.c_[np.linspace(-0.1, 0.1, 8)[donor] + 0.04 * kind, np.zeros(6400)]
    adata = make_adata(points, kind=kind, donor=donor, sample=2 * donor + kind)
    paired, unpaired = (
        np.mean(compute_scores(adata, replicate=name).pvalue_adj <= 0.1) for name in ("donor", "sample")
    )
    assert paired > 0.45
    assert unpaired == 0


def test_a_change_is_detected_where_donor_variance_is_highest():
    rng = np.random.default_rng(0)
    donor, kind = np.arange(9600) % 8, np.arange(9600) // 8 % 2
    is_second = rng.random(9600) < np.linspace(0.1, 0.8, 8)[donor] + 0.12 * kind
    center = np.where(rng.random(9600) < 0.75, 0, np.where(is_second, 0.6, -0.6))
    adata = make_adata(rng.normal(0, 0.03, (9600, 2)) + np.c_[center, np.zeros(9600)], kind=kind, donor=donor)
    assert np.mean(compute_scores(adata, replicate="donor").pvalue_adj[center != 0] <= 0.1) > 0.3


@pytest.mark.parametrize(("n", "m", "paired"), [(60, 60, True), (60, 60, False), (150, 30, False), (150, 30, True)])
def test_few_null_experiments_have_any_discovery(n, m, paired):
    rng = np.random.default_rng(0)
    min_pvalues = [
        compute_scores(simulate_null_donors(rng, n, m, paired), replicate="donor").pvalue_adj.min() for _ in range(60)
    ]
    assert np.mean(np.array(min_pvalues) <= 0.1) <= 0.17


def test_too_few_samples_are_logged(caplog):
    assert (
        compute_scores(
            simulate_null_donors(np.random.default_rng(0), 50, 50, True, 3), replicate="donor"
        ).pvalue_adj.min()
        > 0.1
    )
    assert "too few samples" in caplog.text


def test_kangs_cells_are_significant_with_the_sign_of_their_condition(reference_data):
    adata = embed_cells(load_experiment(reference_data, "kang"))
    for within in None, "cell_type":
        result = compute_scores(adata, "condition", replicate="donor", within=within)
        assert np.mean((result.pvalue_adj <= 0.1) & ((result.log2fc > 0) == (adata.obs.condition == "stim"))) > 0.8


def test_a_depleted_region_of_real_cells_has_the_lowest_fold_change(reference_data):
    adata = simulate_depletion(reference_data, "B_cell", np.random.default_rng(0))
    assert roc_auc_score(adata.obs.region, -compute_scores(adata, replicate="sample_id").log2fc) > 0.9


def test_result_is_independent_of_cell_order_and_n_jobs():
    adata = hd.datasets.branching(1500)
    expected = compute_scores(adata, "condition", replicate="donor", n_jobs=1)
    pd.testing.assert_frame_equal(
        expected, compute_scores(adata[::-1], "condition", replicate="donor", n_jobs=3)[::-1], atol=1e-4
    )


def test_unselected_cells_are_nan_and_only_the_tools_columns_are_overwritten():
    adata = make_three_groups()
    hd.tl.local_alignment(adata, "kind", groups=["a", "c"])
    assert adata.obs["local_alignment_kind_log2fc"].isna().equals(adata.obs.kind == "b")
    hd.tl.local_alignment(adata, "kind")
    assert list(adata.obs) == ["kind", "batch", "local_alignment_kind"]
    with pytest.raises(ValueError, match="did not write"):
        hd.tl.local_alignment(adata, "kind", key_added="batch")
    with pytest.raises(ValueError, match="Nothing to compare"):
        hd.tl.local_alignment(adata, "kind", groups="a")


def test_a_stratum_with_one_group_is_nan():
    adata = make_three_groups()
    adata.obs["part"] = np.where(adata.obs.kind == "c", "alone", "mixed")
    np.testing.assert_array_equal(compute_scores(adata, within="part").score.isna(), adata.obs.kind == "c")
