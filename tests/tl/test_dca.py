import math

import anndata as ad
import numpy as np
import pytest
import reference
from experiments import load_experiment
from factories import make_adata, polar_to_cartesian, sample_points
from local_cases import embed_cells, measure_detected_loss_fraction, measure_null_coverage, measure_separated_coverage
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import sc_hyperdga as hd


def make_populations(sizes, digits=16):
    rng = np.random.default_rng(0)
    population = np.repeat(range(len(sizes)), sizes)
    points = polar_to_cartesian(0.6, population * 1.5) + rng.normal(0, 0.02, (len(population), 2))
    return make_adata(points.round(digits), population=population, kind=rng.choice(["e", "r"], len(population)))


@pytest.mark.parametrize("digits", [16, 2])
def test_recall_drops_by_the_fraction_of_a_missing_population(digits):
    adata = make_populations([400, 300, 200, 100], digits)
    unmasked = hd.tl.dca(adata, "kind", group="e", reference="r", min_quality=0, out=True)
    assert (unmasked["precision"], unmasked["recall"]) == (1, 1)
    is_removed = (adata.obs.population == 2) & (adata.obs.kind == "e")
    hd.tl.dca(adata, "kind", group="e", reference="r", min_quality=0, mask=~is_removed)
    result = adata.uns["dca_kind"]
    assert result["precision"] == 1
    assert result["recall"] == pytest.approx(np.mean(adata.obs.population[adata.obs.kind == "r"] != 2))
    assert adata.obs["dca_kind"].isna().equals(is_removed)
    assert set(adata.obs["dca_kind"][adata.obs.population == 0]) == {"0"}


@pytest.mark.parametrize("seed", range(12))
def test_components_equal_those_of_scikit_learn(seed):
    rng, d, min_cells = np.random.default_rng(seed), 2 + seed % 2, [2, 5, 10][seed % 3]
    points = np.vstack(
        [sample_points(rng, rng.integers(5, 150), d, rng.uniform(0.1, 1), rng.uniform(0, 5)) for _ in range(5)]
    )
    adata = make_adata(points, kind=np.arange(len(points)) % 2)
    actual = hd.tl.dca(adata, "kind", group=0, reference=1, min_cells=min_cells, min_quality=0, out=True)["component"]
    model = HDBSCAN(min_cells, min_samples=1, metric="precomputed", copy=True)
    expected = model.fit_predict(hd.geometry.distance(points[:, None], points))
    assert adjusted_rand_score(actual, expected) == 1
    np.testing.assert_array_equal(actual == "outlier", expected < 0)


def test_clusters_of_coincident_cells_are_components():
    points = np.repeat([[0.0, 0], [0.5, 0]], [30, 20], axis=0)
    result = hd.tl.dca(
        make_adata(points, kind=np.arange(50) % 2), "kind", group=0, reference=1, min_quality=0, out=True
    )
    assert result["component"].tolist() == ["0"] * 30 + ["1"] * 20


def test_scores_equal_their_definitions_in_any_cell_order():
    adata = make_populations([30, 20])
    result, kind = (
        hd.tl.dca(adata, "kind", group="e", reference="r", min_quality=0.9, out=True),
        adata.obs.kind.to_numpy(),
    )
    edges, component = (
        np.array(reference.find_edges_by_definition(adata.obsm["X_poincare"])),
        result["component"].to_numpy(),
    )
    for k in range(2):
        internal_edges, fraction = (
            edges[(component[edges] == str(k)).all(axis=1)],
            np.mean(kind[component == str(k)] == "e"),
        )
        assert result["quality"][k] == pytest.approx(np.mean(kind[internal_edges[:, 0]] != kind[internal_edges[:, 1]]))
        assert result["consistency"][k] == pytest.approx(1 - abs(1 - 2 * fraction))
    assert result["precision"] == 0
    reversed_result = hd.tl.dca(adata[::-1], "kind", group="e", reference="rest", min_quality=0, out=True)
    assert reversed_result["component"][::-1].equals(result["component"])


@pytest.mark.parametrize(("sizes", "digits"), [([6], 16), ([30], 0), ([30, 20], 16)])
def test_result_round_trips_through_h5ad(sizes, digits, tmp_path):
    adata = make_populations(sizes, digits)
    adata.obsm["X_poincare"] /= 2
    hd.tl.dca(adata, "kind", group="e", reference="r")
    adata.write_h5ad(tmp_path / "dca.h5ad")
    np.testing.assert_equal(ad.read_h5ad(tmp_path / "dca.h5ad").uns["dca_kind"], adata.uns["dca_kind"])


def test_group_and_reference_must_be_disjoint():
    with pytest.raises(ValueError, match="non-empty and disjoint"):
        hd.tl.dca(make_populations([30]), "kind", group="e", reference=["e", "r"])


def make_mixed_populations(counts, spread):
    """Make a population for each row of `counts`, which holds its cell counts of the group and of the reference."""
    points = np.repeat(polar_to_cartesian(0.3, np.arange(len(counts)) * 1.5), np.sum(counts, axis=1), axis=0)
    points += np.random.default_rng(0).normal(0, spread, points.shape)
    return make_adata(points, kind=np.repeat(["e", "r"] * len(counts), np.ravel(counts)))


@pytest.mark.parametrize(("threshold", "expected"), [(0, [1, 1, 1]), (0.25, [1, 0, 1]), (0.5, [1, 0, 0])])
def test_a_fundamental_component_exceeds_min_consistency(threshold, expected):
    counts = np.array([(20, 20), (28, 4), (6, 18)])
    adata = make_mixed_populations(counts, 0.01)
    result = hd.tl.dca(adata, "kind", group="e", reference="r", min_cells=21, min_consistency=threshold, out=True)
    assert result["consistency"].tolist() == [1, 0.25, 0.5]
    assert result["fundamental"].tolist() == expected
    assert (result["precision"], result["recall"]) == pytest.approx(expected @ counts / counts.sum(axis=0))


def test_outliers_lower_precision_and_recall():
    adata = make_mixed_populations([(20, 20), (20, 10)], 0.01)
    adata.obsm["X_poincare"][[0, 1, 20]] = polar_to_cartesian(0.999, np.array([0, 2, 4]))
    result = hd.tl.dca(adata, "kind", group="e", reference="r", min_cells=21, min_quality=0, out=True)
    assert np.flatnonzero(result["component"] == "outlier").tolist() == [0, 1, 20]
    assert (result["precision"], result["recall"]) == (38 / 40, 29 / 30)


def test_quality_of_coincident_cells_is_the_heterogeneous_fraction_and_min_quality_is_exclusive():
    adata = make_mixed_populations([(20, 20), (28, 4)], 0)
    quality = hd.tl.dca(adata, "kind", group="e", reference="r", min_quality=0, out=True)["quality"]
    np.testing.assert_allclose(quality, [20 * 20 / math.comb(40, 2), 28 * 4 / math.comb(32, 2)])
    result = hd.tl.dca(adata, "kind", group="e", reference="r", min_quality=quality[1], out=True)
    assert result["fundamental"].tolist() == [True, False]


def test_clusters_of_coincident_cells_are_separate_components_despite_outliers():
    adata = make_mixed_populations([(20, 20), (28, 4), (8, 8), (1, 0), (0, 1)], 0)
    result = hd.tl.dca(adata, "kind", group="e", reference="r", min_quality=0, out=True)
    assert len(set(result["component"].iloc[[0, 40, 72]]) - {"outlier"}) == 3


@pytest.mark.parametrize(("n", "m"), [(200, 200), (200, 2000), (2000, 200)])
def test_two_samples_of_the_same_cells_cover_each_other(n, m):
    rng = np.random.default_rng(0)
    assert min(measure_null_coverage(make_adata(sample_points(rng, 2200), cell=range(2200)), rng, n, m)) >= 0.9


def test_coverage_detects_separated_groups_and_missing_types_in_real_data(reference_data):
    rng, adata = np.random.default_rng(0), embed_cells(load_experiment(reference_data, "kang"))
    kind, is_stimulated = adata.obs.cell_type.to_numpy(), adata.obs.condition.to_numpy() == "stim"
    is_monocyte = kind == "CD14 Mono"
    assert (
        max(measure_separated_coverage(adata, rng, is_monocyte & is_stimulated, is_monocyte & ~is_stimulated, 0.01))
        < 0.1
    )
    assert min(measure_null_coverage(adata, rng, 200, 2000)) >= 0.9
    for removed_type in "CD14 Mono", "CD4 Memory T", "B":
        assert measure_detected_loss_fraction(adata, rng, kind == removed_type) >= 0.7


def test_a_population_with_one_cell_of_the_group_is_uncovered():
    adata = make_mixed_populations([(150, 150), (1, 100)], 0.02)
    hd.tl.dca(adata, "kind", group="e", reference="r", min_cells=60)
    result, uncovered = adata.uns["dca_kind"], adata.obs["dca_kind_uncovered"].to_numpy()
    assert uncovered[301:].mean() > 0.9
    assert uncovered[:300].mean() < 0.1
    assert result["recall"] == 1 - uncovered[adata.obs.kind == "r"].mean()
    assert result["fundamental"].tolist() == [True, False]
    assert hd.tl.dca(adata, "kind", group="e", reference="r", min_cells=60, min_quality=0, out=True)["recall"] == 1


def test_the_network_scores_are_those_of_all_cells_and_of_the_edges_inside_components():
    adata = make_mixed_populations([(20, 20), (22, 6)], 0.01)
    result = hd.tl.dca(adata, "kind", group="e", reference="r", min_cells=21, out=True)
    edges = np.array(reference.find_edges_by_definition(adata.obsm["X_poincare"]))
    endpoint_labels = adata.obs.kind.to_numpy()[edges[(edges[:, 0] < 40) == (edges[:, 1] < 40)]]
    assert result["network_consistency"] == pytest.approx(1 - 16 / 68)
    assert result["network_quality"] == pytest.approx(np.mean(endpoint_labels[:, 0] != endpoint_labels[:, 1]))
