# %% [markdown]
# # Groups and gene sets as Gaussians
#
# How large are my groups, and how do they overlap? IGSE (Sun and Nielsen 2019) draws each set as a Gaussian whose area
# follows its size, placed so that the divergences between Gaussians follow those between sets.
#
# ## The paper's five families
#
# Each letter is an element, and each word a set. `keep_overlaps=False` is the paper's own objective.

# %%
import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc

import sc_hyperdga as hd

families = ["A B C AB BC CA ABC", "AB BC A B C", "ABCDEF BCD CDE A", "ABCDEFG ABCDE ABC A", "ABC BCD CDE DEA EAB"]
figure, axes = plt.subplots(5, 2, figsize=(10, 17), layout="constrained")
for row, family in zip(axes, families, strict=True):
    for ax, divergence in zip(row, ["js", "kl"], strict=True):
        sets = {word: list(word) for word in family.split()}
        hd.pl.igse(hd.sets.embed(sets, divergence=divergence, keep_overlaps=False), ax=ax)

# %% [markdown]
# The fourth family nests, and the fifth forms a ring. *Stress* is 0 for a perfect picture. Jensen–Shannon (JS), the
# default, fits these families better than Kullback–Leibler (KL), which is asymmetric.
#
# ## Union and intersection
#
# Two Gaussians have two centroids (the paper's Figure 2). The m-centroid averages their moments and covers both, like
# a union. The e-centroid averages their natural parameters and lies where both do, like an intersection.

# %%
p = hd.sets.Gaussian(mean=np.array([-1.5, 0.0]), std=np.array([1.5, 0.5]))
q = hd.sets.Gaussian(mean=np.array([1.0, 1.5]), std=np.array([0.5, 1.5]))
gaussians = {"p": p, "q": q, "m-centroid": hd.sets.m_centroid(p, q), "e-centroid": hd.sets.e_centroid(p, q)}
angles = np.linspace(0, 2 * np.pi, 200)
circle = np.column_stack([np.cos(angles), np.sin(angles)])
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for name, (mean, std) in gaussians.items():
    ax.plot(*(mean + 2 * std * circle).T, "--" if "centroid" in name else "-", label=name)
ax.set_aspect("equal")
legend = figure.legend(loc="outside right center", frameon=False)

# %% [markdown]
# ## A nested family
#
# In this made-up response to a stimulus, most cell types induce a part of the genes that monocytes do. A small set
# inside a large one has nearly the divergence of two disjoint sets, so the paper's objective (left) can misplace it
# at a low stress. The default (right) also keeps, for each pair, the share of the smaller set that lies in the larger.
# The *overlap error* is the mean gap between the drawn and the true share.

# %%
induced = {
    "Monocytes": range(400),
    "Dendritic": range(250),
    "B": [*range(60), *range(400, 410)],
    "T": range(35),
    "NK": range(12),
    "Platelets": range(370, 395),
}
embedding = hd.sets.embed(induced)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
hd.pl.igse(hd.sets.embed(induced, keep_overlaps=False), ax=left)
ax = hd.pl.igse(embedding, ax=right)

# %% [markdown]
# ## Adding sets
#
# `sets.place` adds sets to a picture and moves nothing that is already there. It takes the place of the DeepSets
# network that the paper proposes: a search for one Gaussian needs no training, and minimises the objective itself.

# %%
signatures = {"Antiviral": range(150, 230), "Stress": range(380, 480)}
ax = hd.pl.igse(hd.sets.place(embedding, induced, signatures))

# %% [markdown]
# ## Cell types
#
# The groups of one column share no cells, so each first grows by its neighbours on the Delaunay graph. Types that mix
# or touch then overlap.

# %%
adata = sc.datasets.pbmc68k_reduced()
hd.tl.poincare(adata)
hd.tl.igse(adata, "bulk_labels")
ax = hd.pl.igse(adata)

# %% [markdown]
# The groups of several columns overlap by themselves. This shows which clusters make up which types.

# %%
hd.tl.igse(adata, ["bulk_labels", "louvain"])
ax = hd.pl.igse(adata, ["bulk_labels", "louvain"])

# %% [markdown]
# ## Marker genes
#
# Any sets will do, and they need no embedding.

# %%
sc.tl.rank_genes_groups(adata, "bulk_labels", method="wilcoxon")
markers = sc.get.rank_genes_groups_df(adata, None, pval_cutoff=0.01, log2fc_min=1)
hd.tl.igse(adata, sets=markers.groupby("group", observed=True)["names"].agg(list))
ax = hd.pl.igse(adata, key="igse")

# %%
closest = hd.get.pairs(adata, keys="igse").nsmallest(5, "set_divergence")
print(closest.round(2).to_string(index=False))

# %% [markdown]
# ## When not to trust it
#
# - All sets that share nothing have the same divergence, so the distance between far ellipses means nothing. A set
#   that overlaps no other is dashed, and could be anywhere.
# - Two dimensions cannot hold every pattern of overlaps. A note under the picture names the worst pair if its share
#   is off by over 0.4. Take numbers from `n_shared` and `set_divergence`, and not from the picture.
# - The axes mean nothing, and another seed may turn or mirror the picture.
