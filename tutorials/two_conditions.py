# %% [markdown]
# # Two conditions, across cell types and donors
#
# Which cell types respond to a treatment, how strongly, where on the map, and by which genes? Kang et al. (2018) split
# the blood cells of eight donors, and gave interferon-β to one half.

# %%
import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc
from matplotlib.colors import CenteredNorm

import sc_hyperdga as hd

raw = hd.datasets.kang()
adata = raw.copy()
sc.pp.normalize_total(adata, target_sum=10_000)
sc.pp.log1p(adata)
sc.pp.highly_variable_genes(adata, n_top_genes=2000)
sc.pp.pca(adata, 30)
sc.pp.neighbors(adata)
hd.tl.poincare(adata)
panels = hd.pl.poincare(adata, ["condition", "cell_type"])

# %% [markdown]
# Do not integrate the conditions first: that would remove the effect that we want to measure.
#
# ## Which types respond, and how strongly?
#
# `within` repeats the comparison inside each cell type, so that a change in the types' proportions does not count.
# Cells of one donor are not independent, and `replicate` makes the donors the units of the test.

# %%
hd.tl.hyperdga_test(adata, "condition", within="cell_type", replicate="donor")
table = hd.get.pairs(adata).set_index("stratum").sort_values("effect", ascending=False)
columns = ["n_a", "n_b", "effect", "effect_low", "effect_high", "pvalue_adj"]
print(table[columns].to_string(float_format="{:.3g}".format))

# %% [markdown]
# Nearly every type responds, so the p-values say little about which responds most. Rank by `effect`, the energy
# distance between the conditions in the PCs: monocytes and dendritic cells move furthest.
#
# ## Where?
#
# Local alignment needs no cell types. Around each cell it compares the densities of the two conditions, and tests that
# across donors.

# %%
hd.tl.local_alignment(adata, "condition", replicate="donor")
is_changed = adata.obs["local_alignment_condition_pvalue_adj"] < 0.1
print(is_changed.groupby(adata.obs["cell_type"], observed=True).mean().round(2).to_string())

# %% [markdown]
# These are the shares of each type's cells that lie where one condition is denser, at a false discovery rate of 10%.
# The comparison is smoothed over a few hundred cells, so it finds less in the small types than the test does.
#
# ## By which genes?
#
# We add up the counts of each donor's cells of one type and condition, and average the donors' fold changes. A donor
# counts for a type if both samples have at least three such cells, and a type needs three donors. Adding 1 to the
# counts per 10,000 damps the changes of rare genes.

# %%
bulk = sc.get.aggregate(raw, ["cell_type", "donor", "condition"], "sum")
counts = bulk.to_df("sum").set_index([bulk.obs[column] for column in ["condition", "cell_type", "donor"]])
sizes = adata.obs.groupby(["condition", "cell_type", "donor"], observed=True).size()
counts = counts.loc[sizes.index[sizes >= 3]]
levels = np.log2(1 + 10_000 * counts.div(counts.sum(axis=1), axis=0))
by_type = (levels.loc["stim"] - levels.loc["ctrl"]).dropna().groupby("cell_type", observed=True)
changes = by_type.mean()[by_type.size() >= 3]
changes = changes.loc[table.index.intersection(changes.index, sort=False)]

shared = changes.min().nlargest(8).index
specific = changes.loc["CD14 Mono"] - changes.loc["CD4 Naive T"]
genes = [*shared, *specific.nlargest(8).index, *specific.nsmallest(4).index]
print(*genes)

# %% [markdown]
# The first eight rise in all these types: they are classic interferon-stimulated genes. The others are those whose
# response differs most between monocytes and naive T cells. This ranks genes. For their p-values, give `counts` to a
# pseudobulk model such as DESeq2.
#
# ## The figure

# %%
figure = plt.figure(figsize=(13, 10), layout="constrained")
top, bottom = figure.subfigures(2)
axes = top.subplot_mosaic("ab") | bottom.subplot_mosaic("cd")
hd.pl.poincare(adata, "cell_type", title="Cell type", ax=axes["a"])
hd.pl.poincare(adata, "local_alignment_condition_log2fc", title="Density, stimulated over control", ax=axes["b"])
hd.pl.effects(adata, ax=axes["c"])
image = axes["d"].imshow(changes[genes], cmap="RdBu_r", norm=CenteredNorm(), aspect="auto")
axes["d"].set_xticks(range(len(genes)), genes, rotation=90, style="italic")
axes["d"].set_yticks(range(len(changes)), changes.index)
axes["d"].set_title("Expression, stimulated over control")
bottom.colorbar(image, label="log₂ fold change", shrink=0.7)
for letter, ax in axes.items():
    ax.set_title(letter, loc="left", weight="bold")
figure.savefig("two_conditions.pdf")

# %% [markdown]
# ## When not to trust it
#
# - If each condition was processed in its own batch, no test can tell the treatment from the batch. That is so here,
#   where each was one pool of all donors. It is the genes that show the effect to be interferon's.
# - With `replicate=None`, the p-value only says that these cells differ, which the cells of any two samples do.
# - Clusters that were found in the same data always differ. Do not test them.
# - A type with few cells has a wide interval. If it is not significant, it may still respond.
