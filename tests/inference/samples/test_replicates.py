from itertools import combinations

import numpy as np
import pytest
import reference
from factories import make_adata, sample_points, simulate_null_donors

import sc_hyperdga as hd

pytestmark = pytest.mark.usefixtures("edge_pvalue_only")


def compare_groups(adata, **options):
    return hd.get.pairs(hd.tl.hyperdga_test(adata, "kind", replicate="donor", out=True, **options)).iloc[0]


def simulate_separated_groups(n_donors, paired):
    """Separate the conditions, so that only the observed labels and their complement minimise the edge statistic."""
    adata = simulate_null_donors(np.random.default_rng(0), 15, 15, paired, n_donors)
    points = adata.obsm["X_poincare"]
    points[:, 0] = points[:, 0] / 4 + 0.5 * adata.obs.kind.to_numpy()
    return adata


@pytest.mark.parametrize("paired", [False, True])
def test_identity_is_counted_with_the_random_permutations(paired):
    result = compare_groups(simulate_separated_groups(30, paired), n_permutations=99)
    assert result.pvalue == result.pvalue_min == 1 / 100


@pytest.mark.parametrize(("paired", "permutation_count"), [(False, 20), (True, 64)])
def test_permutations_are_enumerated_if_n_permutations_covers_them(paired, permutation_count):
    adata = simulate_separated_groups(6, paired)
    result = compare_groups(adata, n_permutations=permutation_count - 1)
    assert result.pvalue == result.pvalue_min == 2 / permutation_count  # swapping all labels changes nothing
    assert result.equals(compare_groups(adata, n_permutations=9999, rng=1))


def test_random_swaps_estimate_the_exact_test():
    adata = simulate_null_donors(np.random.default_rng(0), 10, 10, True, 14)
    adata.obsm["X_poincare"][:, 0] += 0.1 * adata.obs.kind.to_numpy()
    exact = compare_groups(adata, n_permutations=2**14)
    monte_carlo = compare_groups(adata, n_permutations=2**14 - 2)
    assert exact.zscore > 2
    assert monte_carlo.zscore == pytest.approx(exact.zscore, rel=0.04)


def test_unpaired_samples_of_unequal_sizes_equal_full_enumeration():
    sizes = np.array([3, 12, 5, 9, 4, 7, 6])
    donor = np.repeat(np.arange(7), sizes)
    points = sample_points(np.random.default_rng(0), len(donor))
    s, t = donor[np.array(reference.find_edges_by_definition(points))].T
    label_matrix = np.array([np.isin(range(7), subset) for subset in combinations(range(7), 3)])
    values = (label_matrix[:, s] != label_matrix[:, t]) @ (1 / (sizes[s] * sizes[t]))
    result = compare_groups(make_adata(points, kind=label_matrix[0][donor], donor=donor))
    assert result.pvalue == pytest.approx(np.mean(values <= values[0] + 1e-12))
    assert result.pvalue_min == 1 / 35
    assert result.zscore == pytest.approx((values.mean() - values[0]) / values.std())
