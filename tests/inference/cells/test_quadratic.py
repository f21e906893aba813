"""The energy and shift subtests with cells as the units."""

import numpy as np
import pytest
from factories import make_adata, sample_points
from inference_cases import DenseSamples, compare_groups, compute_exact_pvalue, simulate_experiment

import sc_hyperdga as hd


@pytest.mark.parametrize("seed", range(4))
def test_energy_pvalue_between_cells_is_close_to_full_enumeration(seed):
    adata = simulate_experiment({"a": range(6), "b": range(6, 13)}, single_cells=True, seed=seed)
    assert compare_groups(adata)["pvalue_energy"] == pytest.approx(
        compute_exact_pvalue(DenseSamples(adata, "X_pca")), rel=0.3
    )


def test_pvalue_of_two_outliers_is_bounded_by_their_combinatorial_probability():
    rng = np.random.default_rng(0)
    adata = make_adata(sample_points(rng, 1000), kind=np.arange(1000) < 20)
    adata.obsm["X_euclidean"] = rng.normal(size=(1000, 5))
    adata.obsm["X_euclidean"][:2, 0] += 300
    row = hd.get.pairs(hd.tl.hyperdga_test(adata, "kind", replicate=None, source="X_euclidean", out=True)).iloc[0]
    probability_both_in_small_group = 20 / 1000 * 19 / 999
    assert min(row.pvalue_shift, row.pvalue_energy) > probability_both_in_small_group / 10
