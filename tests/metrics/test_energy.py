import numpy as np
import pytest
from factories import make_adata, polar_to_cartesian, sample_points

import sc_hyperdga as hd


def compute_mean_distance(a, b):
    a, mass_a = np.unique(a, axis=0, return_counts=True)
    b, mass_b = np.unique(b, axis=0, return_counts=True)
    rows = [hd.geometry.distance(a[k : k + 100, None], b) @ mass_b for k in range(0, len(a), 100)]
    return np.concatenate(rows) @ mass_a / (mass_a.sum() * mass_b.sum())


def compute_relative_error(actual, a, b):
    between = compute_mean_distance(a, b)
    within = sum(compute_mean_distance(x, x) * len(x) / (len(x) - 1) for x in (a, b))
    return abs(actual - (2 * between - within)) / between


def sample_clusters(rng, n):
    centers = sample_points(np.random.default_rng(1), 40, spread=2)
    return centers[rng.integers(40, size=n)] + rng.normal(0, 1e-4, (n, 2))


def sample_duplicates(rng, n, d=2):
    return sample_points(rng, 700, d, spread=2)[rng.integers(700, size=n)]


def sample_with_outliers(rng, n):
    return np.vstack([np.zeros((n, 2)), sample_points(rng, 7, shift=20)])


LARGE_PAIRS = {
    "mixed": lambda rng: (sample_points(rng, 4001), sample_points(rng, 3203)),
    "separated": lambda rng: (sample_points(rng, 4001), sample_points(rng, 3203, shift=5)),
    "clustered": lambda rng: (sample_clusters(rng, 4001), sample_clusters(rng, 3203)),
    "duplicated": lambda rng: (sample_duplicates(rng, 100_003), sample_duplicates(rng, 70_001)),
    "boundary": lambda rng: [
        polar_to_cartesian(1 - 10 ** rng.uniform(-14, -6, n), rng.uniform(0, 7, n)) for n in (4001, 3203)
    ],
    "10-D": lambda rng: (sample_duplicates(rng, 30_011, 10), sample_duplicates(rng, 20_011, 10)),
    "outliers": lambda rng: (sample_with_outliers(rng, 50_000), sample_with_outliers(rng, 30_000)),
    "unbalanced": lambda rng: (sample_points(rng, 10), sample_duplicates(rng, 10**6)),
}


@pytest.mark.parametrize("d", [1, 2, 10])
@pytest.mark.parametrize(("spread", "shift"), [(1, 0), (1e-12, 0), (1, 25)])
@pytest.mark.parametrize(("n", "m"), [(2, 2), (3, 600), (300, 257)])
def test_energy_of_small_pairs_matches_the_definition(d, spread, shift, n, m):
    rng = np.random.default_rng(0)
    a = sample_points(rng, n, d, spread)
    b = sample_points(rng, m, d, spread, shift)
    assert compute_relative_error(hd.metrics.energy(a, b), a, b) < 1e-10


@pytest.mark.parametrize("name", LARGE_PAIRS)
def test_energy_of_large_pairs_is_within_tolerance_and_order_invariant(name):
    rng = np.random.default_rng(0)
    a, b = LARGE_PAIRS[name](rng)
    actual = hd.metrics.energy(a, b)
    assert compute_relative_error(actual, a, b) < 1e-3
    assert hd.metrics.energy(rng.permutation(b), rng.permutation(a)) == actual


def test_energy_is_symmetric_when_only_site_multiplicities_differ():
    rng = np.random.default_rng(0)
    a, b = np.split(sample_duplicates(rng, 40_000), 2)
    assert hd.metrics.energy(a, b) == hd.metrics.energy(b, a)


@pytest.mark.parametrize("sizes", [(5, 40, 300), (20, 2000, 30_000)])
@pytest.mark.parametrize("reference", [None, "rest"])
def test_each_row_of_a_table_is_the_energy_of_its_cells(sizes, reference):
    rng = np.random.default_rng(0)
    kind = np.repeat([*"abc"], sizes)
    points = sample_duplicates(rng, len(kind))
    points[kind == "a"] /= 2
    batch = rng.permutation(len(kind)) % 2
    batch[:4] = 0, 0, 1, 1
    adata = make_adata(points, kind=kind, batch=batch.astype(str))
    table = hd.get.pairs(hd.tl.hyper_baselines(adata, "kind", reference=reference, within="batch", out=True))
    assert len(table) == 6
    for row in table.itertuples():
        cells = batch == int(row.stratum)
        a = points[cells & (kind == row.group_a)]
        b = points[cells & (kind != row.group_a if reference else kind == row.group_b)]
        assert compute_relative_error(row.energy, a, b) < (1e-3 if len(kind) > 1000 else 1e-10)


def test_single_cell_group_has_nan_energy_and_a_zero_diagonal():
    adata = make_adata(sample_points(np.random.default_rng(0), 7), kind=[*"abbbccc"])
    matrix = hd.tl.hyper_baselines(adata, "kind", out=True)["energy"]
    assert np.diag(matrix).tolist() == [0, 0, 0]
    assert np.isnan(matrix[0, 1:]).all()
    assert np.isfinite(matrix[1, 2])
