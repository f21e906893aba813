"""`tl.local_alignment` and `tl.dca` on real cells. Arguments select sections; `milo` needs pertpy and pydeseq2."""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score

import sc_hyperdga as hd
from tests import local_cases as cases
from tests.experiments import load_experiment

from .common import measure_seconds, measure_seconds_and_bytes, print_header, print_row, simulate_clusters

DATA_DIRECTORY = Path(os.environ["HYPERDGA_REFERENCE_DATA"])


def run_local_alignment(adata, groupby="kind", replicate="sample_id"):
    """Return the log fold change and the false discovery rate of each cell."""
    return hd.tl.local_alignment(adata, groupby, replicate=replicate, out=True).to_numpy()[:, 1:].T


def run_milo(adata):
    """Return the mean log fold change and the minimum false discovery rate of each cell's neighbourhoods."""
    import pertpy as pt

    adata = adata.copy()
    adata.obs["condition"] = adata.obs["kind"].map({False: "a", True: "b"}).astype("category")
    adata.obsp["connectivities"] = sparse.csr_matrix(adata.obsp["distances"] + adata.obsp["distances"].T > 0).astype(
        float
    )
    milo = pt.tl.Milo()
    data = milo.load(adata)
    milo.make_nhoods(data["rna"], prop=0.1)
    data = milo.count_nhoods(data, sample_col="sample_id")
    milo.da_nhoods(data, design="~condition", solver="pydeseq2")
    membership = data["rna"].obsm["nhoods"].toarray() > 0
    neighborhoods = data["milo"].var
    fdr = np.where(membership, neighborhoods["SpatialFDR"].fillna(1).to_numpy(), 1).min(axis=1)
    return membership @ neighborhoods["logFC"].fillna(0).to_numpy() / membership.sum(axis=1).clip(1), fdr


def report_depletion(methods, n_repeats):
    rng = np.random.default_rng(1)
    measurements = {method: [] for method in methods}
    for cell_type in cases.CELL_TYPES * n_repeats:
        adata = cases.simulate_depletion(DATA_DIRECTORY, cell_type, rng)
        region = adata.obs["region"].to_numpy()
        for method, rows in measurements.items():
            results = []
            elapsed = measure_seconds(lambda m=method, a=adata, r=results: r.append(m(a)), budget=0.3)
            log2fc, fdr = results[0]
            is_discovery = fdr <= 0.1
            rows.append(
                (
                    roc_auc_score(region, -log2fc),
                    is_discovery[region].mean(),
                    is_discovery[~region].sum(),
                    is_discovery.sum(),
                    elapsed,
                )
            )
    print_header(
        f"{5 * n_repeats} splits", "AUROC", "Region detected", "Discoveries outside: mean", "Pooled", "Time, s"
    )
    for method, rows in measurements.items():
        auroc, sensitivity, n_outside, n_discoveries, elapsed = np.transpose(rows)
        fractions = (
            sensitivity.mean(),
            np.mean(n_outside / n_discoveries.clip(1)),
            n_outside.sum() / max(n_discoveries.sum(), 1),
        )
        print_row(method.__name__, f"{auroc.mean():.3f}", *(f"{x:.0%}" for x in fractions), np.median(elapsed))


def benchmark_regions():
    report_depletion([run_local_alignment], 10)


def benchmark_milo():
    report_depletion([run_local_alignment, run_milo], 2)


def benchmark_nulls():
    rng = np.random.default_rng(0)
    covid, kang = (cases.embed_cells(load_experiment(DATA_DIRECTORY, name)) for name in ("covid", "kang"))
    print_header("Check", "Fraction")
    has_discovery = [run_local_alignment(cases.split_samples(covid, rng))[1].min() <= 0.1 for _ in range(200)]
    print_row("Random splits of COVID's samples with any discovery at 10%, of 200", f"{np.mean(has_discovery):.1%}")
    covid.obs["kind"] = rng.permutation(covid.obs["phenotype"].to_numpy())
    print_row(
        "Cells above 0.5 with permuted labels",
        f"{np.mean(hd.tl.local_alignment(covid, 'kind', out=True).iloc[:, 0] > 0.5):.1%}",
    )
    log2fc, fdr = run_local_alignment(kang, "condition", "donor")
    is_correct = (fdr <= 0.1) & ((log2fc > 0) == (kang.obs["condition"] == "stim"))
    print_row("Kang's cells that are significant, with their condition's sign", f"{is_correct.mean():.1%}")


def benchmark_dca():
    rng = np.random.default_rng(1)
    print_header(
        "Data", "Same cells, 200 + 200", "200 + 1,600", "Two types, 1% swapped", "Loss detected, the 8 largest types"
    )
    for name, column, type_a, type_b in [
        ("kang", "cell_type", "CD14 Mono", "CD4 Naive T"),
        ("covid", "cluster_id", "CD4", "B_cell"),
        ("worm", "cell_type", "ADL", "AWC"),
    ]:
        adata = cases.embed_cells(load_experiment(DATA_DIRECTORY, name))
        cell_type = adata.obs[column]
        null_coverage = [
            np.min([cases.measure_null_coverage(adata, rng, 200, m) for _ in range(5)]) for m in (200, 1600)
        ]
        separated_coverage = max(
            cases.measure_separated_coverage(adata, rng, cell_type == type_a, cell_type == type_b, 0.01)
        )
        losses = [
            cases.measure_detected_loss_fraction(adata, rng, np.array(cell_type == x))
            for x in cell_type.value_counts().index[:8]
        ]
        print_row(
            name, *(f"{x:.2f}" for x in (*null_coverage, separated_coverage)), ", ".join(f"{x:.2f}" for x in losses)
        )


def benchmark_million_cells():
    adata = simulate_clusters(10**6, 100, center_distance=0.3)
    adata.obs["kind"] = adata.obs["group"].cat.codes < 50
    print_header("A million cells, on the Delaunay graph", "Time, s", "Memory, MB")
    for name, call in [
        ("`tl.local_alignment`, 100 samples", partial(hd.tl.local_alignment, adata, "kind", replicate="group")),
        ("`tl.dca`", partial(hd.tl.dca, adata, "kind", group=True, reference=False)),
    ]:
        elapsed, n_bytes = measure_seconds_and_bytes(call)
        print_row(name, elapsed, n_bytes / 1e6)


SECTIONS = {
    "regions": benchmark_regions,
    "milo": benchmark_milo,
    "nulls": benchmark_nulls,
    "dca": benchmark_dca,
    "million": benchmark_million_cells,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section_name, run_section in SECTIONS.items():
        if section_name in sys.argv or not sys.argv[1:]:
            run_section()
