# %% [markdown]
# # Quickstart
#
# Which groups of cells mix, and which are apart? We ask this of 700 blood cells that ship with scanpy. They come with
# labels and a neighbour graph, which `hd.tl.poincare` embeds in the Poincaré disk.

# %%
import scanpy as sc

import sc_hyperdga as hd

adata = sc.datasets.pbmc68k_reduced()
hd.tl.poincare(adata)
ax = hd.pl.poincare(adata, "bulk_labels", title="Cell type", show=False)
ax.figure.savefig("poincare.png", dpi=200, bbox_inches="tight")

# %% [markdown]
# One call scores every pair of groups. Read `adjusted`: it is near 0 for two groups that are mixed at random, and near
# 1 for two that are apart. It is NaN for the type that has only 8 cells.

# %%
hd.tl.hyperdga(adata, "bulk_labels")
table = hd.get.pairs(adata).sort_values("adjusted")
print(table[["group_a", "group_b", "n_a", "n_b", "hyperdga", "adjusted"]].round(2).to_string(index=False))

# %%
ax = hd.pl.heatmap(adata, cluster=True, show=False)
ax.figure.savefig("heatmap.png", dpi=200, bbox_inches="tight")

# %% [markdown]
# The T cells mix with each other, and so do monocytes and dendritic cells, in part. Each score counts the edges of a
# graph: the more of them join the two groups (black), the more these mix.

# %%
ax = hd.pl.delaunay_graph(adata, "bulk_labels", groups=["CD14+ Monocyte", "Dendritic"], show=False)
ax.figure.savefig("delaunay_graph.png", dpi=200, bbox_inches="tight")

# %% [markdown]
# ## When not to trust it
#
# - The score measures mixing. Once two groups are apart it stays near 1, however far apart they are. For the size
#   of a difference and its p-value, see [two conditions](two_conditions.py).
# - It describes the embedding. Groups that the embedding fails to separate look mixed.
