from itertools import combinations

import joblib
import numpy as np
import pandas as pd
import pytest
from factories import load_reference_dataset, make_adata, make_three_groups, sample_points

import sc_hyperdga as hd

METRICS = ["chamfer", "wasserstein", "hausdorff", "matching"]


@pytest.mark.parametrize(
    ("name", "column"), [*((name, "cell_type") for name in ("olsson", "paul", "planaria")), ("planaria", "stage")]
)
def test_distances_equal_the_expected_tables(reference_data, name, column):
    expected = pd.read_csv(reference_data / "expected" / f"baselines_{name}_{column}.csv")
    result = hd.tl.hyper_baselines(load_reference_dataset(reference_data, name), column, metrics=METRICS[:3], out=True)

    def read_values(value):
        return (
            hd.get.matrix(result, value).stack().loc[list(zip(expected.group_a, expected.group_b, strict=True))].values
        )

    for value in "chamfer", "hausdorff":
        np.testing.assert_allclose(read_values(value), expected[value], rtol=1e-8)
    assert (read_values("wasserstein_lower") - 1e-11 <= expected.wasserstein).all()
    assert (expected.wasserstein <= read_values("wasserstein") + 1e-11).all()
    np.testing.assert_allclose(read_values("wasserstein_lower"), read_values("wasserstein"), rtol=1e-4)


def test_distances_equal_table_3_of_the_paper(reference_data):
    for row in pd.read_csv(reference_data / "expected" / "paper_table3.csv").itertuples():
        adata = load_reference_dataset(reference_data, row.dataset)
        a, b = (adata.obsm["X_poincare"][adata.obs[row.column] == g] / row.divisor for g in (row.group_a, row.group_b))
        assert hd.metrics.chamfer(a, b) == pytest.approx(row.chamfer, rel=1e-9)
        assert hd.metrics.matching(a, b) == pytest.approx(row.matching, rel=1e-9)


@pytest.mark.parametrize("reference_groups", [None, "rest"])
def test_each_row_is_the_metric_of_its_cells(reference_groups):
    adata = make_three_groups(d=5)
    hd.tl.hyper_baselines(adata, "kind", metrics=METRICS, groups=["b", "a"], reference=reference_groups, within="batch")
    for row in hd.get.pairs(adata).itertuples():
        in_stratum, kind = adata.obs.batch == row.stratum, adata.obs.kind
        a = adata.obsm["X_poincare"][in_stratum & (kind == row.group_a)]
        b = adata.obsm["X_poincare"][in_stratum & (kind != row.group_a if reference_groups else kind == row.group_b)]
        assert [getattr(row, name) for name in METRICS] == [getattr(hd.metrics, name)(a, b) for name in METRICS]


def test_only_the_named_metrics_are_stored_with_a_zero_diagonal():
    result = hd.tl.hyper_baselines(make_three_groups(), "kind", metrics="hausdorff", out=True)
    assert list(hd.get.pairs(result)) == ["group_a", "group_b", "n_a", "n_b", "hausdorff"]
    assert np.diag(result["hausdorff"]).tolist() == [0, 0, 0]


def test_processes_give_the_same_table():
    serial = hd.tl.hyper_baselines(make_three_groups(6000), "kind", n_jobs=1, out=True)
    with joblib.parallel_config(backend="loky"):
        np.testing.assert_equal(hd.tl.hyper_baselines(make_three_groups(6000), "kind", n_jobs=2, out=True), serial)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metrics": ["wasserstien"]}, "Did you mean 'wasserstein'"),
        ({"metrics": []}, "Available: 'chamfer'"),
        ({"rtol": -1}, "rtol must be"),
        ({"rtol": np.nan}, "rtol must be"),
        ({"reduction": "max"}, "'mean', 'sum'"),
    ],
)
def test_invalid_options_are_rejected(keywords, message):
    with pytest.raises(ValueError, match=message):
        hd.tl.hyper_baselines(make_three_groups(), "kind", **keywords)


def test_pairs_of_unequal_sizes_keep_their_order_in_the_table():
    rng = np.random.default_rng(0)
    sets = [sample_points(rng, n, shift=k / 4) for k, n in enumerate([40, 3000, 10, 900, 2000])]
    adata = make_adata(np.vstack(sets), kind=np.repeat(range(5), [len(points) for points in sets]))
    table = hd.get.pairs(hd.tl.hyper_baselines(adata, "kind", metrics="hausdorff", out=True))
    assert table.hausdorff.tolist() == [hd.metrics.hausdorff(a, b) for a, b in combinations(sets, 2)]
