# %% [markdown]
# # Comparing patients
#
# Which patients resemble each other, and does the disease explain it? We have 500 blood cells from each of 16 COVID-19
# patients and 4 healthy donors (Stephenson et al. 2021), as 50 PCs. All cells go on one map.

# %%
import matplotlib.pyplot as plt
import scanpy as sc

import sc_hyperdga as hd

adata = hd.datasets.covid()
sc.pp.neighbors(adata, transformer="sklearn")  # exact, and quick at this size
hd.tl.poincare(adata)

# %% [markdown]
# ## Who resembles whom?
#
# With the samples as groups, each pair of people gets a score. It needs no cell types, and sees both a change in their
# proportions and one in their states. `hd.get.groups` turns the matrix into an AnnData with a row for each person, on
# which scanpy's tools and ours work as they do on cells.

# %%
hd.tl.hyperdga(adata, "sample_id")
people = hd.get.groups(adata, "adjusted")
hd.tl.poincare(people)
print(people.obs[["phenotype", "n_cells"]].tail(6))

# %% [markdown]
# ## Does the disease explain it?
#
# We test inside each of the larger cell types. To see what is at stake, we do so twice: as if cells were independent,
# and with people as the units.

# %%
is_common = adata.obs.groupby("cluster_id", observed=True).transform("size") >= 100
for key, replicate in ("cells", None), ("people", "sample_id"):
    hd.tl.hyperdga_test(adata, "phenotype", within="cluster_id", replicate=replicate, mask=is_common, out=f"uns.{key}")
table = hd.get.pairs(adata, keys=["cells", "people"])
print(table.pivot(index="stratum", columns="key", values="pvalue_adj").to_string(float_format="{:.2g}".format))

# %% [markdown]
# As cells, nearly every type differs. As people, none does: patients differ from these four controls no more clearly
# than people differ from each other. The first column answers another question, and would be wrong in a paper.
#
# ## The figure

# %%
figure = plt.figure(figsize=(14, 10), layout="constrained")
panels = dict(zip("abcd", figure.subfigures(2, 2).flat, strict=True))
axes = {letter: panel.subplots() for letter, panel in panels.items()}
hd.pl.poincare(adata, "cluster_id", title="Cells", ax=axes["a"])
hd.pl.poincare(people, "phenotype", title="People", size=300, ax=axes["b"])
hd.pl.heatmap(adata, groupby="sample_id", cluster=True, colors=["phenotype"], annotate=False, vmax=0.5, ax=axes["c"])
hd.pl.effects(adata, key="people", ax=axes["d"])
for letter, panel in panels.items():
    panel.suptitle(letter, x=0.02, weight="bold")
figure.savefig("comparing_patients.pdf")

# %% [markdown]
# ## When not to trust it
#
# - Samples that were processed together may resemble each other for that reason. Add the batch to `colors`.
# - Not significant does not mean equal. The intervals show how large an effect four controls could have missed.
# - With a few dozen people, the map is a sketch of the matrix. Quote the matrix.
