import numpy as np
import pandas as pd
from anndata import AnnData

from .._arguments import check_fraction, check_integer
from .._data.accessors import ColumnKey, EmbeddingKey
from .._data.design import check_ingestion_balance
from .._data.entries import Result, make_result
from .._data.labels import LabelNames, Mask
from .._data.neighbors import get_verified_graph
from .._data.overwrite import Out, check_column_overwrite, resolve_destination, resolve_output_key
from .._data.results import store_result
from .._data.selection import select_cells
from .._docs import expand_shared_parameters
from .._log import logger
from ..delaunay import build_delaunay_graph
from ..inference.local._components import find_components
from ..inference.local._dca import find_uncovered, score_components
from ..inference.local._diffusion import Diffusion, extract_subgraph


def _build_obs_columns(
    n_obs: int, cells: np.ndarray, component: np.ndarray, is_uncovered: np.ndarray
) -> dict[str, object]:
    """Scatter `component` and `is_uncovered` to the indices `cells` of two columns of length `n_obs`."""
    categories = pd.Index([*map(str, range(component.max() + 1)), "outlier"], dtype=object)
    codes = np.full(n_obs, -1)
    codes[cells] = component % len(categories)
    uncovered_column = np.zeros(n_obs, bool)
    uncovered_column[cells] = is_uncovered
    return {"component": pd.Categorical.from_codes(codes, categories), "uncovered": uncovered_column}


@expand_shared_parameters
def dca(
    adata: AnnData,
    groupby: ColumnKey,
    *,
    group: LabelNames,
    reference: LabelNames,
    min_cells: int = 10,
    min_consistency: float | None = None,
    min_quality: float | None = None,
    use: EmbeddingKey = "X_poincare",
    mask: Mask = None,
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> Result | None:
    r"""Find which populations one group lacks, after Delaunay Component Analysis (Poklukar et al. 2022).

    A cell of `group` is *covered* unless the local density of `reference` is far lower than expected by chance, and
    vice versa. `precision` is the fraction of the cells of `group` that are covered, and `recall` that of the cells of
    `reference`. See :doc:`/local` for details.

    HDBSCAN also cuts the minimum spanning tree of the hyperbolic Delaunay graph into components. For a component with
    :math:`n_E` cells of `group` and :math:`n_R` of `reference`,

    .. math:: \mathrm{consistency} = 1 - \frac{|n_R - n_E|}{n_R + n_E}, \qquad
        \mathrm{quality} = \frac{\text{heterogeneous edges}}{\text{all edges}}

    A component is *fundamental* if more than half of its cells are covered.

    Parameters
    ----------
    {adata}
    {groupby}
    group
        The group to evaluate, or a list of groups to pool.
    reference
        The group to compare `group` with, a list of groups to pool, or `"rest"`.
    min_cells
        The minimum number of cells in a component.
    min_consistency, min_quality
        Passing either threshold selects the paper's definition, and the other defaults to 0. A component is then
        fundamental if it exceeds both. Exactly the cells of fundamental components are covered, so outliers never are.
    {use}
    {mask}
    {n_jobs}
    {key_added}
    out
        `True` returns the result instead of writing it. ``A.obs["key"]`` or `"obs.key"` sets `key` below.

    Returns
    -------
    With ``key = f"dca_{groupby}"``, writes each cell's component in ``obs[key]``: `"0"` for the largest and so on, or
    `"outlier"`. ``obs[f"{key}_uncovered"]`` marks the cells that are not covered. ``uns[key]`` has `precision` and
    `recall`; `network_consistency`, over all cells, and `network_quality`, over all edges inside components; and for
    each component `n_group`, `n_reference`, `n_edges`, `consistency`, `quality` and `fundamental`.
    With ``out=True`` the two columns are in the result, as `component` and `uncovered`.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.dca(adata, "condition", group="treated", reference="control")
    >>> adata.obs.query("dca_condition_uncovered")["cell_type"].mode().item()
    'A1'
    """
    check_integer("min_cells", min_cells, 2)
    thresholds = {"min_consistency": min_consistency, "min_quality": min_quality}
    for name, threshold in thresholds.items():
        if threshold is not None:
            check_fraction(name, threshold)
    if group is None or reference is None:
        raise ValueError("group= and reference= must not be None. Pass the group to evaluate and its reference.")
    selection = select_cells(adata, groupby, use=use, groups=group, reference=reference, mask=mask)
    n_group = selection.start[len(selection.groups)]
    n_reference = len(selection.cells) - n_group
    if selection.diagonal.any() or not n_reference:
        raise ValueError("group= and reference= must be non-empty and disjoint. Pass different groups.")
    destination = resolve_destination(adata, ("obs", "uns"), key_added=key_added, out=out)
    key = resolve_output_key(adata, "dca", selection.params["groupby"], destination)
    if key is not None:
        check_column_overwrite(adata, key, "dca", [key, f"{key}_uncovered"])
    check_ingestion_balance(adata, selection, np.arange(len(selection.cells)) >= n_group)

    graph = build_delaunay_graph(selection.points, n_jobs)
    component_of_site = find_components(graph, min_cells)
    component = component_of_site[graph.site_of_cell]
    scores = score_components(graph, component_of_site, n_group)
    params = selection.params | thresholds | {"min_cells": min_cells, "group": selection.groups, "groups": None}
    if min_consistency is None and min_quality is None:
        neighbors = extract_subgraph(
            get_verified_graph(adata, selection.params["use"], selection.cells), selection.cells
        )
        params["graph"] = "delaunay" if neighbors is None else "neighbors"
        is_uncovered = find_uncovered(
            Diffusion.from_neighbors(lambda: graph, neighbors), selection.points, n_group, n_jobs
        )
        is_fundamental = 2 * np.bincount(component + 1, is_uncovered)[1:] < scores.n_group + scores.n_reference
    else:
        is_fundamental = (scores.consistency > (min_consistency or 0)) & (scores.quality > (min_quality or 0))
        is_uncovered = ~np.append(is_fundamental, False)[component]
    if not len(is_fundamental):
        logger.warning(
            f"DCA found fewer than two components of at least min_cells={min_cells} cells: all cells are outliers."
        )

    result = make_result(
        "dca",
        params,
        groups=selection.groups,
        references=selection.references,
        precision=float(np.mean(~is_uncovered[:n_group])),
        recall=float(np.mean(~is_uncovered[n_group:])),
        network_consistency=float(1 - abs(n_reference - n_group) / len(selection.cells)),
        network_quality=float(np.average(scores.quality, weights=scores.n_edges)) if len(is_fundamental) else np.nan,
        fundamental=is_fundamental,
        **scores._asdict(),
    )
    columns = _build_obs_columns(adata.n_obs, selection.cells, component, is_uncovered)
    if key is None:
        return result | {name: pd.Series(values, adata.obs_names) for name, values in columns.items()}
    return store_result(adata, key, result, {key: columns["component"], f"{key}_uncovered": columns["uncovered"]})
