"""Draw the pictures of the README and the manual. It downloads the Planaria and the Kang data."""

from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc

import sc_hyperdga as hd

COLORS = ["#1f77b4", "#ff7f0e"]
RIGHT = np.array([1, 0])


def save(figure, name):
    figure.savefig(Path(__file__).with_name(f"{name}.png"), dpi=110, bbox_inches="tight")


def two_groups(a, b):
    adata = ad.AnnData(obsm={"X_poincare": np.vstack([a, b])}, uns={"group_colors": COLORS})
    adata.obs["group"] = np.repeat(["control", "treated"], [len(a), len(b)])
    return adata


def overview():
    adata = hd.datasets.kang()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata, 30)
    sc.pp.neighbors(adata, transformer="sklearn")
    hd.tl.poincare(adata)
    hd.tl.hyperdga_test(adata, "condition", within="cell_type", replicate="donor")
    figure, axes = plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained", width_ratios=[1, 1.1])
    title = "The cell types of a flatworm, from stem cells to tissues"
    hd.pl.poincare(hd.datasets.planaria(), "cell_type", title=title, size=5, legend_loc=None, ax=axes[0])
    hd.pl.effects(adata, ax=axes[1])
    save(figure, "overview")


def mixing():
    a, b = np.random.default_rng(3).normal(0, 0.13, (2, 45, 2))
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.9), layout="constrained")
    for ax, shift in zip(axes, (0, 0.12, 0.32), strict=True):
        hd.pl.delaunay_graph(two_groups(a - shift * RIGHT, b + shift * RIGHT), "group", model="poincare", ax=ax)
        if ax is not axes[-1]:
            ax.get_legend().remove()
    save(figure, "mixing")


def differences():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 250, 2))
    patches = np.array([[-0.9, 0.7], [0.9, 0.7], [0, -1.2]])[np.arange(250) % 3]
    kinds = {
        "Edges: it keeps to itself": patches + 0.22 * b,
        "Energy: it has another shape": b @ [[1, 0.95], [0, 0.3]],
        "Shift: it has moved": b + 1.5 * RIGHT,
        "Spread: it is more diverse": 1.7 * b,
    }
    figure, axes = plt.subplots(1, 4, figsize=(12, 3.1), layout="constrained", sharex=True, sharey=True)
    for ax, (title, treated) in zip(axes, kinds.items(), strict=True):
        for points, color, label in zip((a, treated), COLORS, ("control", "treated"), strict=True):
            ax.scatter(*points.T, s=9, color=color, linewidths=0, label=label)
        ax.set(title=title, aspect="equal", xticks=[], yticks=[])
        ax.spines[:].set_color("0.85")
    axes[0].legend(frameon=False, loc="lower left")
    save(figure, "differences")


if __name__ == "__main__":
    mixing()
    differences()
    overview()
