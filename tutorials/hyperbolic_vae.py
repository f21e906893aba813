# %% [markdown]
# # The HyperDGA paper: evaluating a VAE
#
# Can a score between two sets of latent points tell how good a model is, with no labels? Experiments 1 and 2 of
# Medbouhi et al. (2024) ask this of a hyperbolic variational autoencoder. We repeat both, over three seeds.
#
# This needs PyTorch: `pip install ".[torch]"`. The paper trains for 100,000 steps, and this page stops at the 1,700
# that Experiment 2 needs. Set `HYPERDGA_VAE_STEPS=100000` for the whole run.

# %%
import os

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import pdist
from torch import nn

import sc_hyperdga as hd

N_STEPS = int(os.environ.get("HYPERDGA_VAE_STEPS", 1700))

# %% [markdown]
# ## Data and model
#
# Each of the 2,047 nodes of a binary tree is a row with a 1 for itself and for each ancestor, so that Hamming distances
# are distances along the tree. Noise flips each bit with probability ε, afresh in each batch.

# %%
tree = torch.eye(2047)
for node in range(1, len(tree)):
    tree[node] += tree[(node - 1) // 2]


def noisy(rows, epsilon):
    return (rows - (torch.rand(rows.shape) < epsilon).float()).abs()


# %% [markdown]
# The latent variable is a wrapped normal: a Gaussian step along a geodesic from the mean. Points of the disk are
# complex numbers here, which makes that step one line. Both networks have one hidden layer, as in the authors' code.
# The paper says "depth 3", and with two hidden layers the model often fails to learn the tree in time.


# %%
def network(n_in, n_out):
    return nn.Sequential(nn.Linear(n_in, 100), nn.Tanh(), nn.Linear(100, n_out))


def to_disk(step):
    return torch.tanh(step.abs() / 2) * step.sgn()


def to_step(point):
    return 2 * torch.atanh(point.abs()) * point.sgn()


def log_stretch(step):
    """How much wrapping spreads the density at the end of a step."""
    return torch.log(torch.sinh(step.abs()) / step.abs())


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = network(len(tree), 4), network(2, len(tree))

    def encode(self, rows):
        """The mean and the standard deviations of each row's posterior."""
        out = self.encoder(rows).double()
        return to_disk(torch.complex(out[:, 0], out[:, 1])), nn.functional.softplus(out[:, 2:])

    def logits(self, points):
        return self.decoder(torch.view_as_real(to_step(points)).float())

    def loss(self, rows):
        """The negative evidence lower bound, from one sample of each posterior."""
        mean, std = self.encode(rows)
        noise = torch.randn_like(std)
        step = torch.view_as_complex(std * noise)
        points = (mean + to_disk(step)) / (1 + mean.conj() * to_disk(step))
        log_posterior = -(noise**2 / 2 + std.log()).sum(1) - log_stretch(step)
        log_prior = -(to_step(points).abs() ** 2) / 2 - log_stretch(to_step(points))
        error = nn.functional.binary_cross_entropy_with_logits(self.logits(points), rows, reduction="sum")
        return error / len(rows) + (log_posterior - log_prior).mean()

    def points(self, rows):
        return torch.view_as_real(self.encode(rows)[0]).numpy()


# %% [markdown]
# ## The two experiments
#
# 1. After training, we compare the encoding of a training set, at ε = 0.1, with those of ever noisier trees.
# 2. Every 100 steps, we compare that encoding with the encoding of its decoding. The two should come to agree as the
#    loss falls and as the *performance* rises, which is the correlation of tree distances with latent distances.
#
# The authors' code differs from the paper's text in four ways:
#
# - A decoding is the mean of the Bernoulli output, and not a sample. We do the same.
# - Before scoring, it divides the points by their largest norm plus 0.001. That is no isometry, so we score both ways.
# - "Performance" is a correlation there, as here, though the paper calls it a difference.
# - Its encoder for Experiment 1 omits the tanh and the exponential map, which probably explains the pattern of the
#   paper's Table 1. Ours has both.


# %%
def scores(a, b):
    return {
        "HyperDGA": hd.metrics.hyperdga(a, b),
        "Chamfer": hd.metrics.chamfer(a, b),
        "Wasserstein": hd.metrics.wasserstein(a, b),
    }


tree_distances = pdist(tree.numpy(), "cityblock")


@torch.no_grad()
def encoded_twice(model, training):
    """The encoding of some rows, and that of their decoding."""
    return model.points(training), model.points(model.logits(model.encode(training)[0]).sigmoid())


@torch.no_grad()
def evaluate(model, training):
    clean = model.points(tree)
    latent_distances = hd.geometry.distance(clean[:, None], clean)[np.triu_indices(len(tree), 1)]
    truth = {"loss": model.loss(training).item(), "performance": np.corrcoef(tree_distances, latent_distances)[0, 1]}
    a, b = encoded_twice(model, training)
    yield {"rescaled": False} | truth | scores(a, b)
    divisor = np.linalg.norm(np.vstack([a, b]), axis=1).max() + 0.001
    yield {"rescaled": True} | truth | scores(a / divisor, b / divisor)


by_step, by_noise, snapshots = [], [], {}
for seed in range(3):
    torch.manual_seed(seed)
    model, training = VAE(), noisy(tree, 0.1)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    for step in range(1, N_STEPS + 1):
        optimizer.zero_grad()
        model.loss(noisy(tree[torch.randint(len(tree), (255,))], 0.1)).backward()
        optimizer.step()
        if step % 100 == 0 and step <= 1700:
            by_step += [{"seed": seed, "step": step} | row for row in evaluate(model, training)]
            snapshots[step] = encoded_twice(model, training)
    with torch.no_grad():
        trained = model.points(training)
        encodings = {epsilon: model.points(noisy(tree, epsilon)) for epsilon in [*np.arange(1, 10) / 10, 0.99]}
    by_noise += [{"seed": seed, "ε": epsilon} | scores(trained, points) for epsilon, points in encodings.items()]
by_step, by_noise = pd.DataFrame(by_step), pd.DataFrame(by_noise)

# %% [markdown]
# ## Results
#
# First the graphs of the last model, as in the paper's Figure 4.

# %%
figure, axes = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
for ax, epsilon in zip(axes, (0.1, 0.3, 0.8), strict=True):
    both = ad.AnnData(obsm={"X_poincare": np.vstack([trained, encodings[epsilon]])})
    both.obs["set"] = np.repeat(["training", f"ε = {epsilon}"], len(tree))
    hd.pl.delaunay_graph(both, "set", groups=["training", f"ε = {epsilon}"], ax=ax)
figure.savefig("vae_graphs.png", dpi=200, bbox_inches="tight")

# %% [markdown]
# Next its latent space as it trains, as in Figure 6: the two encodings come to agree, and clusters form.

# %%
figure, axes = plt.subplots(1, 4, figsize=(14, 3.4), layout="constrained")
for ax, step in zip(axes, (100, 500, 1000, 1700), strict=True):
    both = ad.AnnData(obsm={"X_poincare": np.stack(snapshots[step], axis=1).reshape(-1, 2)})
    both.obs["encoding of"] = np.tile(["training set", "its decoding"], len(tree))
    legend = "right margin" if ax is axes[-1] else None
    hd.pl.poincare(both, "encoding of", size=6, title=f"Step {step:,}", legend_loc=legend, ax=ax)
figure.savefig("vae_training.png", dpi=200, bbox_inches="tight")

# %% [markdown]
# Each line is a seed. The first row is Experiment 1 (Figure 5), and the others are Experiment 2 (Figure 7).

# %%
names = ["HyperDGA", "Chamfer", "Wasserstein"]
as_encoded, rescaled = (table for _, table in by_step.groupby("rescaled"))
panels = [(by_noise, "ε", name) for name in names] + [(as_encoded, "step", y) for y in [*names, "loss", "performance"]]
figure, axes = plt.subplots(3, 3, figsize=(9, 7), layout="constrained")
for ax, (table, x, y) in zip(axes.flat, panels, strict=False):
    table.pivot(index=x, columns="seed", values=y).plot(ax=ax, ylabel=y, marker=".", legend=False)
axes[2, 2].remove()
figure.savefig("vae_scores.png", dpi=200)

# %% [markdown]
# Pearson correlations, as the mean ± standard deviation over the seeds, beside the paper's Tables 1 and 2:

# %%
paper = {
    "ε": ["0.97", "0.81", "0.98"],
    "loss": ["0.76 ± 0.07", "0.52 ± 0.11", "0.60 ± 0.06"],
    "performance": ["-0.74 ± 0.07", "-0.58 ± 0.17", "-0.65 ± 0.07"],
}
rows = {}
for truth, published in paper.items():
    rows[truth, "paper"] = published
    for label, table in ({"ours": by_noise} if truth == "ε" else {"ours": as_encoded, "rescaled": rescaled}).items():
        found = pd.DataFrame([run[names].corrwith(run[truth]) for _, run in table.groupby("seed")])
        rows[truth, label] = [f"{found[name].mean():.2f} ± {found[name].std():.2f}" for name in names]
print(pd.DataFrame(rows, names).T.to_string())

# %% [markdown]
# Experiment 2 repeats: HyperDGA follows the loss as closely as in the paper, and rescaling leaves it alone. The two
# distances reach the paper's correlations only with the rescaling. Experiment 1 holds in direction, since all three
# scores rise with the noise, but its correlations come from a far shorter training than the paper's.
#
# ## When not to trust it
#
# - A model that has learnt nothing puts all rows near one point, where every distance is small. The distances can then
#   *grow* as it improves, which is what the rescaling hides. HyperDGA has no scale, and is not fooled in this way.
# - Three seeds are few.
