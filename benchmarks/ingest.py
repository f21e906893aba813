"""`tl.ingest`: its quality on held-out cells, and its speed beside `sc.tl.ingest`.

Usage: python -m benchmarks.ingest quality | matching | speed [N_REFERENCE N_QUERY] | million
"""

import os
import sys
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import scanpy as sc
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import sc_hyperdga as hd
from tests.experiments import load_expression

from .common import measure_seconds, measure_seconds_and_bytes, print_header, print_row


def ingest_held_out_cells(adata, is_query, *, is_embedded=True):
    """Fit the PCA, the graph and the embedding without the query."""
    reference = adata[~is_query].copy()
    source = "X_pca" if "X_pca" in adata.obsm else "X"
    if source == "X_pca":
        sc.pp.pca(reference, adata.obsm["X_pca"].shape[1])
    if is_embedded:
        sc.pp.neighbors(reference, use="X" if source == "X" else f"obsm.{source}", transformer="sklearn")
        hd.tl.poincare(reference)
    else:  # novelty does not depend on the embedding
        reference.obsm["X_poincare"] = np.random.default_rng(0).random((reference.n_obs, 2)) / 2
    query = ad.AnnData(adata.X[is_query], var=adata.var[[]])
    hd.tl.ingest(query, reference, source=source)
    return reference, query


def score_placement(reference, query, reference_labels, query_labels):
    points, placed = reference.obsm["X_poincare"], query.obsm["X_poincare"]
    combined = ad.AnnData(obs={"set": ["reference"] * len(points) + ["query"] * len(placed)})
    combined.obsm["X_poincare"] = np.vstack([points, placed])
    hd.tl.hyperdga(combined, "set")
    lengths = hd.geometry.distance(placed[:, None], points)
    spacing = np.partition(hd.geometry.distance(points[lengths.argmin(axis=1), None], points), 15, axis=1)[:, 15]
    representations = [cells.obsm.get("X_pca", cells.X) for cells in (reference, query)]
    nearest_in_source = NearestNeighbors(n_neighbors=1).fit(representations[0]).kneighbors(representations[1])[1][:, 0]
    isolated_fraction = np.mean(lengths.min(axis=1) > spacing)
    embedding_accuracy = np.mean(reference_labels[lengths.argmin(axis=1)] == query_labels)
    return (
        hd.get.pairs(combined)["adjusted"].iloc[0],
        isolated_fraction,
        embedding_accuracy,
        np.mean(reference_labels[nearest_in_source] == query_labels),
    )


def measure_quality():
    data_directory = Path(os.environ["HYPERDGA_REFERENCE_DATA"])
    print_header(
        "Data",
        "`adjusted`",
        "Isolated",
        "Label in the embedding",
        "Label in the source",
        "AUROC, seven commonest types",
    )
    for experiment, column in ("kang", "cell_type"), ("worm", "cell_type"), ("covid", "cluster_id"):
        adata = load_expression(data_directory, experiment)
        labels = np.array([str(label) for label in adata.obs[column]])
        is_query = np.random.default_rng(0).random(adata.n_obs) < 0.2
        scores = score_placement(*ingest_held_out_cells(adata, is_query), labels[~is_query], labels[is_query])
        areas = []
        for name in adata.obs[column].value_counts().index.astype(str)[:7]:
            is_held_out = is_query | (labels == name)
            novelty = ingest_held_out_cells(adata, is_held_out, is_embedded=False)[1].obs["poincare_novelty"]
            areas.append(f"{roc_auc_score(labels[is_held_out] == name, novelty):.2f}")
        print_row(experiment, *scores, ", ".join(areas))


def normalize_counts(counts, genes, total=1e4, base=np.e):
    adata = counts.copy()
    sc.pp.normalize_total(adata, target_sum=total)
    if base:
        sc.pp.log1p(adata, base=base)
    return adata[:, genes].copy()


def fit_reference(counts, genes):
    """The embedding is noise, since the transferred labels do not depend on it."""
    reference = normalize_counts(counts, genes)
    sc.pp.pca(reference, 30)
    reference.obsm["X_poincare"] = np.random.default_rng(0).random((reference.n_obs, 2)) / 2
    return reference


def measure_accuracy(query, reference):
    """Return the fraction of correct labels, or NaN if the query is rejected."""
    query = query.copy()
    expected = query.obs.pop("cell_type").astype(str)
    try:
        hd.tl.ingest(query, reference, obs="cell_type", source="X_pca")
    except ValueError:
        return np.nan
    return np.mean(query.obs["cell_type"].astype(str) == expected)


def list_mismatched_queries(counts, genes, rng):
    matching_query = normalize_counts(counts, genes)
    yield "Matching", matching_query
    yield "scanpy's default total", normalize_counts(counts, genes, total=None)
    yield "log2 of counts per million", normalize_counts(counts, genes, total=1e6, base=2)
    yield "No logarithm", normalize_counts(counts, genes, base=None)
    for fraction in 0.05, 0.1, 0.2:
        is_measured = rng.random(matching_query.n_vars) > fraction
        padded = ad.concat([matching_query[:0], matching_query[:, is_measured]], join="outer")
        yield f"{fraction:.0%} of the genes padded", padded


def list_valid_queries(counts, genes, is_query):
    """Yield queries that must be accepted, with their references."""
    reference = fit_reference(counts[~is_query], genes)
    cells = normalize_counts(counts[is_query], genes)
    for size in 1, 3, 10, 30:
        for start in range(0, 5 * size, size):
            yield "1 to 30 cells", cells[start : start + size], reference
    for name in cells.obs["cell_type"].dropna().unique():
        is_type = counts.obs["cell_type"] == name
        yield "One type", cells[cells.obs["cell_type"] == name], reference
        reduced_reference = fit_reference(counts[~is_query & ~is_type], genes)
        yield "A type that the reference lacks", normalize_counts(counts[is_type], genes), reduced_reference


def measure_matching():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    columns = {}
    for experiment, n_genes in ("kang", 500), ("kang", 2000), ("worm", 2000):
        counts = ad.read_h5ad(Path(os.environ["HYPERDGA_REFERENCE_DATA"]) / "data" / f"{experiment}.h5ad")
        counts = counts[rng.permutation(counts.n_obs)].copy()
        all_genes = normalize_counts(counts, np.s_[:])
        sc.pp.highly_variable_genes(all_genes, n_top_genes=n_genes)
        genes = all_genes.var["highly_variable"].to_numpy()
        is_query = np.arange(counts.n_obs) % 2 == 1
        reference = fit_reference(counts[~is_query], genes)
        column = columns[f"{experiment}, {n_genes:,} genes"] = {}
        for name, query in list_mismatched_queries(counts[is_query], genes, rng):
            accuracy = measure_accuracy(query, reference)
            column[name] = "rejected" if np.isnan(accuracy) else f"{accuracy:.2f}"
        is_accepted = {}
        for name, query, query_reference in list_valid_queries(counts, genes, is_query):
            is_accepted.setdefault(name, []).append(not np.isnan(measure_accuracy(query, query_reference)))
        column |= {name: f"{sum(flags)} of {len(flags)} accepted" for name, flags in is_accepted.items()}
    print_header("Query", *columns)
    for name in column:
        print_row(name, *(values[name] for values in columns.values()))


def compare_speed(n_reference=20_000, n_query=5_000):
    n_reference, n_query = int(n_reference), int(n_query)
    cells = hd.datasets.branching(n_reference + n_query, rng=5)
    sc.pp.log1p(cells)
    cells = cells[np.random.default_rng(0).permutation(cells.n_obs)]
    reference = ad.AnnData(cells.X[n_query:], obs=cells.obs[n_query:])
    query = ad.AnnData(cells.X[:n_query])
    sc.pp.pca(reference)
    sc.pp.neighbors(reference)
    hd.tl.poincare(reference)
    sc.tl.umap(reference)
    print_header("Reference", "Query", "`hd.tl.ingest`, s", "`sc.tl.ingest`, s")
    calls = [lambda tool=tool: tool(query.copy(), reference, obs="cell_type") for tool in (hd.tl.ingest, sc.tl.ingest)]
    for call in calls:
        call()  # compiles
    print_row(n_reference, n_query, *map(measure_seconds, calls))


def time_million_cells(n_reference=1_000_000, n_query=100_000):
    """Clusters in 50 dimensions. The embedding is the first two, since its layout does not change the time."""
    n_reference, n_query = int(n_reference), int(n_query)
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((n_reference + n_query, 50), np.float32) * np.arange(1, 51, dtype="f4") ** -0.5
    latent += rng.standard_normal((30, 50), np.float32)[rng.integers(30, size=len(latent))]
    reference = ad.AnnData(shape=(n_reference, 0), obsm={"latent": latent[n_query:]})
    reference.obsm["X_poincare"] = 0.7 * np.tanh(latent[n_query:, :2] / 3)
    query = ad.AnnData(shape=(n_query, 0), obsm={"latent": latent[:n_query]})
    time, memory = measure_seconds_and_bytes(lambda: hd.tl.ingest(query, reference, source="latent"))
    print_header("Reference", "Query", "Seconds", "Added MB")
    print_row(n_reference, n_query, time, memory / 1e6)


if __name__ == "__main__":
    {"quality": measure_quality, "matching": measure_matching, "speed": compare_speed, "million": time_million_cells}[
        sys.argv[1]
    ](*sys.argv[2:])
