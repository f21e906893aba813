"""`tl.hyperdga` in 3 and 10 dimensions, on clustered points, beside Qhull and the reference."""

from functools import partial

from scipy.spatial import Delaunay

import sc_hyperdga as hd
from tests.reference import find_edges_any_dimension

from .common import measure_seconds, print_header, print_row, simulate_clusters


def time_hyperdga(n_cells, d, method):
    adata = simulate_clusters(n_cells, 6, d=d)
    adata.obs["half"] = adata.obs.index.str[-1] < "5"
    hd.tl.hyperdga(adata[:1000].copy(), "half", method=method)
    return adata.obsm["X_poincare"], measure_seconds(partial(hd.tl.hyperdga, adata, "half", method=method), budget=8)


if __name__ == "__main__":
    print_header("Work", "Peer", "Peer, s", "Ours, s", "Ours / peer")
    points, elapsed = time_hyperdga(100_000, 3, "exact")
    qhull = measure_seconds(partial(Delaunay, points), budget=8)
    print_row("3-D, 100,000 cells, exact", "Qhull", qhull, elapsed, elapsed / qhull)
    points, elapsed = time_hyperdga(300, 10, "exact")
    peer = measure_seconds(partial(find_edges_any_dimension, points))
    print_row("10-D, 300 cells, exact", "The tests' reference", peer, elapsed, f"1 / {peer / elapsed:.0f}")
    elapsed = time_hyperdga(100_000, 10, "sampled")[1]
    print_row("10-D, 2 × 50,000 cells, sampled", "Qhull in 3-D", qhull, elapsed, elapsed / qhull)
