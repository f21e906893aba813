"""Inputs, timers and table output that the benchmarks share."""

import os
import re
import time
from pathlib import Path

import numpy as np

from tests import factories


def load_dataset(name):
    return factories.load_reference_dataset(Path(os.environ["HYPERDGA_REFERENCE_DATA"]), name)


def simulate_clusters(n_cells, n_groups, *, d=2, spread=0.5, center_distance=2.0, seed=1):
    """Simulate Gaussian groups of width about `spread`, whose centres are about `center_distance` from the origin."""
    import sc_hyperdga as hd

    rng = np.random.default_rng(seed)
    codes = rng.integers(n_groups, size=n_cells)
    centers = factories.sample_points(rng, n_groups, d, spread=center_distance + 1e-9)
    points = hd.geometry.move_to_origin(factories.sample_points(rng, n_cells, d, spread=spread), centers[codes])
    adata = factories.make_adata(points, group=codes)
    adata.obs["group"] = adata.obs["group"].astype("category")
    return adata


def split_points(adata, column):
    return [adata.obsm["X_poincare"][rows] for rows in adata.obs.groupby(column, observed=True).indices.values()]


def measure_seconds(call, budget=2.0):
    """Return the minimum time of up to 5 runs. No run starts after `budget` seconds."""
    times = []
    while len(times) < 5 and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _read_resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure_seconds_and_bytes(call):
    """Return the time of one run, and its increase of peak resident memory. Needs Linux with glibc."""
    import ctypes

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    initial_bytes = _read_resident_bytes("VmRSS")
    return measure_seconds(call, budget=1e-9), _read_resident_bytes("VmHWM") - initial_bytes


def _format_three_digits(number):
    return np.format_float_positional(float(f"{round(number, 5):.3g}"), trim="-")


def _format_cell(cell):
    return cell if isinstance(cell, str) else f"{cell:,.0f}" if cell >= 100 else _format_three_digits(cell)


def print_row(*cells):
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(_format_cell, cells)) + " |", flush=True)


def print_header(*titles):
    print("\n| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")
