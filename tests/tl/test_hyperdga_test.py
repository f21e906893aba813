import numpy as np
import pandas as pd
import pytest
from factories import SHAPES, make_adata, make_three_groups

import sc_hyperdga as hd


def compute_test_table(adata, groupby="kind", **keywords):
    return hd.get.pairs(hd.tl.hyperdga_test(adata, groupby, out=True, **{"replicate": None} | keywords))


@pytest.mark.parametrize("keywords", [{}, {"replicate": "donor"}, {"reference": "rest", "replicate": "donor"}])
def test_result_is_independent_of_cell_order_and_n_jobs(keywords):
    adata = hd.datasets.branching(700, n_donors=20)
    expected, actual = (
        compute_test_table(ordered_adata, "cell_type", within="condition", n_permutations=99, n_jobs=n_jobs, **keywords)
        for ordered_adata, n_jobs in ((adata, 1), (adata[::-1], 3))
    )
    pd.testing.assert_frame_equal(expected, actual)


def test_only_the_shifted_type_is_significant_and_marked_in_the_heatmap():
    adata = hd.datasets.branching(n_donors=12)
    hd.tl.hyperdga(adata, "condition", within="cell_type")
    hd.tl.hyperdga_test(adata, "condition", within="cell_type", replicate="donor", groups=["treated", "control"])
    assert hd.get.pairs(adata).query("pvalue_adj < 0.01").stratum.tolist() == ["A1"]
    marker_offsets = hd.pl.heatmap(adata, significance=0.01, show=False).collections[0].get_offsets()
    assert marker_offsets.round().tolist() == [[0, 3]]


def test_join_error_reports_cells_with_no_replicate():
    adata = hd.datasets.branching(200)
    adata.obs.loc[adata.obs_names[:20], "donor"] = np.nan
    hd.tl.hyperdga(adata, "condition")
    hd.tl.hyperdga_test(adata, "condition", replicate="donor")
    with pytest.raises(ValueError, match="cells with no 'donor'"):
        hd.get.pairs(adata)
    hd.tl.hyperdga(adata, "condition", mask=adata.obs["donor"].notna())
    assert hd.get.pairs(adata)[["n_a", "n_b"]].sum(axis=1)[0] == 180


def test_barcodes_are_rejected_as_replicates():
    adata = make_three_groups(2100)
    adata.obs["barcode"] = adata.obs_names
    with pytest.raises(ValueError, match="limit of 2,000"):
        compute_test_table(adata, replicate="barcode")


@pytest.mark.parametrize("replicate", [None, "donor"])
@pytest.mark.parametrize("shape", SHAPES)
def test_random_labels_on_degenerate_embeddings_are_not_significant(shape, replicate):
    """With 20 donors and the default `n_permutations`, each of the four tests can attain a p-value below the bound."""
    rng = np.random.default_rng(0)
    adata = make_adata(rng.permutation(SHAPES[shape](rng, 80)), kind=np.arange(80) < 40, donor=np.arange(80) % 20)
    pvalues = compute_test_table(adata, replicate=replicate)[
        ["pvalue_edges", "pvalue_energy", "pvalue_shift", "pvalue_spread"]
    ]
    assert (pvalues > 1e-3).all(axis=None)


@pytest.mark.parametrize("replicate", [None, "donor"])
@pytest.mark.parametrize("shape", SHAPES)
def test_degenerate_embeddings_give_pvalues_that_do_not_depend_on_the_order_of_the_groups(shape, replicate):
    rng = np.random.default_rng(0)
    adata = make_adata(SHAPES[shape](rng, 60), kind=rng.permutation(60) < 25, donor=np.arange(60) % 4)
    reversed_order, default_order = (
        compute_test_table(adata, replicate=replicate, groups=order, n_permutations=99)
        for order in ([True, False], None)
    )
    columns = ["effect", "pvalue", "pvalue_energy", "pvalue_shift", "pvalue_spread"]
    assert (reversed_order[["pvalue_adj", "pvalue_energy", "pvalue_shift", "pvalue_spread"]] > 1e-4).all(axis=None)
    pd.testing.assert_frame_equal(reversed_order[columns], default_order[columns])
