"""The trials of benchmarks/significance.py, with fewer repetitions."""

import numpy as np
import pandas as pd
import pytest
import trials
from experiments import add_neighbor_graph, load_experiment

import sc_hyperdga as hd


def add_embedding(adata):
    hd.tl.poincare(adata)
    return adata


@pytest.fixture(scope="module")
def covid(reference_data):
    return add_embedding(add_neighbor_graph(load_experiment(reference_data, "covid")[::2].copy()))


@pytest.fixture(scope="module")
def kang(reference_data):
    return add_embedding(load_experiment(reference_data, "kang"))


def compare_within_cell_types(kang):
    result = hd.tl.hyperdga_test(kang, "condition", within="cell_type", replicate="donor", out=True)
    return hd.get.pairs(result).set_index("stratum")


@pytest.mark.parametrize("name", ["Shift of 0.35 SD, any direction", "Spread by 1.08"])
def test_power_is_twice_the_e_test_power_with_a_random_embedding(covid, name):
    rng = np.random.default_rng(0)
    cd4 = covid.obsm["X_pca"][covid.obs["cluster_id"] == "CD4"]
    pvalues = []
    for _ in range(20):
        adata = trials.simulate_effect(rng, cd4, trials.EFFECTS[name])
        adata.obsm["X_poincare"] = rng.uniform(-0.5, 0.5, (adata.n_obs, 2))
        result = hd.tl.hyperdga_test(adata, "group", replicate=None, source="X_pca", n_permutations=999, out=True)
        pvalues.append([result["pvalue"][0, 1], trials.run_e_test(rng, adata, 199)])
    power, e_test_power = np.mean(np.array(pvalues) <= 0.05, axis=0)
    assert power >= max(2 * e_test_power, 0.5)


def assert_false_positive_rate_is_controlled(tables):
    pvalues = pd.concat(tables)["pvalue"].to_numpy()
    assert np.isfinite(pvalues).all()
    assert 0 < np.mean(pvalues <= 0.05) <= 0.06
    assert np.mean(pvalues <= 0.01) <= 0.015


def test_false_positive_rate_is_controlled_between_cells(covid):
    assert_false_positive_rate_is_controlled([table for _, table in trials.run_cell_nulls(covid, 50)])


def test_false_positive_rate_is_controlled_between_patients(covid):
    assert_false_positive_rate_is_controlled(
        [trials.run_patient_nulls(covid, name, 30) for name in trials.PATIENT_NULLS]
    )


def test_three_donors_give_significant_results(reference_data):
    kang = add_embedding(add_neighbor_graph(trials.select_largest_donors(load_experiment(reference_data, "kang"))))
    assert (compare_within_cell_types(kang)["pvalue_adj"] <= 0.05).sum() >= 4


def test_one_nonnull_stratum_in_600_is_detected(covid):
    adjusted = trials.run_one_nonnull_stratum(covid).set_index("stratum")["pvalue_adj"]
    assert adjusted["0"] <= 0.01
    assert adjusted.drop("0").min() > 0.01


def test_myeloid_cells_have_larger_effects_than_lymphocytes(kang):
    effect = compare_within_cell_types(kang)["effect"]
    lymphocytes = ["CD4 Naive T", "CD4 Memory T", "CD8 T", "T activated", "B", "B Activated", "NK"]
    assert effect[["CD14 Mono", "CD16 Mono", "DC"]].to_numpy().min() > effect[lymphocytes].to_numpy().max()


@pytest.mark.parametrize(("n", "count"), [(20, 300), (200, 30), (2000, 5)])
def test_effect_is_unbiased_at_any_group_size(covid, n, count):
    rng = np.random.default_rng(0)
    cd4, cd8 = (np.flatnonzero(covid.obs["cluster_id"] == name) for name in ("CD4", "CD8"))
    draws = [
        {"row": np.r_[rng.choice(cd4, n), rng.choice(cd8, n)], "group": np.repeat([0, 1], n)} for _ in range(count)
    ]
    effects = trials.run_trials(trials.stack_trials(covid, draws), n_permutations=1)["effect"]
    assert effects.mean() == pytest.approx(
        trials.compute_population_energy(covid.obsm["X_pca"], [cd4], [cd8]), rel=0.08
    )


@pytest.mark.parametrize("paired", [True, False])
def test_interval_covers_a_real_effect_with_eight_donors(kang, paired):
    is_monocyte = kang.obs["cell_type"] == "CD14 Mono"
    samples = [
        trials.list_sample_rows(kang, "donor", is_monocyte & (kang.obs["condition"] == condition))
        for condition in ("ctrl", "stim")
    ]
    true_effect, table = trials.run_coverage_trials(kang, *samples, paired, 300)
    assert 0.9 <= np.mean((table["effect_low"] <= true_effect) & (true_effect <= table["effect_high"])) <= 0.99
