"""Reading a query's expression in the genes, the normalisation and the scaling of a reference."""

import numpy as np
from anndata import AnnData

from .._data.source import Representation, read_dense_rows
from .._log import logger
from ..embedding import Features, sample_cells
from .conversion import Preprocessing, plan_conversion
from .genes import GeneMatch, has_numeric_names, match_genes
from .normalization import Normalization
from .sampling import SAMPLE_SIZE, read_columns
from .scaling import Scaling, recompute_scaling
from .validation import Validator

_MAX_MISSING_WEIGHT = 0.2
"""A fraction of the squared loadings. Missing genes shrink all cells toward the reference's mean by about as much."""
_FULL_ROW_COUNT = 100
"""The number of cells that are read with all genes, to infer the preprocessing of a matrix."""


def _infer_preprocessing(adata: AnnData, source: Representation) -> Preprocessing:
    matrix = source.get_matrix(adata)
    return Preprocessing.from_sample(adata, matrix, read_dense_rows(matrix, sample_cells(adata.n_obs, _FULL_ROW_COUNT)))


def _find_layer_scaling(reference: AnnData, source: Representation) -> Scaling | None:
    """Return the scaling that maps `X` to the layer `source`. `sc.pp.scale(out=...)` does not store it."""
    if source.layer is None or reference.X is None:
        return None
    cells = sample_cells(reference.n_obs, _FULL_ROW_COUNT)
    return recompute_scaling(reference.X, cells, read_dense_rows(source.get_matrix(reference), cells))


def _check_missing_genes(match: GeneMatch, genes: np.ndarray, weights: np.ndarray) -> None:
    """Raise `ValueError` if the `genes` that the query lacks have over `_MAX_MISSING_WEIGHT` of the `weights`."""
    is_missing = match.indices[genes] < 0
    if not is_missing.any():
        return
    fraction = weights[is_missing].sum() / weights.sum()
    problem = (
        f"The query lacks {np.count_nonzero(is_missing):,} of the {len(genes):,} genes of the input representation, or "
        f"their names are duplicated, such as {match.names[genes[is_missing][0]]!r}. They have {fraction:.0%} of the "
        "weight."
    )
    if fraction > _MAX_MISSING_WEIGHT:
        raise ValueError(
            f"{problem} Pass the query with all its genes, named uniquely and as in the reference, or embed the "
            "reference on shared genes."
        )
    logger.warning(f"{problem} They are set to the reference's mean.")


def read_expression(
    query: AnnData, reference: AnnData, source: Representation, genes: np.ndarray, weights: np.ndarray
) -> Features:
    """Return a function that reads the `genes` of query cells, preprocessed like the reference's matrix `source`.

    Raise `ValueError` if the query does not match the reference, and cannot be converted.
    """
    means = read_columns(source.get_matrix(reference), sample_cells(reference.n_obs, SAMPLE_SIZE), genes).mean(axis=0)
    if layer_scaling := _find_layer_scaling(reference, source):
        source = Representation("X")
    if source.get_matrix(query) is None:
        raise KeyError(f"The reference was embedded from {source}, which the query lacks. Preprocess both identically.")
    match = match_genes(query, reference)
    _check_missing_genes(match, genes, weights)
    is_present = match.indices[genes] >= 0
    present_genes = genes[is_present]
    actual, expected = _infer_preprocessing(query, source), _infer_preprocessing(reference, source)
    conversion = plan_conversion(actual, expected, match.indices)
    scaling = layer_scaling or expected.scaling

    def read_converted(cells: np.ndarray) -> np.ndarray:
        rows = actual.read_unscaled(cells, match.indices[present_genes])
        return conversion.convert_rows(rows, actual.matrix, cells) if conversion else rows

    def read_scaled(cells: np.ndarray) -> np.ndarray:
        rows = read_converted(cells)
        filled_rows = np.tile(means, (len(cells), 1))
        filled_rows[:, is_present] = scaling.scale_rows(rows, present_genes) if scaling else rows
        return filled_rows

    validator = Validator(
        reference=expected.read_unscaled(sample_cells(reference.n_obs, SAMPLE_SIZE), present_genes),
        weights=weights[is_present],
        normalization=expected.normalization or Normalization(log_scale=0),
        has_gene_names=not has_numeric_names(match.names),
        has_known_totals=actual.has_transcriptome_total and expected.has_transcriptome_total,
    )
    validator.check_query(read_converted, query.n_obs)
    return read_scaled
