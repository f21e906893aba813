"""The time each loss needs to train a small network to match a target, evaluated on new samples."""

import time

import numpy as np
import torch
from torch import nn

import sc_hyperdga as hd
from sc_hyperdga import losses
from tests.factories import polar_to_cartesian, sample_points

from .common import print_header, print_row

BATCH_SIZE = 500
MAX_STEPS = 1500
CHECK_INTERVAL = 10
TREE = hd.datasets.branching(50_000).obsm["X_poincare"]
TARGETS = {
    "A blob": lambda rng, n: sample_points(rng, n, shift=1.5),
    "Four modes": lambda rng, n: hd.geometry.move_to_origin(
        sample_points(rng, n, spread=0.4), polar_to_cartesian(0.5, rng.integers(4, size=n) * 1.57)
    ),
    "A tree": lambda rng, n: TREE[rng.integers(len(TREE), size=n)],
}


def train_network(loss, target, seed):
    """Return the steps and the seconds until `adjusted` < 0.1, excluding the time of the checks."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = nn.Sequential(nn.Linear(4, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 2))
    optimizer = torch.optim.Adam(network.parameters(), lr=5e-3)

    def generate_points(n):
        tangents = network(torch.randn(n, 4))
        lengths = tangents.norm(dim=1, keepdim=True)
        return tangents / lengths * torch.tanh(lengths.clamp(max=12) / 2)

    elapsed = 0.0
    for step in range(1, MAX_STEPS + 1):
        target_points = torch.tensor(target(rng, BATCH_SIZE), dtype=torch.float32)
        start = time.perf_counter()
        optimizer.zero_grad()
        loss(generate_points(BATCH_SIZE), target_points).backward()
        optimizer.step()
        elapsed += time.perf_counter() - start
        if (
            step % CHECK_INTERVAL == 0
            and hd.metrics.edge_counts(generate_points(BATCH_SIZE).detach(), target(rng, BATCH_SIZE)).adjusted < 0.1
        ):
            return step, elapsed
    return np.inf, np.inf


if __name__ == "__main__":
    torch.set_num_threads(1)
    for loss in losses.hyperdga, losses.wasserstein:
        loss(torch.rand(BATCH_SIZE, 2) / 2, torch.rand(BATCH_SIZE, 2) / 2)
    print_header("Median of 5 seeds", "`hyperdga`, steps", "s", "`wasserstein`, steps", "s", "Ratio")
    for name, target in TARGETS.items():
        ours, baseline = (
            np.median([train_network(loss, target, seed) for seed in range(5)], axis=0)
            for loss in (losses.hyperdga, losses.wasserstein)
        )
        print_row(name, *ours, *baseline, baseline[1] / ours[1])
