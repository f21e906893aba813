# %% [markdown]
# # From counts to a table
#
# How do I get from a count matrix to a table and a figure for my paper? We use 700 blood cells from 10x Genomics that
# ship with scanpy. It keeps them log-normalised, so we first undo that. With your own data, start from
# `sc.io.read_10x_h5` or `sc.io.read_h5ad` instead.

# %%
import anndata as ad
import matplotlib.pyplot as plt
import pandas as pd
import scanpy as sc

import sc_hyperdga as hd

pbmc = sc.datasets.pbmc68k_reduced()
counts = pbmc.raw.X.expm1().multiply(pbmc.obs[["n_counts"]].to_numpy() / 10_000).rint().tocsr()
adata = ad.AnnData(counts, obs=pbmc.obs["bulk_labels"].to_frame("cell_type"), var=pbmc.raw.var[[]])

# %% [markdown]
# ## Preprocess and embed
#
# Preprocess as usual, up to the neighbour graph. If you correct for batches, do it before or in that step.
# `hd.tl.poincare` then takes the place of `sc.tl.umap`. A `root` goes to the centre, and each cell's distance from it
# is a pseudotime.

# %%
sc.pp.normalize_total(adata)
sc.pp.log1p(adata)
sc.pp.pca(adata, 30)
sc.pp.neighbors(adata)
hd.tl.poincare(adata, root=("cell_type", "CD34+"))
panels = hd.pl.poincare(adata, ["NKG7", "poincare_radius", "cell_type"], wspace=0.1)

# %% [markdown]
# Distances grow toward the rim, so cells that look crowded there may be far apart. The rings show the scale, and
# the view is cropped to the cells.
#
# ## Score
#
# `adjusted` tells whether two groups mix, and `wasserstein` how far one would have to move to become the other.
# `hd.get.pairs` joins the results of both tools. The table also has `chamfer` and `energy`, two other distances.

# %%
hd.tl.hyperdga(adata, "cell_type")
hd.tl.hyper_baselines(adata, "cell_type")
table = hd.get.pairs(adata)
table.to_csv("pairs.csv", index=False)
print(table.nsmallest(8, "wasserstein")[["group_a", "group_b", "adjusted", "wasserstein"]].round(2).to_string())

# %%
figure, axes = plt.subplots(1, 2, figsize=(14, 6.5), layout="constrained")
for ax, value in zip(axes, ["adjusted", "wasserstein"], strict=True):
    hd.pl.heatmap(adata, value, ax=ax)
figure.savefig("pairs.pdf")

# %% [markdown]
# Most pairs are near 1 on the left, and only the right tells them apart. The results are in `adata.uns`, so
# `adata.write_h5ad` keeps them.
#
# ## When not to trust it
#
# The embedding is random. Before you publish a value, see how far it moves with the seed.

# %%
for seed in range(5):
    hd.tl.poincare(adata, rng=seed, out=f"obsm.X_seed{seed}")
    hd.tl.hyperdga(adata, "cell_type", use=f"X_seed{seed}", out=f"uns.seed{seed}")
seeds = hd.get.pairs(adata, keys=[f"seed{seed}" for seed in range(5)])
spread = seeds.groupby(["group_a", "group_b"])["adjusted"].agg(["mean", "std"])
with pd.option_context("display.multi_sparse", False):
    print(spread.nlargest(5, "std").round(2).to_string())

# %% [markdown]
# Small groups move most. Each map also has its own scale: compare `wasserstein` within a map, and never between maps.
