"""Power, error rates, effect sizes and speed of `tl.hyperdga_test` on real cells. Arguments select sections."""

import argparse
import logging
import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm, spearmanr, t
from sklearn.metrics import euclidean_distances

import sc_hyperdga as hd
from sc_hyperdga.delaunay import build_delaunay_graph
from sc_hyperdga.inference.cells._edges import count_permuted_edges
from tests import trials
from tests.experiments import add_neighbor_graph, load_experiment
from tests.factories import SHAPES, sample_points
from tests.trials import SUBTEST_COLUMNS, run_trials, stack_trials

from .common import measure_seconds, measure_seconds_and_bytes, print_header, print_row, simulate_clusters

SIGNIFICANCE_LEVELS = (0.05, 0.01, 0.001)
CELL_TYPE_COLUMNS = {"covid": "cluster_id", "kang": "cell_type"}


def load_dataset(name):
    return load_experiment(Path(os.environ["HYPERDGA_REFERENCE_DATA"]), name)


@cache
def load_embedded_dataset(name):
    adata = load_dataset(name)
    hd.tl.poincare(adata)
    return adata


def _iterate_large_cell_types():
    for name, column in CELL_TYPE_COLUMNS.items():
        adata = load_dataset(name)
        yield from (adata.obsm["X_pca"][rows] for rows in trials.group_rows(adata, column) if len(rows) >= 400)


def _run_power_trial(rng, population, effect):
    adata = add_neighbor_graph(trials.simulate_effect(rng, population, effect))
    hd.tl.poincare(adata)
    result = hd.tl.hyperdga_test(adata, "group", replicate=None, out=True)
    return [trials.run_e_test(rng, adata), *(result[name][0, 1] for name in ("pvalue", *SUBTEST_COLUMNS))]


def benchmark_power(count=25):
    """Measure power in `count` trials for each effect and large cell type, each with its own embedding."""
    rng = np.random.default_rng(0)
    populations = list(_iterate_large_cell_types())
    print_header(f"p ≤ 0.05 in {count * len(populations)} trials", "E-test", "`pvalue`", *SUBTEST_COLUMNS, "Ratio")
    for title, effects in ("Mean of the four", trials.EFFECTS), ("Mean of the others", trials.OTHER_EFFECTS):
        rates = []
        for name, effect in effects.items():
            pvalues = np.array([_run_power_trial(rng, pcs, effect) for pcs in populations for _ in range(count)])
            rates.append(np.mean(pvalues <= 0.05, axis=0))
            print_row(name, *rates[-1], rates[-1][1] / rates[-1][0])
        mean = np.mean(rates, axis=0)
        print_row(title, *mean, mean[1] / mean[0])


def _print_error_row(name, table):
    subtest_rates = [(table[SUBTEST_COLUMNS] <= alpha).mean() for alpha in SIGNIFICANCE_LEVELS]
    print_row(
        name,
        table["pvalue"].count(),
        *(f"{(table['pvalue'].dropna() <= alpha).mean():.2%}" for alpha in SIGNIFICANCE_LEVELS),
        *(f"{rates.max():.2%} {rates.idxmax().removeprefix('pvalue_')}" for rates in subtest_rates),
    )


def _print_error_table(title, designs):
    print_header(
        title,
        "Trials",
        *(f"p ≤ {alpha}" for alpha in SIGNIFICANCE_LEVELS),
        *(f"Worst subtest, ≤ {alpha}" for alpha in SIGNIFICANCE_LEVELS),
    )
    tables = []
    for name, table in designs:
        _print_error_row(name, table)
        tables.append(table)
    _print_error_row("Pooled", pd.concat(tables))


def benchmark_cell_nulls(count=2000):
    """Measure false positive rates between randomly labelled COVID cells, on one embedding."""
    _print_error_table("Random cells", trials.run_cell_nulls(load_embedded_dataset("covid"), count))


def benchmark_patient_nulls(count=2000):
    """Measure false positive rates between COVID patients. Small designs repeat splits, but with new cells."""
    designs = (
        (name, trials.run_patient_nulls(load_embedded_dataset("covid"), name, count)) for name in trials.PATIENT_NULLS
    )
    _print_error_table("Random patients", designs)


def _print_results(title, table):
    columns = ["n_a", "n_b", "effect", "effect_low", "effect_high", *SUBTEST_COLUMNS, "pvalue", "pvalue_adj"]
    print_header(title, *columns)
    for _, pair in table.iterrows():
        print_row(pair.get("stratum", "All cells"), *pair[columns[:5]], *(f"{p:.2g}" for p in pair[columns[5:]]))


def _compare_conditions(adata, **options):
    return hd.get.pairs(hd.tl.hyperdga_test(adata, "condition", out=True, **options))


def benchmark_small_designs():
    """Test designs with three and five donors, and one non-null stratum among 600."""
    kang = add_neighbor_graph(trials.select_largest_donors(load_dataset("kang")))
    hd.tl.poincare(kang)
    _print_results("Kang, three donors", _compare_conditions(kang, within="cell_type", replicate="donor"))
    _print_results(
        "Glioblastoma, five patients",
        _compare_conditions(load_embedded_dataset("glioblastoma"), replicate="patient_id"),
    )
    _print_results(
        "One stratum in 600", trials.run_one_nonnull_stratum(load_embedded_dataset("covid")).nsmallest(2, "pvalue")
    )


def benchmark_ranking():
    """Rank Kang's cell types by effect size."""
    table = _compare_conditions(load_embedded_dataset("kang"), within="cell_type", replicate="donor")
    _print_results("Kang, eight donors", table.sort_values("effect", ascending=False))
    rho = spearmanr(table["effect"], table["n_a"] + table["n_b"], nan_policy="omit").statistic
    print(f"\nSpearman's ρ of the effect with the number of cells: {rho:.2f}")


def benchmark_effect_bias(count=20):
    """Compare the mean effect with the true one, in `count` trials at the largest size and more at the others."""
    rng = np.random.default_rng(0)
    covid = load_embedded_dataset("covid")
    cd4, cd8 = (np.flatnonzero(covid.obs["cluster_id"] == name) for name in ("CD4", "CD8"))
    true_effect = trials.compute_population_energy(covid.obsm["X_pca"], [cd4], [cd8])
    print_header("Cells per group", "Trials", f"CD4 against CD8 (true: {true_effect:.3f})", "CD4 against CD4 (true: 0)")
    for n, m in (20, 20), (20, 200), (200, 200), (2000, 2000):
        n_trials = count * 2000 // m
        means = []
        for other in cd8, cd4:
            rows = [np.r_[rng.choice(cd4, n), rng.choice(other, m)] for _ in range(n_trials)]
            draws = [{"row": trial_rows, "group": np.repeat([0, 1], [n, m])} for trial_rows in rows]
            effects = run_trials(stack_trials(covid, draws), n_permutations=1)["effect"]
            means.append(f"{effects.mean():.4f} ± {effects.sem():.4f}")
        print_row(f"{n:,} and {m:,}", n_trials, *means)


def _iterate_populations():
    """Yield a name, an experiment, each group's samples, and whether they can be paired."""
    for name, donor_column, column, groups, cell_type in [
        ("kang", "donor", "condition", ("ctrl", "stim"), "CD14 Mono"),
        ("kang", "donor", "condition", ("ctrl", "stim"), "CD4 Naive T"),
        ("glioblastoma", "patient_id", "condition", ("ctrl", "panobinostat"), None),
        ("covid", "sample_id", "cluster_id", ("CD4", "CD8"), None),
        ("covid", "sample_id", "phenotype", ("Healthy", "Covid"), None),
    ]:
        adata = load_embedded_dataset(name)
        is_selected = True if cell_type is None else adata.obs["cell_type"] == cell_type
        samples = [
            trials.list_sample_rows(adata, donor_column, is_selected & (adata.obs[column] == group)) for group in groups
        ]
        yield f"{name}, {cell_type or ' against '.join(groups)}", adata, samples, column != "phenotype"


def benchmark_coverage(count=1000):
    """Measure the coverage of the confidence interval, for eight donors drawn with replacement."""
    print_header(f"Eight donors, {count} trials", "Design", "True effect", "Mean", "Covered", "Too low", "Too high")
    for name, adata, samples, can_pair in _iterate_populations():
        for paired in (True, False) if can_pair else (False,):
            true_effect, table = trials.run_coverage_trials(adata, *samples, paired, count)
            is_covered = (table["effect_low"] <= true_effect) & (true_effect <= table["effect_high"])
            fractions = (
                f"{x.mean():.1%}"
                for x in (is_covered, table["effect_high"] < true_effect, table["effect_low"] > true_effect)
            )
            print_row(name, "paired" if paired else "4 against 4", true_effect, table["effect"].mean(), *fractions)


def _draw_large_pair(rng, n_cells, shift):
    """Draw COVID cells with replacement, and shift one group's PCs by `shift` SD. The embedding is unchanged."""
    covid = load_embedded_dataset("covid")
    adata = stack_trials(covid, [{"row": rng.integers(covid.n_obs, size=n_cells), "group": np.arange(n_cells) % 2}])
    pcs = adata.obsm["X_pca"].astype(float)
    pcs[1::2] = trials.shift_cells(rng, pcs[1::2], pcs, n_sds=shift)
    adata.obsm["X_pca"] = pcs
    return adata


def _compute_dense_jackknife(pcs, group_code, unit):
    """Return the effect and its margin of error from all distances. Requires equal unit sizes and unit counts."""
    group_one_hot = np.eye(2)[group_code]
    sums = np.zeros((unit.max() + 1, 2))
    for rows in np.array_split(np.arange(len(pcs)), len(pcs) // 500):
        np.add.at(sums, unit[rows], (euclidean_distances(pcs[rows], pcs) * (unit[rows, None] != unit)) @ group_one_hot)
    sums /= (len(pcs) / len(sums)) ** 2
    unit_group = np.arange(len(sums)) % 2
    within = sums[np.arange(len(sums)), unit_group]
    between = sums[np.arange(len(sums)), 1 - unit_group]
    totals = np.bincount(unit_group, within)
    n = len(sums) // 2
    effect = between.sum() / n**2 - totals.sum() / (n * (n - 1))
    jackknife_effects = (
        (between.sum() - 2 * between) / (n * (n - 1))
        - (totals[unit_group] - 2 * within) / ((n - 1) * (n - 2))
        - totals[1 - unit_group] / (n * (n - 1))
    )
    return effect, t.ppf(0.975, 2 * n - 2) * np.sqrt((2 * n - 1) * jackknife_effects.var())


def benchmark_interval_width():
    """Compare the width of the confidence interval with that of the dense jackknife."""
    rng = np.random.default_rng(0)
    print_header("Cells", "Shift, SD", "Units", "Exact effect", "Effect", "Exact margin", "Ratio of widths")
    for n_cells in 2000, 6000, 20_000:
        for shift, n_units in (0, n_cells), (0.5, n_cells), (0.5, 8):
            adata = _draw_large_pair(rng, n_cells, shift)
            unit = np.arange(n_cells) % n_units
            if n_units < n_cells:
                adata.obs["donor"] = unit
            result = run_trials(adata, n_permutations=1).iloc[0]
            effect, margin = _compute_dense_jackknife(adata.obsm["X_pca"], unit % 2, unit)
            ratio = (result["effect_high"] - result["effect_low"]) / (2 * margin)
            print_row(n_cells, shift, n_units, effect, result["effect"], margin, ratio)


def benchmark_power_by_cell_count(count=40):
    """Measure power as a function of the cell count."""
    rng = np.random.default_rng(0)
    print_header(
        f"Cells, shifted by 0.08 SD; p ≤ 0.05 in {count} trials", "`pvalue`", *SUBTEST_COLUMNS, "Median `pvalue_energy`"
    )
    for n_cells in 2500, 5000, 10_000, 20_000:
        table = pd.concat([run_trials(_draw_large_pair(rng, n_cells, 0.08)) for _ in range(count)])
        print_row(n_cells, *(table[["pvalue", *SUBTEST_COLUMNS]] <= 0.05).mean(), table["pvalue_energy"].median())


def benchmark_approximations():
    print_header("A million permutations of", "Normal p ≤ 0.05", "Normal p ≤ 0.001", "Largest z")
    near_regular = {
        f"{n} against {m:,}": (sample_points, n, m)
        for n, m in [(250, 250), (50, 450), (50, 50_000), (10, 30), (10, 10_000)]
    }
    irregular = {
        f"{n} against 300, {name}": (SHAPES[name], n, 300) for name in ("boundary", "duplicated") for n in (10, 300)
    }
    irregular |= {f"{n} against 300, 10-D": (partial(sample_points, d=10), n, 300) for n in (10, 300)}
    for name, (generate_points, n, m) in (near_regular | irregular).items():
        counts = count_permuted_edges(
            build_delaunay_graph(generate_points(np.random.default_rng(0), n + m)), n, 10**6, 0, None
        )
        z = (counts.mean() - counts) / counts.std()
        print_row(name, *(f"{np.mean(norm.sf(z) <= p):.2%}" for p in (0.05, 0.001)), z.max())


def benchmark_pertpy():
    """Time a null pair and a shifted pair against pertpy's `DistanceTest`. Needs pertpy."""
    from pertpy.tools import DistanceTest

    rng = np.random.default_rng(0)
    distance_test = DistanceTest("edistance", n_perms=1000, obsm_key="X_pca")
    run_trials(_draw_large_pair(rng, 4000, 0.5))
    print_header("Cells", "pertpy, s", "No difference, s", "Shift of 0.5 SD, s", "Minimum ratio")
    for n_cells in 4000, 20_000:
        pairs = [_draw_large_pair(rng, n_cells, shift) for shift in (0, 0.5)]
        our_times = [measure_seconds(partial(run_trials, adata)) for adata in pairs]
        pairs[0].obs["group"] = pd.Categorical(pairs[0].obs["group"].astype(str))
        pertpy_time = measure_seconds(partial(distance_test, pairs[0], "group", contrast="0", show_progressbar=False))
        print_row(n_cells, pertpy_time, *our_times, pertpy_time / max(our_times))


def benchmark_speed():
    """Time the test on 500 groups, the `energy` baseline, local alignment and DCA."""
    print_header("Work", "Time, s", "Compared with", "Its time, s", "Ratio")

    def compare_times(name, call, baseline_name, baseline_call):
        elapsed = measure_seconds(call, budget=6)
        baseline_elapsed = measure_seconds(baseline_call, budget=6)
        print_row(name, elapsed, baseline_name, baseline_elapsed, elapsed / baseline_elapsed)

    hd.tl.hyperdga_test(simulate_clusters(300, 3), "group", replicate=None)
    adata = simulate_clusters(25_000, 500)
    run_test = partial(hd.tl.hyperdga_test, adata, "group", replicate=None)
    compare_times(
        "Test, all pairs of 500 groups of 50", run_test, "`tl.hyperdga`", partial(hd.tl.hyperdga, adata, "group")
    )
    for n_cells, n_groups in (5000, 100), (30_000, 15), (100_000, 2):
        baselines = partial(hd.tl.hyper_baselines, simulate_clusters(n_cells, n_groups), "group")
        without_energy = partial(baselines, metrics=["chamfer", "wasserstein"])
        compare_times(f"Baselines, {n_cells:,} cells in {n_groups} groups", baselines, "Without energy", without_energy)
    adata = simulate_clusters(10**6, 2, center_distance=0.5)
    build_graph = partial(build_delaunay_graph, adata.obsm["X_poincare"])
    compare_times(
        "Local alignment, 1 million cells", partial(hd.tl.local_alignment, adata, "group"), "One graph", build_graph
    )
    compare_times(
        "DCA, 1 million cells", partial(hd.tl.dca, adata, "group", group=0, reference=1), "One graph", build_graph
    )


def _simulate_atlas(n_cells):
    """Return noisy copies of COVID cells in 20 random strata, with the real patients split into two groups."""
    import scanpy as sc

    rng = np.random.default_rng(0)
    covid = load_embedded_dataset("covid")
    rows = rng.integers(covid.n_obs, size=n_cells)
    donor = covid.obs["sample_id"].cat.codes.to_numpy()[rows]
    adata = stack_trials(covid, [{"row": rows, "group": donor % 2, "donor": donor}])
    adata.obs["trial"] = rng.integers(20, size=n_cells)
    pcs = adata.obsm["X_pca"]
    pcs += 0.5 * trials.compute_rms_std(pcs) * rng.standard_normal(pcs.shape, np.float32)
    del adata.obsm["X_poincare"]
    sc.pp.neighbors(adata, use="obsm.X_pca")
    return adata


def benchmark_atlas(count=10**6):
    """Measure time and memory at `count // 10` and `count` cells, against embedding from a precomputed graph."""
    print_header("Cells in 20 strata", "Work", "Time, s", "Memory, MB")
    for n_cells in count // 10, count:
        adata = _simulate_atlas(n_cells)
        run_test = partial(hd.tl.hyperdga_test, groupby="group", within="trial")
        for name, call in [
            ("Embedding", partial(hd.tl.poincare, adata)),
            ("Test between cells", partial(run_test, adata, replicate=None)),
            ("Test between 20 donors", partial(run_test, adata, replicate="donor")),
        ]:
            elapsed, n_bytes = measure_seconds_and_bytes(call)
            print_row(n_cells, name, elapsed, n_bytes / 1e6)


SECTIONS = {
    "power": benchmark_power,
    "cells": benchmark_cell_nulls,
    "patients": benchmark_patient_nulls,
    "few": benchmark_small_designs,
    "ranking": benchmark_ranking,
    "sizes": benchmark_effect_bias,
    "coverage": benchmark_coverage,
    "width": benchmark_interval_width,
    "growth": benchmark_power_by_cell_count,
    "shortcuts": benchmark_approximations,
    "pertpy": benchmark_pertpy,
    "speed": benchmark_speed,
    "atlas": benchmark_atlas,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; power=5 sets a section's count")
    logging.getLogger("sc_hyperdga").setLevel(logging.ERROR)
    for argument in parser.parse_args().sections or SECTIONS:
        name, *count = argument.split("=")
        SECTIONS[name](*map(int, count))
