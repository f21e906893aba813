from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._arguments import Seed, check_integer, draw_seed, get_storable_seed
from .._data.accessors import ColumnKey, EmbeddingKey
from .._data.design import Design, check_ingestion_balance
from .._data.entries import make_default_key, make_result
from .._data.labels import LabelNames, Mask
from .._data.neighbors import get_verified_graph
from .._data.overwrite import (
    Out,
    check_column_overwrite,
    has_prefix,
    resolve_destination,
    resolve_output_key,
)
from .._data.results import store_result
from .._data.selection import select_cells
from .._docs import expand_shared_parameters
from .._log import logger
from .._parallel import resolve_n_jobs
from ..inference import PermutationOptions, adjust_pvalues
from ..inference.local._diffusion import MAX_HOPS
from ..inference.local._scores import LocalScores
from ..inference.local._strata import StratifiedCells, score_strata

_PERMUTATION_COUNT = 499
"""Each permutation gives a null statistic for every cell, so few are needed. Higher values reduce the variance of the
false discovery rates."""
_CONVENTIONAL_FDR = 0.1


def _log_design_limits(scores: LocalScores, is_compared: np.ndarray, block: str | None) -> None:
    if block is not None and (n_unscored := np.count_nonzero(np.isnan(scores.score[is_compared]))):
        logger.warning(f"{n_unscored:,} cells are NaN: near them, no block of {block!r} has all groups.")
    if n_unattainable := np.count_nonzero(scores.min_pvalue > _CONVENTIONAL_FDR):
        logger.warning(
            f"{n_unattainable:,} cells have too few samples to attain a false discovery rate of "
            f"{_CONVENTIONAL_FDR:.0%}."
        )


@expand_shared_parameters
def local_alignment(
    adata: AnnData,
    groupby: ColumnKey,
    *,
    replicate: ColumnKey | None = None,
    block: ColumnKey | None = None,
    groups: LabelNames | None = None,
    within: ColumnKey | None = None,
    hops: int | None = None,
    use: EmbeddingKey = "X_poincare",
    mask: Mask = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> pd.DataFrame | None:
    r"""Score where groups differ in local density, in which direction, and with what significance.

    Each group has a total weight of 1, regardless of its size. The weights are diffused over the neighbour graph of the
    embedding, or else over the Delaunay graph. With :math:`p` the local fractions of the :math:`G` groups, the score of
    a cell is

    .. math:: \frac{G \max p - 1}{G - 1}

    The score is near 0 where the groups are present in their overall proportions, and 1 where only one group is
    present. See :doc:`/local` for details.

    Parameters
    ----------
    {adata}
    {groupby}
    replicate
        Column of `obs`, such as the donor. Samples then have approximately equal weights, and a comparison of two
        groups is tested for significance.
    {block}
    groups
        The groups to compare, in order. By default, all.
    {within}
    hops
        The number of diffusion steps. Higher values give smoother scores. By default, it depends on the cell count.
    {use}
    {mask}
    {rng}
    {n_jobs}
    {key_added}
    out
        `True` returns the columns instead of writing anything. ``A.obs["key"]`` or `"obs.key"` sets `key` below.

    Returns
    -------
    With ``key = f"local_alignment_{groupby}"``, writes the score in ``obs[key]``. For two groups,
    ``obs[f"{key}_log2fc"]`` is the log2 ratio of the local density of the second group to that of the first, and with
    `replicate` ``obs[f"{key}_pvalue_adj"]`` is its false discovery rate. All are NaN for cells that are not selected,
    and in strata that have only one group. ``uns[key]`` has the `hops` of each stratum, and its `params` record which
    `graph` was used.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.local_alignment(adata, "condition", replicate="donor")
    >>> adata.obs.query("local_alignment_condition_pvalue_adj < 0.1")["cell_type"].mode().item()
    'A1'
    """
    if hops is not None:
        check_integer("hops", hops, 0, MAX_HOPS)
    resolve_n_jobs(n_jobs)
    seed = draw_seed(rng)
    design = Design.from_obs(adata, replicate, block)
    selection = select_cells(
        adata, groupby, use=use, groups=groups, within=within, mask=design.mask_unlabeled(adata, mask)
    )
    destination = resolve_destination(adata, ("obs", "uns"), key_added=key_added, out=out)
    key = resolve_output_key(adata, "local_alignment", selection.params["groupby"], destination)
    score_column = destination.key or make_default_key("local_alignment", selection.params["groupby"])
    column_by_field = {"score": score_column}
    if len(selection.groups) == 2:
        column_by_field["log2fc"] = f"{score_column}_log2fc"
        if replicate is not None:
            column_by_field["pvalue"] = f"{score_column}_pvalue_adj"
    if key is not None:
        check_column_overwrite(adata, key, "local_alignment", column_by_field.values())
    if not (np.count_nonzero(selection.sizes, axis=1) > 1).any():
        raise selection.make_no_pairs_error()
    cell_design = design.encode_cells(selection)
    check_ingestion_balance(adata, selection, selection.set_of_cell, cell_design)
    neighbors = get_verified_graph(adata, selection.params["use"], selection.cells)

    result = score_strata(
        StratifiedCells(selection.points, selection.sizes, cell_design, selection.cells),
        neighbors,
        hops=hops,
        has_replicates=replicate is not None,
        permutations=PermutationOptions(_PERMUTATION_COUNT, seed) if "pvalue" in column_by_field else None,
        n_jobs=n_jobs,
    )
    _log_design_limits(result.scores, result.is_compared, design.params["block"])
    values = result.scores._replace(pvalue=adjust_pvalues(result.scores.pvalue))._asdict()
    columns = {column: np.full(adata.n_obs, np.nan) for column in column_by_field.values()}
    for field, column in column_by_field.items():
        columns[column][selection.cells] = values[field]
    if key is None:
        return pd.DataFrame(columns, adata.obs_names)
    params: dict[str, Any] = design.params | {"hops": hops, "rng": get_storable_seed(rng)}
    params["graph"] = "delaunay" if neighbors is None else "neighbors"
    entries = {"groups": selection.groups, "strata": selection.strata, "hops": result.hops}
    stale_columns = [f"{key}_log2fc", f"{key}_pvalue_adj"] if has_prefix(key, "local_alignment") else []
    store_result(
        adata, key, make_result("local_alignment", selection.params | params, **entries), columns, stale_columns
    )
    return None
