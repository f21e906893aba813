import anndata as ad
import numpy as np
import pytest
import reference
from factories import load_reference_dataset, make_adata, make_letter_sets, make_three_groups

import sc_hyperdga as hd


@pytest.mark.parametrize(("name", "min_correlation"), [("paul", 0.98), ("planaria", 0.85)])
def test_divergences_between_cell_types_are_preserved(reference_data, name, min_correlation):
    table = hd.get.pairs(
        hd.tl.igse(load_reference_dataset(reference_data, name), "cell_type", keep_overlaps=False, out=True)
    )
    assert table.igse.corr(table.set_divergence) >= min_correlation


@pytest.mark.parametrize("hops", [1, 2])
def test_a_group_is_expanded_along_the_graph_and_keeps_its_volume(hops):
    adata = make_three_groups(45)
    adata.obsm["X_poincare"] = adata.obsm["X_poincare"].round(1)
    sites, site = np.unique(adata.obsm["X_poincare"] + 0.0, axis=0, return_inverse=True)
    reachability = np.eye(len(sites))
    for u, v in reference.find_edges_by_definition(sites):
        reachability[u, v] = reachability[v, u] = 1
    reachability = np.linalg.matrix_power(reachability, hops)[np.ix_(site, site)]
    expanded = [np.flatnonzero(reachability[adata.obs.kind == group].any(axis=0)) for group in "abc"]
    result = hd.tl.igse(adata, "kind", hops=hops, out=True)
    np.testing.assert_allclose(result["set_divergence"], hd.sets.embed(expanded).set_divergence)
    assert result["volumes"].tolist() == [15, 15, 15]
    np.testing.assert_equal(hd.tl.igse(adata[::-1], "kind", hops=hops, out=True), result)


def test_several_columns_overlap_without_an_embedding():
    adata = make_three_groups()
    del adata.obsm["X_poincare"]
    hd.tl.igse(adata, ["kind", "batch"], groups=["batch: y", "kind: a", "kind: b"])
    matrix = hd.get.matrix(adata, "set_divergence", groupby=["kind", "batch"])
    assert list(matrix) == ["batch: y", "kind: a", "kind: b"]
    assert matrix.loc["kind: a", "batch: y"] < matrix.loc["kind: a", "kind: b"] == 1


def test_kl_keeps_both_directions_also_when_joined():
    adata = make_three_groups()
    hd.tl.igse(adata, "kind", divergence="kl", hops=3)
    assert len(hd.get.pairs(adata)) == 6
    hd.tl.hyperdga(adata, "kind")
    assert "igse" not in hd.get.pairs(adata)
    joined = hd.get.pairs(adata, keys=["hyperdga_kind", "igse_kind"])
    assert len(joined.dropna()) == 6


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_sets_round_trip_through_h5ad_and_their_names_are_drawn_verbatim(tmp_path):
    adata = ad.AnnData()
    hd.tl.igse(adata, sets=make_letter_sets("AB BC") | {"$a_$": ["Z"]})
    adata.write_h5ad(tmp_path / "sets.h5ad")
    loaded = ad.read_h5ad(tmp_path / "sets.h5ad")
    np.testing.assert_equal(loaded.uns["igse"], adata.uns["igse"])
    ax = hd.pl.igse(loaded, show=False)
    assert {text.get_text() for text in ax.texts} == {"AB", "BC", r"\$a_\$"}
    assert "arbitrary" in ax.get_legend().get_texts()[0].get_text()
    assert hd.pl.heatmap(loaded, "igse", show=False).images[1].get_array().shape == (3, 3)


def test_fifty_labels_do_not_overlap(reference_data):
    ax = hd.pl.igse(hd.tl.igse(load_reference_dataset(reference_data, "planaria"), "cell_type", out=True), show=False)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent().padded(-1) for text in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 51


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "either groupby"),
        ({"groupby": "kind", "sets": make_letter_sets("AB BC")}, "either groupby"),
        ({"groupby": "kind", "hops": 0}, "raise hops="),
        ({"groupby": ["kind", "kind"]}, "named 'kind: a'"),
        ({"groupby": ["kind", "batch"], "groups": ["a"]}, "column: label"),
        ({"sets": make_letter_sets("AB BC"), "mask": "batch"}, "do not apply"),
    ],
)
def test_invalid_arguments_are_rejected(keywords, message):
    with pytest.raises((ValueError, KeyError), match=message):
        hd.tl.igse(make_three_groups(), **keywords)


def test_overlap_is_the_cells_of_the_smaller_group_in_the_expanded_larger_group():
    line = np.linspace(-0.5, 0.5, 12)[[*range(12), 5], None]
    hd.tl.igse(adata := make_adata(line, kind=[*"aaaaabbbaaccb"]), "kind")
    table = hd.get.pairs(adata)
    assert table.n_shared.tolist() == [3, 1, 0]
    assert table.true_overlap.tolist() == [0.75, 0.5, 0]
    assert (table.drawn_overlap - table.true_overlap).abs().max() < 0.15
