import numpy as np
from anndata import AnnData

from .._arguments import Seed, check_integer, get_storable_seed
from .._data.accessors import ColumnKey, EmbeddingKey
from .._data.entries import Result
from .._data.labels import LabelNames, Mask
from .._data.overwrite import Out, resolve_destination, resolve_output_key
from .._data.results import make_pair_result, store_result
from .._data.selection import select_cells
from .._docs import expand_shared_parameters
from .._log import logger
from ..metrics._hyperdga import MAX_DENSITY, MIN_CELLS, Counts, Method, compute_quantities, count_pair_edges


def _log_caveats(counts: Counts, min_cells: int) -> None:
    is_too_small = counts.is_too_small(min_cells)
    if n_sampled := np.count_nonzero(counts.standard_error):
        logger.warning(f"{n_sampled:,} of {len(is_too_small):,} pairs are estimates: see 'standard_error'.")
    mask_by_reason = {
        f"a group has fewer than min_cells={min_cells} cells": is_too_small,
        f"the graph is over {MAX_DENSITY:.0%} complete, and cannot distinguish mixed from separated groups. Use "
        "hd.tl.hyper_baselines, or an embedding with fewer dimensions": counts.is_too_dense & ~is_too_small,
    }
    for reason, is_affected in mask_by_reason.items():
        if is_affected.any():
            logger.warning(f"'adjusted' is NaN for {is_affected.sum():,} of {len(is_affected):,} pairs: {reason}.")


@expand_shared_parameters
def hyperdga(
    adata: AnnData,
    groupby: ColumnKey,
    *,
    use: EmbeddingKey = "X_poincare",
    groups: LabelNames | None = None,
    reference: LabelNames | None = None,
    within: ColumnKey | None = None,
    mask: Mask = None,
    min_cells: int = MIN_CELLS,
    method: Method = "auto",
    rng: Seed = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> Result | None:
    r"""Score the separation of each pair of groups, on the hyperbolic Delaunay graph of those two groups.

    For groups of :math:`n` and :math:`m` cells, :math:`N = n + m`, whose graph has :math:`E` edges of which :math:`H`
    are heterogeneous (they join the two groups):

    .. math:: \mathrm{hyperdga} = 1 - \frac{H}{E}, \qquad \mathrm{adjusted} = 1 - \frac{H}{E} \frac{N (N - 1)}{2 n m}

    `hyperdga` is the score of Medbouhi et al. (2024). It is near 1 whenever the group sizes are very unequal, so
    compare pairs by `adjusted`: 0 for randomly mixed groups, and near 1 for separated groups. Neither score measures
    the distance between the groups.

    Parameters
    ----------
    {adata}
    {groupby}
    {use}
    {groups}
    {reference}
    {within}
    {mask}
    min_cells
        The minimum group size. `adjusted` is NaN for a pair in which a group has fewer than `min_cells` cells.
    {method}
    {rng}
    {n_jobs}
    {key_added}
    {out}

    Returns
    -------
    Writes ``uns[f"hyperdga_{groupby}"]``, with the matrices `hyperdga`, `adjusted`, `n_edges`, `n_heterogeneous`,
    `standard_error` (of `hyperdga`, and 0 unless it is an estimate), `n_a` and `n_b`.
    Read it with :func:`~sc_hyperdga.get.pairs` or :func:`~sc_hyperdga.get.matrix`.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.hyperdga(adata, "condition", within="cell_type")
    >>> hd.get.pairs(adata).set_index("stratum")["adjusted"].idxmax()
    'A1'
    """
    check_integer("min_cells", min_cells, 0)
    params = {"min_cells": min_cells, "method": method, "rng": get_storable_seed(rng)}
    selection = select_cells(adata, groupby, use=use, groups=groups, reference=reference, within=within, mask=mask)
    destination = resolve_destination(adata, ("uns",), key_added=key_added, out=out)
    key = resolve_output_key(adata, "hyperdga", selection.params["groupby"], destination)
    counts = count_pair_edges(selection.pairs, method=method, rng=rng, n_jobs=n_jobs)
    _log_caveats(counts, min_cells)
    return store_result(
        adata, key, make_pair_result(adata, "hyperdga", selection, params, **compute_quantities(counts, min_cells))
    )
