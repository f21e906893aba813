"""The combined p-value and the p-values of its subtests."""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from inference_cases import DESIGNS, compare_groups, simulate_experiment
from trials import SUBTEST_COLUMNS

import sc_hyperdga as hd


@pytest.mark.parametrize(("n_donors", "n_counted"), [(3, 2), (5, 2), (8, 4)])
def test_correction_excludes_subtests_that_cannot_be_significant(n_donors, n_counted):
    """With n pairs the minimum attainable p-value is 2 / 2ⁿ, which is below 0.05 / 4 for n = 8."""
    result = compare_groups(
        simulate_experiment({"a": range(n_donors), "b": range(n_donors)}, shift=0.4), replicate="donor"
    )
    assert result["pvalue"] < 1
    assert result["pvalue"] == pytest.approx(n_counted * result[SUBTEST_COLUMNS[-n_counted:]].min())
    assert result["pvalue_min"] <= result["pvalue"]


def test_correction_includes_all_four_subtests_between_cells():
    result = compare_groups(simulate_experiment(DESIGNS["paired"], shift=0.3))
    assert result["pvalue"] == pytest.approx(4 * result[SUBTEST_COLUMNS].min())


def test_pvalue_of_format_1_is_also_read_as_pvalue_edges():
    adata = ad.read_h5ad(Path(__file__).parents[2] / "get" / "written_by_0.1.0.h5ad")
    stored = adata.uns["hyperdga_test_condition"]["pvalue"]
    np.testing.assert_array_equal(hd.get.matrix(adata, "pvalue_edges"), stored)
    assert hd.get.pairs(adata, "condition").loc[0, ["pvalue", "pvalue_edges"]].tolist() == [stored[0, 1]] * 2
    with pytest.raises(KeyError, match="hyperdga_test"):
        hd.get.matrix(adata, "effect")
