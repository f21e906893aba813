"""Every public function, at three sizes and on five shapes, with its peak memory.

Arguments choose rows and sizes: `python -m benchmarks.everything tl.dca pl. 100000`.
"""

import io
import multiprocessing
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import scanpy as sc
from scipy import sparse
from scipy.spatial import KDTree

import sc_hyperdga as hd
from tests.factories import make_adata, polar_to_cartesian

from .common import measure_seconds, measure_seconds_and_bytes, print_header, print_row, simulate_clusters

TIMEOUT_SECONDS = 100


def simulate_giant_group(n_cells):
    adata = simulate_clusters(n_cells, 100, seed=3)
    adata.obs["group"] = adata.obs["group"].astype(int).where(lambda group: group < 5, 5).astype("category")
    return adata


def simulate_boundary_groups(n_cells):
    adata, rng = simulate_clusters(n_cells, 10), np.random.default_rng(3)
    angles = adata.obs["group"].to_numpy(float) * 0.6 + rng.normal(0, 0.3, n_cells)
    adata.obsm["X_poincare"] = polar_to_cartesian(1 - 10 ** rng.uniform(-9, -5, n_cells), angles)
    return adata


def simulate_duplicates(n_cells):
    unique_cells = simulate_clusters(n_cells // 50, 10, seed=3)
    rows = np.random.default_rng(3).integers(unique_cells.n_obs, size=n_cells)
    return make_adata(unique_cells.obsm["X_poincare"][rows], group=unique_cells.obs["group"].array[rows])


SHAPES = {
    "10 groups": partial(simulate_clusters, n_groups=10, seed=3),
    "One giant group": simulate_giant_group,
    "500 groups": partial(simulate_clusters, n_groups=500, seed=3),
    "At the boundary": simulate_boundary_groups,
    "Duplicates": simulate_duplicates,
}


def add_annotations(adata):
    """Add two conditions, ten donors, a 30-D source, a Klein embedding and a neighbour graph."""
    n, points, rng = adata.n_obs, adata.obsm["X_poincare"], np.random.default_rng(0)
    adata.obs["condition"], adata.obs["donor"] = rng.integers(2, size=n), rng.integers(10, size=n)
    adata.obsm["X_pca"] = np.c_[points, rng.normal(0, 0.1, (n, 28))].astype(np.float32)
    adata.obsm["X_klein"] = hd.geometry.to_klein(points * 0.999)
    lengths, cells = KDTree(points).query(points, 15, workers=-1)
    adata.obsp["distances"] = sparse.csr_matrix((lengths.ravel(), cells.ravel(), np.arange(n + 1) * 15), (n, n))
    adata.uns["neighbors"] = {"distances_key": "distances", "params": {"use_rep": "X_poincare"}}
    return adata


def measure_pdf_size(plot, *arguments):
    """Draw, and return the size of the figure as a PDF."""
    file = io.BytesIO()
    plot(*arguments, show=False).figure.savefig(file, format="pdf", dpi=200)
    return file.tell()


def test_conditions(adata, within):
    hd.tl.hyperdga_test(adata, "condition", within=within, replicate="donor", source="X_pca")


def list_call_factories(adata):
    """Return, for each row, a function that does any untimed set-up and returns the call to time."""
    points, codes = adata.obsm["X_poincare"], adata.obs["group"].cat.codes.to_numpy()
    first = adata.obs["group"].iloc[codes.argmin()]
    pair = points[codes == codes.min()], points[codes == codes.max()]

    def bind_arguments(function, *arguments, **options):
        return lambda: partial(function, *arguments, **options)

    def bind_after_tool(tool, function, *arguments):
        return lambda: tool(adata, "group") or partial(function, *arguments)

    def prepare_ingest():
        adata.obsm["latent"] = adata.obsm["X_pca"]
        query = adata[::10].copy()
        del query.obsm["X_poincare"], query.obs["group"]
        return partial(hd.tl.ingest, query, adata, obs="group", source="latent")

    def list_groups_as_sets():
        return [*adata.obs.groupby("group", observed=True).indices.values(), range(0, len(codes), 2)]

    return {
        "pp.to_poincare": bind_arguments(hd.pp.to_poincare, adata, "X_klein", model="klein", out="obsm.X_new"),
        "pp.delaunay_neighbors": bind_arguments(hd.pp.delaunay_neighbors, adata),
        "tl.poincare": bind_arguments(hd.tl.poincare, adata, out="obsm.X_embedding"),
        "tl.ingest": prepare_ingest,
        "tl.hyperdga": bind_arguments(hd.tl.hyperdga, adata, "group"),
        "tl.hyper_baselines": bind_arguments(hd.tl.hyper_baselines, adata, "group", reference=first),
        "tl.hyperdga_test": bind_arguments(
            hd.tl.hyperdga_test, adata, "group", reference=first, replicate=None, source="X_pca"
        ),
        "tl.hyperdga_test(replicate=)": bind_arguments(test_conditions, adata, "group"),
        "tl.local_alignment": bind_arguments(hd.tl.local_alignment, adata, "group"),
        "tl.local_alignment(replicate=)": bind_arguments(hd.tl.local_alignment, adata, "condition", replicate="donor"),
        "tl.dca": bind_arguments(hd.tl.dca, adata, "condition", group=0, reference=1),
        "tl.igse": bind_arguments(hd.tl.igse, adata, "group"),
        "get.matrix": bind_after_tool(hd.tl.hyperdga, hd.get.matrix, adata, "adjusted"),
        "get.pairs": bind_after_tool(hd.tl.hyperdga, hd.get.pairs, adata, "group"),
        "get.groups": bind_after_tool(hd.tl.hyperdga, hd.get.groups, adata, "hyperdga"),
        "pl.effects": bind_after_tool(test_conditions, measure_pdf_size, hd.pl.effects, adata, "condition"),
        "pl.explore": lambda: lambda: hd.pl.explore(adata, "group").html,
        "pl.heatmap": bind_after_tool(hd.tl.hyperdga, measure_pdf_size, hd.pl.heatmap, adata),
        "pl.igse": bind_after_tool(hd.tl.igse, measure_pdf_size, hd.pl.igse, adata),
        "pl.poincare": bind_arguments(measure_pdf_size, hd.pl.poincare, adata, "group"),
        "pl.poincare, of numbers": bind_arguments(measure_pdf_size, hd.pl.poincare, adata, "donor"),
        "pl.delaunay_graph": bind_arguments(measure_pdf_size, hd.pl.delaunay_graph, adata, "group"),
        **{
            f"metrics.{name}": bind_arguments(getattr(hd.metrics, name), *pair)
            for name in hd.metrics.__all__
            if name.islower()
        },
        **{
            f"geometry.{name}": bind_arguments(getattr(hd.geometry, name), points)
            for name in ("centroid", "check_points", "gap", "to_klein")
        },
        "geometry.distance": bind_arguments(hd.geometry.distance, points, points[0]),
        "geometry.move_to_origin": bind_arguments(hd.geometry.move_to_origin, points, points[0]),
        "geometry.to_poincare": bind_arguments(hd.geometry.to_poincare, adata.obsm["X_klein"], model="klein"),
        "sets.embed": lambda: partial(hd.sets.embed, list_groups_as_sets()),
        "sets.place": lambda: partial(
            hd.sets.place, hd.sets.embed(list_groups_as_sets()), list_groups_as_sets(), [range(0, len(codes), 3)]
        ),
        "datasets.branching": bind_arguments(hd.datasets.branching, adata.n_obs),
    }


def measure_in_subprocess(call_factory):
    """Time a call in a forked process, which is killed after `TIMEOUT_SECONDS`."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def time_call():
        call = call_factory()
        elapsed, memory = measure_seconds_and_bytes(call)
        writer.send((min(elapsed, measure_seconds(call, 0.3)) if elapsed < 0.5 else elapsed, memory))

    child = context.Process(target=time_call)
    child.start()
    writer.close()
    result = reader.recv() if reader.poll(TIMEOUT_SECONDS) else (np.inf, 0)
    child.kill()
    child.join()
    return result


def time_all_shapes(n_cells, names):
    shapes = [list_call_factories(add_annotations(shape(n_cells))) for shape in SHAPES.values()]
    print_header(f"{n_cells:,} cells, seconds", *SHAPES, "Peak memory, MB")
    for name in names:
        times, memory = zip(*(measure_in_subprocess(shape[name]) for shape in shapes), strict=True)
        print_row(
            f"`{name}`",
            *(f"over {TIMEOUT_SECONDS}" if x > TIMEOUT_SECONDS else x for x in times),
            f"{max(memory) / 1e6:,.0f}",
        )


def time_fixed_size_calls():
    sc.settings.datasetdir = Path(os.environ["HYPERDGA_REFERENCE_DATA"], "data", "downloads")
    print_header("Fixed input size", "Time, s")
    for name in "olsson", "paul", "planaria", "kang", "covid":
        print_row(f"`datasets.{name}`, once downloaded", measure_seconds(getattr(hd.datasets, name)))
    for name in "m_centroid", "e_centroid":
        print_row(
            f"`sets.{name}`", measure_seconds(partial(getattr(hd.sets, name), ([0, 0], [1, 1]), ([1, 2], [3, 4])))
        )


def print_pdf_sizes():
    adata = simulate_clusters(100_000, 10, seed=3)
    print_header("100,000 cells at 200 dpi", "PDF, kB")
    for plot in hd.pl.poincare, hd.pl.delaunay_graph:
        print_row(f"`pl.{plot.__name__}`", measure_pdf_size(plot, adata, "group") / 1000)


if __name__ == "__main__":
    sizes = [int(argument) for argument in sys.argv[1:] if argument.isdigit()] or [1000, 100_000, 1_000_000]
    prefixes = tuple(argument for argument in sys.argv[1:] if not argument.isdigit()) or ""
    call_factories = {
        name: call
        for name, call in list_call_factories(add_annotations(simulate_clusters(5000, 10))).items()
        if name.startswith(prefixes)
    }
    for call_factory in call_factories.values():
        call_factory()()
    hd.pp.delaunay_neighbors(simulate_clusters(100_000, 10))  # compiles the kernels that only large inputs need
    for size in sizes:
        time_all_shapes(size, call_factories)
    if not sys.argv[1:]:
        time_fixed_size_calls()
        print_pdf_sizes()
