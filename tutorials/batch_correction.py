# %% [markdown]
# # Judging a batch correction
#
# Did the correction mix the batches, and did it keep the cell types apart? The two pools of Kang et al. (2018), with
# and without interferon-β, stand in for two batches. One would integrate them to label their cells together.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import scanpy as sc

import sc_hyperdga as hd

adata = hd.datasets.kang()
adata.obs["batch"] = adata.obs["condition"]
sc.pp.normalize_total(adata, target_sum=10_000)
sc.pp.log1p(adata)
sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)

# %% [markdown]
# ## Correct
#
# We compare no correction, ComBat, and a blunt one that drops the ten leading of 40 PCs. The output of Harmony or scVI
# would be one more entry.

# %%
corrected = adata.copy()
sc.pp.combat(corrected, "batch")
corrections = {
    "Uncorrected": sc.pp.pca(adata.X, 30),
    "ComBat": sc.pp.pca(corrected.X, 30),
    "Leading PCs dropped": sc.pp.pca(adata.X, 40)[:, 10:],
}

# %% [markdown]
# ## Score
#
# Each gets its own map, and two scores. `adjusted` between the batches should fall to 0. We take it `within` each cell
# type, because batches may rightly differ in their proportions. Between a type and the others it should stay
# near 1.

# %%
types = adata.obs["cell_type"].value_counts().loc[lambda cells: cells >= 50].index
versions = {}
batches = {}
separation = {}
for name, coordinates in corrections.items():
    version = versions[name] = sc.AnnData(coordinates, obs=adata.obs.copy())
    sc.pp.neighbors(version)
    hd.tl.poincare(version)
    hd.tl.hyperdga(version, "batch", within="cell_type")
    hd.tl.hyperdga(version, "cell_type", groups=types)
    batches[name] = hd.get.pairs(version, "batch").set_index("stratum")["adjusted"][types]
    separation[name] = hd.get.matrix(version, "adjusted", groupby="cell_type").mean()[types]
scores = {"Between batches": pd.DataFrame(batches), "Between cell types": pd.DataFrame(separation)}
print(pd.DataFrame({title: values.mean() for title, values in scores.items()}).round(2))

# %% [markdown]
# Dropping PCs mixes the batches best, but it mixes the cell types too. ComBat keeps the types apart, and removes about
# half of the batches' separation. It corrects each gene alike in all cells, while each type responds in its own way.
#
# ## Which cells are left out?
#
# Delaunay Component Analysis marks the cells that the other batch does not reach. These are their shares after ComBat.

# %%
combat = versions["ComBat"]
hd.tl.dca(combat, "batch", group="stim", reference="ctrl")
uncovered = combat.obs.groupby("cell_type", observed=True)["dca_batch_uncovered"].mean()
print(uncovered[types].sort_values(ascending=False).round(2).to_string())

# %% [markdown]
# ## The figure

# %%
figure = plt.figure(figsize=(12, 8), layout="constrained")
top, bottom = figure.subfigures(2)
for ax, (name, version) in zip(top.subplots(1, 3), versions.items(), strict=True):
    legend = "right margin" if ax.get_subplotspec().is_last_col() else None
    hd.pl.poincare(version, "batch", title=name, legend_loc=legend, ax=ax)
for ax, (title, values) in zip(bottom.subplots(1, 2, sharex=True, sharey=True), scores.items(), strict=True):
    for (name, column), marker, color in zip(values.items(), "os^", ["0.5", "#009E73", "#CC79A7"], strict=True):
        ax.scatter(column, column.index, marker=marker, color=color, label=name, zorder=2)
    ax.set(title=title, xlim=(0, 1.02), xlabel="Adjusted HyperDGA (0: mixed, 1: apart)")
    ax.grid(axis="y", color="0.92")
    ax.spines[["top", "right"]].set_visible(False)
ax.invert_yaxis()
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
for letter, ax in zip("abcde", figure.axes, strict=True):
    ax.set_title(letter, loc="left", weight="bold")
figure.savefig("batch_correction.pdf")

# %% [markdown]
# ## When not to trust it
#
# - Never read the mixing of batches alone: noise mixes them perfectly.
# - Cell types that were labelled on one of the corrections favour it.
# - Here the batch is also the treatment. To [measure its effect](two_conditions.py), go back to the uncorrected PCs.
