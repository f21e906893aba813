import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from factories import make_adata, sample_points
from scipy.sparse.csgraph import connected_components

import sc_hyperdga as hd

NAMES = [f"p{k}" for k in range(16)]
IS_ILL = np.arange(16) % 2 == 1


@pytest.fixture
def patients():
    """Patients in two separated states. Each state has one distribution, so many energies are negative."""
    rng = np.random.default_rng(0)
    patient_index = np.arange(16).repeat(20)
    adata = make_adata(
        np.vstack([sample_points(rng, 20, shift=3 * is_ill) for is_ill in IS_ILL]),
        patient=np.array(NAMES)[patient_index],
        state=pd.Categorical(np.where(IS_ILL[patient_index], "ill", "well")),
        age=np.where(patient_index == 4, np.nan, 30.5 + patient_index),
        half=np.tile(["x", "y"], len(patient_index) // 2),
        patchy=np.where(np.arange(len(patient_index)) == 7, np.nan, 1),
        lists=[[k] for k in patient_index],
    )
    adata.uns["state_colors"] = ["red", "blue"]
    hd.tl.hyper_baselines(adata, "patient", metrics="energy")
    return adata


def test_groups_have_their_constant_columns_and_round_trip_through_h5ad(patients, tmp_path):
    hd.get.groups(patients, "energy").write_h5ad(tmp_path / "groups.h5ad")
    groups = ad.read_h5ad(tmp_path / "groups.h5ad")
    assert list(groups.obs.columns) == ["patient", "state", "age", "n_cells"]
    expected = patients.obs.groupby("patient")[["state", "age"]].first().loc[groups.obs_names]
    assert list(groups.obs["state"]) == list(expected["state"])
    np.testing.assert_array_equal(groups.obs["age"], expected["age"])
    assert set(groups.obs["n_cells"]) == {20}
    assert list(groups.uns["state_colors"]) == ["red", "blue"]
    np.testing.assert_array_equal(groups.obsp["energy"], hd.get.matrix(patients, "energy"))


def test_the_graph_links_the_nearest_groups_and_is_connected(patients):
    groups = hd.get.groups(patients, "energy", n_neighbors=4)
    matrix = hd.get.matrix(patients, "energy")
    distances = pd.DataFrame(groups.obsp["distances"].toarray(), NAMES, NAMES)
    assert matrix.min(axis=None) < 0
    for name in NAMES:
        assert (distances.loc[name, matrix[name].drop(name).nsmallest(3).index] > 0).all()
    cross_distances = distances.to_numpy()[IS_ILL][:, ~IS_ILL]
    assert cross_distances[cross_distances > 0].tolist() == [matrix.to_numpy()[IS_ILL][:, ~IS_ILL].min()]
    assert connected_components(groups.obsp["connectivities"])[0] == 1


def test_embeddings_and_clusters_of_groups_separate_the_states(patients):
    groups = hd.get.groups(patients, "energy")
    hd.tl.poincare(groups)
    sc.tl.umap(groups)
    sc.tl.leiden(groups, resolution=0.3, flavor="igraph", n_iterations=2, directed=False)
    assert (groups.obs.groupby("leiden", observed=True)["state"].nunique() == 1).all()
    for points in groups.obsm["X_poincare"], groups.obsm["X_umap"]:
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        assert distances[IS_ILL][:, ~IS_ILL].mean() > max(
            distances[IS_ILL][:, IS_ILL].mean(), distances[~IS_ILL][:, ~IS_ILL].mean()
        )


def test_embedding_id_columns_are_not_copied(patients):
    patients.obsm["X_other"] = patients.obsm["X_poincare"]
    patients.obs["other_map"] = "name"
    assert "other_map" not in hd.get.groups(patients, "energy").obs


def test_only_the_group_with_nan_is_dropped(patients, caplog):
    hd.tl.hyper_baselines(patients, "patient", metrics="energy", mask=np.arange(320) >= 19)
    assert list(hd.get.groups(patients, "energy").obs_names) == NAMES[1:]
    assert "Dropped 1 of 16 groups, for which 'energy' is NaN: 'p0'." in caplog.text


def test_columns_need_be_constant_only_in_the_stratum(patients):
    hd.tl.hyper_baselines(patients, "patient", metrics="energy", within="half")
    groups = hd.get.groups(patients, "energy", stratum="y")
    assert set(groups.obs["half"]) == {"y"}
    np.testing.assert_array_equal(groups.obsp["energy"], hd.get.matrix(patients, "energy", stratum="y"))


def test_a_result_that_was_not_stored_has_only_sizes(patients):
    result = hd.tl.hyper_baselines(patients, "state", metrics="energy", out=True)
    assert hd.get.groups(result, "energy").obs.to_dict() == {"n_cells": {"ill": 160, "well": 160}}


def test_non_dissimilarities_removed_groups_and_incomplete_pairs_are_rejected(patients):
    with pytest.raises(ValueError, match="is not a dissimilarity"):
        hd.get.groups(patients, "pvalue")
    with pytest.raises(KeyError, match="'p0' has been renamed or removed"):
        hd.get.groups(patients[20:], "energy")
    hd.tl.hyper_baselines(patients, "patient", metrics="energy", reference="p0")
    with pytest.raises(ValueError, match="without reference="):
        hd.get.groups(patients, "energy")


RELABELINGS = {
    "swapped": lambda labels: labels.replace({"p0": "p1", "p1": "p0"}),
    "one cell": lambda labels: labels.mask(np.arange(len(labels)) == 0, "p1"),
}


@pytest.mark.parametrize("relabeling", RELABELINGS)
@pytest.mark.parametrize("mask", [None, np.arange(320) % 20 > 1])
def test_metadata_is_not_joined_after_relabeling(patients, relabeling, mask):
    hd.tl.hyper_baselines(patients, "patient", metrics="energy", mask=mask)
    hd.tl.hyperdga(patients, "patient", mask=mask)
    expected = hd.get.matrix(patients, "energy")
    patients.obs["patient"] = RELABELINGS[relabeling](patients.obs["patient"])
    with pytest.raises(ValueError, match=r"labels have changed.*Run hd.tl.hyper_baselines again"):
        hd.get.groups(patients, "energy")
    with pytest.raises(ValueError, match=r"labels have changed.*Run hd.tl.hyperdga again"):
        hd.pl.heatmap(patients, colors="state", show=False)
    assert hd.get.matrix(patients, "energy").equals(expected)


def test_metadata_is_not_joined_after_the_strata_changed(patients):
    hd.tl.hyper_baselines(patients, "patient", metrics="energy", within="half")
    patients.obs["half"] = patients.obs["half"].to_numpy()[::-1]
    with pytest.raises(ValueError, match="labels have changed"):
        hd.get.groups(patients, "energy", stratum="y")


def test_metadata_is_joined_after_reordering_casting_and_relabeling_other_groups(patients):
    hd.tl.hyper_baselines(patients, "patient", metrics="energy", groups=NAMES[:8])
    expected = hd.get.groups(patients, "energy").obs
    changed = patients[::-1].copy()
    changed.obsm["X_poincare"] = changed.obsm["X_poincare"].astype(np.float32)
    changed.obs["patient"] = changed.obs["patient"].replace("p9", "other")
    pd.testing.assert_frame_equal(hd.get.groups(changed, "energy").obs, expected)
