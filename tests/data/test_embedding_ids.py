"""Results record their embedding, and a tool overwrites only its own keys."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from factories import make_adata_with_graph, sample_blobs, sample_points

import sc_hyperdga as hd
from sc_hyperdga._data import fingerprint


@pytest.fixture
def embedded():
    adata = make_adata_with_graph(sample_blobs(120))
    adata.obs["kind"] = pd.Categorical(np.arange(120) % 3)
    hd.tl.poincare(adata, root=0)
    hd.tl.hyperdga(adata, "kind")
    return adata


def test_embedding_id_is_determined_by_the_input_and_the_seed(embedded):
    table, embedding_id = hd.get.pairs(embedded), embedded.obs["poincare_map"].iloc[0]
    hd.tl.poincare(embedded, root=0)
    assert embedded.obs["poincare_map"].cat.categories.tolist() == [embedding_id]
    assert hd.get.pairs(embedded).equals(table)
    hd.tl.poincare(embedded, root=0, rng=1)
    assert embedded.obs["poincare_map"].iloc[0] != embedding_id


REPLACEMENTS = {
    "rerun": lambda adata: hd.tl.poincare(adata, rng=1),
    "assigned": lambda adata: adata.obsm.update(X_poincare=sample_points(np.random.default_rng(0), adata.n_obs)),
    "converted": lambda adata: hd.pp.to_poincare(adata, "X_poincare", model="klein", key_added="X_poincare"),
}


@pytest.mark.parametrize("read_result", [hd.get.pairs, hd.pl.heatmap, lambda adata: hd.get.matrix(adata, "adjusted")])
@pytest.mark.parametrize("replacement", REPLACEMENTS)
def test_results_are_stale_after_their_embedding_is_replaced(embedded, replacement, read_result):
    REPLACEMENTS[replacement](embedded)
    with pytest.raises(ValueError, match=r"has since been replaced. Run hd.tl.hyperdga\(adata, 'kind'"):
        read_result(embedded)
    hd.tl.hyperdga(embedded, "kind")
    assert len(hd.get.pairs(embedded)) == 3


def test_results_stay_valid_after_subsetting_casting_to_float32_and_deleting_the_id_column(embedded):
    table = hd.get.pairs(embedded)
    subset = embedded[5:9].copy()
    subset.obsm["X_poincare"] = subset.obsm["X_poincare"].astype(np.float32)
    assert hd.get.pairs(subset).equals(table)
    del subset.obs["poincare_map"]
    assert hd.get.pairs(subset).equals(table)


TOOLS = [
    hd.tl.hyperdga,
    hd.tl.hyper_baselines,
    hd.tl.local_alignment,
    hd.tl.igse,
    lambda adata, column: hd.tl.hyperdga_test(adata, column, replicate=None),
    lambda adata, column: hd.tl.dca(adata, column, group="a", reference="b"),
    lambda adata, column: hd.pp.delaunay_neighbors(adata),
    hd.pl.delaunay_graph,
]


@pytest.mark.parametrize("uns_merge", [None, "same", "first"])
def test_cells_of_different_embeddings_are_never_compared(embedded, uns_merge):
    other = embedded.copy()
    hd.tl.poincare(other, rng=1, root=0)
    concatenated = ad.concat({"a": embedded, "b": other}, label="run", index_unique="-", uns_merge=uns_merge)
    for tool in TOOLS:
        with pytest.raises(ValueError, match=r"separately computed.*hd.tl.ingest"):
            tool(concatenated, "run")
    hd.tl.hyperdga(concatenated, "kind", within="run")
    assert hd.get.pairs(concatenated).adjusted[:3].equals(hd.get.pairs(embedded).adjusted)


def test_joint_embedding_replaces_concatenated_embeddings_and_their_radius(embedded):
    concatenated = ad.concat([embedded, embedded], index_unique="-")
    joint = make_adata_with_graph(concatenated.X)
    concatenated.obsp, concatenated.uns = joint.obsp, joint.uns
    hd.tl.poincare(concatenated)
    assert list(concatenated.obs) == ["kind", "poincare_map"]


@pytest.mark.parametrize("start", range(0, 120, 15))
def test_user_points_are_protected_in_a_small_subset_of_a_large_embedding(monkeypatch, start):
    monkeypatch.setattr(fingerprint, "_MAX_STORED_HASHES", 6)
    atlas = make_adata_with_graph(sample_blobs(120))
    hd.tl.poincare(atlas)
    subset = atlas[start : start + 15].copy()
    subset.obsm = {"X_poincare": sample_points(np.random.default_rng(start), 15)}
    with pytest.raises(ValueError, match="did not write"):
        hd.tl.poincare(subset)


def test_only_an_explicit_key_replaces_another_tools_embedding_and_logs_a_warning(embedded, caplog):
    hd.tl.poincare(embedded, key_added="X_poincare")
    assert "Replacing" not in caplog.text
    REPLACEMENTS["assigned"](embedded)
    with pytest.raises(ValueError, match=r"pass out='obsm.X_poincare' to replace it"):
        hd.tl.poincare(embedded)
    hd.tl.poincare(embedded, key_added="X_poincare")
    assert "Replacing adata.obsm['X_poincare']" in caplog.text


def test_conversion_replaces_its_own_output_but_not_a_umap(embedded):
    embedded.obsm["X_umap"] = umap = embedded.X[:, :2].copy()
    for tool in hd.tl.poincare, lambda *args, **kwargs: hd.pp.to_poincare(*args, "X_poincare", model="klein", **kwargs):
        with pytest.raises(ValueError, match=r"obsm\['X_umap'\].*did not write"):
            tool(embedded, key_added="X_umap")
    assert embedded.obsm["X_umap"] is umap
    for curvature in 1, 0.25:
        hd.pp.to_poincare(embedded, "X_poincare", model="poincare", curvature=curvature, key_added="X_half")
    np.testing.assert_allclose(embedded.obsm["X_half"], embedded.obsm["X_poincare"] / 2)


def test_results_with_renamed_groups_are_not_merged(embedded):
    embedded.obs["kind"] = embedded.obs["kind"].cat.rename_categories({2: "two"})
    hd.tl.hyper_baselines(embedded, "kind")
    with pytest.raises(ValueError, match=r"'2' has been renamed or removed. Run hd.tl.hyperdga again"):
        hd.get.pairs(embedded)


def test_plotting_a_column_of_a_replaced_embedding_raises(embedded):
    hd.tl.local_alignment(embedded, "kind")
    hd.pl.poincare(embedded, ["local_alignment_kind", "poincare_radius"], show=False)
    REPLACEMENTS["rerun"](embedded)
    with pytest.raises(ValueError, match=r"Run hd.tl.local_alignment"):
        hd.pl.poincare(embedded, "local_alignment_kind", show=False)


@pytest.mark.parametrize("tool", [*TOOLS[:-1], lambda adata, column: hd.tl.poincare(adata, rng=1)])
def test_an_interrupt_in_the_last_kernel_leaves_adata_unchanged(embedded, monkeypatch, tool):
    embedded.obs["run"] = np.resize([*"ab"], 120)
    calls = []
    monkeypatch.setattr("sc_hyperdga._compile.raise_if_cancelled", lambda: calls.append(1))
    tool(embedded.copy(), "run")

    def interrupt_last_call():
        calls.pop()
        if not calls:
            raise KeyboardInterrupt

    original = embedded.copy()
    monkeypatch.setattr("sc_hyperdga._compile.raise_if_cancelled", interrupt_last_call)
    with pytest.raises(KeyboardInterrupt):
        tool(embedded, "run")
    assert embedded.obs.equals(original.obs)
    for slot in "uns", "obsm":
        np.testing.assert_equal(dict(getattr(embedded, slot)), dict(getattr(original, slot)))


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_rerun_after_concat_replaces_own_names_without_a_record(embedded, join):
    hd.tl.local_alignment(embedded, "kind", groups=[0, 1])
    hd.tl.dca(embedded, "kind", group=0, reference=1)
    concatenated = ad.concat([embedded[:60], embedded[60:]], join=join)
    concatenated.obs["local_alignment_kind"] = concatenated.obs["dca_kind"] = concatenated.obs["poincare_radius"] = -1.0
    concatenated.uns["hyperdga_kind"] = "a table that a converter flattened"
    concatenated.obsp.update(embedded.obsp)
    concatenated.uns["neighbors"] = embedded.uns["neighbors"]
    hd.tl.poincare(concatenated, root=0)
    hd.tl.hyperdga(concatenated, "kind")
    hd.tl.local_alignment(concatenated, "kind")
    hd.tl.dca(concatenated, "kind", group=0, reference=1)
    assert not (concatenated.obs == -1).any(axis=None)
    assert "local_alignment_kind_log2fc" not in concatenated.obs
    assert hd.get.pairs(concatenated).equals(hd.get.pairs(embedded))


def test_joint_embedding_replaces_the_padding_of_an_outer_concat_but_not_foreign_points(embedded):
    other = ad.AnnData(embedded.X + 0.1)

    def embed_jointly():
        concatenated = ad.concat([embedded, other], join="outer", index_unique="-")
        graph = make_adata_with_graph(concatenated.X)
        concatenated.obsp, concatenated.uns = graph.obsp, graph.uns
        hd.tl.poincare(concatenated)
        return concatenated.obsm["X_poincare"]

    assert np.isfinite(embed_jointly()).all()
    other.obsm["X_poincare"] = sample_points(np.random.default_rng(0), 120)
    with pytest.raises(ValueError, match="did not write"):
        embed_jointly()


def test_default_key_that_contains_another_tools_result_is_protected(embedded):
    embedded.obs["test_kind"] = embedded.obs["kind"]
    hd.tl.hyperdga_test(embedded, "kind", replicate=None)
    with pytest.raises(ValueError, match="a result of hyperdga_test"):
        hd.tl.hyperdga(embedded, "test_kind")


def test_user_columns_with_the_prefix_of_an_explicit_key_are_protected(embedded):
    embedded.obs["cell_radius"] = embedded.obs["score_log2fc"] = 7.0
    with pytest.raises(ValueError, match=r"obs\['cell_radius'\].*did not write"):
        hd.tl.poincare(embedded, root=0, key_added="X_cell")
    hd.tl.poincare(embedded, key_added="X_cell")
    hd.tl.poincare(embedded, key_added="X_cell")
    for _ in range(2):
        hd.tl.local_alignment(embedded, "kind", key_added="score")
    assert (embedded.obs[["cell_radius", "score_log2fc"]] == 7).all(axis=None)
