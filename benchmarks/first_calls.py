"""First calls in a new process, with an empty and a filled cache.

Arguments are the directories of other versions to compare with.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .common import print_header, print_row

SETUP = """
import time, scanpy as sc, sc_hyperdga as hd
a = sc.datasets.pbmc68k_reduced()
g = "bulk_labels"
a.obsm["X_poincare"], a.obsm["X_3"] = a.obsm["X_pca"][:, :2] / 99, a.obsm["X_pca"][:, :3] / 99
start = time.perf_counter()
"""
CALLS = {
    "`tl.hyperdga`": "hd.tl.hyperdga(a, g)",
    "`tl.poincare`": "hd.tl.poincare(a, out=True)",
    "`tl.hyper_baselines`": "hd.tl.hyper_baselines(a, g)",
    "`tl.hyperdga_test`": "hd.tl.hyperdga_test(a, g, replicate=None)",
    "`tl.igse`": "hd.tl.igse(a, g)",
    "`tl.hyperdga` in 3-D": "hd.tl.hyperdga(a, g, use='X_3')",
    "`tl.dca`": "hd.tl.dca(a, g, group='Dendritic', reference='rest')",
}


def time_in_subprocess(code, package_directory, cache_directory, timeout=None):
    """Run `code`, which prints its elapsed seconds, with the package in `package_directory`."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory, "PYTHONPATH": str(package_directory)}
    command = [sys.executable, "-c", code]
    process = subprocess.run(
        command, cwd=package_directory, env=environment, stdout=subprocess.PIPE, check=True, timeout=timeout
    )
    return float(process.stdout.split()[-1])


def time_cold_and_warm(code, package_directory):
    with tempfile.TemporaryDirectory() as cache_directory:
        return [time_in_subprocess(code, package_directory, cache_directory) for _ in range(2)]


if __name__ == "__main__":
    print_header(
        "First call, 700 cells",
        "Empty cache, s",
        "Afterwards, s",
        *["The other version's, s", "Ratio"] * len(sys.argv[1:]),
    )
    for name, call in CALLS.items():
        code = f"{SETUP}{call}\nprint(time.perf_counter() - start)"
        cold, warm = time_cold_and_warm(code, Path(__file__).parents[1])
        others = []
        for package_directory in sys.argv[1:]:
            with tempfile.TemporaryDirectory() as cache_directory:
                other = time_in_subprocess(code, package_directory, cache_directory)
            others += [other, other / cold]
        print_row(name, cold, warm, *others)
