# %% [markdown]
# # The HyperDGA paper: cell data
#
# Do we get the published numbers? This repeats Experiment 3 of Medbouhi et al. (2024), on the Poincaré maps that its
# authors published. They are downloaded on first use. The labels are those of the three studies: Olsson et al. (2016),
# Paul et al. (2015) and Plass et al. (2018).

# %%
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import sc_hyperdga as hd

planaria = hd.datasets.planaria()
studies = {}
for name, adata, column, groups in [
    ("Olsson", hd.datasets.olsson(), "cell_type", ["Mono", "Gran", "HSPC-1"]),
    ("Paul", hd.datasets.paul(), "cell_type", ["13Baso", "14Mo", "7MEP"]),
    ("Planaria", planaria, "stage", ["Neoblasts", "Progenitors", "Differentiated"]),
]:
    studies[name] = adata[adata.obs[column].isin(groups)].copy()
    studies[name].obs["group"] = studies[name].obs[column].cat.reorder_categories(groups)

# %% [markdown]
# ## The graph (Figures 2 and 3)
#
# The hyperbolic graph is the Euclidean one, less the edges whose Voronoi wall lies outside the disk. The score is the
# share of its edges that stay inside a group.

# %%
figure, axes = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
neoblasts = ["neoblast 4", "neoblast 7"]
hd.pl.delaunay_graph(planaria, "cell_type", groups=neoblasts, voronoi=True, show_pruned=True, ax=axes[0])
ax = hd.pl.delaunay_graph(planaria, "cell_type", groups=neoblasts, ax=axes[1])

# %% [markdown]
# ## Three groups from each study (Figures 8 and 9)

# %%
figure, axes = plt.subplots(1, 3, figsize=(13, 3.4), layout="constrained")
for ax, (name, adata) in zip(axes, studies.items(), strict=True):
    hd.pl.poincare(adata, "group", title=name, ax=ax)

# %%
figure, axes = plt.subplots(3, 3, figsize=(15, 12), layout="constrained")
for row, adata in zip(axes, studies.values(), strict=True):
    for ax, pair in zip(row, combinations(adata.obs["group"].cat.categories, 2), strict=True):
        hd.pl.delaunay_graph(adata, "group", groups=pair, ax=ax)

# %% [markdown]
# ## Table 3
#
# Two things that the paper does not state are needed to match it. Its "Wasserstein" is our `matching`. And it divides
# each study's coordinates by the largest norm among the three groups, plus 0.001.


# %%
def table(use):
    tables = {}
    for name, adata in studies.items():
        hd.tl.hyperdga(adata, "group", use=use)
        hd.tl.hyper_baselines(adata, "group", use=use, metrics=["chamfer", "matching"])
        tables[name] = hd.get.pairs(adata).set_index(["group_a", "group_b"])[["hyperdga", "chamfer", "matching"]]
    return pd.concat(tables)


for adata in studies.values():
    points = adata.obsm["X_poincare"]
    adata.obsm["X_rescaled"] = points / (np.linalg.norm(points, axis=1).max() + 0.001)

rescaled = table("X_rescaled")
published = {
    "hyperdga": [0.943, 0.988, 0.987, 0.713, 0.991, 0.995, 0.93, 0.97, 0.96],
    "chamfer": [2.6, 5.6, 16.7, 0.08, 2.7, 3.18, 0.07, 2.08, 1.42],
    "matching": [0.9, 1.3, 2.7, 0.25, 0.71, 0.7, 0.4, 1.2, 0.9],
}
print(pd.concat({"paper": pd.DataFrame(published, rescaled.index), "ours": rescaled.round(3)}, axis=1).to_string())

# %% [markdown]
# ## Why the rescaling matters
#
# Dividing coordinates is not an isometry: it stretches distances, most of all near the rim. This is each score after
# rescaling, as a multiple of its value on the map as it was published.

# %%
print((rescaled / table("X_poincare")).round(3).to_string())

# %% [markdown]
# HyperDGA hardly moves, since only a few pruned edges change. Chamfer grows up to 5.5 times, by a factor that
# depends on one outermost cell. Do not rescale your own data.
#
# ## What `adjusted` changes
#
# When one group is much larger, nearly all edges lie inside it, mixed or not. Each dot is a pair of Planaria's types.

# %%
hd.tl.hyperdga(planaria, "cell_type")
pairs = hd.get.pairs(planaria)
ratio = np.maximum(pairs["n_a"] / pairs["n_b"], pairs["n_b"] / pairs["n_a"])
figure, ax = plt.subplots(figsize=(5.5, 4), layout="constrained")
figure.colorbar(ax.scatter(pairs["adjusted"], pairs["hyperdga"], c=ratio, s=12, norm="log"), label="Ratio of sizes")
ax.set(xlabel="Adjusted HyperDGA", ylabel="HyperDGA")
print(pairs.nsmallest(3, "adjusted")[["group_a", "group_b", "n_a", "n_b", "hyperdga", "adjusted"]].round(3).to_string())

# %% [markdown]
# The dots at the top left are pairs that are fully mixed, and that the paper's score calls apart. Use `hyperdga` to
# compare with the paper, and `adjusted` to compare pairs.
