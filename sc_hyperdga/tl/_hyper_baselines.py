from collections.abc import Iterable

from anndata import AnnData

from .._data.accessors import ColumnKey, EmbeddingKey
from .._data.entries import Result
from .._data.labels import LabelNames, Mask, to_list
from .._data.overwrite import Out, resolve_destination, resolve_output_key
from .._data.results import make_pair_result, store_result
from .._data.selection import select_cells
from .._docs import expand_shared_parameters
from ..metrics._baselines import RTOL, Reduction, compute_distances


@expand_shared_parameters
def hyper_baselines(
    adata: AnnData,
    groupby: ColumnKey,
    *,
    metrics: str | Iterable[str] = ("chamfer", "wasserstein", "energy"),
    rtol: float = RTOL,
    reduction: Reduction = "mean",
    use: EmbeddingKey = "X_poincare",
    groups: LabelNames | None = None,
    reference: LabelNames | None = None,
    within: ColumnKey | None = None,
    mask: Mask = None,
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> Result | None:
    """Compute hyperbolic distances between each pair of groups, on all cells and in any dimension.

    The formulas are those of :func:`~sc_hyperdga.metrics.chamfer`, :func:`~sc_hyperdga.metrics.wasserstein`,
    :func:`~sc_hyperdga.metrics.energy`, :func:`~sc_hyperdga.metrics.hausdorff` and
    :func:`~sc_hyperdga.metrics.matching`.

    Parameters
    ----------
    {adata}
    {groupby}
    metrics
        Any of `"chamfer"`, `"wasserstein"`, `"energy"`, `"hausdorff"` and `"matching"`.
    {rtol}
    reduction
        `"sum"` reports `chamfer` and `matching` as sums over cells instead of means. Other metrics are unaffected.
    {use}
    {groups}
    {reference}
    {within}
    {mask}
    {n_jobs}
    {key_added}
    {out}

    Returns
    -------
    Writes ``uns[f"hyper_baselines_{groupby}"]``, with a matrix for each of `metrics`, and `n_a` and `n_b`. The true
    Wasserstein distance lies between `wasserstein_lower`, a dual bound, and `wasserstein`, the cost of a transport
    plan. `energy` is NaN where a group has one cell.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.hyper_baselines(adata, "cell_type", reference="stem")
    >>> hd.get.matrix(adata, "wasserstein")["stem"].round().to_dict()
    {'A': 1.0, 'B': 1.0, 'A1': 2.0, 'A2': 2.0, 'B1': 2.0, 'B2': 2.0}
    """
    selection = select_cells(adata, groupby, use=use, groups=groups, reference=reference, within=within, mask=mask)
    destination = resolve_destination(adata, ("uns",), key_added=key_added, out=out)
    key = resolve_output_key(adata, "hyper_baselines", selection.params["groupby"], destination)
    metrics = to_list(metrics)
    distances = compute_distances(selection.pairs, metrics, rtol=rtol, reduction=reduction, n_jobs=n_jobs)
    params = {"metrics": metrics, "rtol": rtol, "reduction": reduction}
    return store_result(adata, key, make_pair_result(adata, "hyper_baselines", selection, params, **distances))
