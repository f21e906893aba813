"""A query gets the same scores as one preprocessed like the reference, or an error that names the cause."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from experiments import add_neighbor_graph
from scipy import sparse

import sc_hyperdga as hd

N_GENES = 400
ALL_GENES = np.s_[:]
SELECTED_GENES = np.s_[:250]


def simulate_counts(n_cells, seed, types=(0, 1, 2)):
    """Each cell type upregulates a tenth of the genes. Cells vary in depth, and along 8 gene programs."""
    shared_rng = np.random.default_rng(9)
    profiles = shared_rng.gamma(1, 1, N_GENES) * np.where(shared_rng.random((4, N_GENES)) < 0.1, 6, 1)
    programs = shared_rng.normal(0, 0.25, (8, N_GENES))
    rng = np.random.default_rng(seed)
    cell_type = rng.choice(types, n_cells)
    rates = profiles[cell_type] * rng.lognormal(0, 0.4, (n_cells, 1)) * np.exp(rng.normal(size=(n_cells, 8)) @ programs)
    obs = pd.DataFrame({"truth": cell_type.astype(str)}, [f"{seed}-{index}" for index in range(n_cells)])
    var = pd.DataFrame(index=[f"gene{index}" for index in range(N_GENES)])
    return ad.AnnData(sparse.csr_matrix(rng.poisson(rates).astype(np.float32)), obs, var)


def normalize_counts(counts, genes=ALL_GENES, total=1e4, base=np.e):
    adata = counts.copy()
    sc.pp.normalize_total(adata, target_sum=total)
    if base:
        sc.pp.log1p(adata, base=base)
    return adata[:, genes].copy()


def embed_reference(reference, **pca_options):
    sc.pp.pca(reference, 10, **pca_options)
    hd.tl.poincare(add_neighbor_graph(reference))
    return reference


def compute_scores(query, reference, key="X_pca"):
    query = query.copy()
    hd.tl.ingest(query, reference)
    return query.obsm[key]


def compute_expected_scores(query, reference, loadings="PCs"):
    """Compute the PCA scores by their definition, for a query that matches `reference`."""
    return (query.X.toarray() - reference.X.toarray().mean(axis=0)) @ reference.varm[loadings]


@pytest.fixture(scope="module")
def reference():
    return embed_reference(normalize_counts(simulate_counts(400, 0), SELECTED_GENES))


@pytest.fixture
def query():
    return normalize_counts(simulate_counts(400, 1), SELECTED_GENES)


@pytest.mark.parametrize(("total", "base"), [(None, np.e), (1e6, 2), (1, 10), (1e4, None), (1e4, 2)])
@pytest.mark.parametrize("reference_genes", [ALL_GENES, SELECTED_GENES])
@pytest.mark.parametrize("query_genes", ["all", "the reference's"])
def test_other_total_and_logarithm_are_converted(total, base, reference_genes, query_genes):
    reference = embed_reference(normalize_counts(simulate_counts(200, 0), reference_genes))
    counts = simulate_counts(30, 1)
    query = normalize_counts(counts, ALL_GENES if query_genes == "all" else reference_genes, total, base)
    expected = compute_expected_scores(normalize_counts(counts, reference_genes), reference)
    np.testing.assert_allclose(compute_scores(query, reference), expected, atol=1e-3)


@pytest.mark.parametrize("n_cells", [1, 30])
def test_cells_are_normalized_individually_if_the_reference_has_all_its_genes(n_cells):
    reference = embed_reference(normalize_counts(simulate_counts(200, 0)))
    counts = simulate_counts(n_cells, 1)
    expected = compute_expected_scores(normalize_counts(counts), reference)
    mixed = ad.concat([normalize_counts(counts, total=total) for total in (500, 7000)], index_unique="-")
    np.testing.assert_allclose(compute_scores(mixed, reference), np.tile(expected, (2, 1)), atol=1e-3)
    np.testing.assert_allclose(compute_scores(counts, reference), expected, atol=1e-3)


def test_inconsistent_total_is_rejected_if_too_few_cells_allow_recovering_it(reference):
    with pytest.raises(ValueError, match="not normalised to the reference's total of 10,000"):
        hd.tl.ingest(normalize_counts(simulate_counts(3, 1), SELECTED_GENES, total=1234), reference)


def test_other_expression_scale_is_rejected_if_the_values_are_not_multiples_of_a_count(reference, query):
    query.X.data *= np.random.default_rng(0).uniform(0.99, 1.01, query.X.nnz)
    np.testing.assert_allclose(compute_scores(query, reference), compute_expected_scores(query, reference), atol=1e-3)
    query.X = (query.X.expm1() * 0.15).log1p()
    with pytest.raises(ValueError, match=r"0.1\d times those of similar reference cells.*target_sum"):
        hd.tl.ingest(query, reference)


def test_normalization_after_selecting_genes_is_rejected():
    reference = embed_reference(normalize_counts(simulate_counts(200, 0), np.s_[:80]))
    with pytest.raises(ValueError, match="before selecting genes"):
        hd.tl.ingest(normalize_counts(simulate_counts(200, 1)[:, :80]), reference)


@pytest.mark.parametrize(("n_cells", "types"), [(1, [0]), (5, [0, 1]), (400, [1]), (400, [3])])
def test_few_cells_one_type_and_a_novel_type_are_accepted(reference, n_cells, types):
    query = normalize_counts(simulate_counts(n_cells, 1, types), SELECTED_GENES)
    np.testing.assert_allclose(compute_scores(query, reference), compute_expected_scores(query, reference), atol=1e-3)


def number_genes(adata, column):
    adata = adata.copy()
    if column:
        adata.var[column] = pd.Categorical(adata.var_names)
    adata.var["feature_type"] = "protein_coding"
    adata.var_names = np.arange(adata.n_vars).astype(str)
    return adata


@pytest.mark.parametrize("numbered_data", ["both", "query", "reference"])
def test_numbered_genes_are_matched_by_their_symbols(reference, query, numbered_data):
    expected = compute_expected_scores(query, reference)
    query = query[:, ::-1] if numbered_data == "reference" else number_genes(query[:, ::-1], "feature_name")
    reference = reference if numbered_data == "query" else number_genes(reference, "symbol")
    np.testing.assert_allclose(compute_scores(query, reference), expected, atol=1e-3)


def test_numbered_genes_without_symbols_must_be_in_the_same_order(reference, query):
    numbered = number_genes(reference, None)
    scores = compute_scores(number_genes(query, None), numbered)
    np.testing.assert_allclose(scores, compute_expected_scores(query, reference), atol=1e-3)
    with pytest.raises(ValueError, match="genes are numbered"):
        hd.tl.ingest(number_genes(query[:, ::-1], None), numbered)


@pytest.mark.parametrize("first_padded_cell", [0, 200])
def test_padded_genes_are_rejected(reference, query, first_padded_cell):
    padded = ad.concat([query[:first_padded_cell], query[first_padded_cell:, :200]], join="outer")
    with pytest.raises(ValueError, match=rf"Cells {first_padded_cell} to .*concat\(join='outer'\)"):
        hd.tl.ingest(padded, reference)


def test_few_padded_genes_with_high_weight_are_rejected(reference, query):
    is_kept = np.square(reference.varm["PCs"]).sum(axis=1).argsort().argsort() < 230
    with pytest.raises(ValueError, match="padding"):
        hd.tl.ingest(ad.concat([query[:0], query[:, is_kept]], join="outer"), reference)


def scale_into_layer(adata):
    sc.pp.scale(adata, max_value=3, out="layers.scaled")
    return adata


@pytest.mark.parametrize("scaling_mode", ["layer", "layer in both", "mask"])
def test_scaling_without_mean_and_std_is_recovered(scaling_mode):
    reference, query = normalize_counts(simulate_counts(200, 0)), normalize_counts(simulate_counts(40, 1, [1]))
    reference.X, query.X = reference.X.toarray(), query.X.toarray()
    scaled = ((query.X - reference.X.mean(axis=0)) / reference.X.std(axis=0, ddof=1).clip(1e-9)).clip(-3, 3)
    if scaling_mode == "mask":
        reference = ad.concat([reference, query])
        sc.pp.scale(reference, max_value=3, mask=np.arange(240) < 200)
        reference = embed_reference(reference[:200].copy())
    else:
        embed_reference(scale_into_layer(reference), use="layers.scaled")
    if scaling_mode == "layer in both":
        scale_into_layer(query)
    center = reference.layers.get("scaled", reference.X).mean(axis=0)
    np.testing.assert_allclose(compute_scores(query, reference), (scaled - center) @ reference.varm["PCs"], atol=1e-2)


def test_unknown_scaling_is_accepted_only_if_it_was_joint():
    cells = ad.concat([normalize_counts(simulate_counts(200, 0)), normalize_counts(simulate_counts(40, 1, [1]))])
    cells.X = cells.X.toarray()
    scale_into_layer(cells)
    reference, query = embed_reference(cells[:200].copy(), use="layers.scaled"), cells[200:].copy()
    expected = (query.layers["scaled"] - reference.layers["scaled"].mean(axis=0)) @ reference.varm["PCs"]
    np.testing.assert_allclose(compute_scores(query, reference), expected, atol=1e-3)
    with pytest.raises(ValueError, match="scaled with different means"):
        hd.tl.ingest(scale_into_layer(query), reference)


def test_loadings_under_another_key_are_found(reference, query):
    reference = reference.copy()
    reference.obsm["scores"], reference.varm["loadings"] = reference.obsm.pop("X_pca"), reference.varm.pop("PCs")
    reference.uns["neighbors"]["params"]["use_rep"] = "scores"
    hd.tl.poincare(reference)
    expected = compute_expected_scores(query, reference, "loadings")
    np.testing.assert_allclose(compute_scores(query, reference, "scores"), expected, atol=1e-3)
    query.obsm["scores"] = expected
    assert compute_scores(query, reference, "scores").tolist() == expected.tolist()
    query.obsm["scores"] = sc.pp.pca(query.X, 10)
    with pytest.raises(ValueError, match="not on the axes of the reference's PCA"):
        hd.tl.ingest(query, reference)


def test_latent_coordinates_are_accepted_only_on_the_references_axes(reference, query):
    latent = ad.AnnData(reference.X, var=reference.var, obsm={"latent": np.arcsinh(reference.obsm["X_pca"] / 5)})
    latent.obsm["X_poincare"] = reference.obsm["X_poincare"]
    query.obsm["latent"] = np.arcsinh(compute_expected_scores(query, reference) / 5)
    expected = hd.tl.ingest(ad.AnnData(obsm=query.obsm), latent, source="latent", out=True)
    other_genes = query.copy()
    other_genes.var_names = query.var_names + "-other"
    for accepted in query, other_genes:
        np.testing.assert_array_equal(hd.tl.ingest(accepted, latent, source="latent", out=True), expected)
    query.obsm["latent"] = np.arcsinh(sc.pp.pca(query.X, 10) / 5)
    with pytest.raises(ValueError, match="axes of the query's"):
        hd.tl.ingest(query, latent, source="latent")


def select_variable_genes(counts, n_genes):
    adata = normalize_counts(counts)
    sc.pp.highly_variable_genes(adata, n_top_genes=n_genes)
    return adata.var["highly_variable"].to_numpy()


@pytest.mark.parametrize("n_genes", [500, 2000])
def test_real_data_sets_with_scanpys_default_total_match_and_novel_types_are_accepted(reference_data, n_genes):
    counts = ad.read_h5ad(reference_data / "data" / "kang.h5ad")
    genes = select_variable_genes(counts, n_genes)
    for cell_type in "CD14 Mono", "CD4 Naive T", "Eryth", "Mk":
        is_query = counts.obs["cell_type"] == cell_type
        reference = embed_reference(normalize_counts(counts[~is_query], genes, total=None))
        total = np.median(counts[~is_query].X.sum(axis=1).A1)
        expected = compute_expected_scores(normalize_counts(counts[is_query], genes, total), reference)
        scores = compute_scores(normalize_counts(counts[is_query], genes, total=None), reference)
        np.testing.assert_allclose(scores, expected, atol=1e-3)


@pytest.mark.parametrize("use_variable_genes", [True, False])
def test_total_of_a_real_scaled_and_clipped_reference_is_recovered(reference_data, use_variable_genes):
    counts = ad.read_h5ad(reference_data / "data" / "worm.h5ad")
    reference = normalize_counts(
        counts[::2], select_variable_genes(counts, 1000) if use_variable_genes else np.s_[:6000]
    )
    reference.X = reference.X.toarray()
    sc.pp.scale(reference, max_value=10)
    expected = compute_scores(normalize_counts(counts[1::2]), embed_reference(reference))
    np.testing.assert_allclose(
        compute_scores(normalize_counts(counts[1::2], total=None), reference), expected, atol=1e-2
    )


def test_type_with_low_expression_of_the_selected_genes_is_accepted_if_its_total_is_known(reference):
    counts = simulate_counts(200, 1, [3])
    counts.X = sparse.csr_matrix(counts.X.multiply(np.where(np.arange(N_GENES) < 250, 1, 10)), dtype=np.float32)
    query = normalize_counts(counts, SELECTED_GENES)
    assert query.X.expm1().mean() < reference.X.expm1().mean() / 3
    np.testing.assert_allclose(compute_scores(query, reference), compute_expected_scores(query, reference), atol=1e-3)


def test_cell_whose_depth_divides_the_total_is_not_classified_as_counts(reference):
    counts = simulate_counts(1, 1)
    counts.X = counts.X.toarray()
    counts.X[0, -1] += 2000 - counts.X.sum()
    counts.X = sparse.csr_matrix(counts.X)
    query = normalize_counts(counts, SELECTED_GENES)
    np.testing.assert_allclose(compute_scores(query, reference), compute_expected_scores(query, reference), atol=1e-3)


def test_partially_scaled_reference_is_rejected(query):
    reference = normalize_counts(simulate_counts(200, 0), SELECTED_GENES)
    reference.X = reference.X.toarray()
    sc.pp.scale(reference, mask=(reference.obs["truth"] == "0").to_numpy())
    with pytest.raises(ValueError, match="reference was computed from signed values"):
        hd.tl.ingest(query, embed_reference(reference))


def test_nonlinear_latent_of_a_real_novel_type_is_accepted(reference_data):
    counts = ad.read_h5ad(reference_data / "data" / "kang.h5ad")
    cells = normalize_counts(counts, select_variable_genes(counts, 1500))
    sc.pp.pca(cells, 30)
    sc.pp.neighbors(cells, transformer="sklearn", method="gauss")
    with np.printoptions():  # scanpy changes them globally, which fails later doctests
        sc.tl.diffmap(cells, 11)
    cells.obsm = {"latent": cells.obsm["X_diffmap"][:, 1:], "X_poincare": cells.obsm["X_diffmap"][:, 1:3]}
    for cell_type in "CD14 Mono", "CD4 Memory T", "B", "NK":
        is_query = cells.obs["cell_type"] == cell_type
        points = hd.tl.ingest(cells[is_query], cells[~is_query], source="latent", out=True)
        assert points.shape == (is_query.sum(), 2)
