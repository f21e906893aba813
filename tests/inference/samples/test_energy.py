"""The energy subtest with samples as the units."""

import pytest
from inference_cases import DESIGNS, DenseSamples, compare_groups, compute_exact_pvalue, simulate_experiment


@pytest.mark.parametrize("source", ["X_pca", "X_poincare"])
@pytest.mark.parametrize("name", ["paired", "unpaired", "partly paired"])
def test_energy_pvalue_between_samples_equals_full_enumeration(name, source):
    for seed in range(3):
        adata = simulate_experiment(DESIGNS[name], shift=0.15, seed=seed)
        result = compare_groups(adata, replicate="donor", source=source)["pvalue_energy"]
        assert result == pytest.approx(compute_exact_pvalue(DenseSamples(adata, source)))
