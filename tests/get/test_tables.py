import pandas as pd
import pytest
from factories import make_three_groups

import sc_hyperdga as hd


@pytest.fixture
def scored():
    adata = make_three_groups()
    hd.tl.hyperdga(adata, "kind", groups=["c", "a", "b"])
    return adata


def test_each_pair_appears_once_in_the_order_of_the_groups(scored):
    table, matrix = hd.get.pairs(scored), hd.get.matrix(scored, "adjusted")
    assert list(table.columns[:6]) == ["group_a", "group_b", "n_a", "n_b", "hyperdga", "adjusted"]
    assert (table.group_a + table.group_b).tolist() == ["ca", "cb", "ab"]
    assert table.adjusted.tolist() == [matrix.a.c, matrix.b.c, matrix.b.a] == [matrix.c.a, matrix.c.b, matrix.a.b]


def test_editing_a_table_does_not_modify_the_result(scored):
    matrix = hd.get.matrix(scored, "hyperdga")
    matrix.iloc[0, 1] = -1
    assert hd.get.matrix(scored, "hyperdga").iloc[0, 1] > 0


def test_two_embeddings_are_stacked(scored):
    scored.obsm["other"] = scored.obsm["X_poincare"][::-1]
    hd.tl.hyperdga(scored, "kind", use="other", key_added="second")
    assert hd.get.pairs(scored, keys=["hyperdga_kind", "second"]).key.tolist() == ["hyperdga_kind"] * 3 + ["second"] * 3


def test_a_single_result_is_unchanged_by_subsetting(scored):
    pd.testing.assert_frame_equal(hd.get.pairs(scored[:50]), hd.get.pairs(scored))


def test_error_messages_state_the_fix(scored):
    with pytest.raises(KeyError, match=r"Run hd.tl.hyperdga\(adata, 'batch'\)"):
        hd.get.pairs(scored, "batch")
    with pytest.raises(KeyError, match="Did you mean 'adjusted'"):
        hd.get.matrix(scored, "adjust")
    hd.tl.hyperdga(scored, "batch", within="kind")
    with pytest.raises(ValueError, match="groupby="):
        hd.get.pairs(scored)
    with pytest.raises(KeyError, match="stratum="):
        hd.get.matrix(scored, "adjusted", groupby="batch")
    scored.uns["hyperdga_kind"]["format"] = 99
    with pytest.raises(ValueError, match="Upgrade"):
        hd.get.pairs(scored, "kind")


def test_tools_join_into_one_row_for_each_pair():
    adata = make_three_groups()
    hd.tl.hyperdga(adata, "kind", groups=["c", "a"])
    hd.tl.hyper_baselines(adata, "kind")
    table = hd.get.pairs(adata)
    assert (table.group_a + table.group_b).tolist() == ["ca", "ab", "bc"]
    assert table.hyperdga.notna().tolist() == [True, False, False]
    assert table.wasserstein[0] == hd.get.matrix(adata, "wasserstein").loc["a", "c"]


@pytest.mark.parametrize("change", ["subset", "embed"])
def test_a_stale_result_is_reported_and_remains_readable_by_key(change):
    adata = make_three_groups()
    hd.tl.hyperdga(adata, "kind")
    expected = hd.get.pairs(adata)
    adata = adata[5:].copy() if change == "subset" else adata
    adata.obsm["X_poincare"] *= 0.5 if change == "embed" else 1
    hd.tl.hyper_baselines(adata, "kind")
    with pytest.raises(ValueError, match=r"Run hd\.tl\.hyperdga again"):
        hd.get.pairs(adata)
    assert hd.get.pairs(adata, keys="hyperdga_kind").equals(expected)


def test_results_of_different_comparisons_do_not_join():
    adata = make_three_groups()
    hd.tl.hyperdga(adata, "kind", within="batch")
    hd.tl.hyper_baselines(adata, "kind")
    with pytest.raises(ValueError, match="within differs"):
        hd.get.pairs(adata)
