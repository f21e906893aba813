"""The `replicate` and `block` arguments of `tl.hyperdga_test`."""

import numpy as np
import pytest
from inference_cases import DESIGNS, compare_groups, simulate_experiment
from trials import SUBTEST_COLUMNS

import sc_hyperdga as hd


def test_replicate_is_required():
    with pytest.raises(TypeError, match="replicate"):
        hd.tl.hyperdga_test(simulate_experiment(DESIGNS["paired"]), "kind")


def test_block_with_one_group_is_ignored():
    adata = simulate_experiment({"a": range(8), "b": range(8, 13)})
    adata.obs["batch"] = adata.obs["donor"] < 3
    columns = ["effect", "effect_low", "pvalue_energy", "pvalue_shift", "pvalue_spread"]
    expected = compare_groups(adata[~adata.obs["batch"]].copy(), replicate="donor")
    result = compare_groups(adata, replicate="donor", block="batch")
    assert result[columns].to_dict() == pytest.approx(expected[columns].to_dict(), rel=1e-4)


@pytest.mark.parametrize("replicate", [None, "donor"])
def test_block_confounded_with_the_group_gives_nan_and_a_warning(replicate, caplog):
    adata = simulate_experiment(DESIGNS["unpaired"])
    adata.obs["batch"] = adata.obs["kind"]
    assert (
        compare_groups(adata, replicate=replicate, block="batch")[["effect", "pvalue", "pvalue_adj", *SUBTEST_COLUMNS]]
        .isna()
        .all()
    )
    assert "no block of 'batch' has both groups" in caplog.text


def test_block_that_varies_within_a_sample_is_rejected():
    adata = simulate_experiment(DESIGNS["paired"])
    adata.obs["batch"] = np.arange(adata.n_obs) % 2
    with pytest.raises(ValueError, match="varies within a sample"):
        compare_groups(adata, replicate="donor", block="batch")


@pytest.mark.parametrize("replicate", [None, "donor"])
def test_source_results_are_invariant_under_translation_of_a_block(replicate):
    adata = simulate_experiment({"a": [0, 2, 4, 6, 1, 3], "b": [8, 10, 5, 7, 9, 11]}, shift=0.2)
    columns = ["effect", "pvalue_energy", "pvalue_shift", "pvalue_spread"]
    before = compare_groups(adata, replicate=replicate, block="batch")
    adata.obsm["X_pca"] += 5 * adata.obs[["batch"]].to_numpy()
    after = compare_groups(adata, replicate=replicate, block="batch")
    tolerance = 0.01 if replicate else 0.3  # the permutations of cells depend on their coordinates
    assert after[columns].to_dict() == pytest.approx(before[columns].to_dict(), rel=tolerance)


def test_design_that_cannot_be_significant_logs_a_warning(caplog):
    compare_groups(simulate_experiment(DESIGNS["paired"]), replicate="donor")
    assert "too few" not in caplog.text
    assert compare_groups(simulate_experiment({"a": [0], "b": [1]}), replicate="donor")["pvalue_min"] > 0.05
    assert "too few samples" in caplog.text
