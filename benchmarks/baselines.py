"""Wasserstein, Chamfer and energy, beside dense distances with POT and NumPy. The peers need about 4 GB."""

from functools import partial
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

import sc_hyperdga as hd
from tests.factories import make_adata, sample_points
from tests.reference import compute_transport_cost

from .common import load_dataset, measure_seconds, measure_seconds_and_bytes, print_header, print_row, split_points

WITHOUT_ENERGY = ("chamfer", "wasserstein")


def compute_distances(a, b):
    a, b = (a, b) if len(a) >= len(b) else (b, a)
    costs = cdist(a, b)
    costs *= hd.geometry.gap(a)[:, None] ** -0.5
    costs *= hd.geometry.gap(b) ** -0.5
    np.arcsinh(costs, out=costs)
    costs *= 2
    return costs


def compute_dense_wasserstein(a, b):
    return compute_transport_cost(compute_distances(a, b))


def compute_dense_chamfer(a, b):
    costs = compute_distances(a, b)
    return (np.mean(costs.min(axis=0) ** 2) + np.mean(costs.min(axis=1) ** 2)) / 2


def sample_pair(n, m, shift, d=2):
    rng = np.random.default_rng(7)
    return sample_points(rng, n, d, spread=0.9), sample_points(rng, m, d, shift=shift)


def time_single_pairs():
    differentiated, neoblasts, progenitors = split_points(load_dataset("planaria"), "stage")
    print_header(
        "Pair", "Dense POT, s", "Ours, s", "Ratio", "`rtol=0`, s", "Ratio", "Dense Chamfer, s", "Ours, s", "Ratio"
    )
    for name, (a, b) in {
        "Planaria, 8,307 × 5,936": (neoblasts, progenitors),
        "Planaria, 8,307 × 7,369": (neoblasts, differentiated),
        "Mixed, 5,000 × 5,000": np.split(sample_points(np.random.default_rng(7), 10_000), 2),
        "Overlapping, 6,000 × 5,000": sample_pair(6000, 5000, 0.5),
        "Apart, 5,000 × 5,000": sample_pair(5000, 5000, 4),
        "10-D, 5,000 × 5,000": sample_pair(5000, 5000, 0.5, d=10),
        "10-D, 500 × 400": sample_pair(500, 400, 0.5, d=10),
        "10-D, 50 × 40": sample_pair(50, 40, 0.5, d=10),
    }.items():
        peer, peer_chamfer = (
            measure_seconds(partial(dense, a, b)) for dense in (compute_dense_wasserstein, compute_dense_chamfer)
        )
        default, exact = (measure_seconds(partial(hd.metrics.wasserstein, a, b, rtol=r, n_jobs=1)) for r in (1e-4, 0))
        ours = measure_seconds(partial(hd.metrics.chamfer, a, b, n_jobs=1))
        print_row(name, peer, default, peer / default, exact, peer / exact, peer_chamfer, ours, peer_chamfer / ours)


def time_atlas_pairs():
    types = [cells for cells in split_points(load_dataset("c_elegans"), "cell_type") if 3000 <= len(cells) <= 10_000]
    print_header("C. elegans types", "Dense POT, s", "Ours, s", "Ratio")
    for a, b in combinations(types, 2):
        peer = measure_seconds(partial(compute_dense_wasserstein, a, b))
        ours = measure_seconds(partial(hd.metrics.wasserstein, a, b, n_jobs=1))
        print_row(f"{len(a):,} × {len(b):,}", peer, ours, peer / ours)


def time_all_pairs():
    adata = load_dataset("planaria")
    peer = measure_seconds(
        lambda: [compute_dense_wasserstein(a, b) for a, b in combinations(split_points(adata, "cell_type"), 2)]
    )
    ours = measure_seconds(partial(hd.tl.hyper_baselines, adata, "cell_type", metrics=WITHOUT_ENERGY))
    print_header("Table", "Loop over dense POT, s", "`tl.hyper_baselines`, all cores, s", "Ratio")
    print_row("Planaria, 1,275 pairs", peer, ours, peer / ours)


def time_large_pairs():
    print_header("100,000 × 100,000, 1 thread", "Time, s", "Memory, MB")
    for name, shift in ("Overlapping", 0.5), ("Apart", 4):
        time, memory = measure_seconds_and_bytes(
            partial(hd.metrics.wasserstein, *sample_pair(10**5, 10**5, shift), n_jobs=1)
        )
        print_row(name, time, memory / 1e6)


def time_energy_overhead(budget=2.0):
    planaria = load_dataset("planaria")
    small = make_adata(
        np.vstack(sample_pair(25_000, 2000, 0.5)), kind=np.r_[np.arange(25_000) % 500 + 1, np.zeros(2000, int)]
    )
    two = make_adata(np.vstack(sample_pair(30_000, 30_000, 0.5)), kind=np.repeat([0, 1], 30_000))
    print_header("Table, 1 thread", "Without energy, s", "With, s", "Ratio")
    for name, (adata, column, reference) in {
        "Planaria, 1,275 pairs": (planaria, "cell_type", None),
        "500 groups of 50 against 2,000 cells": (small, "kind", "0"),
        "30,000 × 30,000": (two, "kind", None),
        "Planaria, 51 types against the rest": (planaria, "cell_type", "rest"),
    }.items():
        run = partial(hd.tl.hyper_baselines, adata, column, reference=reference, n_jobs=1, out=True)
        without_energy = measure_seconds(partial(run, metrics=WITHOUT_ENERGY), budget)
        default = measure_seconds(run, budget)
        print_row(name, without_energy, default, default / without_energy)


if __name__ == "__main__":
    for function in hd.metrics.wasserstein, hd.metrics.chamfer, hd.metrics.energy, compute_dense_wasserstein:
        function(*sample_pair(300, 300, 1))
    time_single_pairs()
    time_atlas_pairs()
    time_all_pairs()
    time_large_pairs()
    time_energy_overhead()
