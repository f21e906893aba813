import joblib
import numpy as np
import pandas as pd
import pytest
import reference
from factories import load_reference_dataset, make_adata, make_three_groups, sample_points

import sc_hyperdga as hd


@pytest.mark.parametrize(
    ("name", "column"),
    [*((name, "cell_type") for name in ("olsson", "paul", "planaria", "c_elegans")), ("planaria", "stage")],
)
def test_counts_equal_the_expected_tables(reference_data, name, column):
    expected = pd.read_csv(reference_data / "expected" / f"hyperdga_{name}_{column}.csv")
    result = hd.tl.hyperdga(load_reference_dataset(reference_data, name), column, out=True)
    assert len(hd.get.pairs(result)) == len(expected)
    column_by_quantity = {
        "n_a": "n_a",
        "n_b": "n_b",
        "n_edges": "edges",
        "n_heterogeneous": "heterogeneous",
        "hyperdga": "hyperdga",
    }
    for quantity, expected_column in column_by_quantity.items():
        matrix = hd.get.matrix(result, quantity)
        actual = [matrix.loc[a, b] for a, b in zip(expected.group_a, expected.group_b, strict=True)]
        np.testing.assert_allclose(actual, expected[expected_column], rtol=1e-15)


def test_scores_equal_table_3_of_the_paper(reference_data):
    for row in pd.read_csv(reference_data / "expected" / "paper_table3.csv").itertuples():
        adata = load_reference_dataset(reference_data, row.dataset)
        a, b = (adata.obsm["X_poincare"][adata.obs[row.column] == g] / row.divisor for g in (row.group_a, row.group_b))
        assert hd.metrics.hyperdga(a, b) == pytest.approx(row.hyperdga, rel=1e-14)


@pytest.mark.parametrize("reference_groups", [None, "rest", "c", ["c", "a"]])
def test_each_stratum_is_scored_on_its_own_cells(reference_groups):
    adata = make_three_groups(60)
    mask = np.arange(60) % 7 > 0
    hd.tl.hyperdga(adata, "kind", groups=["b", "a"], reference=reference_groups, within="batch", mask=mask, min_cells=1)
    table = hd.get.pairs(adata)
    assert len(table) == 2 * {"None": 1, "rest": 2, "c": 2}.get(str(reference_groups), 3)
    for row in table.itertuples():
        is_selected, kind = mask & (adata.obs.batch == row.stratum), adata.obs.kind
        a = adata.obsm["X_poincare"][is_selected & (kind == row.group_a)]
        b = adata.obsm["X_poincare"][
            is_selected & (kind != row.group_a if reference_groups == "rest" else kind == row.group_b)
        ]
        n_heterogeneous, n_edges = reference.count_edges(a, b)
        n = len(a) + len(b)
        assert (row.n_a, row.n_b, row.n_heterogeneous, row.n_edges) == (len(a), len(b), n_heterogeneous, n_edges)
        assert row.adjusted == pytest.approx(1 - n_heterogeneous / (n_edges * 2 * len(a) * len(b) / (n * (n - 1))))


def test_a_named_reference_is_excluded_from_the_rows_by_default():
    result = hd.tl.hyperdga(make_three_groups(), "kind", reference="b", out=True)
    assert (list(result["groups"]), list(result["references"])) == (["a", "c"], ["b"])


def test_pairs_that_cannot_be_scored_are_nan():
    adata = make_three_groups()
    adata.obs.loc[adata.obs.kind == "c", "batch"] = "x"
    hd.tl.hyperdga(adata, "kind", within="batch")
    missing = hd.get.matrix(adata, "hyperdga", stratum="y").isna().to_numpy()
    np.testing.assert_array_equal(missing, [[1, 0, 1], [0, 1, 1], [1, 1, 1]])


def test_small_groups_have_no_adjusted_score_and_log_a_warning(caplog):
    table = hd.get.pairs(hd.tl.hyperdga(make_three_groups(27), "kind", out=True))
    assert table.adjusted.isna().all()
    assert table.hyperdga.notna().all()
    assert "fewer than min_cells=10" in caplog.text


@pytest.mark.parametrize(("shift", "low", "high"), [(0, -0.25, 0.25), (4, 0.5, 1)])
def test_adjusted_stays_meaningful_for_ten_cells_against_a_million(shift, low, high):
    rng = np.random.default_rng(0)
    points = np.vstack([sample_points(rng, 10, shift=shift), sample_points(rng, 10**6)])
    row = hd.get.pairs(hd.tl.hyperdga(make_adata(points, kind=np.arange(len(points)) < 10), "kind", out=True)).iloc[0]
    assert row.hyperdga > 0.999
    assert low < row.adjusted < high


def test_threads_and_dask_give_the_same_table():
    from distributed import Client, LocalCluster

    rng = np.random.default_rng(0)
    adata = make_adata(sample_points(rng, 20_000).round(2), kind=rng.integers(8, size=20_000))
    serial = hd.tl.hyperdga(adata, "kind", n_jobs=1, out=True)
    np.testing.assert_equal(hd.tl.hyperdga(adata, "kind", n_jobs=3, out=True), serial)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        np.testing.assert_equal(hd.tl.hyperdga(adata, "kind", out=True), serial)
        assert cluster.scheduler.n_tasks > 1


@pytest.mark.parametrize(("n", "is_scored"), [(9, False), (10, True)])
def test_the_smaller_group_needs_min_cells_for_an_adjusted_score(n, is_scored):
    adata = make_adata(sample_points(np.random.default_rng(0), 50), kind=np.arange(50) < n)
    assert hd.get.pairs(hd.tl.hyperdga(adata, "kind", out=True)).adjusted.notna().item() == is_scored
