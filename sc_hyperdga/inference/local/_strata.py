"""Local scores of the cells of several strata, each of which is scored separately."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._parallel import limit_blas_threads, map_by_size
from ...delaunay import build_delaunay_graph
from .._permutations import CellDesign, PermutationOptions
from ._diffusion import Diffusion, extract_subgraph
from ._scores import LocalScores, choose_neighborhood_size, compute_local_scores


class StratifiedCells(NamedTuple):
    """Cells sorted by stratum, then by group."""

    points: np.ndarray
    sizes: np.ndarray
    """The cell counts, as strata × groups."""
    design: CellDesign
    graph_indices: np.ndarray
    """Each cell's row in the neighbour graph."""


class StratifiedScores(NamedTuple):
    """The scores of `StratifiedCells`. A stratum with fewer than two groups has NaN scores and 0 hops."""

    scores: LocalScores
    is_compared: np.ndarray
    """Whether each cell's stratum has at least two groups."""
    hops: np.ndarray
    """The number of hops used in each stratum."""


def score_strata(
    cells: StratifiedCells,
    neighbors: sparse.csr_array | None,
    *,
    hops: int | None,
    has_replicates: bool,
    permutations: PermutationOptions | None,
    n_jobs: int | None,
) -> StratifiedScores:
    """Diffuse each stratum over `neighbors`, or else its Delaunay graph. `hops=None` adapts to its group sizes."""
    stratum_sizes = cells.sizes.sum(axis=1)
    bounds = np.append(0, stratum_sizes.cumsum())
    has_two_groups = np.count_nonzero(cells.sizes, axis=1) > 1
    strata = np.flatnonzero(has_two_groups)
    scores = LocalScores(*np.full((len(LocalScores._fields), len(cells.points)), np.nan))
    used_hops = np.zeros(len(stratum_sizes), int)

    def score_stratum(index: int, n_jobs: int | None) -> None:
        stratum = strata[index]
        rows = slice(*bounds[stratum : stratum + 2])
        group_sizes = cells.sizes[stratum][cells.sizes[stratum] > 0]
        points = cells.points[rows]
        subgraph = extract_subgraph(neighbors, cells.graph_indices[rows])
        diffusion = Diffusion.from_neighbors(partial(build_delaunay_graph, points, n_jobs), subgraph)
        n_hops = diffusion.count_hops(points, choose_neighborhood_size(group_sizes)) if hops is None else hops
        group = np.repeat(np.arange(len(group_sizes)), group_sizes)
        design = CellDesign(*(column[rows] for column in cells.design))
        stratum_scores = compute_local_scores(diffusion, group, design, n_hops, has_replicates, permutations, n_jobs)
        used_hops[stratum] = n_hops
        for column, values in zip(scores, stratum_scores, strict=True):
            column[rows] = values

    with limit_blas_threads():
        map_by_size(score_stratum, stratum_sizes[strata], n_jobs=n_jobs, title="Local alignment")
    return StratifiedScores(scores, np.repeat(has_two_groups, stratum_sizes), used_hops)
