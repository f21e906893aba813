"""`tl.hyperdga` in 2-D, beside CGAL and Qhull, which only triangulate each pair. Needs g++ and libcgal-dev."""

import subprocess
import tempfile
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

import sc_hyperdga as hd

from .common import (
    load_dataset,
    measure_seconds,
    measure_seconds_and_bytes,
    print_header,
    print_row,
    simulate_clusters,
    split_points,
)


def time_cgal(program, sets):
    data = program.with_name("points")
    np.vstack([np.c_[points, np.full(len(points), k)] for k, points in enumerate(sets)]).tofile(data)
    return min(float(subprocess.check_output([program, data])) for _ in range(3))


def run_qhull(sets):
    for a, b in combinations(sets, 2):
        Delaunay(np.vstack([a, b]))


def compare_with_peers(program):
    print_header("Work", "CGAL, s", "Qhull, s", "1 thread, s", "All cores, s", "CGAL / 1 thread", "CGAL / all cores")
    for name, adata, column in [
        ("Planaria, 1,275 pairs", load_dataset("planaria"), "cell_type"),
        ("C. elegans, 666 pairs", load_dataset("c_elegans"), "cell_type"),
        ("Paul, 190 pairs", load_dataset("paul"), "cell_type"),
        ("10 groups apart, 100,000 cells", simulate_clusters(100_000, 10, spread=0.2, center_distance=4), "group"),
        ("10 groups fully mixed, 100,000 cells", simulate_clusters(100_000, 10, center_distance=0), "group"),
        ("30 groups overlapping, 60,000 cells", simulate_clusters(60_000, 30, center_distance=1), "group"),
        ("100 groups fully mixed, 30,000 cells", simulate_clusters(30_000, 100, center_distance=0), "group"),
        ("One mixed pair, 1 million cells", simulate_clusters(1_000_000, 2, center_distance=0), "group"),
    ]:
        sets = split_points(adata, column)
        hd.tl.hyperdga(adata, column)
        peer = time_cgal(program, sets)
        serial, parallel = (measure_seconds(partial(hd.tl.hyperdga, adata, column, n_jobs=n)) for n in (1, None))
        print_row(
            name, peer, measure_seconds(partial(run_qhull, sets)), serial, parallel, peer / serial, peer / parallel
        )


def measure_scaling():
    print_header("Work", "Cells", "Time, s", "Bytes per cell")
    for name, n_groups, center_distance in ("One mixed pair", 2, 0), ("20 overlapping groups", 20, 2):
        for n_cells in 10**5, 10**6, 10**7:
            call = partial(
                hd.tl.hyperdga, simulate_clusters(n_cells, n_groups, center_distance=center_distance), "group"
            )
            time, memory = measure_seconds_and_bytes(call)
            print_row(name, n_cells, min(time, measure_seconds(call)), memory / n_cells)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        program, source = Path(directory, "cgal_table"), Path(__file__).with_name("cgal_table.cpp")
        subprocess.run(["g++", "-O3", "-DNDEBUG", source, "-o", program, "-lgmp", "-lmpfr"], check=True)
        compare_with_peers(program)
    measure_scaling()
