# %% [markdown]
# # Bring your own embedding
#
# I have a hyperbolic embedding from another tool. How do I score it? Every function reads the unit Poincaré ball, and
# `hd.pp.to_poincare` converts to it.
#
# | Your embedding | `model` | Also pass |
# |---|---|---|
# | Poincaré Maps, scDHMap, gensim, hyperbolic-tsne | none: put it in `obsm["X_poincare"]` | |
# | scPhere | `"lorentz"` | `time_axis=-1` if time is the last column |
# | umap-learn with `output_metric="hyperboloid"` | `"lorentz_spatial"` | |
# | geoopt's `PoincareBall(c)` | `"poincare"` | `curvature=c` |
# | geoopt's `Lorentz(k)` | `"lorentz"` | `curvature=1 / k` |
# | Klein coordinates | `"klein"` | |
# | float32 points that were rounded onto the rim | `"poincare"` | `max_radius=15` |
#
# ## Convert
#
# To stand in for those tools, we write one simulated embedding in three other forms, and convert each back.

# %%
import numpy as np
import scanpy as sc
from sklearn.cluster import KMeans

import sc_hyperdga as hd

adata = hd.datasets.branching()
points = adata.obsm["X_poincare"]
squares = (points**2).sum(axis=1, keepdims=True)
adata.obsm["X_lorentz"] = (np.hstack([1 + squares, 2 * points]) / (1 - squares)).astype("float32")
adata.obsm["X_klein"] = hd.geometry.to_klein(points)
adata.obsm["X_small_ball"] = points / 2

hd.pp.to_poincare(adata, "X_lorentz", model="lorentz", out="obsm.X_a")
hd.pp.to_poincare(adata, "X_klein", model="klein", out="obsm.X_b")
hd.pp.to_poincare(adata, "X_small_ball", model="poincare", curvature=-4, out="obsm.X_c")
for key in "X_a", "X_b", "X_c":
    print(key, f"is within {hd.geometry.distance(adata.obsm[key], points).max():.0e} of the original")

# %% [markdown]
# Points that do not fit the model are refused. But a Klein point is also a valid Poincaré point, so no check can tell
# these two apart: look up which one your tool writes.
#
# ## Two embeddings in one table
#
# More dimensions need no change. Here the second embedding has ten, and comes from the counts. Give each result a key,
# and `hd.get.pairs` stacks them.

# %%
sc.pp.normalize_total(adata)
sc.pp.log1p(adata)
sc.pp.pca(adata, 15)
sc.pp.neighbors(adata)
hd.tl.poincare(adata, n_components=10, out="obsm.X_ten")

hd.tl.hyperdga(adata, "cell_type", groups=["A", "A1", "A2", "B"], out="uns.2-D")
hd.tl.hyperdga(adata, "cell_type", groups=["A", "A1", "A2", "B"], use="X_ten", out="uns.10-D")
table = hd.get.pairs(adata, keys=["2-D", "10-D"])
print(table.pivot(index=["group_a", "group_b"], columns="key", values="adjusted").round(2))

# %%
ax = hd.pl.delaunay_graph(adata, "cell_type", groups=["A", "A1"], use="X_ten")

# %% [markdown]
# ## Query clusters against reference types
#
# Which known type does each new cluster resemble? Embed both data sets together, and put the query's clusters and the
# reference's types in one column. Here three donors are the query, and k-means finds their clusters. To leave the
# reference's map as it is, [place the new cells on it](placing_new_cells.py) instead.

# %%
is_query = adata.obs["donor"].isin(["donor1", "donor2", "donor3"])
clusters = KMeans(7, n_init=10, random_state=0).fit_predict(adata.obsm["X_pca"][is_query])
adata.obs["label"] = adata.obs["cell_type"].astype(str)
adata.obs.loc[is_query, "label"] = [f"cluster {k}" for k in clusters]

hd.tl.hyperdga(adata, "label", reference=adata.obs["cell_type"].cat.categories)
ax = hd.pl.heatmap(adata, groupby="label")

# %% [markdown]
# The lowest value in a row is that cluster's best match. A row that is near 1 throughout would be a population that
# the reference lacks.
#
# ## When not to trust it
#
# - Maps made separately have unrelated frames. Never join them to compare their cells.
# - A batch effect between query and reference raises every score. Correct for it before you embed.
# - Scores depend on the dimension, because cells have more neighbours in more dimensions. Compare ranks across
#   dimensions, and not values.
# - UMAP, t-SNE and PCA are not hyperbolic. Shrinking them into the disk passes our checks, but does not make them so.
