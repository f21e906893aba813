"""`tl.poincare`: its quality and speed beside UMAP, openTSNE, PaCMAP and PHATE, and its stability between seeds.

Arguments choose sections: `python -m benchmarks.embedding published peers large million`.
"""

import os
import sys
import warnings
from functools import partial
from itertools import combinations
from pathlib import Path

import anndata as ad
import numpy as np
import scanpy as sc
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

import sc_hyperdga as hd
from sc_hyperdga.embedding._graph import connect_graph
from tests.embedding_quality import compute_manifold_distances, compute_purity, compute_quality, compute_recall
from tests.experiments import load_experiment

from .common import measure_seconds, measure_seconds_and_bytes, print_header, print_row

SEEDS = range(5)
DATA_DIRECTORY = Path(os.environ["HYPERDGA_REFERENCE_DATA"])
EUCLIDEAN_SCALE = 1e-5
"""Euclidean embeddings are scaled by this factor, into a region of the disk whose curvature is negligible."""


def make_adata_with_graph(features, labels):
    adata = ad.AnnData(np.array(features), obs={"label": np.asarray(labels).astype(str)})
    sc.pp.neighbors(adata, use="X", transformer="sklearn")
    return adata


def simulate_tree(n_cells):
    adata = hd.datasets.branching(n_cells, rng=5)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, 15)
    return adata.obsm["X_pca"], adata.obs["cell_type"]


def run_umap(adata, seed=0):
    sc.tl.umap(adata, rng=seed)
    return adata.obsm["X_umap"].astype(float) * EUCLIDEAN_SCALE


def run_tsne(adata):
    import openTSNE

    return np.asarray(openTSNE.TSNE(n_jobs=-1, random_state=0).fit(adata.X)) * EUCLIDEAN_SCALE


def run_pacmap(adata):
    from pacmap import PaCMAP

    return PaCMAP(random_state=0).fit_transform(adata.X).astype(float) * EUCLIDEAN_SCALE


def run_phate(adata):
    from phate import PHATE

    return PHATE(random_state=0, verbose=0, n_jobs=-1).fit_transform(adata.X) * EUCLIDEAN_SCALE


def run_poincare(adata, seed=0):
    return hd.tl.poincare(adata, rng=seed, out=True)


def compare_seeds(adata, embeddings):
    tables = []
    for adata.obsm["embedding"] in embeddings:
        hd.tl.hyperdga(adata, "label", use="embedding")
        hd.tl.hyper_baselines(adata, "label", metrics="wasserstein", use="embedding")
        tables.append(hd.get.pairs(adata))
    pairs = list(combinations(tables, 2))
    return (
        np.mean([a.wasserstein.corr(b.wasserstein, "spearman") for a, b in pairs]),
        np.mean([(a.adjusted - b.adjusted).abs().median() for a, b in pairs]),
    )


def measure_published_datasets():
    data = {}
    for name in "myeloid", "olsson", "moignard":
        stored = np.load(DATA_DIRECTORY / "data" / f"features_{name}.npz")
        data[name] = make_adata_with_graph(stored["features"], stored["cell_type"])
    pbmc = data["pbmc68k_reduced"] = sc.datasets.pbmc68k_reduced()
    pbmc.obs["label"] = pbmc.obs["bulk_labels"]
    data["digits (held out)"] = make_adata_with_graph(*load_digits(return_X_y=True))
    data["tree (held out)"] = make_adata_with_graph(*simulate_tree(3000))
    print_header("Data", "Q_local / Q_global", "Purity", "Spearman, `wasserstein`", "Change, `adjusted`")
    for name, adata in data.items():
        true_distances = compute_manifold_distances(adata.obsm.get("X_pca", adata.X))
        embeddings = [run_poincare(adata, seed) for seed in SEEDS]
        q = "{:.3f} / {:.3f}".format(*np.mean([compute_quality(true_distances, x) for x in embeddings], axis=0))
        purity = np.mean([compute_purity(x, adata.obs["label"].to_numpy()) for x in embeddings])
        print_row(name, q, *(f"{x:.3f}" for x in (purity, *compare_seeds(adata, embeddings))))


def compare_methods(name, adata, methods):
    """Print a row for each method. Q_global is that of 2,000 cells, with shortest paths through all cells."""
    sample = np.random.default_rng(0).permutation(adata.n_obs)[:2000]
    graph = kneighbors_graph(adata.X, 20, mode="distance", n_jobs=-1)
    graph = connect_graph(csr_array(graph), adata.X.__getitem__, np.random.default_rng(0))
    true_distances = np.vstack([dijkstra(graph, True, chunk)[:, sample] for chunk in np.array_split(sample, 20)])
    for method in methods:
        embeddings = []
        elapsed = measure_seconds(
            lambda method=method, embeddings=embeddings: embeddings.append(method(adata)), budget=1
        )
        scores = (
            compute_recall(adata.X, embeddings[0]),
            compute_quality(true_distances, embeddings[0][sample])[1],
            compute_purity(embeddings[0], adata.obs["label"].array),
        )
        print_row(name, method.__name__.removeprefix("run_"), *(f"{x:.3f}" for x in scores), elapsed)


def warm_up_methods(methods):
    adata = make_adata_with_graph(*simulate_tree(500))
    for method in methods:
        method(adata)
    print_header("Data", "Method", "Recall", "Q_global", "Purity", "Time, s")


def compare_on_experiments():
    methods = run_poincare, run_tsne, run_umap, run_pacmap, run_phate
    warm_up_methods(methods)
    for name, column, stride in [
        ("worm", "cell_type", 1),
        ("kang", "cell_type", 1),
        ("covid", "cluster_id", 4),
        ("glioblastoma", "sample_id", 1),
    ]:
        adata = load_experiment(DATA_DIRECTORY, name)[::stride]
        compare_methods(name, make_adata_with_graph(adata.obsm["X_pca"], adata.obs[column]), methods)


def compare_on_large_trees():
    methods = run_poincare, run_tsne, run_umap
    warm_up_methods(methods)
    for n_cells in 20_000, 100_000:
        compare_methods(f"Tree of {n_cells:,}", make_adata_with_graph(*simulate_tree(n_cells)), methods)


def time_million_cells():
    adata = ad.AnnData(simulate_tree(10**6)[0])
    sc.pp.neighbors(adata, use="X")
    elapsed, memory = measure_seconds_and_bytes(partial(hd.tl.poincare, adata))
    print(f"\n1 million cells: {elapsed:.0f} s and {memory / 1e6:,.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {
        "published": measure_published_datasets,
        "peers": compare_on_experiments,
        "large": compare_on_large_trees,
        "million": time_million_cells,
    }
    for name in sys.argv[1:] or sections:
        sections[name]()
