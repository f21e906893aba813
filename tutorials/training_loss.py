# %% [markdown]
# # Aligning two batches with a loss
#
# An autoencoder with a hyperbolic latent space encodes whatever differs between cells, the batch too. Can a loss make
# a new batch mix with a reference, and still keep the cell types apart? This needs `pip install ".[torch]"`.
#
# We simulate a differentiation tree, and give half of its cells a batch effect on every gene.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
import torch
from torch import nn

import sc_hyperdga as hd
from sc_hyperdga import losses

adata = hd.datasets.branching(4000)
adata = adata[adata.obs["condition"] == "control"].copy()
sc.pp.log1p(adata)
is_new = np.arange(adata.n_obs) % 2 == 1
adata.obs["batch"] = pd.Categorical(np.where(is_new, "new", "reference"), ["reference", "new"])
adata.X[is_new] += np.random.default_rng(0).normal(0, 0.35, adata.n_vars)
expression = torch.tensor(adata.X - adata.X.mean(axis=0))

# %% [markdown]
# The encoder ends with the exponential map, which takes a vector to the disk. The reference is detached: if both
# batches could move, the loss would inflate them.


# %%
def network(n_in, n_out):
    return nn.Sequential(nn.Linear(n_in, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, n_out))


def to_disk(steps):
    lengths = steps.norm(dim=1, keepdim=True)
    return steps / lengths * torch.tanh(lengths.clamp(max=10) / 2)


def train(weight, seed=0):
    torch.manual_seed(seed)
    encoder, decoder = network(adata.n_vars, 2), network(2, adata.n_vars)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=3e-3)
    for _ in range(1000):
        rows = torch.randperm(adata.n_obs)[:512]
        steps = encoder(expression[rows])
        loss = (decoder(steps) - expression[rows]).square().mean()
        loss = loss + 0.003 * steps.square().mean()  # keeps the points away from the rim
        if weight:
            points, new = to_disk(steps), torch.tensor(is_new)[rows]
            loss = loss + weight * losses.hyperdga(points[new], points[~new].detach())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        return to_disk(encoder(expression)).numpy()


weights = {"without the loss": 0, "with the loss": 0.2}
for name, weight in weights.items():
    adata.obsm[name] = train(weight)

# %% [markdown]
# Batch mixing is `adjusted` between the batches: 0 if they mix, and 1 if they are apart. Type purity is the share of a
# new cell's ten nearest *reference* cells that have its type, which falls if the batches mix the wrong types.

# %%
types = adata.obs["cell_type"].to_numpy()
scores = {}
for name in weights:
    new, reference = adata.obsm[name][is_new], adata.obsm[name][~is_new]
    nearest = hd.geometry.distance(new[:, None], reference).argsort(axis=1)[:, :10]
    scores[name] = {
        "batches apart": hd.metrics.edge_counts(new, reference).adjusted,
        "type purity": np.mean(types[~is_new][nearest] == types[is_new, None]),
    }
print(pd.DataFrame(scores).T.round(2))

# %%
figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
for row, name in zip(axes, weights, strict=True):
    for ax, color in zip(row, ["batch", "cell_type"], strict=True):
        hd.pl.poincare(adata, color, use=name, size=12, title=f"{color}, {name}", ax=ax)
figure.savefig("training_loss.png", dpi=200)

# %% [markdown]
# ## When not to trust it
#
# - The loss makes two distributions equal. If the new batch truly has other proportions of the types, it will move
#   cells to the wrong type to hide that.
# - It does not know which cell belongs where, so always check the purity of labels that you trust.
