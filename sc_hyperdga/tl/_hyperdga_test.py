import numpy as np
from anndata import AnnData

from .._arguments import Seed, check_integer, draw_seed, get_storable_seed
from .._data.accessors import ColumnKey, EmbeddingKey, SourceKey
from .._data.design import Design, check_ingestion_balance, find_source, read_source
from .._data.entries import Result
from .._data.labels import LabelNames, Mask
from .._data.overwrite import Out, resolve_destination, resolve_output_key
from .._data.results import make_pair_result, store_result
from .._data.selection import select_cells
from .._data.source import Representation
from .._docs import expand_shared_parameters
from .._log import logger
from .._parallel import resolve_n_jobs
from ..inference import (
    ALPHA,
    Comparison,
    Experiment,
    PermutationOptions,
    PValueResult,
    adjust_pvalues,
    combine_pvalues,
    compare_pairs,
)


def _log_design_limits(combined: PValueResult, replicate: str | None, block: str | None) -> None:
    min_pvalues = np.asarray(combined.min_pvalue)
    if n_untested := np.count_nonzero(np.isnan(min_pvalues)):
        logger.warning(
            f"{n_untested:,} of {len(min_pvalues):,} pairs are NaN: no block of {block!r} has both groups, "
            "so group and block are confounded."
        )
    if n_unattainable := np.count_nonzero(adjust_pvalues(min_pvalues) > ALPHA):
        logger.warning(
            f"{n_unattainable:,} of {len(min_pvalues):,} pairs have too few "
            f"{'cells' if replicate is None else 'samples'} to attain an adjusted p-value ≤ {ALPHA}, whatever the "
            "effect size: see 'pvalue_min'."
        )


def _collect_quantities(comparison: Comparison, combined: PValueResult) -> dict[str, np.ndarray | float]:
    return {
        **comparison.source.effect._asdict(),
        "pvalue": combined.pvalue,
        "pvalue_adj": adjust_pvalues(combined.pvalue),
        "pvalue_min": combined.min_pvalue,
        "pvalue_edges": comparison.edges.pvalue,
        "pvalue_energy": comparison.source.energy.pvalue,
        "pvalue_shift": comparison.source.shift.pvalue,
        "pvalue_spread": comparison.source.spread.pvalue,
        "zscore": comparison.edges.zscore,
    }


@expand_shared_parameters
def hyperdga_test(
    adata: AnnData,
    groupby: ColumnKey,
    *,
    replicate: ColumnKey | None,
    block: ColumnKey | None = None,
    source: SourceKey | None = None,
    n_permutations: int = 9_999,
    use: EmbeddingKey = "X_poincare",
    groups: LabelNames | None = None,
    reference: LabelNames | None = None,
    within: ColumnKey | None = None,
    mask: Mask = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> Result | None:
    r"""Test whether each pair of groups differs, and estimate the effect size.

    `pvalue` combines four tests: whether the groups mix less than expected in the embedding (*edges*), and whether in
    its input representation, `source`, they have different distributions (*energy*), means (*shift*) or dispersions
    (*spread*). `effect` is the unbiased energy distance in `source`, whose expected value is 0 for equal distributions
    and any group sizes:

    .. math:: 2\, \mathrm{E}\, d(a, b) - \mathrm{E}\, d(a, a') - \mathrm{E}\, d(b, b')

    **Clusters that were found in the same data always differ.** Test labels that come from the experiment, such as
    conditions. See :doc:`/significance` for details, and for the choice of representation.

    Parameters
    ----------
    {adata}
    {groupby}
    replicate
        Column of `obs`, such as the donor; or `None` to treat cells as independent, which cells of the same donor are
        not. A sample is the cells of one replicate in one group and stratum. A replicate in both groups is paired.
    {block}
    source
        Key of `obsm`, or `"X"`: Euclidean coordinates, reduced to 50 PCs if they have over 128 columns. By default, the
        :ref:`verified <provenance>` input representation of :func:`~sc_hyperdga.tl.poincare`, or the embedding itself
        if another tool computed it. Passing the key of the embedding selects hyperbolic distances.
    n_permutations
        The maximum number of permutations of the labels. If the samples have at most `n_permutations` distinct
        permutations, all are enumerated.
    {use}
    {groups}
    {reference}
    {within}
    {mask}
    {rng}
    {n_jobs}
    {key_added}
    {out}

    Returns
    -------
    Writes ``uns[f"hyperdga_test_{groupby}"]``, with the matrices `effect`, and `effect_low` and `effect_high` (a 95%
    interval); `pvalue`, `pvalue_adj` (Benjamini–Hochberg, over distinct pairs and strata) and `pvalue_min` (the minimum
    attainable p-value of the design); `pvalue_edges` and its `zscore`, `pvalue_energy`, `pvalue_shift` and
    `pvalue_spread`; and, with `replicate`, `n_samples_a` and `n_samples_b`.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.hyperdga_test(adata, "condition", within="cell_type", replicate="donor")
    >>> hd.get.pairs(adata).query("pvalue_adj < 0.01")["stratum"].tolist()
    ['A1']
    """
    check_integer("n_permutations", n_permutations, 1, 10_000_000)
    resolve_n_jobs(n_jobs)
    permutation_options = PermutationOptions(n_permutations, draw_seed(rng))
    design = Design.from_obs(adata, replicate, block)
    mask = design.mask_unlabeled(adata, mask)
    selection = select_cells(adata, groupby, use=use, groups=groups, reference=reference, within=within, mask=mask)
    destination = resolve_destination(adata, ("uns",), key_added=key_added, out=out)
    key = resolve_output_key(adata, "hyperdga_test", selection.params["groupby"], destination)
    pairs = selection.pairs
    cell_design = design.encode_cells(selection)
    use = selection.params["use"]
    check_ingestion_balance(adata, selection, selection.set_of_cell, cell_design, in_source=True)
    representation = find_source(adata, use, source, selection.cells)
    coordinates = None if representation is None else read_source(adata, representation, selection.cells)
    logger.warning(f"Testing in {representation or f'the hyperbolic embedding adata.obsm[{use!r}]'}.")

    experiment = Experiment(
        coordinates, cell_design, has_replicates=replicate is not None, has_blocks=block is not None
    )
    comparison = compare_pairs(pairs, experiment, permutation_options, n_jobs)
    edge_test = PValueResult(comparison.edges.pvalue, comparison.edges.min_pvalue)
    combined = combine_pvalues([edge_test, comparison.source.energy, comparison.source.shift, comparison.source.spread])
    _log_design_limits(combined, **design.params)
    values = {name: np.asarray(value) for name, value in _collect_quantities(comparison, combined).items()}
    if replicate is not None:
        values["n_samples_a"] = np.c_[comparison.n_samples_a, comparison.n_samples_b]
        values["n_samples_b"] = np.c_[comparison.n_samples_b, comparison.n_samples_a]
    params = design.params | {"n_permutations": n_permutations, "rng": get_storable_seed(rng)}
    params |= (representation or Representation(use)).params
    return store_result(adata, key, make_pair_result(adata, "hyperdga_test", selection, params, **values))
