"""Simulated changes at known locations in real data."""

import numpy as np
from experiments import add_neighbor_graph, load_experiment

import sc_hyperdga as hd

CELL_TYPES = ["CD4", "CD8", "B_cell", "NK_16hi", "CD14"]


def split_samples(adata, rng):
    """Assign half of the COVID samples to each group, at random."""
    adata.obs["kind"] = rng.permutation(20)[adata.obs["sample_id"].cat.codes] < 10
    return adata


def simulate_depletion(data_directory, cell_type, rng):
    """Remove 80% of one group's cells in `obs["region"]`: the 500 at one end of the first PC of `cell_type`."""
    adata = split_samples(load_experiment(data_directory, "covid"), rng)
    cells = np.flatnonzero(adata.obs["cluster_id"] == cell_type)
    pcs = adata.obsm["X_pca"][cells] - adata.obsm["X_pca"][cells].mean(axis=0)
    projections = pcs @ np.linalg.svd(pcs, full_matrices=False)[2][0] * rng.choice([-1, 1])
    adata.obs["region"] = np.isin(np.arange(adata.n_obs), cells[np.argsort(projections)[:500]])
    is_dropped = adata.obs["region"] & adata.obs["kind"] & (rng.random(adata.n_obs) < 0.8)
    return embed_cells(adata[~is_dropped].copy())


def embed_cells(adata):
    hd.tl.poincare(add_neighbor_graph(adata))
    return adata


def measure_coverage(adata, is_group, is_reference):
    """Return the precision and recall of `tl.dca`."""
    adata.obs["role"] = np.select([is_group, is_reference], ["group", "reference"], "neither")
    result = hd.tl.dca(adata, "role", group="group", reference="reference", out=True)
    return result["precision"], result["recall"]


def measure_null_coverage(adata, rng, n, m):
    order = rng.permutation(adata.n_obs)
    return measure_coverage(adata, order < n, (order >= n) & (order < n + m))


def measure_separated_coverage(adata, rng, is_type_a, is_type_b, swap_fraction):
    is_swapped = rng.random(adata.n_obs) < swap_fraction
    return measure_coverage(
        adata, np.where(is_swapped, is_type_b, is_type_a), np.where(is_swapped, is_type_a, is_type_b)
    )


def measure_detected_loss_fraction(adata, rng, is_type):
    """Return the decrease in recall when the group keeps one `is_type` cell, divided by their reference fraction."""
    is_group = rng.random(adata.n_obs) < 0.5
    is_removed = is_group & is_type
    is_removed[is_removed.argmax()] = False
    recall_decrease = (
        measure_coverage(adata, is_group, ~is_group)[1] - measure_coverage(adata, is_group & ~is_removed, ~is_group)[1]
    )
    return recall_decrease / is_type[~is_group].mean()
