# %% [markdown]
# # Placing new cells
#
# I have a labelled reference and new samples. Where do their cells belong, and are any of a kind that the reference
# lacks? From Kang et al. (2018) we take six donors as the reference, and two as the query. To have something to find,
# we leave the CD16 monocytes out of the reference.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import scanpy as sc

import sc_hyperdga as hd

cells = hd.datasets.kang()
sc.pp.normalize_total(cells, target_sum=10_000)
sc.pp.log1p(cells)
is_new = cells.obs["donor"].isin(["d1256", "d1488"])
reference = cells[~is_new & (cells.obs["cell_type"] != "CD16 Mono")].copy()
query = cells[is_new].copy()
query.obs = query.obs.rename(columns={"cell_type": "published_type"})

sc.pp.highly_variable_genes(reference, n_top_genes=2000)
sc.pp.pca(reference, 30)
sc.pp.neighbors(reference)
hd.tl.poincare(reference)

# %% [markdown]
# ## Place and label
#
# `hd.tl.ingest` converts the query to the reference's `target_sum` if they differ, and projects it on the reference's
# PCs. It puts each cell among its nearest reference cells, which vote on its label. The embedding stays as it is.

# %%
hd.tl.ingest(query, reference, obs="cell_type")
is_right = query.obs["cell_type"].astype(str) == query.obs["published_type"].astype(str)
is_known = query.obs["published_type"] != "CD16 Mono"
print(f"{is_right[is_known].mean():.0%} of the cells of known types get their published label")

# %% [markdown]
# ## What is new?
#
# Every cell gets a label, even one whose type the reference lacks. So look at its novelty, which is about 1 for a cell
# that is as close to the reference's cells as these are to each other.

# %%
novelty = query.obs.groupby("published_type", observed=True)["poincare_novelty"]
summary = novelty.agg(["size", "median"]).query("size >= 10").sort_values("median")
print(summary.round(2))

# %% [markdown]
# The CD16 monocytes are labelled as their nearest relatives, the CD14 monocytes. Their novelty is raised, but hardly
# more than that of pDCs and megakaryocytes, of which the reference has only a few. Novelty tells you where to look, and
# marker genes must decide.
#
# ## The figure

# %%
figure = plt.figure(figsize=(12, 9), layout="constrained")
top, bottom = figure.subfigures(2)
axes = top.subplot_mosaic("ab") | bottom.subplot_mosaic("cd")
hd.pl.poincare(reference, "cell_type", title="Reference", legend_loc=None, ax=axes["a"])
hd.pl.poincare(query, "cell_type", title="Query, with transferred labels", ax=axes["b"])
axes["b"].set(xlim=axes["a"].get_xlim(), ylim=axes["a"].get_ylim())

shares = pd.crosstab(query.obs["published_type"], query.obs["cell_type"], normalize="index")
shares = shares[shares.index.isin(summary.index)]
image = axes["c"].imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
axes["c"].set_xticks(range(shares.shape[1]), shares.columns, rotation=45, ha="right")
axes["c"].set_yticks(range(len(shares)), shares.index)
axes["c"].set(xlabel="Transferred label", ylabel="Published label")
bottom.colorbar(image, label="Share of the row's cells", shrink=0.7)

values = [novelty.get_group(name) for name in summary.index]
axes["d"].boxplot(values, medianprops={"color": "C3"}, flierprops={"marker": "."})
axes["d"].set_xticks(range(1, len(summary) + 1), summary.index, rotation=45, ha="right")
axes["d"].axhline(1, color="0.7", linestyle=":")
axes["d"].set(xlabel="Published label", ylabel="Novelty")
axes["d"].spines[["top", "right"]].set_visible(False)
for letter, ax in axes.items():
    ax.set_title(letter, loc="left", weight="bold")
figure.savefig("placing_new_cells.pdf")

# %% [markdown]
# ## When not to trust it
#
# - A low novelty does not show that the reference has the cell's type. [New cells](../ingest.md) has the figures.
# - Batch effects are not corrected. These donors were sequenced together; cells from another lab will fit less well.
