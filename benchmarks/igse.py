"""Benchmark IGSE against the paper's method and an Euler diagram, on large inputs, on axiom 3, and on held-out sets.

The arguments select sections; by default all run. `adam` requires PyTorch, and `overlaps` requires eunoia.
"""

import argparse
import json
import math
import os
import time
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import anndata as ad
import numpy as np

import sc_hyperdga as hd
from sc_hyperdga.sets import _fit
from sc_hyperdga.sets._divergences import compute_divergence_matrix
from sc_hyperdga.sets._input import read_family
from sc_hyperdga.sets._overlaps import compute_drawn_overlaps
from tests.factories import FAMILIES, make_letter_sets

from .common import load_dataset, measure_seconds, measure_seconds_and_bytes, print_header, print_row, simulate_clusters


def fit_with_adam(target, volumes, n_steps=2000, n_samples=32):
    """Fit `target` with Adam on sampled Jensen-Shannon divergences. Return the elapsed seconds and the stress."""
    import torch

    torch.manual_seed(0)
    n = len(target)
    start = time.perf_counter()
    log_stds = np.repeat(np.log(volumes / np.median(volumes))[:, None] / 2, 2, axis=1)
    log_std = torch.tensor(log_stds).float()
    target_tensor = torch.tensor(target).float()
    means = torch.randn(n, 2, requires_grad=True)
    log_a = torch.zeros((), requires_grad=True)
    optimizer = torch.optim.Adam([means, log_a], lr=0.03)
    for _ in range(n_steps):
        x = means + log_std.exp() * torch.randn(n_samples, n, 2)
        log_p = -(((x[:, :, None] - means) / log_std.exp()) ** 2 / 2 + log_std).sum(-1)
        half_js = 1 - torch.nn.functional.softplus(log_p - log_p.diagonal(0, 1, 2)[..., None]).mean(0) / math.log(2)
        optimizer.zero_grad()
        (target_tensor - log_a.exp() * (half_js + half_js.T) / 2).square().sum().backward()
        optimizer.step()
    elapsed_seconds = time.perf_counter() - start
    values = compute_divergence_matrix(_fit.make_gaussians(means.detach().double().numpy(), log_stds), is_js=True)
    return elapsed_seconds, 1 - np.vdot(target, values) ** 2 / np.square(target).sum() / np.square(values).sum()


def measure_time_to_stress(call, max_stress):
    """Return the seconds until `call` first evaluates Gaussians with a stress of at most `max_stress`."""
    evaluate = _fit.evaluate_objective
    times = []
    start = time.perf_counter()

    def evaluate_and_record(problem, *arguments):
        evaluation = evaluate(problem, *arguments)
        if not times and 1 + evaluation.shifted_error / np.square(problem.target).sum() <= max_stress:
            times.append(time.perf_counter() - start)
        return evaluation

    with mock.patch.object(_fit, "evaluate_objective", evaluate_and_record):
        call()
    return times[0]


def compare_with_adam():
    call = partial(hd.tl.igse, load_dataset("planaria"), "cell_type", n_augment=0, keep_overlaps=False, out=True)
    result = call()
    igse_seconds = measure_seconds(call)
    (adam_seconds, adam_stress) = fit_with_adam(result["set_divergence"], result["volumes"])
    seconds_to_stress = measure_time_to_stress(call, adam_stress)
    print_header("Work", "Adam, s", "Its stress", "Ours to that stress, s", "Ratio", "Whole `tl.igse`, s", "Its stress")
    print_row(
        "Planaria, 51 types",
        adam_seconds,
        adam_stress,
        seconds_to_stress,
        adam_seconds / seconds_to_stress,
        igse_seconds,
        result["stress"],
    )


def make_gene_sets(n_sets, n_genes, seed=0):
    """Return `n_sets` sets, each of 15 to 499 samples around a random position on a circle of `n_genes` genes."""
    rng = np.random.default_rng(seed)
    return {
        k: (rng.integers(n_genes) + rng.normal(0, 300, rng.integers(15, 500))).astype(int) % n_genes
        for k in range(n_sets)
    }


def benchmark_large_inputs():
    embed_gene_sets = partial(hd.tl.igse, ad.AnnData(), sets=make_gene_sets(1000, 20_000))
    hd.sets.embed(make_gene_sets(10, 1000))  # loads the compiled code
    print_header("Work", "Time, s", "Memory, MB")
    for name, call in {
        "1,000 gene sets over 20,000 genes": embed_gene_sets,
        "The same, `keep_overlaps=False`": partial(embed_gene_sets, keep_overlaps=False),
        "50 groups over 1 million cells": partial(hd.tl.igse, simulate_clusters(10**6, 50), "group"),
    }.items():
        elapsed_seconds, peak_bytes = measure_seconds_and_bytes(call)
        print_row(name, elapsed_seconds, peak_bytes / 1e6)


def benchmark_third_axiom():
    """Print the RMS change of the Gaussians' divergences when a third more sets with the same atoms are added."""
    rng = np.random.default_rng(1)
    augment_counts = (0, 10, 40)
    families = {words: list(make_letter_sets(words).values()) for words in FAMILIES[1:]}
    for n in 7, 10, 20:
        families[f"{n} random intervals"] = [range(k, k + rng.integers(10, 60)) for k in rng.integers(0, 10 * n, n)]
    print_header("Family", *(f"`n_augment={count}`" for count in augment_counts))
    for name, sets in families.items():
        n = len(sets)
        changes = np.empty((4, len(augment_counts)))
        for seed in range(4):
            family = read_family(sets, 0)[1].add_derived_sets(max(2, n // 3), rng)
            extended_sets = [
                [(a, k) for a in atoms for k in range(int(family.atom_sizes[a]))] for atoms in family.atom_indices
            ]
            for column, count in enumerate(augment_counts):
                original, extended = (
                    hd.sets.embed(x, n_augment=count, rng=seed).igse[:n, :n] for x in (sets, extended_sets)
                )
                changes[seed, column] = np.sqrt(np.square(original - extended).sum() / (n * n - n))
        print_row(name, *(f"{change:.3f}" for change in changes.mean(axis=0)))


def load_marker_genes():
    import scanpy as sc

    adata = sc.datasets.pbmc68k_reduced()
    sc.tl.rank_genes_groups(adata, "bulk_labels", method="wilcoxon")
    markers = sc.get.rank_genes_groups_df(adata, None, pval_cutoff=0.01, log2fc_min=1)
    return markers.groupby("group", observed=True)["names"].agg(list).to_dict()


def make_overlap_families():
    rng = np.random.default_rng(0)
    interferon_path = Path(os.environ["HYPERDGA_REFERENCE_DATA"], "data", "interferon_sets.json")
    tree = [(0, 600), (0, 250), (300, 550), (0, 60), (100, 200), (300, 340), (400, 520), (410, 430)]
    return {
        "Interferon response": json.loads(interferon_path.read_text()),
        "Chain": {size: range(size) for size in (10, 30, 90, 270, 810)},
        "Tree": {bounds: range(*bounds) for bounds in tree},
        "Noisy chain": {
            size: np.argsort(np.arange(900) * rng.lognormal(0, 0.5, 900))[:size] for size in 2 ** np.arange(3, 10)
        },
        "PBMC marker genes": load_marker_genes(),
    }


def benchmark_overlaps():
    """Print the absolute difference between the drawn and the true overlap fractions, over all pairs."""
    import eunoia

    print_header("Family", "Method", "Mean error", "Max error", "Pairs with error > 0.4", "Time, s")
    for name, family in make_overlap_families().items():
        sets = {f"set{k}": sorted(map(str, elements)) for k, elements in enumerate(family.values())}
        true_overlap = hd.sets.embed(sets).true_overlap

        def run_igse(sets=sets, **options):
            return hd.sets.embed(sets, **options).drawn_overlap

        def run_eunoia(sets=sets):
            circles = {circle.set: circle for circle in eunoia.euler(sets, seed=0).shapes}
            centers = np.array([[circles[key].center.x, circles[key].center.y] for key in sets])
            return compute_drawn_overlaps(centers, np.array([[circles[key].radius / 2] * 2 for key in sets]))

        methods = {
            "Default": run_igse,
            "`keep_overlaps=False`": partial(run_igse, keep_overlaps=False),
            "eunoia, circles": run_eunoia,
        }
        for method, call in methods.items():
            errors = np.abs(call() - true_overlap)[np.triu_indices(len(sets), 1)]
            misdrawn = f"{np.count_nonzero(errors > 0.4)} of {len(errors)}"
            print_row(name, method, errors.mean(), errors.max(), misdrawn, measure_seconds(call, budget=1))


def benchmark_placement(n_trials=5):
    """Hold out random sets, embed the others, and place the held-out sets. Print medians and the maximum ratio."""
    cases = [
        ("PBMC marker genes", load_marker_genes(), 1),
        ("Gene sets", make_gene_sets(50, 5000), 1),
        ("Gene sets", make_gene_sets(50, 5000), 5),
        ("Gene sets", make_gene_sets(200, 10_000), 1),
    ]
    print_header(
        "Family", "Divergence", "`keep_overlaps`", "Stress / refit's", "Max ratio", "Overlap error", "Refit's",
        "ms a set", "Refit, ms", "Refit / place",
    )  # fmt: skip
    for (name, sets, n_new), divergence, keep_overlaps in product(cases, ("js", "kl"), (True, False)):
        rng = np.random.default_rng(0)
        # By default a smaller family may get derived sets, and therefore a different objective from its refit.
        embed = partial(hd.sets.embed, divergence=divergence, keep_overlaps=keep_overlaps, n_augment=0)
        refit = embed(sets)
        refit_seconds = measure_seconds(partial(embed, sets), budget=0.5)
        trials = []
        for _ in range(n_trials):
            old_sets = dict(sets)
            new_sets = {
                key: old_sets.pop(key) for key in [list(sets)[k] for k in rng.choice(len(sets), n_new, replace=False)]
            }
            call = partial(hd.sets.place, embed(old_sets), old_sets, new_sets)
            placed = call()
            trials.append((placed.stress / refit.stress, placed.overlap_error, measure_seconds(call)))
        ratio, error, place_seconds = np.median(trials, axis=0)
        max_ratio = np.max(trials, axis=0)[0]
        times = 1000 * place_seconds / n_new, 1000 * refit_seconds, refit_seconds / place_seconds
        label = f"{name}, {n_new} of {len(sets)}"
        print_row(label, divergence.upper(), str(keep_overlaps), ratio, max_ratio, error, refit.overlap_error, *times)


SECTIONS = {
    "adam": compare_with_adam,
    "large": benchmark_large_inputs,
    "axiom": benchmark_third_axiom,
    "overlaps": benchmark_overlaps,
    "place": benchmark_placement,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    selected = parser.parse_args().sections or SECTIONS
    if unknown := set(selected) - set(SECTIONS):
        parser.error(f"unknown sections {sorted(unknown)}: choose from {', '.join(SECTIONS)}")
    for section in selected:
        SECTIONS[section]()
