import anndata as ad
import numpy as np
import pytest
from factories import load_reference_dataset

import sc_hyperdga as hd


@pytest.mark.parametrize("name", ["olsson", "paul", "planaria"])
@pytest.mark.usefixtures("downloads")
def test_downloads_contain_the_published_cells(reference_data, name):
    def list_sorted_cells(adata):
        return sorted(zip(adata.obs.to_numpy().tolist(), adata.obsm["X_poincare"].tolist(), strict=True))

    assert list_sorted_cells(getattr(hd.datasets, name)()) == list_sorted_cells(
        load_reference_dataset(reference_data, name)
    )


@pytest.mark.parametrize("name", ["kang", "covid"])
@pytest.mark.usefixtures("downloads")
def test_experiments_equal_the_reference_after_saving(reference_data, tmp_path, name):
    getattr(hd.datasets, name)().write_h5ad(tmp_path / "saved.h5ad")
    adata = ad.read_h5ad(tmp_path / "saved.h5ad")
    expected = ad.read_h5ad(reference_data / "data" / f"{name}.h5ad")
    assert adata.X.dtype == expected.X.dtype
    assert adata.shape == expected.shape
    assert (adata.X != expected.X).sum() == 0
    assert adata.obs.to_dict("list") == expected.obs.to_dict("list")
    assert adata.obs_names.is_unique
    for column, values in expected.obs.items():
        assert set(adata.obs[column].cat.categories) == set(values)
    if name == "kang":  # the COVID reference file names cells and components by index
        assert adata.obs_names.tolist() == expected.obs_names.tolist()
        assert adata.var_names.tolist() == expected.var_names.tolist()


def test_branching_is_seeded_and_only_one_type_responds():
    adata = hd.datasets.branching()
    np.testing.assert_array_equal(adata.X, hd.datasets.branching().X)
    assert not np.array_equal(adata.X, hd.datasets.branching(rng=1).X)
    table = hd.get.pairs(hd.tl.hyperdga(adata, "condition", within="cell_type", out=True))
    assert table.stratum[table.adjusted > 0.2].tolist() == ["A1"]


def test_branching_names_each_sample_by_its_donor_and_condition():
    obs = hd.datasets.branching(200).obs.astype(str)
    assert obs["sample"].tolist() == (obs.donor + "_" + obs.condition).tolist()


def test_branching_treatment_changes_the_counts_of_one_type():
    adata = hd.datasets.branching(7000)
    means = np.log1p(adata.to_df()).groupby([adata.obs.condition, adata.obs.cell_type], observed=True).mean()
    change = (means.loc["treated"] - means.loc["control"]).abs().mean(axis=1)
    assert change.index[change > 0.15].tolist() == ["A1"]
