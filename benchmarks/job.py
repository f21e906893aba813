"""The whole job in a new process, from a neighbour graph to a tested table and its figure.

The peers need pertpy and pydeseq2. Arguments choose the numbers of cells.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import scanpy as sc

import sc_hyperdga as hd

from .common import print_header, print_row
from .first_calls import time_cold_and_warm, time_in_subprocess

PEER_TIMEOUT_SECONDS = 150

HYPERDGA_SCRIPT = """
import sc_hyperdga as hd
hd.tl.poincare(adata)
hd.tl.hyperdga_test(adata, "condition", within="cell_type", replicate="donor")
hd.tl.local_alignment(adata, "condition", replicate="donor")
hd.get.pairs(adata)
hd.pl.effects(adata, show=False).figure.savefig(io.BytesIO())
"""
PEER_SCRIPT = """
import pertpy as pt
sc.tl.umap(adata)
test = pt.tl.DistanceTest("edistance", obsm_key="X_pca")
for name in adata.obs["cell_type"].cat.categories:
    test(adata[adata.obs["cell_type"] == name].copy(), "condition", contrast="control", show_progressbar=False)
milo = pt.tl.Milo()
data = milo.load(adata)
milo.make_nhoods(data["rna"])
data = milo.count_nhoods(data, sample_col="sample")
milo.da_nhoods(data, design="~donor+condition", solver="pydeseq2")
sc.pl.umap(adata, color="condition", show=False).figure.savefig(io.BytesIO())
"""


def write_cells(n_cells, path):
    adata = hd.datasets.branching(n_cells, rng=5)
    del adata.obsm["X_poincare"]
    adata.obs["sample"] = adata.obs["donor"].astype(str) + adata.obs["condition"].astype(str)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, 30)
    sc.pp.neighbors(adata)
    adata.write_h5ad(path)


def add_timer(job, path):
    """Wrap `job` in a timer that starts once scanpy has read the file, and so includes the import of the tools."""
    start = f"import io, time, scanpy as sc\nadata = sc.io.read_h5ad({str(path)!r})\nstart = time.perf_counter()"
    return f"{start}{job}print(time.perf_counter() - start)"


if __name__ == "__main__":
    root = Path(__file__).parents[1]
    print_header("Cells", "UMAP, E-test and Milo, s", "Ours, empty cache, s", "Ratio", "Afterwards, s", "Ratio")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "cells.h5ad")
        write_cells(1000, path)
        time_in_subprocess(add_timer(PEER_SCRIPT, path), root, directory)  # fills the peers' cache
        for n_cells in map(int, sys.argv[1:] or [10_000, 200_000]):
            write_cells(n_cells, path)
            cold, warm = time_cold_and_warm(add_timer(HYPERDGA_SCRIPT, path), root)
            try:
                peer = time_in_subprocess(add_timer(PEER_SCRIPT, path), root, directory, timeout=PEER_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                print_row(n_cells, f"stopped at {PEER_TIMEOUT_SECONDS}", cold, "", warm, "")
            else:
                print_row(n_cells, peer, cold, peer / cold, warm, peer / warm)
