"""The effect size and its confidence interval, against a dense jackknife."""

import numpy as np
import pytest
from inference_cases import (
    DESIGNS,
    DenseSamples,
    assert_effect_matches,
    compare_groups,
    simulate_experiment,
)


@pytest.mark.parametrize("source", ["X_pca", "X_poincare"])
@pytest.mark.parametrize("name", DESIGNS)
def test_effect_and_interval_equal_a_dense_jackknife(name, source):
    adata = simulate_experiment(DESIGNS[name], single_cells="cells" in name)
    result = compare_groups(adata, replicate=None if "cells" in name else "donor", source=source)
    assert_effect_matches(result, DenseSamples(adata, source))


@pytest.mark.parametrize("source", ["X_pca", "X_poincare"])
@pytest.mark.parametrize("replicate", [None, "donor"])
def test_effect_is_the_weighted_mean_over_blocks(replicate, source):
    design = {"a": [0, 2, 4, 6, 8, 10, 1, 3, 5], "b": [12, 14, 16, 7, 9, 11, 13]}
    adata = simulate_experiment(design, single_cells=replicate is None)
    assert_effect_matches(
        compare_groups(adata, replicate=replicate, block="batch", source=source),
        DenseSamples(adata, source, blocked=True),
    )


@pytest.mark.parametrize("n", [1, 2, 3])
def test_effect_needs_two_replicates_and_its_interval_three(n):
    result = compare_groups(simulate_experiment({"a": range(n), "b": range(5, 10)}), replicate="donor")
    assert np.isfinite(result["effect"]) == (n >= 2)
    assert np.isfinite(result["effect_low"]) == np.isfinite(result["effect_high"]) == (n >= 3)
